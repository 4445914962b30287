"""An authority made of an effect that runs in a PostgreSQL transaction, together with its receipts."""

import logging
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import get_args

from msgspec import Raw
from msgspec.structs import replace

from syncledger.authorities.interface import Delivery, Holding, Ticket
from syncledger.authorities.receipts import Intake, ReceiptTable, Result, fenced, key_of
from syncledger.db.database import Database, Transaction
from syncledger.db.failures import Cause, StoreFailure, isolating
from syncledger.db.instance import instance_of
from syncledger.db.paging import Page, Paging
from syncledger.db.rows import keys_of
from syncledger.db.writes import Writes, write
from syncledger.domain import limits
from syncledger.domain.frozen import Frozen, read_frozen, replay_id_for
from syncledger.domain.outcomes import (
    Confirmed,
    Fenced,
    NotSent,
    Outcome,
    Receipt,
    Unknown,
)
from syncledger.domain.records import Step
from syncledger.domain.testimony import Held, PostState, Testimony
from syncledger.domain.values import fingerprint, now

log = logging.getLogger(__name__)

_STANDINGS = {
    Cause.CREDENTIALS: "credentials_refused",
    Cause.SCHEMA: "schema_mismatch",
    Cause.NOT_DURABLE: "store_not_durable",
}


@dataclass(frozen=True, slots=True)
class Effects:
    results: Sequence[Result]  # one for each admitted change; a refused one has no part in `writes`
    writes: Writes
    at: datetime  # the store's clock once the resources were locked, which orders a replay after a restore


@dataclass(frozen=True, slots=True)
class Asked:
    """A change whose post-state is wanted, with its receipt if it has one."""

    decision: Frozen
    change: Raw
    receipt: Receipt | None


Effect = Callable[[Transaction, Intake], Awaitable[Effects]]


class ReceiptedStore:
    """An authority, but for `drift`, made from an effect."""

    def __init__(self, name: str, database: Database, receipts: ReceiptTable, effect: Effect) -> None:
        self.name = name
        self.database = database
        self._receipts = receipts
        self._effect = effect

    async def apply(self, deliveries: Sequence[Delivery], deadline: float) -> list[Outcome]:
        return await self._call(self._apply, deliveries, deadline)

    async def settle(self, tickets: Sequence[Ticket], deadline: float) -> list[Outcome]:
        return await self._call(self._settle, tickets, deadline)

    async def inspect(self, project: str, replay_ids: Sequence[str]) -> list[Holding]:
        keys = keys_of((project, replay_id) for replay_id in replay_ids)
        async with self.database.read() as tx:
            return await self._receipts.find.all(tx, keys=keys)

    async def testify(self, decision: Raw, change: Raw) -> Testimony:
        frozen, ours = read_frozen(decision), fingerprint(decision)
        ids = {step: replay_id_for(step, frozen.replay_id) for step in get_args(Step)}
        async with self.database.read() as tx:
            found = await self._receipts.find.all(tx, keys=keys_of((frozen.project, id) for id in ids.values()))
            seen = {each.replay_id: (each.fence, each.receipt) for each in found}
            held = {step: Held(step, id, *seen.get(id, (0, None))) for step, id in ids.items()}
            receipt = held["change"].receipt
            asked = Asked(frozen, change, receipt if receipt and receipt.decision_fingerprint == ours else None)
            # The ledger supplies the change, and an altered one could make any state look intended.
            intact = fingerprint(change) == frozen.change_fingerprints.get(self.name)
            post_state = await self.post_state(tx, asked) if intact else None
            return Testimony(self.name, await instance_of(tx), ours, [*held.values()], post_state)

    async def post_state(self, tx: Transaction, asked: Asked) -> PostState | None:
        """For a store that keeps a history to override."""
        return None

    async def holdings(self, project: str, cursor: str | None) -> Page[Holding]:
        async with self.database.read() as tx:
            return await self._receipts.listing.page(tx, Paging(limits.PAGE_ITEMS, cursor), project=project)

    async def health(self) -> NotSent | None:
        try:
            await self.database.check()
        except StoreFailure as failure:
            return turned_away(failure)
        return None

    async def _call[AnyTicket: Ticket](
        self,
        work: Callable[[Transaction, Sequence[AnyTicket]], Awaitable[list[Outcome]]],
        tickets: Sequence[AnyTicket],
        deadline: float,
    ) -> list[Outcome]:
        accepted_at = None

        async def transaction(tickets: Sequence[AnyTicket]) -> list[Outcome]:
            nonlocal accepted_at
            async with self.database.begin(deadline) as tx:
                accepted_at = now()
                return [outcome for run in _without_repeats(tickets) for outcome in await work(tx, run)]

        results = await isolating(transaction, tickets)
        return [replace(as_outcome(result), accepted_at=accepted_at) for result in results]

    async def _settle(self, tx: Transaction, tickets: Sequence[Ticket]) -> list[Outcome]:
        locked = await self._receipts.lock.all(tx, tickets=keys_of(map(key_of, tickets)))
        held = {key_of(holding): holding for holding in locked}
        holdings = [fenced(held[key_of(ticket)], ticket) for ticket in tickets]
        await write(tx, {self._receipts.save: [each for each in holdings if each.receipt is None]})
        return [Confirmed(each.receipt) if each.receipt else Fenced(each.fence) for each in holdings]

    async def _apply(self, tx: Transaction, deliveries: Sequence[Delivery]) -> list[Outcome]:
        intake = Intake(self.name, deliveries)
        effects = await self._effect(tx, intake)
        outcomes, holdings = intake.answer(effects.results, effects.at)
        await write(tx, {**effects.writes, self._receipts.save: holdings})
        return outcomes


def _without_repeats[AnyTicket: Ticket](tickets: Sequence[AnyTicket]) -> Iterator[list[AnyTicket]]:
    """Cuts the list before each repeated replay id, so that the repeat sees what the first one did."""
    run: dict[tuple[str, str], AnyTicket] = {}
    for ticket in tickets:
        if key_of(ticket) in run:
            yield list(run.values())
            run = {}
        run[key_of(ticket)] = ticket
    yield list(run.values())


def turned_away(failure: StoreFailure) -> NotSent:
    return NotSent(failure.cause.value, _STANDINGS.get(failure.cause), failure.outage)


def as_outcome(result: Outcome | Exception) -> Outcome:
    if isinstance(result, Outcome):
        return result
    if not isinstance(result, StoreFailure):
        log.error("An effect failed", exc_info=result)
        return NotSent("The store failed on this change. The service's log has the cause.", outage=False)
    if result.commit_sent:
        return Unknown(f"The commit was sent and not confirmed. {result.cause.value}")
    return turned_away(result)
