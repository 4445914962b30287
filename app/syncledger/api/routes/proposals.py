"""Filing and reading proposals."""

import msgspec

from syncledger.api.bodies import Changes, ProposalBody, ReasonBody, RefreshesBody
from syncledger.api.dependencies import Idempotent, Paged, Proposer, Refresher, Viewer
from syncledger.api.description import refusing
from syncledger.api.fields import Uuid
from syncledger.api.replies import PageOf, Reply, paged, problem_view
from syncledger.api.routing import Call, router
from syncledger.api.views.proposals import (
    PreviewView,
    ProposalSummaryView,
    ProposalView,
    RefreshResultsView,
    RefreshResultView,
    preview_view,
    proposal_summary_view,
    proposal_view,
)
from syncledger.domain.access import Actor
from syncledger.domain.problems import AuthorityUnavailable, IdempotencyKeyReused, Problem, ProposalClosed, StoreBehind
from syncledger.domain.projects import BUNDLED
from syncledger.domain.proposals import Change, Draft, ProposalStatus
from syncledger.domain.values import canonical
from syncledger.workflow.proposals import Operations

routes = router("proposals")
_FILING = refusing(AuthorityUnavailable, IdempotencyKeyReused)
_REFRESHING = refusing(AuthorityUnavailable, IdempotencyKeyReused, ProposalClosed, StoreBehind)


@routes.post("/proposals", status_code=201, openapi_extra=_FILING)
async def file_proposal(call: Call, actor: Proposer, body: ProposalBody, once: Idempotent) -> Reply[ProposalView]:
    """Binds the changes to today's graph and to the content of the memories that they name. Writes neither."""
    call.forget_body()
    draft = Draft(
        project=actor.project,
        author=actor.subject,
        title=body.title,
        graph=body.graph,
        scope=body.scope,
        evidence_ids=tuple(body.evidence_ids),
    )
    further = {
        name: Change.of(each, name, body.ordering_keys.get(name, ())) for name, each in body.changes.further.items()
    }
    filed = await call.service.proposals.file(draft, _take_operations(body.changes), further, actor.subject, once)
    return Reply(proposal_view(filed), 201)


@routes.get("/proposals")
async def list_proposals(
    call: Call, actor: Viewer, paging: Paged, status: ProposalStatus | None = None
) -> Reply[PageOf[ProposalSummaryView]]:
    return paged(await call.service.proposals.page(actor.project, paging, status), proposal_summary_view)


@routes.get("/proposals/{proposal_id}")
async def get_proposal(call: Call, actor: Viewer, proposal_id: Uuid) -> Reply[ProposalView]:
    return Reply(proposal_view(await call.service.proposals.get(actor.project, proposal_id)))


@routes.get("/proposals/{proposal_id}/preview", openapi_extra=refusing(AuthorityUnavailable))
async def preview_proposal(call: Call, actor: Viewer, proposal_id: Uuid) -> Reply[PreviewView]:
    """Each element and memory before and after, and what would be stale if it were approved now."""
    await _turn_for(call, actor, proposal_id)
    filed = await call.service.proposals.get(actor.project, proposal_id)
    return Reply(preview_view(await call.service.previews.of(filed)))


@routes.post("/proposals/{proposal_id}/refresh", status_code=201, openapi_extra=_REFRESHING)
async def refresh_proposal(call: Call, actor: Viewer, proposal_id: Uuid, once: Idempotent) -> Reply[ProposalView]:
    """Files the same changes on today's baseline, in place of an open or stale original.

    A reviewer may refresh those two kinds. Only its author may bring back any other.
    """
    await _turn_for(call, actor, proposal_id)
    return Reply(proposal_view(await call.service.proposals.refresh(actor, proposal_id, once)), 201)


@routes.post("/refreshes")
async def refresh_proposals(call: Call, actor: Refresher, body: RefreshesBody) -> Reply[RefreshResultsView]:
    """Refreshes in order. Each item gets the answer that it would have got alone, without the changes."""
    items: list[RefreshResultView] = [
        {"http_status": each.status, "problem": problem_view(each)}
        if isinstance(each, Problem)
        else {"http_status": 201, "proposal": proposal_summary_view(each)}
        for each in await call.service.proposals.refresh_all(actor, body.proposal_ids)
    ]
    return Reply({"items": items})


@routes.post("/proposals/{proposal_id}/withdraw", openapi_extra=refusing(ProposalClosed, StoreBehind))
async def withdraw_proposal(call: Call, actor: Viewer, proposal_id: Uuid, body: ReasonBody) -> Reply[ProposalView]:
    """For its author or a reviewer. Touches no authority."""
    await _turn_for(call, actor, proposal_id)
    return Reply(proposal_view(await call.service.proposals.withdraw(actor, proposal_id, body.reason)))


async def _turn_for(call: Call, actor: Actor, proposal_id: str) -> None:
    cover = await call.service.dossiers.cover(actor.project, proposal_id)
    await call.ticket.turn_to_work(cover.proposal.size)


def _take_operations(changes: Changes) -> Operations:
    """Through canonical JSON, which fixes the bytes of each value for good. The far larger models are let go."""
    frozen = canonical({name: [vars(operation) for operation in getattr(changes, name)] for name in BUNDLED})
    changes.graph, changes.foundation = [], []
    return msgspec.json.decode(frozen, type=Operations)
