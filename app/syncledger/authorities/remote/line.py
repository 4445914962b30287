"""Calls over HTTP. Every failure leaves as a `StoreFailure` that says whether the call may have taken effect."""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import httpx
import msgspec
from opentelemetry import propagate

from syncledger.authorities.remote.answers import UNDECODABLE
from syncledger.authorities.remote.wire import HEALTH, LEDGER_HEADER, NAME_HEADER, Call, Failure
from syncledger.db.database import deadline_in, passed
from syncledger.db.failures import Cause, StoreFailure
from syncledger.db.pairing import LedgerId
from syncledger.domain import limits
from syncledger.domain.problems import BY_CODE

# A shorter token could be part of an answer by chance.
_SHORTEST_HIDDEN = 16
log = logging.getLogger(__name__)


class _Handshake:
    """httpcore leaves the socket open when a TLS handshake is cancelled. A frozen store would use up our files."""

    async def __call__(self, event: str, info: dict[str, Any]) -> None:
        if event == "connection.connect_tcp.complete":
            self._stream = info["return_value"]
        elif event == "connection.start_tls.failed":
            await self._stream.aclose()


class Line:
    """With no `name`, it takes whichever authority answers at the address."""

    def __init__(self, name: str, url: str, token: str, timeout: float, ledger_id: LedgerId | None = None) -> None:
        self._ledger_id = ledger_id
        self.name = name
        self.timeout = timeout
        self._url = url.rstrip("/")
        self._token = token.encode()
        self._last_cause: Cause | None = None
        self._http = httpx.AsyncClient(
            headers={
                "Authorization": f"Bearer {token}",
                "Content-Type": "application/json",
                "Accept-Encoding": "identity",  # a compressed answer could unpack to any size
                **({NAME_HEADER: name} if name else {}),
            },
            timeout=None,  # its timeouts are for each read, so a dripping answer would never meet one
            trust_env=False,
            verify=ssl.create_default_context(),
            # A call on a connection that the server is just closing would be unknown. Most wait five seconds or more.
            limits=httpx.Limits(max_connections=None, keepalive_expiry=1.5),
        )

    async def call[Question, Reply](
        self, call: Call[Question, Reply], question: Question, deadline: float | None = None
    ) -> Reply:
        status, body = await self._exchange(call, question, deadline or deadline_in(self.timeout))
        # A stranger's words end up in details and logs, and may echo our request.
        if not call.believed and len(self._token) >= _SHORTEST_HIDDEN:
            body = body.replace(self._token, b"[token]")
        if status != 200:
            raise self._refusal(call, status, body)
        try:
            reply = msgspec.json.decode(body, type=call.reply)
        except UNDECODABLE as error:
            raise self.failure(Cause.UNREADABLE, call.writes, str(error)) from None
        self._last_cause = None
        return reply

    async def close(self) -> None:
        await self._http.aclose()

    def failure(self, cause: Cause, commit_sent: bool, why: str) -> StoreFailure:
        failure = StoreFailure(self.name, cause, commit_sent)
        if cause is not self._last_cause:  # an outage is logged once
            log.warning("%s %s", failure, why[: limits.TITLE_LENGTH])
        self._last_cause = cause
        return failure

    async def _exchange(self, call: Call[Any, Any], question: object, deadline: float) -> tuple[int, bytes]:
        content = msgspec.json.encode(question)
        sent = False

        async def sending() -> AsyncIterator[bytes]:
            nonlocal sent
            sent = True  # until now, the store has had nothing to act on
            yield content

        headers = {"Content-Length": str(len(content))}
        if self._ledger_id and (ours := self._ledger_id.known if call is HEALTH else await self._ledger_id.get()):
            headers[LEDGER_HEADER] = ours
        propagate.inject(headers)
        try:
            if passed(deadline):
                raise TimeoutError
            async with (
                asyncio.timeout_at(deadline),
                self._http.stream(
                    "POST",
                    self._url + call.path,
                    content=sending(),
                    headers=headers,
                    extensions={"trace": _Handshake()},
                ) as response,
            ):
                body = bytearray()
                async for chunk in response.aiter_raw():
                    body += chunk
                    if len(body) > limits.ANSWER_BYTES:
                        raise self.failure(Cause.UNREADABLE, call.writes, "It is too large.")
                return response.status_code, bytes(body)
        except TimeoutError:
            raise self.failure(Cause.DEADLINE, sent and call.writes, "") from None
        # httpx parses the address of a redirect that it does not follow, hence InvalidURL and ValueError.
        except (httpx.HTTPError, httpx.InvalidURL, ValueError, OSError) as error:
            # Once it is sent, the error may quote the other side, and that may be an echo of our token.
            why = type(error).__name__ if sent else str(error)
            raise self.failure(Cause.UNREACHABLE, sent and call.writes, why) from None

    def _refusal(self, call: Call[Any, Any], status: int, body: bytes) -> Exception:
        why = f"{call.path} answered {status}."
        if status == 403 and Cause.NOT_OURS.name.encode() in body:
            return self.failure(Cause.NOT_OURS, False, why)
        if status in (401, 403):
            return self.failure(Cause.CREDENTIALS, False, f"{why} Check the token, and the authority's name.")
        if call.believed:
            with suppress(*UNDECODABLE):
                told = msgspec.json.decode(body, type=Failure)
                if told.code in BY_CODE:
                    return BY_CODE[told.code](told.detail, **told.extra)
                if told.code in Cause.__members__:
                    return self.failure(Cause[told.code], told.commit_sent, why)
        return self.failure(Cause.ERROR, call.writes, why)
