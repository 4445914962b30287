"""A decision with its sync records, and what can be read off them."""

from datetime import datetime
from typing import Literal

from msgspec import Raw, Struct

from syncledger.domain.access import Actor, Role
from syncledger.domain.frozen import Verdict, replay_id_for
from syncledger.domain.projects import BUNDLED
from syncledger.domain.records import RECEIPT_LOST, SyncRecord

DecisionKey = tuple[str, str]  # project, decision id
DecisionState = Literal["pending", "degraded", "stale", "conflict", "cancelled", "applied", "rejected"]
DecisionEffect = Literal["committed", "partial", "not_committed", "unknown"]
CancellationOutcome = Literal["unsettled", "cancelled", "too_late", "acknowledged"]
Action = Literal["retry", "reconcile", "reopen", "cancel", "compensate", "refresh"]

ROLES_FOR: dict[Action, tuple[Role, ...]] = {
    "retry": (Role.REVIEWER, Role.OPERATOR),
    "reconcile": (Role.OPERATOR,),
    "reopen": (Role.ADMIN,),
    "cancel": (Role.OPERATOR,),
    "compensate": (Role.OPERATOR,),
    "refresh": (Role.REVIEWER,),
}


class Cancellation(Struct, frozen=True):
    by: str
    reason: str
    requested_at: datetime
    settled_at: datetime | None = None


class Holder(Struct, frozen=True):
    """Who claimed an outbox entry."""

    epoch: int
    executor: str  # one incarnation of one process


class Outbox(Struct, frozen=True):
    """An executor's entry. What it has to do is the decision's records that are still owed."""

    id: str
    holders: tuple[Holder, ...] = ()
    acked_at: datetime | None = None


class Decision(Struct, frozen=True, kw_only=True):
    project: str
    id: str
    proposal_id: str
    replay_id: str
    sequence: int
    title: str
    verdict: Verdict
    scope: str
    size: int  # its proposal's, if it changes anything
    frozen: Raw
    fingerprint: str
    decided_at: datetime
    records: tuple[SyncRecord, ...]
    cancellation: Cancellation | None = None
    outbox: Outbox | None = None  # in executor mode
    refreshed_as: str | None = None  # not stored: the `superseded_by` of a stale decision's proposal
    version: int = 0  # changes with every save

    @property
    def key(self) -> DecisionKey:
        return self.project, self.id

    @property
    def current(self) -> SyncRecord | None:
        """The record that decides the status."""
        for record in self.records:
            if record.state != "applied" and record.state != "skipped":
                return record
        return None

    @property
    def state(self) -> DecisionState:
        if current := self.current:
            assert current.state != "skipped"
            return current.state
        return "applied" if self.verdict == "approve" else "rejected"

    @property
    def status(self) -> str:
        current = self.current
        if current is None:
            return self.state
        if self.verdict == "reject":
            return f"rejected_with_{current.authority}_{current.state}"
        if any(record.state == "applied" and record.position < current.position for record in self.changing):
            return f"applied_with_{current.authority}_{current.state}"
        return current.state

    @property
    def effect(self) -> DecisionEffect:
        effects = {record.effect for record in self.changing if record.change_fingerprint}
        if "unknown" in effects:
            return "unknown"
        return "partial" if len(effects) > 1 else next(iter(effects), "not_committed")

    @property
    def due(self) -> SyncRecord | None:
        """The first record that is owed. Only a release can be, once `current` has ended."""
        for record in self.records:
            if record.owed:
                return record
        return None

    @property
    def final(self) -> bool:
        return self.due is None

    @property
    def waiting_on(self) -> str | None:
        due = self.due
        return due.authority if due else None

    @property
    def exhausted(self) -> bool:
        due = self.due
        return due is not None and due.exhausted

    @property
    def changing(self) -> list[SyncRecord]:
        """One record for each authority, without those of the lease."""
        return [record for record in self.records if record.step == "change"]

    @property
    def attemptable(self) -> bool:
        """A cancel stops everything but the release."""
        due = self.due
        return due is not None and (self.cancellation is None or due.step == "release")

    @property
    def needs_attention(self) -> bool:
        """Something is owed or lost, or it ended badly and nobody has acknowledged that."""
        return not self.final or (self.current is not None and self.cancellation is None) or self.lost

    @property
    def lost(self) -> bool:
        return any(record.lost for record in self.records)

    @property
    def untouched(self) -> bool:
        """No store has its change, and none can get it without another attempt."""
        return not self.applied_in and all(record.effect != "unknown" for record in self.records)

    @property
    def compensable(self) -> bool:
        """What the inverse of a further authority's change is, only its owners know."""
        return self.verdict == "approve" and self.final and any(name in BUNDLED for name in self.applied_in)

    @property
    def applied_in(self) -> list[str]:
        return [record.authority for record in self.changing if record.state == "applied"]

    @property
    def cancellation_outcome(self) -> CancellationOutcome:
        if not self.final:
            return "unsettled"
        if self.current is None:
            return "too_late"
        return "cancelled" if self.state == "cancelled" else "acknowledged"

    def replay_id_of(self, record: SyncRecord) -> str:
        return replay_id_for(record.step, self.replay_id)

    def why(self, now: datetime) -> str | None:
        current = self.current
        return current.why(now) if current else RECEIPT_LOST if self.lost else None

    def next_actions(self, actor: Actor) -> list[Action]:
        current, due = self.current, self.due
        possible: dict[Action, bool] = {
            "retry": self.attemptable and due is not None and not due.spent,
            "reconcile": any(record.effect == "unknown" for record in self.records),
            "reopen": self.attemptable and self.exhausted,
            "cancel": current is not None and current.step != "release" and self.cancellation is None,
            "compensate": self.compensable,
            "refresh": current is not None and current.refreshable and not (self.cancellation or self.refreshed_as),
        }
        return [action for action, open_ in possible.items() if open_ and actor.may(*ROLES_FOR[action])]
