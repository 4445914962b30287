"""Answers of the ledger about callers and projects, kept for a moment so that a request seldom waits for one."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence

from syncledger.db.database import Database, Transaction

# How long another replica may go on accepting a revoked key, a removed member or a project that a restore lost.
CACHE_SECONDS = 1.0


class Recent[T]:
    """Names that are asked for together share one query, as when every open stream checks its caller."""

    def __init__(
        self, ledger: Database, query: Callable[[Transaction, Sequence[str]], Awaitable[Mapping[str, T]]]
    ) -> None:
        self._ledger = ledger
        self._query = query
        self._answers: dict[str, asyncio.Task[Mapping[str, T]]] = {}
        self._until = 0.0
        self._wanted: list[str] = []

    def covering(self, name: str) -> Awaitable[Mapping[str, T]]:
        """An answer that has this name, if the ledger does."""
        if time.monotonic() >= self._until:
            self._answers, self._until = {}, time.monotonic() + CACHE_SECONDS
        if name not in self._answers:
            if not self._wanted:
                self._next = asyncio.create_task(self._ask())
            self._wanted.append(name)
            self._answers[name] = self._next
        return asyncio.shield(self._answers[name])

    def forget(self, name: str) -> None:
        self._answers.pop(name, None)

    async def _ask(self) -> Mapping[str, T]:
        names, self._wanted = self._wanted, []
        try:
            async with self._ledger.read() as tx:
                return await self._query(tx, names)
        except Exception:
            for name in names:
                self.forget(name)  # a failure is not an answer to keep
            raise
