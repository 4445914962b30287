"""Receipts, deduplication and the fence: which deliveries a store may apply, and what it answers to each."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import compress
from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace
from sqlalchemy import JSON, Column, Index, Integer, MetaData, Select, Table, bindparam, select, text

from syncledger.authorities.interface import Delivery, Holding, Ticket, unmet, witnesses_of
from syncledger.db.database import Transaction
from syncledger.db.paging import Listing
from syncledger.db.pairing import pairing_table
from syncledger.db.rows import Query, as_array, keys_of, lookup, matching
from syncledger.db.schema import Id, Name, Time, key, required
from syncledger.db.writes import Update, locked_or_added, write
from syncledger.domain.decisions import Holder
from syncledger.domain.frozen import Frozen, read_frozen, replay_id_for
from syncledger.domain.outcomes import REPLAY_ID_TAKEN, Confirmed, Fenced, Outcome, Receipt, Refusal, Refused
from syncledger.domain.problems import StoreBehind
from syncledger.domain.records import Step
from syncledger.domain.values import fingerprint, new_id
from syncledger.domain.witnesses import Marking, Witness

Result = dict[str, Any] | Refusal

_TAMPERED = Refusal("conflict", "fingerprint_mismatch", "The decision or its change does not match its fingerprint.")


class Receipts(Struct, kw_only=True):
    """What `ReceiptTable.locking` reads."""

    holdings: list[Holding]
    witnessed: list[Holding]

    def under(self, tickets: Sequence[Ticket]) -> list[Holding]:
        """Each ticket's row. Raises if a witness is gone, which rolls the transaction back."""
        if unmet(witnesses_of(tickets), self.witnessed):
            raise StoreBehind
        held = {key_of(holding): holding for holding in self.holdings}
        return [held[key_of(ticket)] for ticket in tickets]


class ReceiptTable:
    """Receipt and fence share a row, so its lock decides the race between a late attempt and `settle`."""

    def __init__(self, metadata: MetaData) -> None:
        pairing_table(metadata)
        self.table = table = Table(
            "receipts",
            metadata,
            key("project", Name),
            key("replay_id", Id),
            required("fence", Integer),
            Column("receipt", JSON),
            Column("applied_at", Time),
            Index("receipts_by_time", "project", "applied_at", postgresql_where=text("applied_at IS NOT NULL")),
        )
        # Columns for an effect's first statement, which takes `parameters_for` its tickets.
        self.locking = (
            as_array(select(locked_or_added(table, "tickets", fence="0"))).label("holdings"),
            as_array(lookup(table, "witnesses")).label("witnessed"),
        )
        self.lock = Query(select(*self.locking), Receipts)
        self.save = Update(table, "fence", "receipt", "applied_at")
        self.find = Query(lookup(table, "keys"), Holding)
        self.listing = Listing(self._listed, "replay_id", Holding)

    async def settle(self, tx: Transaction, tickets: Sequence[Ticket]) -> list[Outcome]:
        held = (await self.lock.one(tx, **parameters_for(tickets))).under(tickets)
        holdings = list(map(fenced, held, tickets, strict=True))
        await write(tx, {self.save: [each for each in holdings if each.receipt is None]})
        return [Confirmed(each.receipt) if each.receipt else Fenced(each.fence) for each in holdings]

    async def mark(self, tx: Transaction, marking: Marking) -> None:
        await self.settle(tx, [ticket_for(marking)])

    def _listed(self, filters: frozenset[str]) -> Select[Any]:
        rows, at = select(self.table).where(matching(self.table, "project")), self.table.c.applied_at
        if "since" not in filters:
            return rows
        # Apart, or the planner would walk the primary key through the whole project.
        return select(rows.where(at >= bindparam("since")).order_by(at).cte().prefix_with("MATERIALIZED"))


@dataclass(frozen=True, slots=True)
class Approved:
    """A change whose fingerprints are verified."""

    decision: Frozen
    change: Raw
    step: Step
    holder: Holder | None


