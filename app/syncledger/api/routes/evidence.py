"""Evidence."""

from syncledger.api.bodies import EvidenceBody, ReasonBody
from syncledger.api.dependencies import Idempotent, Paged, Proposer, Reviewer, Viewer
from syncledger.api.description import refusing
from syncledger.api.fields import Uuid
from syncledger.api.replies import PageOf, Reply, paged
from syncledger.api.routing import Call, router
from syncledger.api.views.proposals import EvidenceView, evidence_view
from syncledger.domain.problems import IdempotencyKeyReused

routes = router("evidence")


@routes.post("/evidence", status_code=201, openapi_extra=refusing(IdempotencyKeyReused))
async def add_evidence(call: Call, actor: Proposer, body: EvidenceBody, once: Idempotent) -> Reply[EvidenceView]:
    call.forget_body()
    return Reply(evidence_view(await call.service.evidence.add(actor, body.content, body.source, once)), 201)


@routes.get("/evidence")
async def list_evidence(call: Call, actor: Viewer, paging: Paged) -> Reply[PageOf[EvidenceView]]:
    return paged(await call.service.evidence.page(actor.project, paging), evidence_view)


@routes.get("/evidence/{evidence_id}")
async def get_evidence(call: Call, actor: Viewer, evidence_id: Uuid) -> Reply[EvidenceView]:
    return Reply(evidence_view(await call.service.evidence.get(actor.project, evidence_id)))


@routes.post("/evidence/{evidence_id}/withdraw")
async def withdraw_evidence(call: Call, actor: Reviewer, evidence_id: Uuid, body: ReasonBody) -> Reply[EvidenceView]:
    """Open proposals that cite it can no longer be approved. Decisions already made stand."""
    await call.turn_to_read()
    return Reply(evidence_view(await call.service.evidence.withdraw(actor, evidence_id, body.reason)))
