"""An authority made of an effect that runs in a PostgreSQL transaction, together with its receipts."""

import logging
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import get_args

from msgspec import Raw
from msgspec.structs import replace

from syncledger.authorities.interface import Delivery, Holding, Offer, Ticket, unmet, witnesses_of
from syncledger.authorities.receipts import Approved, Intake, ReceiptTable, Result, key_of, refused, verified_change
from syncledger.db.database import Database, Transaction
from syncledger.db.failures import Cause, StoreFailure, isolating
from syncledger.db.instance import instance_of
from syncledger.db.paging import Page, Paging
from syncledger.db.pairing import pair
from syncledger.db.rows import keys_of
from syncledger.db.writes import Writes, write
from syncledger.domain import limits
from syncledger.domain.frozen import Frozen, read_frozen, replay_id_for
from syncledger.domain.outcomes import (
    NotSent,
    Outcome,
    Receipt,
    Refusal,
    Refused,
    Unknown,
)
from syncledger.domain.problems import StoreBehind
from syncledger.domain.records import Step
from syncledger.domain.testimony import Held, PostState, Testimony
from syncledger.domain.values import fingerprint, now
from syncledger.domain.witnesses import BEHIND, Witness

log = logging.getLogger(__name__)

_STANDINGS = {
    Cause.CREDENTIALS: "credentials_refused",
    Cause.SCHEMA: "schema_mismatch",
    Cause.NOT_DURABLE: "store_not_durable",
    Cause.NOT_OURS: "store_not_ours",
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
Check = Callable[[Transaction, Sequence[Approved]], Awaitable[Sequence[Refusal | None]]]


class ReceiptedStore:
    """An authority, but for `drift`, made from an effect."""

    def __init__(
        self, name: str, database: Database, receipts: ReceiptTable, effect: Effect, check: Check | None = None
    ) -> None:
        self.name = name
        self.offers: Collection[Offer] = ["witnesses", "check"] if check else ["witnesses"]
        self._check = check
        self.database = database
        self._receipts = receipts
        self._effect = effect

    async def check(self, deliveries: Sequence[Delivery], deadline: float, mixed: bool = False) -> list[Refused | None]:
        async def transaction(deliveries: Sequence[Delivery]) -> list[Refused | None]:
            async with self.database.read(deadline) as tx:
                return await self._refusals(tx, deliveries)

        return [each if isinstance(each, Refused) else None for each in await isolating(transaction, deliveries, mixed)]

    async def apply(self, deliveries: Sequence[Delivery], deadline: float, mixed: bool = False) -> list[Outcome]:
        return await self._call(self._apply, deliveries, deadline, mixed)

    async def settle(self, tickets: Sequence[Ticket], deadline: float) -> list[Outcome]:
        return await self._call(self._receipts.settle, tickets, deadline)

    async def inspect(self, project: str, replay_ids: Sequence[str]) -> list[Holding]:
        keys = keys_of((project, replay_id) for replay_id in replay_ids)
        async with self.database.read() as tx:
            return await self._receipts.find.all(tx, keys=keys)

    async def missing(self, witnesses: Collection[Witness]) -> list[Witness]:
        async with self.database.read() as tx:
            return unmet(witnesses, await self._receipts.find.all(tx, keys=keys_of(map(key_of, witnesses))))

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

    async def holdings(self, project: str, cursor: str | None, since: datetime | None = None) -> Page[Holding]:
        async with self.database.read() as tx:
            return await self._receipts.listing.page(
                tx, Paging(limits.PAGE_ITEMS, cursor), project=project, since=since
            )

    async def pair(self, ledger_id: str, take_over: bool = False) -> None:
        await pair(self.database, ledger_id, take_over)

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
        mixed: bool = False,
    ) -> list[Outcome]:
        accepted_at = None

        async def transaction(tickets: Sequence[AnyTicket]) -> list[Outcome]:
            nonlocal accepted_at
            async with self.database.begin(deadline, impatient=mixed) as tx:
                accepted_at = now()
                return [outcome for run in _without_repeats(tickets) for outcome in await work(tx, run)]

        results = await isolating(transaction, tickets, mixed)
        return [replace(as_outcome(result), accepted_at=accepted_at) for result in results]

    async def _refusals(self, tx: Transaction, deliveries: Sequence[Delivery]) -> list[Refused | None]:
        asked = {
            each: approved
            for each, approved in enumerate(verified_change(self.name, each) for each in deliveries)
            if approved
        }
        said = await self._check(tx, list(asked.values())) if self._check else [None] * len(asked)
        final = {place: each for place, each in zip(asked, said, strict=True) if each and each.state != "degraded"}
        results: list[Refused | None] = [None] * len(deliveries)
        for place, refusal in final.items():
            results[place] = refused(deliveries[place], refusal)
        if final:
            # Not final after all if the store has lost what the change builds on, or has applied this very change.
            witnesses = witnesses_of(deliveries)
            held = await self._receipts.find.all(tx, keys=keys_of([*map(key_of, deliveries), *map(key_of, witnesses)]))
            behind = {each.project for each in unmet(witnesses, held)}
            applied = {key_of(each) for each in held if each.receipt}
            for place in final:
                if deliveries[place].project in behind or key_of(deliveries[place]) in applied:
                    results[place] = None
        return results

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
    if isinstance(result, StoreBehind):
        return BEHIND
    if not isinstance(result, StoreFailure):
        log.error("An effect failed", exc_info=result)
        return NotSent("The store failed on this change. The service's log has the cause.", outage=False)
    if result.commit_sent:
        return Unknown(f"The commit was sent and not confirmed. {result.cause.value}")
    return turned_away(result)
