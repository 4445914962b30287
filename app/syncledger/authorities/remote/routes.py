"""Serves any authority over HTTP."""

import hmac
import re
from collections.abc import Awaitable, Callable, Sequence

import msgspec
from fastapi import APIRouter, Request, Response
from msgspec import Raw

from syncledger.authorities.interface import Authority, Delivery, Holding, Ticket
from syncledger.authorities.remote import wire
from syncledger.authorities.remote.answers import UNDECODABLE, answer_to, refusal_answer
from syncledger.authorities.remote.wire import Call, Failure
from syncledger.authorities.store import turned_away
from syncledger.db.database import deadline_in
from syncledger.db.failures import Cause, StoreFailure
from syncledger.domain import limits
from syncledger.domain.outcomes import Outcome
from syncledger.domain.problems import BodyTimedOut, BodyTooLarge, InvalidRequest, Problem
from syncledger.domain.testimony import Testimony
from syncledger.transfers import receive_body


class AuthorityRoutes:
    """`timeout` is the most that a caller can give a batch."""

    def __init__(self, router: APIRouter, authority: Authority, token: str, timeout: float) -> None:
        self._router = router
        self._authority = authority
        self._token = token.encode()
        self._timeout = timeout
        self._paired_with: str | None = None
        self.serve(wire.APPLY, lambda batch: self._each(authority.apply, _deliveries(batch), batch))
        self.serve(wire.SETTLE, lambda batch: self._each(authority.settle, _tickets(batch), batch))
        self.serve(wire.CHECK, self._check)
        self.serve(wire.PAIR, self._pair)
        self.serve(wire.INSPECT, self._inspect)
        self.serve(wire.HOLDINGS, lambda asked: authority.holdings(asked.project, asked.cursor, asked.since or None))
        self.serve(wire.DRIFT, lambda asked: authority.drift(asked.project, asked.cursor))
        self.serve(wire.TESTIFY, self._testify)
        self.serve(wire.HEALTH, self._health)

    def serve[Question, Reply](
        self, call: Call[Question, Reply], answer: Callable[[Question], Awaitable[Reply]]
    ) -> None:
        decode = msgspec.json.Decoder(call.question).decode

        async def endpoint(request: Request) -> Response:
            # Before the body, so that a stranger cannot make us read one.
            if refusal := self._turn_away(request):
                return refusal
            try:
                question = decode(bytes(await receive_body(request, limits.CALL_BYTES)))
            except BodyTimedOut as problem:
                return _json(Failure(problem.detail), 408, {"Connection": "close"})
            except BodyTooLarge:
                return _json(Failure("The body is not valid: it is too large"), 400)
            except UNDECODABLE as error:
                return _json(Failure(f"The body is not valid: {error}"), 400)
            try:
                if call not in (wire.PAIR, wire.HEALTH) and (failure := await self._unless_ours(request)):
                    return _json(_not_made(question, failure))
                reply = await answer(question)
                if isinstance(reply, wire.Health) and reply.detail is None:
                    self._paired_with = None  # so it is read again every second
                    if failure := await self._unless_ours(request):
                        reply.detail = failure.cause.value
                return _json(reply)
            except Problem as problem:
                return _json(Failure(problem.detail, problem.code, problem.extra), problem.status)
            except StoreFailure as error:
                status = 403 if error.cause is Cause.NOT_OURS else 503
                return _json(Failure(error.cause.value, error.cause.name, commit_sent=error.commit_sent), status)

        self._router.add_api_route(call.path, endpoint, methods=["POST"], name=call.name, include_in_schema=False)

    def _turn_away(self, request: Request) -> Response | None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(token.encode(), self._token):
            refusal = _json(Failure("Send the token as 'Authorization: Bearer <token>'."), 401)
            refusal.headers["WWW-Authenticate"] = "Bearer"
            return refusal
        # A change meant for another authority would be refused as tampered with, and that is final.
        if request.headers.get(wire.NAME_HEADER, "") not in ("", self._authority.name):
            return _json(Failure(f"This authority is {self._authority.name!r}."), 403)
        return None

    async def _each[AnyTicket: Ticket](
        self,
        work: Callable[[Sequence[AnyTicket], float], Awaitable[list[Outcome]]],
        tickets: Sequence[AnyTicket],
        batch: wire.Batch[wire.Change] | wire.Batch[wire.Attempt],
    ) -> wire.Items[wire.Answer]:
        outcomes = await work(tickets, deadline_in(min(batch.timeout, self._timeout)))
        return wire.Items([answer_to(*each) for each in zip(tickets, outcomes, strict=True)])

    async def _unless_ours(self, request: Request) -> StoreFailure | None:
        """Raises for another ledger's call. Returns what kept us from finding out, if anything did."""
        ledger_id = request.headers.get(wire.LEDGER_HEADER, "")
        if ledger_id != self._paired_with and re.fullmatch(wire.UUID, ledger_id):
            try:
                await self._authority.pair(ledger_id)
            except StoreFailure as failure:
                if failure.cause is Cause.NOT_OURS:
                    raise
                return StoreFailure(failure.store, failure.cause)
            self._paired_with = ledger_id
        return None

    async def _pair(self, asked: wire.Pairing) -> wire.Nothing:
        await self._authority.pair(asked.ledger, take_over=True)
        self._paired_with = None
        return wire.Nothing()

    async def _check(self, batch: wire.Batch[wire.Change]) -> wire.Items[wire.Refused | None]:
        said = await self._authority.check(_deliveries(batch), deadline_in(min(batch.timeout, self._timeout)))
        return wire.Items([refusal_answer(each) if each else None for each in said])

    async def _inspect(self, asked: wire.Lookup) -> wire.Items[Holding]:
        return wire.Items(await self._authority.inspect(asked.project, asked.replay_ids))

    async def _testify(self, asked: wire.Summons) -> Testimony:
        try:
            return await self._authority.testify(Raw(asked.decision.encode()), Raw(asked.change.encode()))
        except msgspec.MsgspecError as error:
            raise InvalidRequest.at("", f"This is not a decision with its change: {error}") from None

    async def _health(self, _: wire.Nothing) -> wire.Health:
        name, outage = self._authority.name, await self._authority.health()
        offers: list[str] = [*self._authority.offers]
        return wire.Health(name, outage.detail, outage.standing, offers) if outage else wire.Health(name, offers=offers)


def _not_made(question: object, failure: StoreFailure) -> wire.Items[wire.Answer]:
    """An error status would leave a batch unknown."""
    if not isinstance(question, wire.Batch):
        raise failure
    return wire.Items([answer_to(ticket, turned_away(failure)) for ticket in _tickets(question)])


def _deliveries(batch: wire.Batch[wire.Change]) -> list[Delivery]:
    return [each.delivery(batch.witnesses) for each in batch.items]


def _tickets(batch: wire.Batch[wire.Attempt]) -> list[Ticket]:
    return [each.ticket(batch.witnesses) for each in batch.items]


def _json(content: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(content), status, headers, media_type="application/json")
