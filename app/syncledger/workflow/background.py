"""Finds interrupted, unknown and waiting work without an operator."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby

from syncledger.db.database import Database, deadline_in, passed
from syncledger.db.slots import working_for
from syncledger.domain.access import SYSTEM
from syncledger.domain.decisions import Decision, DecisionKey
from syncledger.domain.projects import BUNDLED, FOUNDATION, GRAPH
from syncledger.domain.records import Chore
from syncledger.domain.values import now
from syncledger.ledger import chores
from syncledger.workflow.batcher import SLOW_BATCH_SECONDS, in_batches
from syncledger.workflow.delivery import Courier, WhenDown
from syncledger.workflow.failures import surviving
from syncledger.workflow.link import Link, is_outage
from syncledger.workflow.neighbours import by_project

FOLLOWING_SECONDS = 1.0  # then the loop's other work gets its turn


class Loop(ABC):
    idle_seconds: float

    def __init__(self, ledger: Database, links: Mapping[str, Link], courier: Courier) -> None:
        self._ledger = ledger
        self._links = links
        self._courier = courier
        self._busy: dict[str, asyncio.Task[None]] = {}  # by project

    @abstractmethod
    async def _take(self) -> dict[Chore, list[chores.Due]]: ...

    @abstractmethod
    async def _do(self, chore: Chore, due: list[chores.Due]) -> None: ...

    async def step(self, patience: float | None = None) -> bool:
        """Does what is due, and says whether anything was. A project that outlasts `patience` goes on by itself."""
        taken = [(chore, each) for chore, due in (await self._take()).items() for each in due]
        started = {
            project: asyncio.create_task(self._do_all(project, own))
            for project, own in by_project(taken, lambda each: each[1].project).items()
        }
        self._busy |= started
        if started:
            await asyncio.wait(started.values(), timeout=patience)
        return bool(started)

    async def run(self, stopping: asyncio.Event) -> None:
        """Ends between chores, so that a shutdown interrupts no attempt."""
        stopped = asyncio.create_task(stopping.wait())
        while not stopping.is_set():
            began, pause = time.monotonic(), self.idle_seconds
            with surviving():
                if await self.step(SLOW_BATCH_SECONDS):
                    continue
                # Finding nothing takes long when many records are blocked, and must not keep the ledger busy.
                pause = max(pause, min(4 * (time.monotonic() - began), 1))
            await asyncio.wait([stopped, *self._busy.values()], timeout=pause, return_when=asyncio.FIRST_COMPLETED)
        await asyncio.wait([stopped, *self._busy.values()])

    async def _do_all(self, project: str, taken: list[tuple[Chore, chores.Due]]) -> None:
        working_for.set(project)
        with surviving():
            for chore, run in groupby(taken, lambda each: each[0]):
                await self._do(chore, [due for _, due in run])
        del self._busy[project]

    async def _work_off(self, chore: Chore, due: list[chores.Due], by: str, needed: Iterable[str]) -> None:
        """Goes on with the decisions that waited for these."""
        deadline, authorities = deadline_in(FOLLOWING_SECONDS), list({each.authority for each in due})
        while due:
            await self._attempt(chore, due, by, needed)
            due = [] if passed(deadline) else await chores.following(self._ledger, chore, due, authorities, now())

    async def _attempt(self, chore: Chore, due: Sequence[chores.Due], by: str, needed: Iterable[str]) -> None:
        """Starts nothing unless the `needed` authorities have only just answered."""
        for batch in _batches(due):
            if any(await asyncio.gather(*(self._links[name].probe() for name in needed))):
                return
            found = await self._courier.records.find(each.key for each in batch)
            in_order = sorted(await self._startable(list(found.values())), key=lambda decision: decision.sequence)
            claims = await self._courier.deliver(
                in_order,
                by,
                WhenDown.GIVE_BACK,
                partial(_still_due, chore, {each.key: each.attempts for each in batch}),
            )
            if any(is_outage(outcome) for claim in claims for outcome in claim.outcomes):
                return  # the rest comes up again

    async def _startable(self, decisions: list[Decision]) -> list[Decision]:
        return decisions


class Caretaker(Loop):
    """Settles what is unknown, and makes the attempts that need no operator. Every replica has one per authority."""

    idle_seconds = 0.25

    def __init__(self, ledger: Database, links: Mapping[str, Link], courier: Courier, authority: str) -> None:
        super().__init__(ledger, links, courier)
        self._authority = authority

    async def _take(self) -> dict[Chore, list[chores.Due]]:
        if not self._links[self._authority].healthy:
            return {}
        return await chores.take(self._ledger, ("settle", "start", "retry"), [self._authority], now(), [*self._busy])

    async def _do(self, chore: Chore, due: list[chores.Due]) -> None:
        await (self._settle(due) if chore == "settle" else self._work_off(chore, due, SYSTEM, [self._authority]))

    async def _settle(self, due: Sequence[chores.Due]) -> None:
        found = await self._courier.records.find(each.key for each in due)
        await self._courier.settle(list(filter(_abandoned, found.values())), SYSTEM, only=self._authority)


class Executor(Loop):
    """Works through the outbox. It fails closed: without both the Graph and Foundation, it touches nothing."""

    idle_seconds = 0.04
    side_by_side = 2  # so that one works while the other waits for a store

    async def _take(self) -> dict[Chore, list[chores.Due]]:
        healthy = [name for name, link in self._links.items() if link.healthy]
        if GRAPH not in healthy or FOUNDATION not in healthy:
            return {}
        return await chores.take(self._ledger, ("execute",), healthy, now(), [*self._busy])

    async def _do(self, chore: Chore, due: list[chores.Due]) -> None:
        await self._work_off(chore, due, self._courier.identity, BUNDLED)

    async def _startable(self, decisions: list[Decision]) -> list[Decision]:
        """Nor does it touch a decision until each further authority that is owed a part has only just answered."""
        wanted = {name for decision in decisions for name in _owing(decision)}.difference(BUNDLED)
        asked = [name for name, link in self._links.items() if name in wanted and link.healthy]
        outages = await asyncio.gather(*(self._links[name].probe() for name in asked))
        down = wanted - {name for name, outage in zip(asked, outages, strict=True) if not outage}
        return [decision for decision in decisions if down.isdisjoint(_owing(decision))]


def _owing(decision: Decision) -> list[str]:
    return [record.authority for record in decision.records if record.owed]


def _batches(due: Sequence[chores.Due]) -> Iterator[list[chores.Due]]:
    """One record can make a whole batch miss its deadline. So one that has failed twice goes alone."""
    company: dict[object, list[chores.Due]] = defaultdict(list)
    for each in sorted(due, key=lambda each: each.attempts):
        company[each.attempts if each.attempts < 2 else each.key].append(each)
    for group in company.values():
        yield from in_batches(group, lambda each: each.size)


def _still_due(chore: Chore, attempts: Mapping[DecisionKey, int], decision: Decision) -> bool:
    """Another loop may have made the attempt meanwhile, and the next has to wait out its pause."""
    due = decision.due
    return due is not None and (due.chore, due.attempts) == (chore, attempts[decision.key])


def _abandoned(decision: Decision) -> bool:
    """A retry may have come since the chore was taken. Fencing that one would waste its attempt."""
    return bool(decision.cancellation) or not any(record.in_flight(now()) for record in decision.records)
