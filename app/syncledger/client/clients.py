"""The two clients. They differ only in how they wait."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any, Self

import httpx

from syncledger.client.administering import Administering
from syncledger.client.base import Connection
from syncledger.client.deciding import Deciding
from syncledger.client.proposing import Proposing
from syncledger.client.reading import Reading
from syncledger.client.requests import Listing, Request
from syncledger.client.resending import Resending
from syncledger.client.times import with_times
from syncledger.client.wire import decode
from syncledger.domain.problems import Problem


class Client(Connection[httpx.Client], Proposing, Reading, Deciding, Administering):
    """Answers are dicts, lists are iterators over all pages, and refusals are `syncledger.problems`."""

    _http_type = httpx.Client

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._owns_http:
            self._http.close()

    @contextmanager
    def recording(self) -> Iterator[list[httpx.Response]]:
        """Collects every response that this client gets during the block, for the bytes as they came."""
        responses: list[httpx.Response] = []
        hooks = self._http.event_hooks["response"]
        hooks.append(responses.append)
        try:
            yield responses
        finally:
            hooks.remove(responses.append)

    def _send(self, request: Request[Any], view: str = "") -> Any:
        built, resending = self._build(request), Resending(request, self.url, self._resends)
        while True:
            response = None
            try:
                return with_times(decode(response := self._http.send(built)), view)
            except (Problem, httpx.RequestError) as failure:
                time.sleep(resending.pause_after(failure, response))

    def _items(self, listing: Listing[Any], view: str) -> Iterator[Any]:
        while listing.request:
            yield from with_times(listing.take(self._send(listing.request)), view)
            time.sleep(listing.pause)


class AsyncClient(Connection[httpx.AsyncClient], Proposing, Reading, Deciding, Administering):
    """Client's methods, for `await` and `async for`."""

    _http_type = httpx.AsyncClient

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        if self._owns_http:
            await self._http.aclose()

    async def _send(self, request: Request[Any], view: str = "") -> Any:
        built, resending = self._build(request), Resending(request, self.url, self._resends)
        while True:
            response = None
            try:
                async with self._turns:
                    return with_times(decode(response := await self._http.send(built)), view)
            except (Problem, httpx.RequestError) as failure:
                await asyncio.sleep(resending.pause_after(failure, response))

    async def _items(self, listing: Listing[Any], view: str) -> AsyncIterator[Any]:
        while listing.request:
            for item in with_times(listing.take(await self._send(listing.request)), view):
                yield item
            await asyncio.sleep(listing.pause)
