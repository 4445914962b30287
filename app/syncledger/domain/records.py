"""A sync record: what one authority owes or has done for one decision."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from syncledger.domain import limits
from syncledger.domain.outcomes import NOT_REFRESHABLE, Receipt
from syncledger.domain.problems import GraphBaselineChanged

State = Literal["pending", "degraded", "stale", "conflict", "applied", "cancelled", "skipped"]
Effect = Literal["committed", "not_committed", "unknown"]
InvocationState = Literal["in_flight", "not_sent", "answered", "unanswered", "interrupted"]
AttemptOutcome = Literal["applied", "stale", "degraded", "conflict", "fenced", "not_sent", "unknown"]
Chore = Literal["settle", "start", "retry", "execute"]
Step = Literal["lease", "change", "release"]

OWED: tuple[State, ...] = ("pending", "degraded")
ENDED_UNAPPLIED: tuple[State, ...] = ("stale", "conflict", "cancelled")
RECEIPT_LOST, LOSS_ACCEPTED = "receipt_lost", "loss_accepted"
LATER_STEP_REFUSED = "later_step_refused"

# Every change of state. The diagram in docs/architecture.md is drawn from this.
MOVES: dict[State, tuple[State, ...]] = {
    "pending": ("applied", "degraded", "stale", "conflict", "cancelled", "skipped"),
    "degraded": ("applied", "pending", "stale", "conflict", "cancelled", "skipped"),
}
# When a restored ledger learns of a receipt that it had lost.
MOVES_AFTER_A_RESTORE: dict[State, tuple[State, ...]] = {
    **dict.fromkeys(ENDED_UNAPPLIED, ("applied",)),
    "skipped": ("applied", "pending"),
}


class Attempt(Struct, frozen=True, omit_defaults=True):
    """One numbered try. The call, its answer and a later read-back are separate facts."""

    number: int
    by: str
    started_at: datetime
    invocation_state: InvocationState = "in_flight"
    outcome: AttemptOutcome | None = None
    detail: str | None = None
    dispatch_accepted_at: datetime | None = None
    receipt_observed_at: datetime | None = None
    provider_readback_at: datetime | None = None
    readback: Literal["committed", "not_committed"] | None = None


class SyncRecord(Struct, frozen=True, kw_only=True):
    id: str
    position: int
    authority: str
    change_fingerprint: str | None
    step: Step = "change"
    ordering_keys: tuple[str, ...] = ()
    state: State = "pending"
    reason: str | None = None
    detail: str | None = None
    history: tuple[Attempt, ...] = ()
    max_attempts: int = limits.ATTEMPTS
    claimed_until: datetime | None = None
    in_doubt: bool = False  # an attempt that is over may have landed, or may still
    fence: int = 0
    receipt: Receipt | None = None
    applied_at: datetime | None = None  # by the store's clock; a replay after a restore does not move it
    chore: Chore | None = None
    due_at: datetime | None = None
    blocked_by: str | None = None  # not stored: read from the queue each time
    held: bool = False  # nor this: it is owed, and waits for the repair of a store that went back

    @property
    def owed(self) -> bool:
        return self.state in OWED

    @property
    def lost(self) -> bool:
        """It was applied, and then the store went back."""
        return self.state == "applied" and self.reason == RECEIPT_LOST

    @property
    def attempts(self) -> int:
        return len(self.history)

    @property
    def last_number(self) -> int:
        return self.history[-1].number if self.history else 0

    @property
    def effect(self) -> Effect:
        if self.state == "applied":
            return "committed"
        return "unknown" if self.in_doubt or self.claimed_until else "not_committed"

    @property
    def spent(self) -> bool:
        """A release costs no attempt, or a lease could be stranded."""
        return self.attempts >= self.max_attempts and self.step != "release"

    @property
    def exhausted(self) -> bool:
        """A last attempt that may have landed is not a failed one."""
        return self.owed and self.spent and self.effect == "not_committed"

    @property
    def refreshable(self) -> bool:
        """It is stale for a cause that a refresh mends."""
        lasting = self.receipt is not None and self.receipt.result == NOT_REFRESHABLE
        return self.reason == GraphBaselineChanged.code and not lasting

    def in_flight(self, now: datetime) -> bool:
        return self.claimed_until is not None and self.claimed_until > now

    def claimable(self, now: datetime) -> bool:
        return self.owed and not (self.spent or self.blocked_by or self.held or self.in_flight(now))

    def why(self, now: datetime) -> str | None:
        if self.claimed_until:
            return "attempt_in_flight" if self.in_flight(now) else "attempt_interrupted"
        if self.held:
            return "store_behind"
        if self.blocked_by:
            return "blocked_by_earlier_decision"
        if self.state == "pending" and self.step == "release":
            return "releasing_lease"
        return self.reason or ("queued" if self.owed else None)
