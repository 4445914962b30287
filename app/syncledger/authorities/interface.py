"""What delivery and audit need from any store. Calls take lists and answer item by item, in order."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Raw, Struct

from syncledger.db.paging import Page
from syncledger.domain.decisions import Holder
from syncledger.domain.outcomes import NotSent, Outcome, Receipt
from syncledger.domain.records import Step
from syncledger.domain.testimony import Testimony


class Ticket(Struct, frozen=True):
    """One attempt under one replay id."""

    project: str
    replay_id: str
    attempt: int


class Delivery(Ticket, frozen=True):
    decision: Raw
    decision_fingerprint: str
    change: Raw
    step: Step = "change"
    holder: Holder | None = None  # in executor mode


class Holding(Struct, frozen=True):
    """What a store holds under a replay id."""

    project: str
    replay_id: str
    fence: int
    receipt: Receipt | None


class Authority(Protocol):
    name: str

    async def apply(self, deliveries: Sequence[Delivery], deadline: float) -> list[Outcome]:
        """Writes each change with its receipt, unless a receipt, a fence or a rule forbids it. Never raises."""

    async def settle(self, tickets: Sequence[Ticket], deadline: float) -> list[Outcome]:
        """Returns each receipt, or makes sure that no attempt up to the ticket's can get one. Never raises."""

    async def inspect(self, project: str, replay_ids: Sequence[str]) -> list[Holding]:
        """Read-only. Replay ids that the store has never seen are left out."""

    async def testify(self, decision: Raw, change: Raw) -> Testimony:
        """Read-only: each step's receipt and fence, and what became of the resources that the change names."""

    async def holdings(self, project: str, cursor: str | None) -> Page[Holding]:
        """Read-only: a page of everything that the store has seen."""

    async def drift(self, project: str, cursor: str | None) -> Page[str]:
        """Read-only: those of a page of resources that are not as their last recorded transition left them."""

    async def health(self) -> NotSent | None:
        """What a call would run into right now, if anything."""
