"""Receipts, deduplication and the fence, around any effect that runs in a PostgreSQL transaction."""

import logging
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar, get_args

import msgspec
from msgspec import Raw
from msgspec.structs import replace
from sqlalchemy import JSON, Column, Integer, MetaData, Table, select

from syncledger.authorities.interface import Delivery, Holding, Ticket
from syncledger.db.database import Database, Transaction
from syncledger.db.failures import Cause, StoreFailure, isolating
from syncledger.db.instance import instance_of
from syncledger.db.paging import Listing, Page, Paging
from syncledger.db.rows import Query, keys_of, lookup, matching
from syncledger.db.schema import Id, Name, key, required
from syncledger.db.writes import Insert, Writes, locked_or_added, write
from syncledger.domain import limits
from syncledger.domain.decisions import Holder
from syncledger.domain.frozen import Frozen, read_frozen, replay_id_for
from syncledger.domain.outcomes import (
    REPLAY_ID_TAKEN,
    Confirmed,
    Fenced,
    NotSent,
    Outcome,
    Receipt,
    Refusal,
    Refused,
    Unknown,
)
from syncledger.domain.records import Step
from syncledger.domain.testimony import Held, PostState, Testimony
from syncledger.domain.values import fingerprint, new_id, now

log = logging.getLogger(__name__)
AnyTicket = TypeVar("AnyTicket", bound=Ticket)

_TAMPERED = Refusal("conflict", "fingerprint_mismatch", "The decision or its change does not match its fingerprint.")
_STANDINGS = {Cause.CREDENTIALS: "credentials_refused", Cause.SCHEMA: "schema_mismatch"}


@dataclass(frozen=True, slots=True)
class Approved:
    """A change whose fingerprints are verified, and which has neither a receipt nor a fence against it."""

    decision: Frozen
    change: Raw
    step: Step
    holder: Holder | None


@dataclass(frozen=True, slots=True)
class Effects:
    results: Sequence[dict[str, Any] | Refusal]  # one for each change; a refused one has no part in `writes`
    writes: Writes
    at: datetime  # the store's clock once the resources were locked, which orders a replay after a restore


@dataclass(frozen=True, slots=True)
class Asked:
    """A change whose post-state is wanted, with its receipt if it has one."""

    decision: Frozen
    change: Raw
    receipt: Receipt | None


Effect = Callable[[Transaction, Sequence[Approved]], Awaitable[Effects]]


