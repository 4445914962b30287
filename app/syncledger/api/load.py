"""What one worker is busy with: when a request waits for its turn, and when the worker takes no more.

A request takes memory and time out of all proportion in three ways, and each has a budget. Small requests that write,
such as reviews, need none of them.
"""

from collections import Counter, defaultdict
from contextlib import suppress
from contextvars import ContextVar

from fastapi import Request, Response
from starlette.types import Receive, Scope, Send

from syncledger.api.budget import Budget
from syncledger.domain import limits
from syncledger.domain.problems import Overloaded
from syncledger.transfers import PIECE_BYTES, receive_body, send_body

SMALL_BYTES = 16 * 1024
_WORK_SHARE = 1024 * 1024  # anything larger is its project's only work
_READ_SHARE = 3

_latest: ContextVar[Ticket | None] = ContextVar("ticket", default=None)


class Load:
    def __init__(self, most_requests: int) -> None:
        self.most_requests = most_requests
        self.requests = 0
        self.uploads: Counter[str] = Counter()  # by project
        waiting = most_requests // 2 - _READ_SHARE
        # Bytes on their way from or to a client, who decides how long that takes.
        self.in_transit = Budget(limits.TRANSIT_BYTES, limits.TRANSIT_BYTES * 3 // 2, waiting)
        # Bytes being parsed or previewed, which can take forty times their size.
        self.work = Budget(_WORK_SHARE, _WORK_SHARE * 5 // 2, waiting)
        # Reads, whose size is not known until they end. By store, so that one that hangs holds up only its own.
        self.reads: dict[str, Budget] = defaultdict(lambda: Budget(_READ_SHARE, _READ_SHARE + 1, waiting))


class Ticket:
    """What one request holds of the worker, until its `with` block ends.

    A tool call over MCP makes requests inside a request. The outer one keeps their answers, so also their turns.
    """

    def __init__(self, load: Load) -> None:
        self.project = ""  # whose share it uses, once its caller is known
        self._load = load
        self._received = 0
        self._in_transit = 0
        self._turns: Counter[Budget] = Counter()
        self._open = False
        self._earlier = _latest.get()

    def __enter__(self) -> None:
        if self._load.requests >= self._load.most_requests:
            raise Overloaded
        self._load.requests += 1
        self._open = True
        _latest.set(self._outer or self)

    def __exit__(self, *_: object) -> None:
        self._open, self._earlier = False, None
        self._load.requests -= 1
        self._end_transit()
        for budget in list(self._turns):
            self._end_turn(budget)

    async def receive(self, request: Request, most: int) -> bytearray:
        """While it waits for its client, a request counts against its own project alone."""
        load, project = self._load, self.project
        if load.requests + load.uploads[project] > load.most_requests:
            raise Overloaded
        load.requests -= 1
        load.uploads[project] += 1
        try:
            body = await receive_body(request, most, self._note_piece)
        finally:
            load.requests += 1
            load.uploads[project] -= 1
            if not load.uploads[project]:
                del load.uploads[project]
        if load.requests > load.most_requests:
            raise Overloaded
        return body

    async def turn_to_read(self, store: str) -> None:
        await self._turn(self._load.reads[store], 1)

    async def turn_to_work(self, size: int) -> None:
        """With the size known, a turn to read is no longer needed."""
        holder = self._outer or self
        for budget in holder._turns.keys() - {self._load.work}:
            holder._end_turn(budget)
        if size > SMALL_BYTES:
            await self._turn(self._load.work, min(size, _WORK_SHARE))

    async def outgoing(self, answer: Response, refusable: bool) -> Response:
        """A large answer waits for room before its turn ends, so unread ones cannot pile up."""
        if len(answer.body) <= PIECE_BYTES or self._outer:
            return answer
        self._end_transit()
        size = min(len(answer.body), limits.TRANSIT_BYTES)
        try:
            await self._load.in_transit.take(self.project, size)
        except Overloaded:
            if refusable:
                raise
            size = 0
        return _LargeAnswer(answer, self._load.in_transit, self.project, size)

    @property
    def _outer(self) -> Ticket | None:
        return self._earlier if self._earlier and self._earlier._open else None

    def _note_piece(self, size: int) -> None:
        self._received += size
        if self._received > SMALL_BYTES and not self._outer:
            self._load.in_transit.take_now(self.project, size)
            self._in_transit += size

    def _end_transit(self) -> None:
        if self._in_transit:
            self._load.in_transit.give_back(self.project, self._in_transit)
            self._in_transit = 0

    async def _turn(self, budget: Budget, amount: int) -> None:
        if budget not in (self._outer or self)._turns:
            await budget.take(self.project, amount)
            (self._outer or self)._turns[budget] += amount

    def _end_turn(self, budget: Budget) -> None:
        budget.give_back(self.project, self._turns.pop(budget))


class _LargeAnswer(Response):
    """Holds its room until it is sent, or its client has stopped reading."""

    def __init__(self, answer: Response, budget: Budget, project: str, size: int) -> None:
        self.status_code, self.raw_headers, self.body = answer.status_code, answer.raw_headers, answer.body
        self._budget = budget
        self._project = project
        self._size = size

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
            with suppress(TimeoutError):  # the server then closes the connection
                await send_body(send, self.body)
        finally:
            self._budget.give_back(self._project, self._size)
