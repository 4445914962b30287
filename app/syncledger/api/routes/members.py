"""Members: who may do what after single sign-on."""

from syncledger.api.bodies import MemberBody
from syncledger.api.dependencies import Admin, Paged
from syncledger.api.description import refusing
from syncledger.api.fields import SignOnSubject
from syncledger.api.replies import PageOf, Reply, paged
from syncledger.api.routing import Call, router
from syncledger.api.views.projects import MemberView, member_view
from syncledger.domain.problems import Forbidden

routes = router("members")


@routes.get("/members", openapi_extra=refusing(Forbidden))
async def list_members(call: Call, actor: Admin, paging: Paged) -> Reply[PageOf[MemberView]]:
    return paged(await call.service.members.page(actor.project, paging), member_view)


@routes.put("/members/{subject:path}", responses={201: {"model": MemberView, "description": "Added."}})
async def put_member(call: Call, actor: Admin, subject: SignOnSubject, body: MemberBody) -> Reply[MemberView]:
    """Replaces the subject's roles. Takes effect in every replica within a second."""
    member, added = await call.service.members.put(actor, subject, body.roles)
    return Reply(member_view(member), 201 if added else 200)


@routes.delete("/members/{subject:path}")
async def remove_member(call: Call, actor: Admin, subject: SignOnSubject) -> Reply[MemberView]:
    """Takes effect in every replica within a second."""
    return Reply(member_view(await call.service.members.remove(actor, subject)))
