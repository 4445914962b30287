"""What delivery and audit need from any store. Calls take lists and answer item by item, in order."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import Literal, Protocol

from msgspec import Raw, Struct

from syncledger.db.paging import Page
from syncledger.domain.decisions import Holder
from syncledger.domain.outcomes import NotSent, Outcome, Receipt, Refused
from syncledger.domain.records import Step
from syncledger.domain.testimony import Testimony
from syncledger.domain.witnesses import Witness

Offer = Literal["check", "witnesses"]


class Ticket(Struct, frozen=True):
    """One attempt under one replay id."""

    project: str
    replay_id: str
    attempt: int
    witnesses: tuple[Witness, ...]  # a store that lacks one writes nothing, and answers `BEHIND`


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

    @property
    def applied_at(self) -> datetime | None:
        return self.receipt.applied_at if self.receipt else None


def witnesses_of(tickets: Iterable[Ticket]) -> set[Witness]:
    return set().union(*{id(each.witnesses): each.witnesses for each in tickets}.values())  # most share theirs


def unmet(witnesses: Iterable[Witness], holdings: Iterable[Holding]) -> list[Witness]:
    held = {(each.project, each.replay_id): each.receipt for each in holdings}
    return [
        each
        for each in witnesses
        if (key := (each.project, each.replay_id)) not in held or not each.is_met_by(held[key])
    ]


class Authority(Protocol):
    name: str
    offers: Collection[Offer]

    async def check(self, deliveries: Sequence[Delivery], deadline: float, mixed: bool = False) -> list[Refused | None]:
        """Read-only: the final refusal that each change would get now. None also if the store could not say."""

    async def apply(self, deliveries: Sequence[Delivery], deadline: float, mixed: bool = False) -> list[Outcome]:
        """Writes each change with its receipt, unless a receipt, a fence or a rule forbids it.

        It raises only `TooMuchTogether`, to give back a batch of `mixed` projects with nothing written.
        """

    async def settle(self, tickets: Sequence[Ticket], deadline: float) -> list[Outcome]:
        """Returns each receipt, or makes sure that no attempt up to the ticket's can get one. Never raises."""

    async def inspect(self, project: str, replay_ids: Sequence[str]) -> list[Holding]:
        """Read-only. Replay ids that the store has never seen are left out."""

    async def missing(self, witnesses: Collection[Witness]) -> list[Witness]:
        """Read-only: those that the store has lost."""

    async def testify(self, decision: Raw, change: Raw) -> Testimony:
        """Read-only: each step's receipt and fence, and what became of the resources that the change names."""

    async def holdings(self, project: str, cursor: str | None, since: datetime | None = None) -> Page[Holding]:
        """Read-only: a page of everything that the store has seen. With `since`, at least its later receipts."""

    async def drift(self, project: str, cursor: str | None) -> Page[str]:
        """Read-only: those of a page of resources that are not as their last recorded transition left them."""

    async def pair(self, ledger_id: str, take_over: bool = False) -> None:
        """Fails if the store is paired with another ledger."""

    async def health(self) -> NotSent | None:
        """What a call would run into right now, if anything."""
