"""Serving under the path of the public address, such as /ledger, whether or not a proxy strips it."""

import re
from urllib.parse import quote, unquote, urlsplit

from starlette.types import ASGIApp, Receive, Scope, Send

_OWN = "/v1", "/console", "/docs", "/openapi.json", "/healthz", "/readyz", "/metrics", "/.well-known"
_WELL_KNOWN = re.compile(r"(/\.well-known/[^/]+)(/.*)")


class UnderPrefix:
    """Gives every request the prefix, as its `root_path` and at the start of its path."""

    def __init__(self, app: ASGIApp, public_url: str) -> None:
        self._app = app
        self._prefix = unquote(urlsplit(public_url).path).rstrip("/")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            scope["root_path"] = self._prefix
            # RFC 8615 puts these at the top of a host, so the prefix comes in the middle.
            if (found := _WELL_KNOWN.fullmatch(scope["path"])) and not self._stripped(found[2]):
                scope["path"] = found[1] + found[2].removeprefix(self._prefix)
                scope["raw_path"] = scope["raw_path"].replace(prefix_of(scope).encode(), b"", 1)
            if self._stripped(scope["path"]):
                scope["path"] = self._prefix + scope["path"]
                scope["raw_path"] = prefix_of(scope).encode() + scope["raw_path"]
        await self._app(scope, receive, send)

    def _stripped(self, path: str) -> bool:
        if not f"{path}/".startswith(f"{self._prefix}/"):
            return True
        # Under the prefix /console, the console is at /console/console.
        return self._prefix in _OWN and not path.removeprefix(self._prefix).startswith(_OWN)


def prefix_of(scope: Scope) -> str:
    """What a link to one of our paths starts with."""
    return quote(scope.get("root_path", ""))


def own_path(scope: Scope) -> str:
    """The same wherever the service stands."""
    path: str = scope["path"]
    return path.removeprefix(scope.get("root_path", ""))
