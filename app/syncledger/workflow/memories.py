"""Filing, reading and archiving memories, outside review."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from msgspec.structs import replace

from syncledger.authorities.foundation.memories import Candidate, Memories, Memory
from syncledger.authorities.foundation.rules import MemoryState
from syncledger.db.database import Database
from syncledger.db.failures import StoreFailure
from syncledger.db.idempotency import Once
from syncledger.db.paging import Page, Paging
from syncledger.domain.access import Actor
from syncledger.domain.events import event
from syncledger.domain.problems import NotFound, Problem, StoreBehind
from syncledger.domain.projects import FOUNDATION
from syncledger.domain.values import new_id, now
from syncledger.domain.witnesses import LEDGER, Marking
from syncledger.ledger import archivals, events, evidence, holds
from syncledger.ledger.archivals import Archival
from syncledger.workflow.evidence import citable
from syncledger.workflow.failures import already_done
from syncledger.workflow.holds import Holds
from syncledger.workflow.link import Link


class MemoryFiles:
    def __init__(self, ledger: Database, link: Link, memories: Memories, holds: Holds) -> None:
        self._holds = holds
        self._ledger = ledger
        self._link = link
        self._memories = memories

    async def file(self, actor: Actor, candidate: Candidate, once: Once | None) -> Memory:
        if candidate.evidence_ids:
            async with self._ledger.read() as tx:
                cited = await evidence.citations(tx, actor.project, candidate.evidence_ids)
            citable(candidate.evidence_ids, cited)
        # Sorted, so that citing the same evidence in another order files the same memory.
        candidate = replace(candidate, evidence_ids=tuple(sorted(set(candidate.evidence_ids))))
        async with self._write(actor.project) as marking:
            memory = await self._memories.file(actor.project, candidate, once, marking)
        with already_done():
            async with self._ledger.begin() as tx:
                await holds.add_mark(tx, marking)
        return memory

    async def get(self, project: str, id: str) -> Memory:
        with self._link.observing():
            found = await self._memories.find(project, [id])
        if id not in found:
            raise NotFound.no("memory")
        return found[id]

    async def page(self, project: str, paging: Paging, state: MemoryState | None, scope: str | None) -> Page[Memory]:
        with self._link.observing():
            return await self._memories.page(project, paging, state, scope)

    async def archive(self, actor: Actor, id: str, reason: str) -> Memory:
        archival = Archival(actor.project, new_id(), id, actor.subject, reason, now())
        async with self._ledger.begin() as tx:
            await archivals.save(tx, archival)
        try:
            async with self._write(actor.project) as marking:
                memory, at = await self._memories.archive(actor.project, id, archival.id, marking)
        except (StoreFailure, Problem) as error:
            with suppress(StoreFailure):  # the caller needs to hear of the first failure
                async with self._ledger.begin() as tx:
                    if isinstance(error, StoreFailure) and error.commit_sent:
                        await events.add(
                            tx,
                            event(
                                actor.project, "memory.archival_unconfirmed", actor.subject, memory_id=id, reason=reason
                            ),
                        )
                    else:
                        await archivals.forget(tx, archival)
            raise
        with already_done():
            async with self._ledger.begin() as tx:
                await archivals.save(tx, replace(archival, at=at, confirmed=True))
                await holds.add_mark(tx, marking)
        return memory

    @asynccontextmanager
    async def _write(self, project: str) -> AsyncIterator[Marking]:
        expected = await self._holds.expectation(project)
        if behind := sorted(expected.behind & {LEDGER, FOUNDATION}):
            raise StoreBehind(behind=behind)
        try:
            with self._link.observing():
                yield Marking.after(expected.of(FOUNDATION), project, FOUNDATION)
        except StoreBehind:
            await self._holds.look(FOUNDATION, expected.of(FOUNDATION))
            raise StoreBehind(behind=[FOUNDATION]) from None
