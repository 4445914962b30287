"""For operators: the authorities' health, bulk recovery and audit."""

from collections.abc import Sequence

from syncledger.api.bodies import AuditBody, RecoveryBody
from syncledger.api.dependencies import Operator, OperatorCall
from syncledger.api.description import refusing
from syncledger.api.replies import PageOf, Reply, paged
from syncledger.api.routing import Call, router
from syncledger.api.views.operations import (
    AuditView,
    AuthorityView,
    RecoveryView,
    audit_view,
    authority_view,
    recovery_view,
)
from syncledger.db.paging import Page
from syncledger.domain.access import Role
from syncledger.domain.problems import AuthorityUnavailable, Forbidden, RepairTakenOver, StoreBehind
from syncledger.workflow.recovery import Selection

routes = router("operations", "/v1")


@routes.get("/authorities", openapi_extra=refusing(Forbidden))
async def list_authorities(call: Call) -> Reply[PageOf[AuthorityView]]:
    """As this replica sees them."""
    if not call.caller.grants:
        raise Forbidden("This needs a role in some project.")
    return paged(Page(list(call.service.links.values()), None), authority_view)


@routes.post("/projects/{project}/recoveries")
async def recover_project(call: Call, actor: Operator, body: RecoveryBody | None = None) -> Reply[RecoveryView]:
    """Retries the project's backlog, oldest first, and stops at the first outage."""
    if body and body.reopen:
        actor.require(Role.ADMIN)
    return await _recover(call, [actor.project], body or RecoveryBody())


@routes.post("/recoveries")
async def recover_projects(call: OperatorCall, body: RecoveryBody | None = None) -> Reply[RecoveryView]:
    """The same across the projects that the caller operates, or with `reopen`, is an admin of."""
    role = Role.ADMIN if body and body.reopen else Role.OPERATOR
    if not any(call.caller.within(project).may(role) for project in call.caller.grants):
        raise Forbidden(f"This needs the role {role} in some project.")
    return await _recover(call, await call.service.projects.where(call.caller, role), body or RecoveryBody())


@routes.post("/projects/{project}/audits", openapi_extra=refusing(AuthorityUnavailable, StoreBehind, RepairTakenOver))
async def audit_project(call: Call, actor: Operator, body: AuditBody | None = None) -> Reply[AuditView]:
    """Compares the ledger with each authority. `repair` and `accept` are for a project with a store `behind`."""
    if body and (body.repair or body.accept):
        if body.accept:
            actor.require(Role.ADMIN)
        reason = body.accept.reason if body.accept else None
        repaired = await call.service.repairs.repair(actor, body.repair, reason)
        return Reply(audit_view(repaired.audit, repaired.mended, repaired.accepted))
    return Reply(audit_view(await call.service.auditor.audit(actor.project)))


async def _recover(call: Call, projects: Sequence[str], body: RecoveryBody) -> Reply[RecoveryView]:
    selection = Selection(body.authority, body.since, body.until, body.limit, body.cursor)
    reason = body.reopen.reason if body.reopen else None
    recovered = await call.service.recoveries.recover(projects, call.caller.subject, selection, body.dry_run, reason)
    return Reply(recovery_view(recovered))
