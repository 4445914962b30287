"""Group commit with no timer: whatever queued while one batch ran is the next batch."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextvars import Context
from dataclasses import dataclass

from syncledger.db.database import Database, Transaction, deadline_in
from syncledger.db.failures import isolating
from syncledger.domain import limits

# Weights are in small decisions. Anything heavier than this runs beside the queue, so that it cannot hold it up.
HEAVY = 100
BYTES_PER_WEIGHT = 4096
OPERATIONS_PER_WEIGHT = 10
HEAVY_LANES = 4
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
    items: Sequence[Item]
    weight: int
    deadline: float
    results: asyncio.Future[list[Result] | None]


class Batcher[Item, Result]:
    def __init__(
        self,
        run: Callable[[Sequence[Item], float], Awaitable[list[Result]]],
        most: Callable[[], int] = lambda: limits.BATCH_ITEMS,
    ) -> None:
        self._run = run
        self._most = most
        self._queue: deque[_Waiting[Item, Result]] = deque()
        self._draining: asyncio.Task[None] | None = None
        self._heavy_lanes = asyncio.Semaphore(HEAVY_LANES)

    async def submit(self, items: Sequence[Item], deadline: float, weight: int | None = None) -> list[Result]:
        """The items stay together and in order."""
        weight = weight or len(items)
        results = await (self._beside(items, deadline) if weight > HEAVY else self._queued(items, deadline, weight))
        # Its turn did not come in time. Past its deadline, a run fails at once and sends nothing.
        return await self._run(items, deadline) if results is None else results

    async def _beside(self, items: Sequence[Item], deadline: float) -> list[Result] | None:
        try:
            async with asyncio.timeout_at(deadline + _TIMER_SLACK):
                await self._heavy_lanes.acquire()
        except TimeoutError:
            return None
        try:
            return await self._run(items, deadline)
        finally:
            self._heavy_lanes.release()

    async def _queued(self, items: Sequence[Item], deadline: float, weight: int) -> list[Result] | None:
        loop = asyncio.get_running_loop()
        waiting: _Waiting[Item, Result] = _Waiting(items, weight, deadline, loop.create_future())
        self._queue.append(waiting)
        self._draining = self._draining or asyncio.create_task(self._drain(), context=Context())  # no one request's
        timer = loop.call_at(deadline + _TIMER_SLACK, self._give_up, waiting)
        try:
            return await waiting.results
        finally:
            timer.cancel()

    def _give_up(self, waiting: _Waiting[Item, Result]) -> None:
        if waiting in self._queue and not waiting.results.done():
            self._queue.remove(waiting)
            waiting.results.set_result(None)

    async def _drain(self) -> None:
        try:
            while self._queue:
                await self._let_others_join()
                if self._queue:
                    await self._run_together(self._next_batch())
        finally:
            self._draining = None

    async def _let_others_join(self) -> None:
        """Gives way, without sleeping, to requests that have already arrived. Each would otherwise start a batch."""
        queued = -1
        while queued < len(self._queue) < self._most():
            queued = len(self._queue)
            await asyncio.sleep(0)
            await asyncio.sleep(0)  # one turn reads a request, and the next starts its task

    def _next_batch(self) -> list[_Waiting[Item, Result]]:
        batch = [self._queue.popleft()]
        weight, earliest = batch[0].weight, batch[0].deadline
        while self._queue and weight + self._queue[0].weight <= self._most():
            if abs(self._queue[0].deadline - earliest) > DEADLINE_SPREAD:
                break
            batch.append(self._queue.popleft())
            weight += batch[-1].weight
        return batch

    async def _run_together(self, batch: list[_Waiting[Item, Result]]) -> None:
        try:
            items = [item for waiting in batch for item in waiting.items]
            results = await self._run(items, max(waiting.deadline for waiting in batch))
        except Exception as error:
            for waiting in batch:
                if not waiting.results.done():
                    waiting.results.set_exception(error)
            return
        start = 0
        for waiting in batch:
            if not waiting.results.done():
                waiting.results.set_result(results[start : start + len(waiting.items)])
            start += len(waiting.items)


class SharedTransaction[Item, Result]:
    """One kind of work on one database, which concurrent callers do in the same transaction."""

    def __init__(
        self,
        database: Database,
        work: Callable[[Transaction, Sequence[Item]], Awaitable[Sequence[Result | Exception]]],
        writes: bool = True,
        most: Callable[[], int] = lambda: limits.BATCH_ITEMS,
    ) -> None:
        self._timeout = database.timeout
        self._open = database.begin if writes else database.read
        self._work = work
        self._batcher = Batcher(self._run, most)

    async def each(self, items: Sequence[Item], weight: int | None = None) -> list[Result | Exception]:
        return await self._batcher.submit(items, deadline_in(self._timeout), weight)

    async def one(self, item: Item, weight: int = 1) -> Result:
        (result,) = await self.each([item], weight)
        if isinstance(result, Exception):
            raise result
        return result

    async def _run(self, items: Sequence[Item], deadline: float) -> list[Result | Exception]:
        async def transaction(items: Sequence[Item]) -> Sequence[Result | Exception]:
            async with self._open(deadline) as tx:
                return await self._work(tx, items)

        return await isolating(transaction, items)
