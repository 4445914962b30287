"""The audit trail."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from syncledger.domain.decisions import Decision
from syncledger.domain.values import now

EventType = Literal[
    "project.created",
    "project.updated",
    "registration.updated",
    "store.behind",
    "store.repaired",
    "losses.accepted",
    "key.created",
    "key.revoked",
    "member.added",
    "member.updated",
    "member.removed",
    "evidence.added",
    "evidence.withdrawn",
    "memory.archived",
    "memory.archival_unconfirmed",
    "proposal.filed",
    "proposal.superseded",
    "proposal.withdrawn",
    "decision.frozen",
    "decision.updated",
    "decision.cancel_requested",
    "decision.reopened",
    "decision.replayed",
]


class Cursor(NamedTuple):
    """A place in the trail. A restored ledger uses positions again, so the stamp says which event was there."""

    position: int = 0
    stamp: int | None = None


class Event(Struct, frozen=True):
    project: str
    type: EventType
    by: str
    at: datetime
    data: dict[str, Any]
    position: int = 0  # until a reader numbers it

    @property
    def cursor(self) -> Cursor:
        return Cursor(self.position, int(self.at.timestamp()) % 1000 * 1_000_000 + self.at.microsecond)

    def is_at(self, cursor: Cursor) -> bool:
        return cursor in (self.cursor, Cursor(self.position))


def event(project: str, type: EventType, by: str, **data: object) -> Event:
    return Event(project, type, by, now(), data)


def events_between(before: Decision | None, after: Decision, by: str, reason: str | None) -> Iterator[Event]:
    def about(type: EventType, **data: object) -> Event:
        return event(after.project, type, by, decision_id=after.id, proposal_id=after.proposal_id, **data)

    if before is None:
        yield about("decision.frozen", verdict=after.verdict, status=after.status)
        return
    if after.cancellation and not before.cancellation:
        yield about("decision.cancel_requested", reason=after.cancellation.reason)
    updated = False
    for old, new in zip(before.records, after.records, strict=True):
        if new.max_attempts > old.max_attempts:
            yield about("decision.reopened", authority=new.authority, step=new.step, reason=reason)
        elif old.state == "applied" and new.receipt != old.receipt:
            yield about("decision.replayed", authority=new.authority)
        # A claim alone is no news; its outcome will be.
        updated = updated or (not new.claimed_until and (new.state, new.history) != (old.state, old.history))
    if updated:
        yield about(
            "decision.updated", status=after.status, final=after.final, effect=after.effect, reason=after.why(now())
        )
