"""Receipts, deduplication and the fence: which deliveries a store may apply, and what it answers to each."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import compress
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import replace
from sqlalchemy import JSON, Column, Integer, MetaData, Table, select

from syncledger.authorities.interface import Delivery, Holding, Ticket
from syncledger.db.paging import Listing
from syncledger.db.rows import Query, keys_of, lookup, matching
from syncledger.db.schema import Id, Name, key, required
from syncledger.db.writes import Update, locked_or_added
from syncledger.domain.decisions import Holder
from syncledger.domain.frozen import Frozen, read_frozen, replay_id_for
from syncledger.domain.outcomes import REPLAY_ID_TAKEN, Confirmed, Fenced, Outcome, Receipt, Refusal, Refused
from syncledger.domain.records import Step
from syncledger.domain.values import fingerprint, new_id

Result = dict[str, Any] | Refusal

_TAMPERED = Refusal("conflict", "fingerprint_mismatch", "The decision or its change does not match its fingerprint.")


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
        self.locked = select(locked_or_added(table, "tickets", fence="0"))
        self.lock = Query(self.locked, Holding)
        self.save = Update(table, "fence", "receipt")
        self.find = Query(lookup(table, "keys"), Holding)
        self.listing = Listing(lambda _: select(table).where(matching(table, "project")), "replay_id", Holding)


@dataclass(frozen=True, slots=True)
class Approved:
    """A change whose fingerprints are verified."""

    decision: Frozen
    change: Raw
    step: Step
    holder: Holder | None


class Intake:
    """Deliveries with distinct replay ids, on their way into a store.

    An effect locks the rows of `tickets`, which it can do in one statement with its own first locks, and applies only
    what `admit` then lets through.
    """

    def __init__(self, authority: str, deliveries: Sequence[Delivery]) -> None:
        self._deliveries = deliveries
        self._verified = [_verified(authority, delivery) for delivery in deliveries]
        self.approved = [each for each in self._verified if each]
        self.tickets = keys_of(map(key_of, deliveries))

    def admit[T](self, holdings: Iterable[Holding], changes: Iterable[T]) -> list[T]:
        """Of `changes`, one for each of `approved`, those that have neither a receipt nor a fence against them."""
        held = {key_of(holding): holding for holding in holdings}
        self._holdings = [held[key_of(delivery)] for delivery in self._deliveries]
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
                receipt = _receipt(
                    delivery, outcome=result.state, persisted=False, reason=result.reason, result=result.result
                )
                outcomes.append(Refused(result, receipt, changed[-1].fence))
            else:
                receipt = _receipt(delivery, outcome="applied", persisted=True, result=result, applied_at=at)
                changed.append(replace(holding, receipt=receipt))
                outcomes.append(Confirmed(receipt))
        return outcomes, changed


def key_of(item: Ticket | Holding) -> tuple[str, str]:
    return item.project, item.replay_id


def fenced(holding: Holding, ticket: Ticket) -> Holding:
    return replace(holding, fence=max(holding.fence, ticket.attempt))


def _verified(authority: str, delivery: Delivery) -> Approved | None:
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
