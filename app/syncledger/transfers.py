"""Receiving and sending a body, when the other side may stop halfway."""

import asyncio
from collections.abc import Callable

from starlette.requests import Request
from starlette.types import Send

from syncledger.domain import limits
from syncledger.domain.problems import BodyTimedOut, BodyTooLarge

PIECE_BYTES = 64 * 1024


async def receive_body(request: Request, most: int, on_piece: Callable[[int], None] | None = None) -> bytearray:
    if int(request.headers.get("content-length", 0)) > most:
        raise BodyTooLarge
    body = bytearray()
    try:
        async with asyncio.timeout(limits.STALL_SECONDS) as timeout:
            while True:
                message = await request.receive()
                if message["type"] == "http.disconnect":
                    raise BodyTimedOut
                body += (piece := message.get("body", b""))
                if len(body) > most:
                    raise BodyTooLarge
                if on_piece:
                    on_piece(len(piece))
                if not message.get("more_body"):
                    return body
                _extend(timeout, len(piece))
    except TimeoutError:
        raise BodyTimedOut from None


async def send_body(send: Send, body: bytes | memoryview) -> None:
    """In pieces, or the server would take all of it at once and keep it for as long as nobody reads."""
    async with asyncio.timeout(None) as timeout:
        for start in range(0, len(body), PIECE_BYTES):
            timeout.reschedule(asyncio.get_running_loop().time() + limits.STALL_SECONDS)
            piece, more = body[start : start + PIECE_BYTES], start + PIECE_BYTES < len(body)
            await send({"type": "http.response.body", "body": piece, "more_body": more})


def _extend(timeout: asyncio.Timeout, received: int) -> None:
    """Each byte earns a little time, so that a trickle ends too."""
    earned = (timeout.when() or 0) + received / limits.SLOWEST_BYTES_PER_SECOND
    timeout.reschedule(min(earned, asyncio.get_running_loop().time() + limits.STALL_SECONDS))
