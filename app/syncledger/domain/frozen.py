"""The frozen decision: all that a verdict binds."""

from collections.abc import Collection
from typing import Literal

import msgspec
from msgspec import Raw, Struct

from syncledger.domain.projects import FOUNDATION, BaselinePolicy, Mode
from syncledger.domain.proposals import Baseline
from syncledger.domain.records import Step
from syncledger.domain.values import derived_id

Verdict = Literal["approve", "reject"]


class Frozen(Struct, frozen=True, kw_only=True):
    """Only ASCII keys, strings and small integers, so any RFC 8785 library reproduces its fingerprint."""

    project: str
    decision_id: str
    graph: str
    scope: str
    mode: Mode
    proposal_id: str
    proposal_fingerprint: str
    change_fingerprints: dict[str, str]
    baseline: Baseline | None
    baseline_policy: BaselinePolicy
    evidence_ids: tuple[str, ...]
    evidence_fingerprint: str
    policy_revision: int
    reviewer: str
    credential_id: str
    verdict: Verdict
    reason: str
    replay_id: str
    decided_at: str


_decoder = msgspec.json.Decoder(Frozen)


def read_frozen(canonical: Raw) -> Frozen:
    return _decoder.decode(canonical)


def replay_id_of(project: str, proposal_id: str) -> str:
    return derived_id("replay", project, proposal_id)


def needs_lease(mode: Mode, authorities: Collection[str]) -> bool:
    """Alone, Foundation's change needs none."""
    return mode == "executor" and FOUNDATION in authorities and len(authorities) > 1


def replay_id_for(step: Step, replay_id: str) -> str:
    """Taking and releasing a lease are ordinary deliveries, each with its own receipt and fence."""
    return replay_id if step == "change" else derived_id(step, replay_id)
