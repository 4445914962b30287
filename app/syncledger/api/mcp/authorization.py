"""What the MCP specification asks of an HTTP endpoint: check the Origin, and tell OAuth hosts where to sign in."""

from collections.abc import Callable, Coroutine
from typing import Any
from urllib.parse import quote

import httpx
from fastapi import Request, Response

from syncledger.api.replies import Reply, problem_reply
from syncledger.api.routing import PROJECT, Route
from syncledger.domain.problems import Forbidden, NotFound
from syncledger.settings import PREFIX, Settings

ENDPOINT = PROJECT + "/mcp"
METADATA = "/.well-known/oauth-protected-resource"


class McpRoute(Route):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def checked(request: Request) -> Response:
            settings: Settings = request.app.state.service.settings
            if not _origins(settings).issuperset(request.headers.getlist("origin")):
                return problem_reply(Forbidden(f"Pages of this origin may not call. Add it to {PREFIX}CORS_ORIGINS."))
            # An issuer may make this address the audience. One read from Host could be any other server's.
            request.scope["oauth_resource"] = settings.public_url and _address(request, settings)
            response = await handle(request)
            if response.status_code == 401 and settings.oidc_issuer:
                response.headers["WWW-Authenticate"] = _challenge(request, settings)
            return response

        return checked


async def resource_metadata(request: Request) -> Response:
    """RFC 9728. It needs no key, so it is the same whether or not the project exists."""
    settings: Settings = request.app.state.service.settings
    if not settings.oidc_issuer:
        return problem_reply(NotFound("No single sign-on issuer is set. Send a key as 'Authorization: Bearer <key>'."))
    metadata = {
        "resource": _address(request, settings),
        "resource_name": request.app.title,
        "authorization_servers": [settings.oidc_issuer],
        "bearer_methods_supported": ["header"],
    }
    return Reply(metadata | ({"scopes_supported": settings.mcp_scopes} if settings.mcp_scopes else {}))


def _origins(settings: Settings) -> set[str]:
    """Never the request's own Host: after DNS rebinding, that is the hostile page's."""
    if not settings.public_url:
        return set(settings.cors_origins)
    public = httpx.URL(settings.public_url.lower())
    return {f"{public.scheme}://{public.netloc.decode()}", *settings.cors_origins}


def _address(request: Request, settings: Settings, under: str = "") -> str:
    """The metadata is under a proxy's path prefix too, since nothing outside it may reach us."""
    base = settings.public_url or str(request.base_url)
    path = ENDPOINT.format(project=quote(request.path_params["project"], safe=""))
    return quote(base.rstrip("/"), safe=":/[]%") + under + path


def _challenge(request: Request, settings: Settings) -> str:
    parameters = {
        "resource_metadata": _address(request, settings, METADATA),
        "scope": " ".join(settings.mcp_scopes),
        "error": "invalid_token" if "authorization" in request.headers else "",
    }
    return "Bearer " + ", ".join(f'{name}="{value}"' for name, value in parameters.items() if value)
