"""Notices a store that went back even while nothing is written to it. Every process has one for each authority."""

import asyncio
import random
import time
from itertools import count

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
ROUNDS_BETWEEN_SPOT_CHECKS = 10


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
        for round_ in count():
            began = time.monotonic()
            if self._link.healthy:
                with surviving():
                    await self._look(spot_check=round_ % ROUNDS_BETWEEN_SPOT_CHECKS == 0)
            # With many projects on a store over HTTP, a round is long, and must not keep that store busy.
            await asyncio.sleep(min(max(SHORTEST_PAUSE, 2 * (time.monotonic() - began)), LONGEST_PAUSE))

    async def _look(self, spot_check: bool) -> None:
        async with self._ledger.read() as tx:
            page = await holds.witnesses_after(tx, self._name, self._last)
            uncompared = await comparisons.due(tx, self._name, now())
            held = await holds.unsurveyed(tx, self._name)
        self._last = page[-1] if len(page) == limits.PAGE_ITEMS else None
        with surviving():
            await self._holds.look(self._name, page)
        # A machine that is set back with its memory brings no new incarnation of the ledger.
        if spot_check and page and "witnesses" in self._link.authority.offers:
            uncompared.append(random.choice(page).project)
        for project in uncompared:
            if self._link.healthy:
                with surviving():
                    await self._holds.compare(project, self._name)
        for project in held:
            with surviving():
                await self._flag_lost(project)

    async def _flag_lost(self, project: str) -> None:
        audit, _ = await self._auditor.receipts(project, [self._name])
        await self._repairs.flag_lost(audit)
        async with self._ledger.begin() as tx:
            await holds.note_surveyed(tx, project, self._name)


async def watch_ledger_id(ledger_id: LedgerId) -> None:
    while True:
        with surviving():
            await ledger_id.refresh()
        await asyncio.sleep(SHORTEST_PAUSE)