class Intake:
    """Deliveries with distinct replay ids, on their way into a store.

    An effect locks their rows with `parameters`, which it can do in one statement with its own first locks, and applies
    only what `admit` then lets through.
    """

    def __init__(self, authority: str, deliveries: Sequence[Delivery]) -> None:
        self._deliveries = deliveries
        self._verified = [verified_change(authority, delivery) for delivery in deliveries]
        self.approved = [each for each in self._verified if each]
        self.parameters = parameters_for(deliveries)

    def admit[T](self, locked: Receipts, changes: Iterable[T]) -> list[T]:
        """Of `changes`, one for each of `approved`, those that have neither a receipt nor a fence against them."""
        self._holdings = locked.under(self._deliveries)
        self._barriers = list(map(_barrier, self._deliveries, self._verified, self._holdings, strict=True))
        return list(compress(changes, (barrier is None for barrier in compress(self._barriers, self._verified))))

    def answer(self, results: Iterable[Result], at: datetime) -> tuple[list[Outcome], list[Holding]]:
        """Given the result of each admitted change: every delivery's outcome, and the rows to save."""
        results = iter(results)
        outcomes: list[Outcome] = []
        changed = []
        for delivery, holding, barrier in zip(self._deliveries, self._holdings, self._barriers, strict=True):
            result = barrier or next(results)
            if isinstance(result, Outcome):
                outcomes.append(result)
            elif isinstance(result, Refusal):
                # The fence keeps a delayed copy of this attempt from applying after we have said that it did not.
                changed.append(fenced(holding, delivery))
                outcomes.append(refused(delivery, result, changed[-1].fence))
            else:
                receipt = _receipt(delivery, outcome="applied", persisted=True, result=result, applied_at=at)
                changed.append(replace(holding, receipt=receipt))
                outcomes.append(Confirmed(receipt, follows_witnesses=True))
        return outcomes, changed


def parameters_for(tickets: Sequence[Ticket]) -> dict[str, str]:
    return {"tickets": keys_of(map(key_of, tickets)), "witnesses": keys_of(map(key_of, witnesses_of(tickets)))}


def ticket_for(marking: Marking) -> Ticket:
    return Ticket(marking.mark.project, marking.mark.replay_id, 1, marking.witnesses)


def refused(delivery: Delivery, refusal: Refusal, fence: int = 0) -> Refused:
    return Refused(
        refusal,
        _receipt(delivery, outcome=refusal.state, persisted=False, reason=refusal.reason, result=refusal.result),
        fence,
    )


def key_of(item: Ticket | Holding | Witness) -> tuple[str, str]:
    return item.project, item.replay_id


def fenced(holding: Holding, ticket: Ticket) -> Holding:
    return replace(holding, fence=max(holding.fence, ticket.attempt))


def verified_change(authority: str, delivery: Delivery) -> Approved | None:
    try:
        decision = read_frozen(delivery.decision)
    except msgspec.MsgspecError:
        return None
    intact = (
        fingerprint(delivery.decision) == delivery.decision_fingerprint
        and fingerprint(delivery.change) == decision.change_fingerprints.get(authority)
        and (decision.project, replay_id_for(delivery.step, decision.replay_id)) == key_of(delivery)
    )
    return Approved(decision, delivery.change, delivery.step, delivery.holder) if intact else None


def _barrier(delivery: Delivery, verified: Approved | None, holding: Holding) -> Refusal | Outcome | None:
    # First, as a refusal would tell the ledger that this decision has no effect here.
    if receipt := holding.receipt:
        same = receipt.decision_fingerprint == delivery.decision_fingerprint
        return Confirmed(replace(receipt, deduplicated=True)) if same else REPLAY_ID_TAKEN
    if verified is None:
        return _TAMPERED
    if delivery.attempt <= holding.fence:
        return Fenced(holding.fence)
    return None


def _receipt(delivery: Delivery, **fields: Any) -> Receipt:
    return Receipt(
        id=new_id(),
        replay_id=delivery.replay_id,
        decision_fingerprint=delivery.decision_fingerprint,
        attempt=delivery.attempt,
        **fields,
    )
