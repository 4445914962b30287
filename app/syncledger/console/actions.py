"""The panel's buttons. Each ends on a panel, which says where things now stand."""

from fastapi import Response

from syncledger.api.bodies import ReasonBody, ReviewBody
from syncledger.api.fields import Slug, Uuid
from syncledger.console.addresses import PANEL, panel_of
from syncledger.console.panel import Pages, panel
from syncledger.console.routing import Visit, router, see
from syncledger.console.wording import in_doubt, store
from syncledger.domain.access import Actor, Role
from syncledger.domain.decisions import ROLES_FOR, Decision
from syncledger.domain.problems import AuthorityUnavailable, EvidenceWithdrawn, GraphBaselineChanged, NotFound, Problem
from syncledger.domain.review import Review
from syncledger.workflow.dossiers import Cover
from syncledger.workflow.failures import as_problem
from syncledger.workflow.proposals import Filed

routes = router(PANEL)


@routes.get("/{action}")
async def return_to_panel(project: Slug, proposal_id: Uuid) -> Response:
    """A refused action leaves its address in the browser, where it may be opened again."""
    return see(panel_of(project, proposal_id))


@routes.post("/{action}")
async def act(visit: Visit, project: Slug, proposal_id: Uuid, action: str) -> Response:
    actor, dossiers = await visit.actor(project, Role.VIEWER), visit.service.dossiers
    cover = await dossiers.cover(project, proposal_id)
    try:
        drafted = await _perform(visit, actor, cover, action)
    except Exception as error:
        problem = as_problem(error)
        try:
            return await panel(visit, actor, await dossiers.cover(project, proposal_id), Pages(), problem)
        except Exception:
            # The panel's own failure says that nothing was recorded, which may not be true of the action.
            raise problem from None
    return see(panel_of(project, drafted.proposal.id if drafted else proposal_id))


async def _perform(visit: Visit, actor: Actor, cover: Cover, action: str) -> Filed | None:
    """Returns the new proposal, if the action drafts one."""
    service, id = visit.service, cover.proposal.id
    match action, cover.decision:
        case "review", _:
            await _review(visit, actor.require(Role.REVIEWER), id)
        case "refresh", _:
            await visit.ticket.turn_to_work(cover.proposal.size)
            return await service.proposals.refresh(actor, id, None)
        case "withdraw", _:
            await visit.ticket.turn_to_work(cover.proposal.size)
            await service.proposals.withdraw(actor, id, _reason(visit))
        case "retry", Decision() as decision:
            await _retry(visit, actor.require(*ROLES_FOR["retry"]), decision)
        case "reconcile", Decision() as decision:
            decision = await service.decisions.reconcile(actor.require(*ROLES_FOR["reconcile"]), decision.id)
            if in_doubt(decision):
                raise AuthorityUnavailable("The store did not answer, so the effect is still unknown.")
        case "cancel", Decision() as decision:
            await service.decisions.cancel(actor.require(*ROLES_FOR["cancel"]), decision.id, _reason(visit))
        case "reopen", Decision() as decision:
            await service.decisions.reopen(actor.require(*ROLES_FOR["reopen"]), decision.id, _reason(visit))
        case "compensate", Decision() as decision:
            actor.require(*ROLES_FOR["compensate"])
            await visit.ticket.turn_to_work(decision.size)
            return await service.compensations.draft(actor, decision, _reason(visit), None)
        case _:
            raise NotFound("This proposal has no such action.")
    return None


async def _review(visit: Visit, actor: Actor, proposal_id: str) -> None:
    form = visit.filled(ReviewBody)
    review = Review(actor, proposal_id, form.proposal_fingerprint, form.verdict, form.reason)
    (result,) = await visit.service.reviews.review([review])
    # These two are kept as a stale decision, which the panel explains.
    if isinstance(result, Problem) and not isinstance(result, GraphBaselineChanged | EvidenceWithdrawn):
        raise result


async def _retry(visit: Visit, actor: Actor, decision: Decision) -> None:
    """The store may have gone down since the page was drawn, and then nobody has been warned."""
    owing = {record.authority for record in decision.records if record.owed}  # a retry goes on to each of them
    for name, link in visit.service.links.items():
        if name in owing and "despite_outage" not in visit.fields and await link.probe():
            raise AuthorityUnavailable(f"{store(name)} is down, so no attempt was spent.")
    await visit.service.decisions.retry(actor, decision.id)


def _reason(visit: Visit) -> str:
    return visit.filled(ReasonBody).reason
