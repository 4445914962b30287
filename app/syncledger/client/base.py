"""What the two clients share: their settings, and the decorators that make one method serve both."""

import asyncio
import os
import re
from abc import ABC, abstractmethod
from annotationlib import Format, get_annotations
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from copy import copy
from functools import wraps
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Concatenate,
    Protocol,
    Self,
    cast,
    overload,
)

import httpx

from syncledger.client.failures import NotConfigured, noted
from syncledger.client.requests import Listing, Request
from syncledger.client.wire import as_text, encode, query_string, segment
from syncledger.domain.idempotency import as_header
from syncledger.domain.problems import InvalidRequest

if TYPE_CHECKING:
    from syncledger.client.clients import AsyncClient, Client

DEFAULT_URL = "http://127.0.0.1:8000"
# A proxy may drop a connection after a few idle seconds, and a request that races that would be in doubt.
_KEEPALIVE_SECONDS = 2


class Routes(ABC):
    project_id: str | None

    def with_project(self, project: str) -> Self:
        """A client for another project, on the same connections."""
        other = copy(self)
        other.project_id = project
        return other

    def _path(self, *steps: str) -> str:
        if not self.project_id:
            raise NotConfigured("No project is named. Pass one, or set SYNCLEDGER_PROJECT.")
        return "/v1/projects/" + "/".join(map(segment, (self.project_id, *steps)))

    @abstractmethod
    def _send(self, request: Request[Any], view: str = "") -> Any: ...

    @abstractmethod
    def _items(self, listing: Listing[Any], view: str) -> Any: ...


class Connection[Http: (httpx.Client, httpx.AsyncClient)](Routes):
    _http_type: ClassVar[Any]

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        project: str | None = None,
        *,
        timeout: float = 60,
        resends: int = 5,
        connections: int = 16,
        http: Http | None = None,
    ) -> None:
        """What is left out comes from SYNCLEDGER_URL, SYNCLEDGER_KEY and SYNCLEDGER_PROJECT.

        `timeout` is in seconds, for each try. `connections` is how many requests may be under way at once.
        Pass `http` for TLS or proxy settings of your own; you close it.
        """
        self.url = _checked_url(url or os.environ.get("SYNCLEDGER_URL") or DEFAULT_URL)
        self.project_id = project or os.environ.get("SYNCLEDGER_PROJECT")
        self._authorization = _authorization(os.environ.get("SYNCLEDGER_KEY", "") if key is None else key)
        self._timeout = httpx.Timeout(timeout, connect=min(timeout, 5))
        self._resends = resends
        self._owns_http = http is None
        pool = httpx.Limits(
            max_connections=connections, max_keepalive_connections=connections, keepalive_expiry=_KEEPALIVE_SECONDS
        )
        self._http: Http = http or self._http_type(limits=pool)
        # Tasks queue here and not in httpx's pool, which searches its whole queue at every request.
        self._turns = asyncio.Semaphore(connections)

    def _build(self, request: Request[Any]) -> httpx.Request:
        headers = dict(self._authorization)
        if request.body is not None:
            headers["Content-Type"] = "application/json"
        if request.idempotency_key:
            headers["Idempotency-Key"] = as_header(as_text(request.idempotency_key))
        try:
            url = httpx.URL(self.url + request.path + query_string(request.query))
        except httpx.InvalidURL:  # all is escaped, so only its length can be wrong
            raise noted(InvalidRequest.at("/path", "An id or a filter is too long for a URL.")) from None
        return self._http.build_request(
            request.method,
            url,
            content=None if request.body is None else encode(request.body),
            headers=headers,
            timeout=self._timeout,
        )


def _checked_url(text: str) -> str:
    try:
        url = httpx.URL(text.strip())
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query or url.fragment:
        raise NotConfigured(f"The service's URL (SYNCLEDGER_URL) must look like {DEFAULT_URL}.")
    return str(url).rstrip("/")


def _authorization(key: str) -> dict[str, str]:
    key = key.strip()
    if not (key.isascii() and key.isprintable()):  # httpx would quote the key in its error
        raise NotConfigured("The key (SYNCLEDGER_KEY) has characters that no key has. Copy it again.")
    return {"Authorization": f"Bearer {key}"} if key else {}


class _Call[**P, Answer](Protocol):
    @overload
    def __get__(self, client: Client, owner: object) -> Callable[P, Answer]: ...
    @overload
    def __get__(self, client: AsyncClient, owner: object) -> Callable[P, Coroutine[Any, Any, Answer]]: ...


class _Paged[**P, Answer](Protocol):
    @overload
    def __get__(self, client: Client, owner: object) -> Callable[P, Iterator[Answer]]: ...
    @overload
    def __get__(self, client: AsyncClient, owner: object) -> Callable[P, AsyncIterator[Answer]]: ...


def _view_of(describe: Callable[..., object]) -> str:
    """The X of `-> Request[X]`. Only its name: importing a view would load the server."""
    return re.split(r"[][]", get_annotations(describe, format=Format.STRING)["return"])[1]


def call[**P, T](describe: Callable[Concatenate[Any, P], Request[T]]) -> _Call[P, T]:
    """The method returns the answer on a Client, and an awaitable of it on an AsyncClient."""
    view = _view_of(describe)

    @wraps(describe)
    def method(self: Routes, /, *args: P.args, **options: P.kwargs) -> Any:
        return self._send(describe(self, *args, **options), view)

    return cast("_Call[P, T]", method)


def paged[**P, T](describe: Callable[Concatenate[Any, P], Listing[T]]) -> _Paged[P, T]:
    """The method returns an iterator over all pages' items; on an AsyncClient, an asynchronous one."""
    view = _view_of(describe)

    @wraps(describe)
    def method(self: Routes, /, *args: P.args, **options: P.kwargs) -> Any:
        return self._items(describe(self, *args, **options), view)

    return cast("_Paged[P, T]", method)
