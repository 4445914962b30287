"""Finds out whether a store, or the ledger, went back, and if so holds the project until it is repaired."""

import asyncio
import math
from collections.abc import Collection, Mapping, Sequence
from contextvars import Context
from datetime import datetime, timedelta
from functools import partial

from msgspec.structs import replace

from syncledger.authorities.pages import pages
from syncledger.db.database import Database, deadline_in
from syncledger.db.failures import StoreFailure
from syncledger.domain.decisions import Decision
from syncledger.domain.outcomes import Receipt
from syncledger.domain.problems import StoreBehind
from syncledger.domain.projects import BUNDLED, FOUNDATION
from syncledger.domain.values import now
from syncledger.domain.witnesses import LEDGER, Expectation, Witness
from syncledger.ledger import comparisons, decisions, holds, projects, search
from syncledger.ledger.comparisons import Comparison
from syncledger.workflow.link import Link
from syncledger.workflow.neighbours import side_by_side

CLOCK_SLACK = timedelta(seconds=1)  # between a store's primary and the standby that took over


class Holds:
    def __init__(self, ledger: Database, links: Mapping[str, Link], claim_seconds: float) -> None:
        self._ledger = ledger
        self._links = links
        self._claim_time = timedelta(seconds=claim_seconds)
        self._comparing: dict[tuple[str, str], asyncio.Task[StoreFailure | None]] = {}

    async def expectation(self, project: str) -> Expectation:
        async with self._ledger.read() as tx:
            return (await holds.expectations(tx, [project]))[project]

    async def require_current(self, project: str, stores: Collection[str]) -> Expectation:
        """For a request that relies on what the ledger and these stores hold."""
        expected = await self.expectation(project)
        for name in stores:
            with self._links[name].observing():
                await self.look(name, expected.of(name))
                if name not in expected.compared:
                    await self.compare(project, name)
        expected = await self.expectation(project)
        if behind := sorted(expected.behind & {LEDGER, *stores}):
            raise StoreBehind(behind=behind)
        return expected

    async def require_whole_ledger(self, project: str) -> None:
        """For a request that takes the ledger's word that something has not been applied."""
        async with self._ledger.read() as tx:
            listed = (await projects.get(tx, project)).authorities
            expected = (await holds.expectations(tx, [project]))[project]
        if uncompared := [name for name in listed if name in self._links and name not in expected.compared]:
            await self.compare_those_up(project, uncompared)
            expected = await self.expectation(project)
        if LEDGER in expected.behind:
            raise StoreBehind(behind=[LEDGER])

    async def compare_those_up(self, project: str, stores: Collection[str]) -> None:
        """Work goes on without a store that is down. That one is compared before anything is sent to it."""
        links = {name: self._links[name] for name in stores}
        patience = {name: link.timeout / 10 if link.outage else link.timeout for name, link in links.items()}
        await side_by_side([self.compare_soon(project, name, deadline_in(each)) for name, each in patience.items()])

    async def look(self, authority: str, witnesses: Sequence[Witness]) -> list[Witness]:
        """Holds the store for each project of which it has lost a witness. Returns those."""
        missing = await self._links[authority].authority.missing(witnesses) if witnesses else []
        if missing:
            async with self._ledger.begin() as tx:
                await holds.place_for(tx, missing)
        return missing

    async def compare_soon(self, project: str, authority: str, deadline: float) -> StoreFailure | None:
        """Waits until the deadline at most. The comparison goes on, shared by all who ask."""
        task = self._comparing.get((project, authority)) or self._start_comparing(project, authority)
        await asyncio.wait([task], timeout=max(deadline - asyncio.get_running_loop().time(), 0))
        return task.result() if task.done() else None

    async def compare(self, project: str, authority: str) -> Comparison:
        """Holds the ledger if the store has a receipt that it does not know. Returns what would clear those."""
        async with self._ledger.read() as tx:
            start = await comparisons.starting(tx, project, authority)
        # Whatever the ledger has lost was written to the store after every witness that it has kept.
        last, since = start.last, start.oldest_witness and start.oldest_witness - CLOCK_SLACK
        made = Comparison(
            project, authority, start.incarnation, since, now() + self._claim_time, last.cleared if last else None
        )
        if last and last.incarnation == start.incarnation:
            since = last.since if last.again_at else since
            made = replace(last, again_at=last.again_at if last.again_at and last.again_at > now() else None)

        unknown: list[datetime] = []
        listing = partial(self._links[authority].authority.holdings, project, since=since)
        async for page in pages(authority, listing, math.inf if authority in BUNDLED else start.most_decisions):
            receipts = [each.receipt for each in page if each.receipt and _within(each.applied_at, since, made.cleared)]
            unknown += [
                each.applied_at for each in await self._unknown(project, authority, receipts) if each.applied_at
            ]
        if unknown or made != last:
            async with self._ledger.begin() as tx:
                if (await comparisons.starting(tx, project, authority)).last == last:  # else a repair may have come
                    await comparisons.save(tx, made)
                    if unknown:
                        await holds.place(tx, project, LEDGER)
        return replace(made, cleared=max(unknown, default=made.cleared))

    def _start_comparing(self, project: str, authority: str) -> asyncio.Task[StoreFailure | None]:
        async def compare() -> StoreFailure | None:
            try:
                await self.compare(project, authority)
            except StoreFailure as failure:
                return StoreFailure(failure.store, failure.cause)
            finally:
                del self._comparing[project, authority]
            return None

        return self._comparing.setdefault((project, authority), asyncio.create_task(compare(), context=Context()))

    async def _unknown(self, project: str, authority: str, receipts: Sequence[Receipt]) -> list[Receipt]:
        if not receipts:
            return []
        owners = [lease_of(authority, each) or each.replay_id for each in receipts]
        async with self._ledger.read() as tx:
            keys = await search.known_replay_ids(tx, project, owners)
            found = {each.replay_id: each for each in (await decisions.find(tx, keys.values())).values()}
        return [
            each for each, owner in zip(receipts, owners, strict=True) if not _allows(found.get(owner), authority, each)
        ]


def lease_of(authority: str, receipt: Receipt) -> str | None:
    """A lease's receipts name the replay id of their decision. Another authority's result may hold anything."""
    lease = (receipt.result or {}).get("lease")
    return lease if authority == FOUNDATION and isinstance(lease, str) else None


def _within(at: datetime | None, since: datetime | None, cleared: datetime | None) -> bool:
    return at is not None and (since is None or at >= since) and (cleared is None or at > cleared)


def _allows(decision: Decision | None, authority: str, receipt: Receipt) -> bool:
    """Every attempt is claimed in the ledger before it is sent."""
    return (
        decision is not None
        and decision.fingerprint == receipt.decision_fingerprint
        and any(
            (record.authority, decision.replay_id_of(record)) == (authority, receipt.replay_id)
            and record.effect != "not_committed"
            for record in decision.records
        )
    )
