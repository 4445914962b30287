"""What keeps one project's work from standing in another's way."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from weakref import WeakValueDictionary


def by_project[Item](items: Iterable[Item], project_of: Callable[[Item], str]) -> dict[str, list[Item]]:
    grouped: dict[str, list[Item]] = {}
    for item in items:
        grouped.setdefault(project_of(item), []).append(item)
    return grouped


async def side_by_side(calls: Sequence[Awaitable[object]]) -> None:
    """So that a frozen store or a locked row cannot use up another call's time."""
    if calls:
        await (asyncio.gather(*calls) if len(calls) > 1 else calls[0])


class Slots:
    """So many for each project, or one whose calls wait for a lock could take every connection."""

    def __init__(self, each: int) -> None:
        self._each = each
        self._in_use: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    @asynccontextmanager
    async def one(self, project: str, deadline: float) -> AsyncIterator[bool]:
        """Gives false if none came free in time."""
        slots, got = self._in_use.setdefault(project, asyncio.Semaphore(self._each)), False
        with suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                got = await slots.acquire()
        try:
            yield got
        finally:
            if got:
                slots.release()