class ReceiptTable:
    """Receipt and fence share a row, so its lock decides the race between a late attempt and `settle`."""

    def __init__(self, metadata: MetaData) -> None:
        self.table = table = Table(
            "receipts",
            metadata,
            key("project", Name),
            key("replay_id", Id),
            required("fence", Integer),
            Column("receipt", JSON),
        )
        self.lock = Query(locked_or_added(table, fence="0"), Holding)
        self.save = Insert(table, existing="replace")
        self.find = Query(lookup(table, "keys"), Holding)
        self.listing = Listing(lambda _: select(table).where(matching(table, "project")), "replay_id", Holding)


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

    async def _call(
        self,
        work: Callable[[Transaction, Sequence[AnyTicket], dict[tuple[str, str], Holding]], Awaitable[list[Outcome]]],
        tickets: Sequence[AnyTicket],
        deadline: float,
    ) -> list[Outcome]:
        accepted_at = None

        async def transaction(tickets: Sequence[AnyTicket]) -> list[Outcome]:
            nonlocal accepted_at
            async with self.database.begin(deadline) as tx:
                accepted_at = now()
                locked = await self._receipts.lock.all(tx, keys=keys_of(map(_key, tickets)))
                held = {_key(holding): holding for holding in locked}
                return [outcome for run in _without_repeats(tickets) for outcome in await work(tx, run, held)]

        results = await isolating(transaction, tickets)
        return [replace(as_outcome(result), accepted_at=accepted_at) for result in results]

    async def _settle(
        self, tx: Transaction, tickets: Sequence[Ticket], held: dict[tuple[str, str], Holding]
    ) -> list[Outcome]:
        fenced = [_fence(held, ticket) for ticket in tickets if held[_key(ticket)].receipt is None]
        await write(tx, {self._receipts.save: fenced})
        holdings = (held[_key(ticket)] for ticket in tickets)
        return [Confirmed(each.receipt) if each.receipt else Fenced(each.fence) for each in holdings]

    async def _apply(
        self, tx: Transaction, deliveries: Sequence[Delivery], held: dict[tuple[str, str], Holding]
    ) -> list[Outcome]:
        screened = [self._screen(delivery, held[_key(delivery)]) for delivery in deliveries]
        approved = [each for each in screened if isinstance(each, Approved)]
        effects = await self._effect(tx, approved) if approved else Effects((), {}, now())
        results = iter(effects.results)

        outcomes: list[Outcome] = []
        changed = []
        for delivery, verdict in zip(deliveries, screened, strict=True):
            result = next(results) if isinstance(verdict, Approved) else verdict
            if isinstance(result, Outcome):
                outcomes.append(result)
            elif isinstance(result, Refusal):
                # The fence keeps a delayed copy of this attempt from applying after we have said that it did not.
                changed.append(_fence(held, delivery))
                receipt = _receipt(delivery, outcome=result.state, persisted=False, reason=result.reason)
                outcomes.append(Refused(result, receipt, changed[-1].fence))
            else:
                receipt = _receipt(delivery, outcome="applied", persisted=True, result=result, applied_at=effects.at)
                held[_key(delivery)] = replace(held[_key(delivery)], receipt=receipt)
                changed.append(held[_key(delivery)])
                outcomes.append(Confirmed(receipt))
        await write(tx, {**effects.writes, self._receipts.save: changed})
        return outcomes

    def _screen(self, delivery: Delivery, holding: Holding) -> Approved | Refusal | Outcome:
        # First, as a refusal would tell the ledger that this decision has no effect here.
        if receipt := holding.receipt:
            same = receipt.decision_fingerprint == delivery.decision_fingerprint
            return Confirmed(replace(receipt, deduplicated=True)) if same else REPLAY_ID_TAKEN
        decision = self._verified(delivery)
        if decision is None:
            return _TAMPERED
        if delivery.attempt <= holding.fence:
            return Fenced(holding.fence)
        return Approved(decision, delivery.change, delivery.step, delivery.holder)

    def _verified(self, delivery: Delivery) -> Frozen | None:
        try:
            decision = read_frozen(delivery.decision)
        except msgspec.MsgspecError:
            return None
        intact = (
            fingerprint(delivery.decision) == delivery.decision_fingerprint
            and fingerprint(delivery.change) == decision.change_fingerprints.get(self.name)
            and (decision.project, replay_id_for(delivery.step, decision.replay_id)) == _key(delivery)
        )
        return decision if intact else None


def _key(item: Ticket | Holding) -> tuple[str, str]:
    return item.project, item.replay_id


def _fence(held: dict[tuple[str, str], Holding], ticket: Ticket) -> Holding:
    holding = held[_key(ticket)]
    held[_key(ticket)] = holding = replace(holding, fence=max(holding.fence, ticket.attempt))
    return holding


def _receipt(delivery: Delivery, **fields: Any) -> Receipt:
    return Receipt(
        id=new_id(),
        replay_id=delivery.replay_id,
        decision_fingerprint=delivery.decision_fingerprint,
        attempt=delivery.attempt,
        **fields,
    )


def _without_repeats(tickets: Sequence[AnyTicket]) -> Iterator[list[AnyTicket]]:
    """Cuts the list before each repeated replay id, so that the repeat sees what the first one did."""
    run: dict[tuple[str, str], AnyTicket] = {}
    for ticket in tickets:
        if _key(ticket) in run:
            yield list(run.values())
            run = {}
        run[_key(ticket)] = ticket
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
