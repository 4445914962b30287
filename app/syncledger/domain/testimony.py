"""All that one store can show about one decision, for somebody who does not take the ledger's word."""

from msgspec import Struct

from syncledger.domain.decisions import Holder
from syncledger.domain.outcomes import Receipt
from syncledger.domain.records import Step


class Held(Struct, frozen=True):
    """A step's receipt and fence. With neither, the store has never seen the step."""

    step: Step
    replay_id: str
    fence: int
    receipt: Receipt | None


class Trace(Struct, frozen=True):
    """One resource, then and now. The store chooses how to spell a value; None is nothing."""

    resource: str
    version: int | None  # that the decision wrote, unless it left the resource as it was
    intended: str | None  # by the change
    written: str | None  # by the decision, as the resource's history has it
    latest: str | None = None  # in that history, which later work may have added to
    present: str | None = None

    @property
    def sound(self) -> bool:
        return self.intended == self.written and self.latest == self.present


class LeaseState(Struct, frozen=True):
    holders: tuple[Holder, ...]
    released: bool
    memories_held: int


class PostState(Struct, frozen=True):
    traces: list[Trace]
    lease: LeaseState | None = None


class Testimony(Struct, frozen=True):
    """Read in one snapshot."""

    authority: str
    instance: str  # the same for as long as it is the same database
    decision_fingerprint: str
    held: list[Held]
    post_state: PostState | None  # None if the store keeps no history, or was given a change that was not frozen
