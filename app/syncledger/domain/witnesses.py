"""How a store that went back is noticed.

A restore or a failover keeps a store's commits up to some point, and loses all after it. So a commit that is still
there is a witness for all before it. Each write carries the witnesses that the ledger holds, and the store looks for
them in the transaction that writes. Its receipt then takes their place. Writes that ran side by side leave one each.
"""

from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct

from syncledger.domain.outcomes import NotSent, Outcome, Receipt
from syncledger.domain.values import new_id

LEDGER = "ledger"
BEHIND = NotSent("The store has lost commits. Run an audit with repair.", "store_behind", outage=False)


def is_behind(outcome: Outcome) -> bool:
    return isinstance(outcome, NotSent) and outcome.standing == BEHIND.standing


class Witness(Struct, frozen=True):
    """A receipt, or for a commit that has none, a mark: a fence under an id of its own."""

    project: str
    authority: str
    replay_id: str
    applied_at: datetime | None = None  # tells the receipt from a later one for the same decision

    def is_met_by(self, receipt: Receipt | None) -> bool:
        return self.applied_at is None or (receipt is not None and receipt.applied_at == self.applied_at)


class Marking(Struct, frozen=True):
    """For a write outside review: what the store must still have, and the mark that it leaves."""

    witnesses: tuple[Witness, ...]
    mark: Witness

    @classmethod
    def after(cls, witnesses: tuple[Witness, ...], project: str, authority: str) -> Marking:
        return cls(witnesses, Witness(project, authority, new_id()))


class Expectation(Struct, frozen=True):
    """What the ledger knows of one project's stores."""

    project: str
    witnesses: tuple[Witness, ...] = ()
    behind: frozenset[str] = frozenset()  # stores that are known to have gone back, the ledger included
    compared: frozenset[str] = frozenset()  # stores that were searched for receipts that this ledger has lost

    def of(self, authority: str) -> tuple[Witness, ...]:
        return tuple(each for each in self.witnesses if each.authority == authority)


def one_for_each_commit(witnesses: Iterable[Witness]) -> list[Witness]:
    """A transaction's receipts share their time, unless the store's clock is too coarse to tell."""

    def commit(each: Witness) -> object:
        return (
            each.project,
            each.authority,
            each.applied_at if each.applied_at and each.applied_at.microsecond else each,
        )

    return list({commit(each): each for each in witnesses}.values())
