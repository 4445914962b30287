"""Group commit with no timer: whatever queued while one batch ran is the next batch."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextvars import Context
from dataclasses import dataclass
from itertools import islice

from syncledger.db.database import Database, Transaction, deadline_in
from syncledger.db.failures import TooMuchTogether, isolating
from syncledger.db.slots import Slots
from syncledger.domain import limits
from syncledger.workflow.neighbours import by_project

# Weights are in small decisions. Anything heavier than this runs beside the queue, so that it cannot hold it up.
HEAVY = 100
BYTES_PER_WEIGHT = 4096
OPERATIONS_PER_WEIGHT = 10
HEAVY_LANES = 4  # for each project
# After this, other projects' work goes on without the batch.
SLOW_BATCH_SECONDS = 0.25
# A batch runs until its latest deadline, so none may be much later than its earliest.
DEADLINE_SPREAD = 0.5
_TIMER_SLACK = 0.01  # a timer may fire a little early


def weight_of(size: int) -> int:
    return 1 + size // BYTES_PER_WEIGHT


def in_batches[Item](
    items: Iterable[Item], size_of: Callable[[Item], int], most: int = limits.BATCH_ITEMS
) -> Iterator[list[Item]]:
    batch: list[Item] = []
    size = 0
    for item in items:
        if batch and (len(batch) == most or size + size_of(item) > limits.DELIVERY_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(item)
        size += size_of(item)
    if batch:
        yield batch


@dataclass(slots=True, eq=False)
class _Waiting[Item, Result]:
    project: str
    items: Sequence[Item]
    weight: int
    deadline: float
    results: asyncio.Future[list[Result] | None]


class Batcher[Item, Result]:
    """Projects share a batch only while all goes well. One that is stuck holds up nobody but itself.

    `run` is told whether a batch mixes projects. If so, it raises `TooMuchTogether` at a lock or a bad item.
    """

    def __init__(
        self,
        run: Callable[[Sequence[Item], float, bool], Awaitable[list[Result]]],
        most: Callable[[], int] = lambda: limits.BATCH_ITEMS,
    ) -> None:
        self._run = run
        self._most = most
        self._queue: list[_Waiting[Item, Result]] = []
        self._running: set[str] = set()  # projects, each of whose batches must wait for the one before
        self._draining: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._heavy_lanes = Slots(HEAVY_LANES)

    async def submit(
        self, project: str, items: Sequence[Item], deadline: float, weight: int | None = None
    ) -> list[Result]:
        """The items stay together and in order."""
        weight = weight or len(items)
        if weight > HEAVY:
            results = await self._beside(project, items, deadline)
        else:
            future = asyncio.get_running_loop().create_future()
            results = await self._queued(_Waiting(project, items, weight, deadline, future))
        # Its turn did not come in time. Past its deadline, a run fails at once and sends nothing.
        return await self._run(items, deadline, False) if results is None else results

    async def _beside(self, project: str, items: Sequence[Item], deadline: float) -> list[Result] | None:
        async with self._heavy_lanes.one(project, deadline + _TIMER_SLACK) as got:
            return await self._run(items, deadline, False) if got else None

    async def _queued(self, waiting: _Waiting[Item, Result]) -> list[Result] | None:
        self._queue.append(waiting)
        self._start_draining()
        timer = asyncio.get_running_loop().call_at(waiting.deadline + _TIMER_SLACK, self._give_up, waiting)
        try:
            return await waiting.results
        finally:
            timer.cancel()

    def _give_up(self, waiting: _Waiting[Item, Result]) -> None:
        if waiting in self._queue and not waiting.results.done():
            self._queue.remove(waiting)
            waiting.results.set_result(None)

    def _start_draining(self) -> None:
        if self._queue and not self._draining:
            self._draining = asyncio.create_task(self._drain(), context=Context())  # no one request's
            self._tasks.add(self._draining)
            self._draining.add_done_callback(self._tasks.discard)

    def _leave_behind(self, slow: asyncio.Task[None] | None) -> None:
        if self._draining is slow:
            self._draining = None
            self._start_draining()

    async def _drain(self) -> None:
        me = self._draining
        try:
            while self._queue and self._draining is me:
                await self._let_others_join()
                if not (batch := self._next_batch()):
                    break
                timer = asyncio.get_running_loop().call_later(SLOW_BATCH_SECONDS, self._leave_behind, me)
                await self._run_together(batch)
                timer.cancel()
        finally:
            if self._draining is me:
                self._draining = None

    async def _let_others_join(self) -> None:
        """Gives way, without sleeping, to requests that have already arrived. Each would otherwise start a batch."""
        queued = -1
        while queued < len(self._queue) < self._most():
            queued = len(self._queue)
            await asyncio.sleep(0)
            await asyncio.sleep(0)  # one turn reads a request, and the next starts its task

    def _next_batch(self) -> list[_Waiting[Item, Result]]:
        batch: list[_Waiting[Item, Result]] = []
        room = self._most()
        for waiting in self._queue:
            if waiting.project in self._running:
                continue
            if batch and (waiting.weight > room or abs(waiting.deadline - batch[0].deadline) > DEADLINE_SPREAD):
                break
            batch.append(waiting)
            room -= waiting.weight
        taken = set(batch)
        self._queue = [waiting for waiting in self._queue if waiting not in taken]
        self._running.update(waiting.project for waiting in batch)
        return batch

    async def _run_together(self, batch: list[_Waiting[Item, Result]]) -> None:
        projects = by_project(batch, lambda waiting: waiting.project)
        try:
            items = [item for waiting in batch for item in waiting.items]
            results = iter(await self._run(items, max(waiting.deadline for waiting in batch), len(projects) > 1))
            for waiting in batch:
                own = list(islice(results, len(waiting.items)))
                if not waiting.results.done():
                    waiting.results.set_result(own)
        except Exception as error:
            if isinstance(error, TooMuchTogether) and len(projects) > 1:
                await asyncio.gather(*map(self._run_together, projects.values()))
                return
            for waiting in batch:
                if not waiting.results.done():
                    waiting.results.set_exception(error)
        self._running.difference_update(projects)
        self._start_draining()


class SharedTransaction[Item, Result]:
    """One kind of work on one database, which concurrent callers do in the same transaction."""

    def __init__(
        self,
        database: Database,
        work: Callable[[Transaction, Sequence[Item]], Awaitable[Sequence[Result | Exception]]],
        writes: bool = True,
        most: Callable[[], int] = lambda: limits.BATCH_ITEMS,
    ) -> None:
        self._database = database
        self._writes = writes
        self._work = work
        self._batcher = Batcher(self._run, most)

    async def each(self, project: str, items: Sequence[Item], weight: int | None = None) -> list[Result | Exception]:
        return await self._batcher.submit(project, items, deadline_in(self._database.timeout), weight)

    async def one(self, project: str, item: Item, weight: int = 1) -> Result:
        (result,) = await self.each(project, [item], weight)
        if isinstance(result, Exception):
            raise result
        return result

    async def _run(self, items: Sequence[Item], deadline: float, mixed: bool) -> list[Result | Exception]:
        async def transaction(items: Sequence[Item]) -> Sequence[Result | Exception]:
            database = self._database
            async with database.begin(deadline, impatient=mixed) if self._writes else database.read(deadline) as tx:
                return await self._work(tx, items)

        return await isolating(transaction, items, mixed)
