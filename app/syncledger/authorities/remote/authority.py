"""An authority at the other end of a line."""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, get_args

from msgspec import UNSET, Raw, structs

from syncledger.authorities.interface import Delivery, Holding, Offer, Ticket, unmet, witnesses_of
from syncledger.authorities.remote import answers, wire
from syncledger.authorities.remote.line import Line
from syncledger.authorities.store import as_outcome, turned_away
from syncledger.db.failures import Cause, StoreFailure, TooMuchTogether
from syncledger.db.paging import Page
from syncledger.domain.frozen import read_frozen, replay_id_for
from syncledger.domain.outcomes import Confirmed, NotSent, Outcome, Refused
from syncledger.domain.testimony import Testimony
from syncledger.domain.values import fingerprint
from syncledger.domain.witnesses import BEHIND, Witness

# The store is given less time than we have, so that its "this will never commit" reaches us before our deadline.
SHARE_OF_TIME = 0.8


def _item_by_item[T](call: wire.Call[T, Any]) -> wire.Call[T, wire.Items[Raw]]:
    """So that one unreadable answer does not spoil its neighbours."""
    unread: wire.Call[T, Any] = replace(call, reply=wire.Items[Raw])
    return unread


_APPLY, _SETTLE, _CHECK = _item_by_item(wire.APPLY), _item_by_item(wire.SETTLE), _item_by_item(wire.CHECK)


class RemoteAuthority:
    """Each call is for one project, since its answer comes only when the slowest item is done."""

    def __init__(self, line: Line) -> None:
        self.name = line.name
        self.offers: Collection[Offer] = ()  # as of its last word on its health
        self._line = line

    async def check(self, deliveries: Sequence[Delivery], deadline: float, mixed: bool = False) -> list[Refused | None]:
        if mixed:
            raise TooMuchTogether
        said = await self._batch(_CHECK, deliveries, list(map(wire.Change.of, deliveries)), deadline)
        return [each if isinstance(each, Refused) and each.refusal.state != "degraded" else None for each in said]

    async def apply(self, deliveries: Sequence[Delivery], deadline: float, mixed: bool = False) -> list[Outcome]:
        if mixed:
            raise TooMuchTogether
        watchful = "witnesses" in self.offers
        outcomes = await self._batch(_APPLY, deliveries, list(map(wire.Change.of, deliveries)), deadline)
        new = [
            isinstance(outcome, Confirmed)
            and not outcome.receipt.deduplicated
            and outcome.receipt.attempt == sent.attempt
            for sent, outcome in zip(deliveries, outcomes, strict=True)
        ]
        # It may have gone back between our look and its write.
        if any(new) and not watchful and await self._look_for_witnesses(deliveries, deadline):
            return outcomes
        return [
            structs.replace(each, follows_witnesses=True) if is_new else each
            for each, is_new in zip(outcomes, new, strict=True)
        ]

    async def settle(self, tickets: Sequence[Ticket], deadline: float) -> list[Outcome]:
        items = [wire.Attempt(each.project, each.replay_id, each.attempt) for each in tickets]
        return await self._batch(_SETTLE, tickets, items, deadline)

    async def missing(self, witnesses: Collection[Witness]) -> list[Witness]:
        held = []
        for project in {each.project for each in witnesses}:
            held += await self.inspect(project, [each.replay_id for each in witnesses if each.project == project])
        return unmet(witnesses, held)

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

    async def holdings(self, project: str, cursor: str | None, since: datetime | None = None) -> Page[Holding]:
        asked = wire.BrowseHoldings(project, cursor, since if since and "witnesses" in self.offers else UNSET)
        page = await self._line.call(wire.HOLDINGS, asked)
        return Page(self._sound(page.items, project), page.next_cursor)

    async def drift(self, project: str, cursor: str | None) -> Page[str]:
        return await self._line.call(wire.DRIFT, wire.Browse(project, cursor))

    async def pair(self, ledger_id: str, take_over: bool = False) -> None:
        if take_over:  # else every call names the ledger
            await self._line.call(wire.PAIR, wire.Pairing(ledger_id))

    async def health(self) -> NotSent | None:
        try:
            health = await self._line.call(wire.HEALTH, wire.Nothing())
        except StoreFailure as failure:
            return turned_away(failure)
        if health.name != self.name:
            return answers.not_sent(f"The authority at this address is {health.name!r}.", "authority_misnamed")
        self.offers = [each for each in get_args(Offer) if each in health.offers]
        return None if health.detail is None else answers.not_sent(health.detail, health.standing)

    async def _batch[T](
        self, call: wire.Call[wire.Batch[T], wire.Items[Raw]], tickets: Sequence[Ticket], items: list[T], until: float
    ) -> list[Outcome]:
        if not items:
            return []
        witnesses: tuple[Witness, ...] = ()
        if "witnesses" in self.offers:
            witnesses = tuple(witnesses_of(tickets))
        elif obstacle := await self._look_for_witnesses(tickets, until):
            return [obstacle] * len(items)
        time_left = max(until - asyncio.get_running_loop().time(), 0)
        try:
            reply = await self._line.call(
                call, wire.Batch(items, round(time_left * SHARE_OF_TIME, 3), witnesses), until
            )
            self._require(len(reply.items) == len(items), "It does not have one item for each.", sent=True)
        except StoreFailure as failure:
            return [as_outcome(failure)] * len(items)
        return [answers.outcome_of(ticket, item) for ticket, item in zip(tickets, reply.items, strict=True)]

    async def _look_for_witnesses(self, tickets: Sequence[Ticket], until: float) -> NotSent | None:
        """For a store that does not do so itself."""
        try:
            async with asyncio.timeout_at(until):
                return BEHIND if await self.missing(witnesses_of(tickets)) else None
        except TimeoutError:
            return NotSent(Cause.DEADLINE.value)
        except StoreFailure as failure:
            return turned_away(failure)

    def _sound(self, held: list[Holding], project: str) -> list[Holding]:
        self._require(all(answers.is_sound(each, project) for each in held), "A holding is not valid.")
        return held

    def _require(self, holds: bool, why: str, sent: bool = False) -> None:
        if not holds:
            raise self._line.failure(Cause.UNREADABLE, sent, why)
