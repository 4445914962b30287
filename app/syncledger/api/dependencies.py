"""What routes ask for: the caller in a role, a page, an idempotency key."""

from contextlib import suppress
from typing import Annotated, Any

from fastapi import Depends, Header, Query
from pydantic import BeforeValidator

from syncledger.api.fields import Identifier, Slug
from syncledger.api.gates import Gate
from syncledger.api.prefix import own_path
from syncledger.api.routing import Call
from syncledger.db.idempotency import Once
from syncledger.db.paging import Order, Paging
from syncledger.domain import limits
from syncledger.domain.access import ALL_PROJECTS, Actor, Role
from syncledger.domain.decisions import ROLES_FOR
from syncledger.domain.idempotency import as_header
from syncledger.domain.values import derived_id, fingerprint_of

Limit = Annotated[int, Query(ge=1, le=limits.PAGE_ITEMS)]
Cursor = Annotated[str | None, Query(min_length=1, description="The next_cursor of the page before.")]


def _in_role(*roles: Role) -> tuple[Gate, Any]:
    async def actor(call: Call, project: Slug) -> Actor:
        return await call.service.projects.actor(call.caller, project, *roles)

    return Gate(roles), Depends(actor)


async def _instance_admin(call: Call) -> Actor:
    return call.caller.within(ALL_PROJECTS).require(Role.ADMIN)


async def _paging(limit: Limit = 100, cursor: Cursor = None, order: Order = "asc") -> Paging:
    return Paging(limit, cursor, order)


def _as_typed(header: str) -> str:
    """Headers are read as Latin-1. Browsers do send that, but curl sends UTF-8."""
    with suppress(UnicodeDecodeError):
        return header.encode("latin-1").decode()
    return header


_Key = Annotated[Identifier, BeforeValidator(_as_typed)]


async def _once(call: Call, key: Annotated[_Key | None, Header(alias="Idempotency-Key")] = None) -> Once | None:
    if key is None:
        return None
    project = call.path_params.get("project", ALL_PROJECTS)
    id = derived_id(call.caller.subject, own_path(call.scope), key if key.isascii() else as_header(key))
    return Once(project, id, fingerprint_of(call.parsed))


Viewer = Annotated[Actor, *_in_role(Role.VIEWER)]
Proposer = Annotated[Actor, *_in_role(Role.PROPOSER)]
Reviewer = Annotated[Actor, *_in_role(Role.REVIEWER)]
Retrier = Annotated[Actor, *_in_role(*ROLES_FOR["retry"])]
Refresher = Annotated[Actor, *_in_role(Role.PROPOSER, Role.REVIEWER, Role.OPERATOR)]
Operator = Annotated[Actor, *_in_role(Role.OPERATOR)]
Admin = Annotated[Actor, *_in_role(Role.ADMIN)]
InstanceAdmin = Annotated[Actor, Gate((Role.ADMIN,), everywhere=True), Depends(_instance_admin)]
# For a route that finds its actor itself.
ReviewerCall = Annotated[Call, Gate((Role.REVIEWER,))]
OperatorCall = Annotated[Call, Gate((Role.OPERATOR,))]
AdminCall = Annotated[Call, Gate((Role.ADMIN,))]
Paged = Annotated[Paging, Depends(_paging)]
Idempotent = Annotated[Once | None, Depends(_once)]
