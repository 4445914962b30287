"""Hands a request to an ASGI application in this process."""

import asyncio

from fastapi import Response
from starlette.types import ASGIApp, Message, Scope


async def relay(app: ASGIApp, scope: Scope, body: bytes) -> Response:
    incoming: asyncio.Queue[Message] = asyncio.Queue()
    incoming.put_nowait({"type": "http.request", "body": body})
    sent: asyncio.Queue[Message] = asyncio.Queue()
    await app(scope, incoming.get, sent.put)
    start, *parts = (sent.get_nowait() for _ in range(sent.qsize()))
    answer = Response(b"".join(part.get("body", b"") for part in parts), start["status"])
    answer.raw_headers = list(start["headers"])
    return answer
