"""API keys, for one project and for all of them."""

from typing import Any

from syncledger.api.bodies import KeyBody
from syncledger.api.dependencies import Admin, Idempotent, InstanceAdmin, Paged
from syncledger.api.description import refusing
from syncledger.api.fields import Uuid
from syncledger.api.replies import PageOf, Reply, paged
from syncledger.api.routing import Call, router
from syncledger.api.views.projects import KeyView, MintedKeyView, key_view
from syncledger.domain.problems import Forbidden, IdempotencyKeyReused

routes = router("keys", "/v1")


def _add_routes(path: str, admin: Any, noun: str) -> None:
    @routes.post(path, status_code=201, name=f"mint_{noun}", openapi_extra=refusing(IdempotencyKeyReused))
    async def mint(call: Call, actor: admin, body: KeyBody, once: Idempotent) -> Reply[MintedKeyView]:
        key, secret = await call.service.access.mint(actor, body.subject, body.roles, body.expires_at, once)
        return Reply({**key_view(key), "key": secret}, 201, {"Cache-Control": "no-store"})

    @routes.get(path, name=f"list_{noun}s", openapi_extra=refusing(Forbidden))
    async def list_(call: Call, actor: admin, paging: Paged) -> Reply[PageOf[KeyView]]:
        return paged(await call.service.access.page(actor.project, paging), key_view)

    @routes.delete(path + "/{key_id}", name=f"revoke_{noun}")
    async def revoke(call: Call, actor: admin, key_id: Uuid) -> Reply[KeyView]:
        """Takes effect in every replica within a second."""
        return Reply(key_view(await call.service.access.revoke(actor, key_id)))


_add_routes("/projects/{project}/keys", Admin, "key")
_add_routes("/keys", InstanceAdmin, "instance_key")
