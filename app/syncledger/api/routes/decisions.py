"""Reading decisions, and recovering one."""

from typing import cast

from syncledger.api.bodies import AcknowledgementsBody, ReasonBody
from syncledger.api.dependencies import Admin, Idempotent, Operator, Paged, Retrier, Viewer
from syncledger.api.description import refusing
from syncledger.api.fields import Identifier, Name, Uuid
from syncledger.api.replies import PageOf, Reply, paged, problem_view
from syncledger.api.routes.reviews import NOT_APPLIED
from syncledger.api.routing import Call, router
from syncledger.api.views.decisions import (
    AttemptView,
    DecisionView,
    ReviewResultsView,
    ReviewResultView,
    attempt_views,
    decision_view,
)
from syncledger.api.views.proposals import ProposalView, proposal_view
from syncledger.api.views.testimonies import LedgerEntryView, TestimonyView
from syncledger.db.paging import page_of
from syncledger.domain import problems
from syncledger.domain.decisions import DecisionState
from syncledger.ledger.search import Filters

routes = router("decisions")


@routes.get("/decisions")
async def list_decisions(
    call: Call,
    actor: Viewer,
    paging: Paged,
    status: Name | None = None,
    state: DecisionState | None = None,
    exhausted: bool | None = None,
    needs_attention: bool | None = None,
    evidence_id: Uuid | None = None,
    memory_id: Identifier | None = None,
) -> Reply[PageOf[DecisionView]]:
    """From the ledger alone, so it works while an authority is down."""
    filters = Filters(status, state, exhausted, needs_attention, evidence_id, memory_id)
    page = await call.service.decisions.page(actor.project, paging, filters)
    return paged(page, lambda decision: decision_view(decision, actor))


@routes.get("/decisions/{decision_id}")
async def get_decision(call: Call, actor: Viewer, decision_id: Uuid) -> Reply[DecisionView]:
    return Reply(decision_view(await call.service.decisions.get(actor.project, decision_id), actor))


@routes.get("/decisions/{decision_id}/attempts")
async def list_attempts(call: Call, actor: Viewer, decision_id: Uuid, paging: Paged) -> Reply[PageOf[AttemptView]]:
    decision = await call.service.decisions.get(actor.project, decision_id)
    return paged(page_of(attempt_views(decision), paging), lambda view: view)


@routes.get("/decisions/{decision_id}/ledger-entry")
async def get_ledger_entry(call: Call, actor: Viewer, decision_id: Uuid) -> Reply[LedgerEntryView]:
    """The decision and all its attempts in one snapshot, and which database they came from."""
    instance, decision = await call.service.testimonies.of_ledger(actor.project, decision_id)
    return Reply(
        {"instance": instance, "decision": decision_view(decision, actor), "attempts": attempt_views(decision)}
    )


@routes.get("/decisions/{decision_id}/testimonies/{authority}", openapi_extra=refusing(problems.AuthorityUnavailable))
async def get_testimony(call: Call, actor: Viewer, decision_id: Uuid, authority: Name) -> Reply[TestimonyView]:
    """The authority's own receipts, fences and post-state. Unlike `reconcile`, it raises no fence."""
    decision = await call.service.decisions.get(actor.project, decision_id)
    await call.ticket.turn_to_work(decision.size)
    return Reply(cast(TestimonyView, await call.service.testimonies.of_authority(decision, authority)))


@routes.post(
    "/decisions/{decision_id}/retry",
    responses=NOT_APPLIED,
    openapi_extra=refusing(
        problems.RetryLimitReached, problems.NotRetryable, problems.EarlierReceiptLost, problems.AuthorityUnavailable
    ),
)
async def retry_decision(call: Call, actor: Retrier, decision_id: Uuid) -> Reply[DecisionView]:
    """Sends the same frozen decision again. A finished one returns its receipts, deduplicated, with no call."""
    decision = await call.service.decisions.retry(actor, decision_id)
    return Reply(decision_view(decision, actor), 202 if decision.current else 200)


@routes.post("/decisions/{decision_id}/reconcile", responses=NOT_APPLIED)
async def reconcile_decision(call: Call, actor: Operator, decision_id: Uuid) -> Reply[DecisionView]:
    """Settles what is unknown. Spends no attempt and applies nothing."""
    decision = await call.service.decisions.reconcile(actor, decision_id)
    return Reply(decision_view(decision, actor), 200 if decision.final else 202)


@routes.post("/decisions/{decision_id}/cancel", responses=NOT_APPLIED, openapi_extra=refusing(problems.StoreBehind))
async def cancel_decision(call: Call, actor: Operator, decision_id: Uuid, body: ReasonBody) -> Reply[DecisionView]:
    """Starts no further attempt. What was applied stays applied; `cancellation.outcome` says how it ended."""
    decision = await call.service.decisions.cancel(actor, decision_id, body.reason)
    return Reply(decision_view(decision, actor), 200 if decision.final else 202)


@routes.post("/acknowledgements", openapi_extra=refusing(problems.StoreBehind, problems.NotAcknowledgeable))
async def acknowledge_decisions(call: Call, actor: Operator, body: AcknowledgementsBody) -> Reply[ReviewResultsView]:
    """Closes stale and conflicting decisions, as `cancel` would. Any other gets `not_acknowledgeable`."""
    items: list[ReviewResultView] = [
        {"http_status": each.status, "problem": problem_view(each)}
        if isinstance(each, problems.Problem)
        else {"http_status": 200, "decision": decision_view(each, actor)}
        for each in await call.service.decisions.acknowledge(actor, body.decision_ids, body.reason)
    ]
    return Reply({"items": items})


@routes.post("/decisions/{decision_id}/reopen", openapi_extra=refusing(problems.NotExhausted))
async def reopen_decision(call: Call, actor: Admin, decision_id: Uuid, body: ReasonBody) -> Reply[DecisionView]:
    """Grants five more attempts."""
    return Reply(decision_view(await call.service.decisions.reopen(actor, decision_id, body.reason), actor))


@routes.post(
    "/decisions/{decision_id}/compensate",
    status_code=201,
    openapi_extra=refusing(
        problems.NotCompensable, problems.StoreBehind, problems.AuthorityUnavailable, problems.IdempotencyKeyReused
    ),
)
async def compensate_decision(
    call: Call, actor: Operator, decision_id: Uuid, body: ReasonBody, once: Idempotent
) -> Reply[ProposalView]:
    """Drafts a proposal with the inverse of what really committed. It needs its own review."""
    decision = await call.service.decisions.get(actor.project, decision_id)
    await call.ticket.turn_to_work(decision.size)
    return Reply(proposal_view(await call.service.compensations.draft(actor, decision, body.reason, once)), 201)
