"""Deciding proposals."""

from typing import Annotated, Any

from fastapi import Body

from syncledger.api.bodies import ReviewBody, ReviewsBody
from syncledger.api.dependencies import Reviewer, ReviewerCall, Viewer
from syncledger.api.description import refusing
from syncledger.api.fields import Slug, Uuid
from syncledger.api.replies import Reply, problem_view
from syncledger.api.routing import Call, router
from syncledger.api.views.decisions import DecisionView, ReviewResultsView, ReviewResultView, decision_view
from syncledger.domain import problems
from syncledger.domain.access import Actor, Role
from syncledger.domain.problems import Problem
from syncledger.domain.review import Review
from syncledger.workflow.reviews import Reviewed

routes = router("reviews")
NOT_APPLIED: dict[int | str, dict[str, Any]] = {
    202: {"model": DecisionView, "description": "Recorded, but a store has not applied it. Read `status`."}
}


@routes.post(
    "/proposals/{proposal_id}/decision",
    status_code=201,
    responses={200: {"model": DecisionView, "description": "The same review was made before."}, **NOT_APPLIED},
    openapi_extra=refusing(
        problems.SelfReviewForbidden,
        problems.DecisionConflict,
        problems.ProposalClosed,
        problems.FingerprintMismatch,
        problems.GraphBaselineChanged,
        problems.EvidenceWithdrawn,
        problems.StoreBehind,
    ),
)
async def decide_proposal(
    call: ReviewerCall, project: Slug, proposal_id: Uuid, body: ReviewBody
) -> Reply[DecisionView]:
    """Freezes the decision and makes its first attempt. Sending the same review again is safe."""
    # Not a dependency, which would add a third to what FastAPI spends on this, the busiest route.
    actor = await call.service.projects.actor(call.caller, project, Role.REVIEWER)
    (result,) = await call.service.reviews.review([_review(actor, proposal_id, body)])
    if isinstance(result, Problem):
        raise result
    return Reply(decision_view(result.decision, actor), _status(result))


@routes.post("/decisions")
async def decide_proposals(call: Call, actor: Reviewer, body: ReviewsBody) -> Reply[ReviewResultsView]:
    """Decides in order. Each item gets the answer that it would have got alone."""
    results = await call.service.reviews.review([_review(actor, item.proposal_id, item) for item in body.items])
    return Reply({"items": [_result_view(result, actor) for result in results]})


@routes.post("/proposals/{proposal_id}/apply", status_code=403, openapi_extra=refusing(problems.DirectApplyForbidden))
async def apply_proposal(actor: Viewer, proposal_id: str, body: Annotated[Any, Body()] = None) -> None:
    """Always refused: nothing is applied without a decision."""
    raise problems.DirectApplyForbidden


def _review(actor: Actor, proposal_id: str, body: ReviewBody) -> Review:
    return Review(actor, proposal_id, body.proposal_fingerprint, body.verdict, body.reason)


def _status(reviewed: Reviewed) -> int:
    return 202 if reviewed.decision.current else 201 if reviewed.new else 200


def _result_view(result: Reviewed | Problem, actor: Actor) -> ReviewResultView:
    if isinstance(result, Problem):
        return {"http_status": result.status, "problem": problem_view(result)}
    return {"http_status": _status(result), "decision": decision_view(result.decision, actor)}
