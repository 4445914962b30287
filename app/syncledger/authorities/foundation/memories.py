"""What Foundation does outside review: candidates, archivals, registration, and reading."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, Protocol

from msgspec import Raw, Struct
from msgspec.structs import asdict, replace
from sqlalchemy import Select, select, update
from sqlalchemy.dialects.postgresql import insert

from syncledger.authorities.foundation import effect, reservations
from syncledger.authorities.foundation.leases import Lease
from syncledger.authorities.foundation.rules import ARCHIVABLE, MemoryHead, MemoryState, Registration
from syncledger.authorities.foundation.tables import (
    archivals,
    idempotency_keys,
    leases,
    memories,
    receipts,
    registrations,
    transitions,
)
from syncledger.db.database import Database
from syncledger.db.failures import isolating
from syncledger.db.idempotency import Once
from syncledger.db.paging import Listing, Page, Paging
from syncledger.db.rows import Compiled, Query, as_array, keys_of, lookup, matching
from syncledger.db.writes import Delete, Insert, Writes, write
from syncledger.domain import limits
from syncledger.domain.problems import InvalidRequest, MemoryConflict, MemoryLeased, NotFound
from syncledger.domain.values import fingerprint
from syncledger.domain.witnesses import Marking


class MemoryTransition(Struct, frozen=True):
    from_state: MemoryState | None
    to_state: MemoryState
    replay_id: str | None
    at: datetime


class SizedHead(MemoryHead, frozen=True, kw_only=True):
    size: int


class Memory(SizedHead, frozen=True, kw_only=True):
    content: Raw
    transitions: tuple[MemoryTransition, ...]


class Candidate(Struct, frozen=True):
    id: str
    content: Raw
    scope: str
    evidence_ids: tuple[str, ...]


class _Archival(Struct, frozen=True):
    id: str
    at: datetime


_HISTORY = as_array(
    select(transitions)
    .where(transitions.c.project == memories.c.project, transitions.c.memory_id == memories.c.id)
    .order_by(transitions.c.version)
    .correlate(memories)
).label("transitions")


def _listed(filters: frozenset[str]) -> Select[Any]:
    return select(memories, _HISTORY).where(matching(memories, *filters))


_MEMORIES = Query(lookup(memories, "keys", memories, _HISTORY), Memory)
_HEADS = Query(lookup(memories, "keys", *effect.HEAD_COLUMNS, memories.c.size), SizedHead)
_SIZES = Compiled(lookup(memories, "keys", memories.c.size))
_LISTING = Listing(_listed, "id", Memory)
_REGISTRATION = Query(select(registrations).where(matching(registrations, "project")), Registration)
_LEASES = Query(lookup(leases, "keys"), Lease)
_ARCHIVALS = Query(lookup(archivals, "keys"), _Archival)
_ADD_ARCHIVALS, _UNSEE_ARCHIVALS = Insert(archivals, existing="keep"), Delete(archivals)


class Memories(Protocol):
    """Raises a `Problem` for what it refuses, and a `StoreFailure` for all else."""

    async def find(self, project: str, ids: Iterable[str]) -> dict[str, Memory]: ...
    async def heads(self, project: str, ids: Iterable[str]) -> list[SizedHead]: ...
    async def page(
        self, project: str, paging: Paging, state: MemoryState | None, scope: str | None
    ) -> Page[Memory]: ...
    async def file(self, project: str, candidate: Candidate, once: Once | None, marking: Marking) -> Memory: ...
    async def archive(
        self, project: str, memory_id: str, archival_id: str, marking: Marking
    ) -> tuple[Memory, datetime]: ...
    async def archivals_seen(self, project: str, ids: Iterable[str]) -> dict[str, datetime]: ...
    async def expect_archivals(self, project: str, ids: Iterable[str]) -> None: ...
    async def unreleased(self, project: str, replay_ids: Iterable[str]) -> list[str]: ...
    async def release(self, project: str, replay_id: str) -> None: ...
    async def registration(self, project: str) -> Registration: ...
    async def register(self, registration: Registration, marking: Marking, keep_revoked: bool = False) -> bool: ...


class StoredMemories(Memories):
    def __init__(self, database: Database) -> None:
        self._database = database

    async def find(self, project: str, ids: Iterable[str]) -> dict[str, Memory]:
        keys = keys_of((project, id) for id in ids)
        async with self._database.read() as tx:
            sizes = await _SIZES.run(tx, {"keys": keys})
            if len(sizes) > 1 and sum(size for (size,) in sizes) > limits.BODY_BYTES:
                raise InvalidRequest.at(
                    "/changes/foundation", "These memories hold more than 16 MiB. Split the proposal."
                )
            return {memory.id: memory for memory in await _MEMORIES.all(tx, keys=keys)}

    async def heads(self, project: str, ids: Iterable[str]) -> list[SizedHead]:
        async with self._database.read() as tx:
            return await _HEADS.all(tx, keys=keys_of((project, id) for id in ids))

    async def page(self, project: str, paging: Paging, state: MemoryState | None, scope: str | None) -> Page[Memory]:
        async with self._database.read() as tx:
            return await _LISTING.page(tx, paging, project=project, state=state, scope=scope)

    async def file(self, project: str, candidate: Candidate, once: Once | None, marking: Marking) -> Memory:
        """Filing the same candidate again returns the memory as it now is."""
        head = MemoryHead(
            project,
            candidate.id,
            candidate.scope,
            "candidate",
            fingerprint(candidate.content),
            candidate.evidence_ids,
            1,
        )
        key = project, candidate.id

        async def transaction(_: Sequence[Candidate]) -> list[Memory]:
            async with self._database.begin() as tx:
                await receipts.mark(tx, marking)
                await idempotency_keys.take(tx, once, candidate.id)
                await reservations.require_free(tx, project, candidate.id)
                locked = await effect.lock(tx, [key])
                if not locked.memories:
                    rows: Writes = {
                        effect.ADD_MEMORIES: [effect.memory_row(head, candidate.content)],
                        effect.ADD_TRANSITIONS: [effect.transition_row(None, head, None, locked.at)],
                    }
                    await write(tx, rows)
                elif replace(locked.memories[0], state=head.state, version=head.version, leased_by=None) != head:
                    raise MemoryConflict
                return await _MEMORIES.all(tx, keys=keys_of([key]))

        (result,) = await isolating(transaction, [candidate])
        if isinstance(result, Exception):
            raise result
        return result

    async def archive(
        self, project: str, memory_id: str, archival_id: str, marking: Marking
    ) -> tuple[Memory, datetime]:
        """A memory that is already out of use is left as it is."""
        key = project, memory_id
        async with self._database.begin() as tx:
            await receipts.mark(tx, marking)
            locked = await effect.lock(tx, [key])
            if not locked.memories:
                raise NotFound.no("memory")
            before = locked.memories[0]
            if before.leased_by:
                raise MemoryLeased
            moved = [replace(before, state="archived", version=before.version + 1)] * (before.state in ARCHIVABLE)
            rows: Writes = {
                effect.MOVE_MEMORIES: moved,
                effect.ADD_TRANSITIONS: [effect.transition_row(before.state, each, None, locked.at) for each in moved],
                _ADD_ARCHIVALS: [{"project": project, "id": archival_id, "at": locked.at}],
            }
            await write(tx, rows)
            return await _MEMORIES.one(tx, keys=keys_of([key])), locked.at

    async def archivals_seen(self, project: str, ids: Iterable[str]) -> dict[str, datetime]:
        async with self._database.read() as tx:
            seen = await _ARCHIVALS.all(tx, keys=keys_of((project, id) for id in ids))
        return {archival.id: archival.at for archival in seen}

    async def expect_archivals(self, project: str, ids: Iterable[str]) -> None:
        """From now on they count as lost, until they are made again."""
        async with self._database.begin() as tx:
            await write(tx, {_UNSEE_ARCHIVALS: [{"project": project, "id": id} for id in ids]})

    async def unreleased(self, project: str, replay_ids: Iterable[str]) -> list[str]:
        async with self._database.read() as tx:
            found = await _LEASES.all(tx, keys=keys_of((project, id) for id in replay_ids))
        return [lease.replay_id for lease in found if not lease.released]

    async def release(self, project: str, replay_id: str) -> None:
        """For a lease whose decision a restore of the ledger has lost. Others are released by their executors."""
        held = memories.c.project == project, memories.c.leased_by == replay_id
        async with self._database.begin() as tx:
            # Memories before the lease, as a delivery locks them.
            await tx.execute(select(memories.c.id).where(*held).order_by(memories.c.id).with_for_update(key_share=True))
            lease = await effect.LOCK_LEASES.one(tx, keys=keys_of([(project, replay_id)]))
            await write(tx, {effect.SAVE_LEASES: [replace(lease, released=True)]})
            await tx.execute(update(memories).where(*held).values(leased_by=None))
            await reservations.remove_all(tx, project, replay_id)

    async def registration(self, project: str) -> Registration:
        async with self._database.read() as tx:
            return await _REGISTRATION.first(tx, project=project) or Registration(project, False, ())

    async def register(self, registration: Registration, marking: Marking, keep_revoked: bool = False) -> bool:
        """Says whether it is active now."""
        changes: dict[str, Any] = {"scopes": list(registration.scopes)}
        statement = insert(registrations).values(asdict(registration) | changes)
        if not keep_revoked:
            changes["active"] = registration.active
        async with self._database.begin() as tx:
            await receipts.mark(tx, marking)
            statement = statement.on_conflict_do_update(index_elements=["project"], set_=changes)
            return bool(await tx.scalar(statement.returning(registrations.c.active)))
