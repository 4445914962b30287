"""Notices a store that went back even while nothing is written to it. Every process has one for each authority."""

import asyncio
import random
import time

from syncledger.db.database import Database
from syncledger.db.pairing import LedgerId
from syncledger.domain import limits
from syncledger.domain.values import now
from syncledger.domain.witnesses import Witness
from syncledger.ledger import comparisons, holds
from syncledger.workflow.audit import Auditor
from syncledger.workflow.failures import surviving
from syncledger.workflow.holds import Holds
from syncledger.workflow.link import Link
from syncledger.workflow.repair import Repairs

SHORTEST_PAUSE, LONGEST_PAUSE = 1.0, 30.0


class Watcher:
    def __init__(self, ledger: Database, link: Link, holds: Holds, auditor: Auditor, repairs: Repairs) -> None:
        self._ledger = ledger
        self._link = link
        self._name = link.authority.name
        self._holds = holds
        self._auditor = auditor
        self._repairs = repairs
        self._last: Witness | None = None

    async def watch(self) -> None:
        while True:
            began = time.monotonic()
            for look in (self._look_for_witnesses, self._compare, self._flag_lost) if self._link.healthy else ():
                with surviving():
                    await look()
            # With many projects on a store over HTTP, a round is long, and must not keep that store busy.
            await asyncio.sleep(min(max(SHORTEST_PAUSE, 2 * (time.monotonic() - began)), LONGEST_PAUSE))

    async def _look_for_witnesses(self) -> None:
        async with self._ledger.read() as tx:
            page = await holds.witnesses_after(tx, self._name, self._last)
        self._last = page[-1] if len(page) == limits.PAGE_ITEMS else None
        await self._holds.look(self._name, page)
        # A machine that is set back with its memory brings no new incarnation of the ledger.
        if page and "witnesses" in self._link.authority.offers:
            await self._holds.compare(random.choice(page).project, self._name)

    async def _compare(self) -> None:
        async with self._ledger.read() as tx:
            due = await comparisons.due(tx, self._name, now())
        for project in due:
            with surviving():
                await self._holds.compare(project, self._name)
            if not self._link.healthy:
                return

    async def _flag_lost(self) -> None:
        async with self._ledger.read() as tx:
            held = await holds.unsurveyed(tx, self._name)
        for project in held:
            audit, _ = await self._auditor.receipts(project, [self._name])
            await self._repairs.flag_lost(audit)
            async with self._ledger.begin() as tx:
                await holds.note_surveyed(tx, project, self._name)


async def watch_ledger_id(ledger_id: LedgerId) -> None:
    while True:
        with surviving():
            await ledger_id.refresh()
        await asyncio.sleep(SHORTEST_PAUSE)
