"""Foundation's memories as they are reached at its own service.

Both ends are this code, so each call's messages are read off the signature of the method that it stands for.
"""

from collections.abc import Awaitable, Callable, Iterable
from datetime import datetime
from typing import Any, Concatenate, get_type_hints

from syncledger.authorities.foundation.memories import Candidate, Memories, Memory, SizedHead
from syncledger.authorities.foundation.rules import MemoryState, Registration
from syncledger.authorities.remote.line import Line
from syncledger.authorities.remote.wire import Call
from syncledger.db.idempotency import Once
from syncledger.db.paging import Page, Paging
from syncledger.domain.witnesses import Marking

_READS = "find", "heads", "page", "archivals_seen", "unreleased", "registration"


def _call_for(name: str) -> Call[Any, Any]:
    *parameters, reply = get_type_hints(getattr(Memories, name)).values()
    arguments: Any = tuple(list[str] if each == Iterable[str] else each for each in parameters)
    return Call(f"foundation/{name}", tuple[arguments], reply, writes=name not in _READS, believed=True)


CALLS = {name: _call_for(name) for name in vars(Memories) if not name.startswith("_")}


class RemoteMemories(Memories):
    def __init__(self, line: Line) -> None:
        self._line = line

    async def find(self, project: str, ids: Iterable[str]) -> dict[str, Memory]:
        return await self._call(Memories.find, project, list(ids))

    async def heads(self, project: str, ids: Iterable[str]) -> list[SizedHead]:
        return await self._call(Memories.heads, project, list(ids))

    async def page(self, project: str, paging: Paging, state: MemoryState | None, scope: str | None) -> Page[Memory]:
        return await self._call(Memories.page, project, paging, state, scope)

    async def file(self, project: str, candidate: Candidate, once: Once | None, marking: Marking) -> Memory:
        return await self._call(Memories.file, project, candidate, once, marking)

    async def archive(
        self, project: str, memory_id: str, archival_id: str, marking: Marking
    ) -> tuple[Memory, datetime]:
        return await self._call(Memories.archive, project, memory_id, archival_id, marking)

    async def archivals_seen(self, project: str, ids: Iterable[str]) -> dict[str, datetime]:
        return await self._call(Memories.archivals_seen, project, list(ids))

    async def expect_archivals(self, project: str, ids: Iterable[str]) -> None:
        await self._call(Memories.expect_archivals, project, list(ids))

    async def unreleased(self, project: str, replay_ids: Iterable[str]) -> list[str]:
        return await self._call(Memories.unreleased, project, list(replay_ids))

    async def release(self, project: str, replay_id: str) -> None:
        await self._call(Memories.release, project, replay_id)

    async def registration(self, project: str) -> Registration:
        return await self._call(Memories.registration, project)

    async def register(self, registration: Registration, marking: Marking, keep_revoked: bool = False) -> bool:
        return await self._call(Memories.register, registration, marking, keep_revoked)

    async def _call[**P, T](
        self, method: Callable[Concatenate[Memories, P], Awaitable[T]], *args: P.args, **_: P.kwargs
    ) -> T:
        reply: T = await self._line.call(CALLS[method.__name__], args)
        return reply
