"""What a call to an authority can come to. Not knowing is one of the results."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

RefusalState = Literal["stale", "degraded", "conflict"]


class Receipt(Struct, frozen=True, kw_only=True):
    """An authority's own statement of what it did with a replay id."""

    id: str
    replay_id: str
    decision_fingerprint: str
    attempt: int
    outcome: Literal["applied", "stale", "degraded", "conflict"]
    persisted: bool
    deduplicated: bool = False
    reason: str | None = None
    result: dict[str, Any] | None = None
    applied_at: datetime | None = None


class Refusal(Struct, frozen=True):
    state: RefusalState
    reason: str
    detail: str
    result: dict[str, Any] | None = None  # for its receipt


NOT_REFRESHABLE = {"refreshable": False}  # a refusal's result: the same changes on today's baseline would fail too
REPLAY_ID_TAKEN = Refusal("conflict", "replay_id_taken", "The store holds other content under this replay id.")
LEASE_TAKEN_OVER = Refusal("degraded", "lease_taken_over", "An executor with a higher epoch holds the lease.")


class Outcome(Struct, frozen=True, kw_only=True):
    accepted_at: datetime | None = None  # when the store was seen to take up the call, if it was


class Confirmed(Outcome, frozen=True):
    receipt: Receipt
    follows_witnesses: bool = False  # it was committed after those that the call carried, and so stands for them


class Refused(Outcome, frozen=True):
    """No effect, and no attempt up to `fence` can ever have one."""

    refusal: Refusal
    receipt: Receipt
    fence: int


class Fenced(Outcome, frozen=True):
    """The store has no receipt, and no attempt up to `fence` can ever make one."""

    fence: int


class NotSent(Outcome, frozen=True):
    """This call can never take effect. It says nothing about earlier ones."""

    detail: str
    standing: str | None = None  # why the store turned us away, if it did
    outage: bool = True  # false if the fault lies with this item alone


class Unknown(Outcome, frozen=True):
    """This call may have taken effect, or may still."""

    detail: str
