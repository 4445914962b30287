"""Finds interrupted, unknown and waiting work without an operator. Every replica runs it for every authority."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress

from syncledger.db.database import Database
from syncledger.db.failures import StoreFailure
from syncledger.domain.access import SYSTEM
from syncledger.domain.decisions import Decision, DecisionKey
from syncledger.domain.problems import OutcomeUnknown
from syncledger.domain.records import Chore
from syncledger.domain.values import now
from syncledger.ledger import chores
from syncledger.workflow.batcher import in_batches
from syncledger.workflow.delivery import Courier, WhenDown
from syncledger.workflow.link import Link
from syncledger.workflow.restores import awaiting_repair

IDLE_SECONDS = 0.25
log = logging.getLogger(__name__)


class BackgroundLoop:
    def __init__(self, ledger: Database, link: Link, courier: Courier) -> None:
        self._ledger = ledger
        self._link = link
        self._courier = courier
        self._authority = link.authority.name

    async def run(self, stopping: asyncio.Event) -> None:
        """Ends between chores, so that a shutdown interrupts no attempt."""
        while not stopping.is_set():
            try:
                if self._link.healthy and await self.step():
                    continue
            except (StoreFailure, OutcomeUnknown):
                pass  # logged where it happened; what was taken comes up again
            except Exception:
                log.exception("A background chore failed")
            with suppress(TimeoutError):
                await asyncio.wait_for(stopping.wait(), IDLE_SECONDS)

    async def step(self) -> bool:
        """Does what is due, and says whether anything was."""
        taken = await chores.take(self._ledger, self._authority, now())
        for chore, due in taken.items():
            for batch in in_batches(due, lambda each: each.size):
                await (self._settle([each.key for each in batch]) if chore == "settle" else self._attempt(chore, batch))
        return bool(taken)

    async def _settle(self, keys: Sequence[DecisionKey]) -> None:
        found = await self._courier.records.find(keys)
        await self._courier.settle(list(filter(self._abandoned, found.values())), SYSTEM, only=self._authority)

    def _abandoned(self, decision: Decision) -> bool:
        """A retry may have come since the chore was taken. Fencing that one would waste its attempt."""
        return bool(decision.cancellation) or not any(record.in_flight(now()) for record in decision.records)

    async def _attempt(self, chore: Chore, due: Sequence[chores.Due]) -> None:
        def still_wanted(decision: Decision) -> bool:
            current = decision.current
            return current is not None and (current.authority, current.chore) == (self._authority, chore)

        if await self._link.probe():
            return
        named = ((each.project, key) for each in due for key in each.ordering_keys)
        lost = await awaiting_repair(self._ledger, self._link, named)
        if keys := [each.key for each in due if lost.isdisjoint((each.project, key) for key in each.ordering_keys)]:
            found = await self._courier.records.find(keys)
            await self._courier.deliver(list(found.values()), SYSTEM, WhenDown.GIVE_BACK, still_wanted)
