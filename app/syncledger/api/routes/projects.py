"""The caller, projects and their registration."""

from syncledger.api.bodies import ProjectBody, RegistrationBody
from syncledger.api.dependencies import Admin, AdminCall, Paged, Viewer
from syncledger.api.description import refusing
from syncledger.api.fields import Slug
from syncledger.api.replies import PageOf, Reply, paged
from syncledger.api.routing import Call, router
from syncledger.api.views.projects import (
    CallerView,
    PolicyRevisionView,
    ProjectView,
    RegistrationView,
    caller_view,
    policy_revision_view,
    project_view,
    registration_view,
)
from syncledger.domain.problems import AuthorityUnavailable, StoreBehind
from syncledger.workflow.failures import already_done

routes = router("projects", "/v1")
_DOWN = refusing(AuthorityUnavailable)


@routes.get("/me")
async def get_caller(call: Call) -> Reply[CallerView]:
    """Also answers someone who has signed in and has no role yet. An admin needs their `subject` to give them one."""
    return Reply(caller_view(call.caller))


@routes.get("/projects")
async def list_projects(call: Call, paging: Paged) -> Reply[PageOf[ProjectView]]:
    return paged(
        await call.service.projects.summaries(call.caller, paging), lambda each: project_view(each, call.caller)
    )


@routes.get("/projects/{project}")
async def get_project(call: Call, actor: Viewer) -> Reply[ProjectView]:
    return Reply(project_view(await call.service.projects.summary(actor.project), call.caller))


@routes.put(
    "/projects/{project}",
    responses={201: {"model": ProjectView, "description": "Created."}},
    openapi_extra=refusing(AuthorityUnavailable, StoreBehind),
)
async def put_project(call: AdminCall, project: Slug, body: ProjectBody | None = None) -> Reply[ProjectView]:
    """An instance admin creates a project; its admin changes it. What is left out keeps its value."""
    body = body or ProjectBody()
    policy = body.policy.model_dump(exclude_none=True)
    created = await call.service.projects.put(call.caller, project, body.scopes, body.authorities, policy)
    with already_done():
        return Reply(project_view(await call.service.projects.summary(project), call.caller), 201 if created else 200)


@routes.get("/projects/{project}/policy-revisions")
async def list_policy_revisions(call: Call, actor: Viewer, paging: Paged) -> Reply[PageOf[PolicyRevisionView]]:
    return paged(await call.service.projects.revisions(actor.project, paging), policy_revision_view)


@routes.get("/projects/{project}/registration", openapi_extra=_DOWN)
async def get_registration(call: Call, actor: Viewer) -> Reply[RegistrationView]:
    return Reply(registration_view(await call.service.projects.registration(actor.project)))


@routes.put("/projects/{project}/registration", openapi_extra=_DOWN)
async def put_registration(call: Call, actor: Admin, body: RegistrationBody) -> Reply[RegistrationView]:
    """Foundation applies decisions only for an active registration and its scopes."""
    return Reply(registration_view(await call.service.projects.register(actor, body.active, body.scopes)))
