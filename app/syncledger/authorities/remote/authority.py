"""An authority at the other end of a line."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from msgspec import Raw

from syncledger.authorities.interface import Delivery, Holding, Ticket
from syncledger.authorities.remote import answers, wire
from syncledger.authorities.remote.line import Line
from syncledger.authorities.store import as_outcome, turned_away
from syncledger.db.failures import Cause, StoreFailure
from syncledger.db.paging import Page
from syncledger.domain.frozen import read_frozen, replay_id_for
from syncledger.domain.outcomes import NotSent, Outcome
from syncledger.domain.testimony import Testimony
from syncledger.domain.values import fingerprint

# The store is given less time than we have, so that its "this will never commit" reaches us before our deadline.
SHARE_OF_TIME = 0.8


def _item_by_item[T](call: wire.Call[T, Any]) -> wire.Call[T, wire.Items[Raw]]:
    """So that one unreadable answer does not spoil its neighbours."""
    unread: wire.Call[T, Any] = replace(call, reply=wire.Items[Raw])
    return unread


_APPLY, _SETTLE = _item_by_item(wire.APPLY), _item_by_item(wire.SETTLE)


class RemoteAuthority:
    def __init__(self, line: Line) -> None:
        self.name = line.name
        self._line = line

    async def apply(self, deliveries: Sequence[Delivery], deadline: float) -> list[Outcome]:
        return await self._batch(_APPLY, deliveries, [wire.Change.of(each) for each in deliveries], deadline)

    async def settle(self, tickets: Sequence[Ticket], deadline: float) -> list[Outcome]:
        items = [wire.Attempt(each.project, each.replay_id, each.attempt) for each in tickets]
        return await self._batch(_SETTLE, tickets, items, deadline)

    async def inspect(self, project: str, replay_ids: Sequence[str]) -> list[Holding]:
        held = (await self._line.call(wire.INSPECT, wire.Lookup(project, list(replay_ids)))).items
        self._require({each.replay_id for each in held}.issubset(replay_ids), "It has a replay id that was not asked.")
        return self._sound(held, project)

    async def testify(self, decision: Raw, change: Raw) -> Testimony:
        told = await self._line.call(wire.TESTIFY, wire.Summons(str(decision, "utf-8"), str(change, "utf-8")))
        frozen = read_frozen(decision)
        self._require(
            (told.authority, told.decision_fingerprint) == (self.name, fingerprint(decision))
            and [each.step for each in told.held].count("change") == 1
            and all(each.replay_id == replay_id_for(each.step, frozen.replay_id) for each in told.held),
            "It is not this authority's testimony on this decision.",
        )
        held = [Holding(frozen.project, each.replay_id, each.fence, each.receipt) for each in told.held]
        self._sound(held, frozen.project)
        return told

    async def holdings(self, project: str, cursor: str | None) -> Page[Holding]:
        page = await self._line.call(wire.HOLDINGS, wire.Browse(project, cursor))
        return Page(self._sound(page.items, project), page.next_cursor)

    async def drift(self, project: str, cursor: str | None) -> Page[str]:
        return await self._line.call(wire.DRIFT, wire.Browse(project, cursor))

    async def health(self) -> NotSent | None:
        try:
            health = await self._line.call(wire.HEALTH, wire.Nothing())
        except StoreFailure as failure:
            return turned_away(failure)
        if health.name != self.name:
            return answers.not_sent(f"The authority at this address is {health.name!r}.", "authority_misnamed")
        return None if health.detail is None else answers.not_sent(health.detail, health.standing)

    async def _batch[T](
        self, call: wire.Call[wire.Batch[T], wire.Items[Raw]], tickets: Sequence[Ticket], items: list[T], until: float
    ) -> list[Outcome]:
        if not items:
            return []
        time_left = max(until - asyncio.get_running_loop().time(), 0)
        try:
            reply = await self._line.call(call, wire.Batch(items, round(time_left * SHARE_OF_TIME, 3)), until)
            self._require(len(reply.items) == len(items), "It does not have one item for each.", sent=True)
        except StoreFailure as failure:
            return [as_outcome(failure)] * len(items)
        return [answers.outcome_of(ticket, item) for ticket, item in zip(tickets, reply.items, strict=True)]

    def _sound(self, held: list[Holding], project: str) -> list[Holding]:
        self._require(all(answers.is_sound(each, project) for each in held), "A holding is not valid.")
        return held

    def _require(self, holds: bool, why: str, sent: bool = False) -> None:
        if not holds:
            raise self._line.failure(Cause.UNREADABLE, sent, why)
