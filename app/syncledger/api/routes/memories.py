"""Memories. These routes need Foundation."""

from syncledger.api.bodies import ArchivalBody, MemoryBody
from syncledger.api.dependencies import Idempotent, Operator, Paged, Proposer, Viewer
from syncledger.api.description import refusing
from syncledger.api.fields import Identifier, Name
from syncledger.api.replies import PageOf, Reply, paged
from syncledger.api.routing import Call, router
from syncledger.api.views.memories import MemoryView, memory_view
from syncledger.authorities.foundation.memories import Candidate
from syncledger.authorities.foundation.rules import MemoryState
from syncledger.domain.problems import (
    AuthorityUnavailable,
    IdempotencyKeyReused,
    MemoryConflict,
    MemoryLeased,
    StoreBehind,
)
from syncledger.domain.projects import FOUNDATION

routes = router("memories")
_DOWN = refusing(AuthorityUnavailable)


@routes.post(
    "/memories",
    status_code=201,
    openapi_extra=refusing(AuthorityUnavailable, IdempotencyKeyReused, MemoryConflict, MemoryLeased, StoreBehind),
)
async def file_memory(call: Call, actor: Proposer, body: MemoryBody, once: Idempotent) -> Reply[MemoryView]:
    """Files a candidate. Only an approved decision activates it."""
    call.forget_body()
    candidate = Candidate(body.id, body.content, body.scope, tuple(body.evidence_ids))
    return Reply(memory_view(await call.service.memories.file(actor, candidate, once)), 201)


@routes.get("/memories", openapi_extra=_DOWN)
async def list_memories(
    call: Call, actor: Viewer, paging: Paged, state: MemoryState | None = None, scope: Name | None = None
) -> Reply[PageOf[MemoryView]]:
    return paged(await call.service.memories.page(actor.project, paging, state, scope), memory_view)


@routes.get("/memories/{memory_id:path}", openapi_extra=_DOWN)
async def get_memory(call: Call, actor: Viewer, memory_id: Identifier) -> Reply[MemoryView]:
    return Reply(memory_view(await call.service.memories.get(actor.project, memory_id)))


@routes.post("/memory-archivals", openapi_extra=refusing(AuthorityUnavailable, MemoryLeased, StoreBehind))
async def archive_memory(call: Call, actor: Operator, body: ArchivalBody) -> Reply[MemoryView]:
    """Archives a candidate or an active memory, outside review. Any other is returned as it is."""
    await call.turn_to_read(FOUNDATION)
    return Reply(memory_view(await call.service.memories.archive(actor, body.id, body.reason)))
