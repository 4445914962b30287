"""A project and its policy."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

GRAPH = "graph"
FOUNDATION = "foundation"
BUNDLED = GRAPH, FOUNDATION

Mode = Literal["direct", "executor"]
RecoveryPolicy = Literal["manual", "automatic"]
BaselinePolicy = Literal["elements", "graph"]


class Policy(Struct, frozen=True):
    mode: Mode = "direct"
    recovery: RecoveryPolicy = "manual"
    baseline: BaselinePolicy = "elements"
    allow_self_review: bool = False


class Project(Struct, frozen=True):
    id: str
    scopes: tuple[str, ...]
    authorities: tuple[str, ...]
    policy: Policy
    policy_revision: int
    created_at: datetime
