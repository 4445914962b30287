"""Keeps a project whose calls wait for a lock from taking every connection."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from weakref import WeakValueDictionary

# The project that this request or chore is for. A batch that projects share has none.
working_for: ContextVar[str | None] = ContextVar("working_for", default=None)


class Slots:
    """So many for each project."""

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
