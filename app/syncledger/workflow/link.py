"""Our line to one authority: its shared batches, and what we know of its health. A call is for one project."""

import asyncio
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime

from syncledger.authorities.interface import Authority, Delivery, Ticket
from syncledger.db.database import deadline_in
from syncledger.db.failures import Cause, StoreFailure
from syncledger.domain.outcomes import NotSent, Outcome, Refused, Unknown
from syncledger.domain.problems import AuthorityUnavailable, Overloaded
from syncledger.domain.values import now
from syncledger.telemetry.calls import mark_failed, observed, observed_call
from syncledger.workflow.batcher import Batcher, weight_of

PROBE_INTERVAL = 1.0
PROBE_INTERVAL_WHILE_DOWN = 0.2
MOST_WAITING_WHILE_DOWN = 4
log = logging.getLogger(__name__)


def is_outage(outcome: Outcome | None) -> bool:
    return isinstance(outcome, Unknown) or (isinstance(outcome, NotSent) and outcome.outage)


def _spares_reads(outage: NotSent | None) -> bool:
    """An answered read does not show that such an outage is over."""
    return outage is not None and any(cause.spares_reads and cause.value == outage.detail for cause in Cause)


class Link:
    def __init__(self, authority: Authority, timeout: float, most_waiting: int) -> None:
        # The first two are asked every second. The others are observed below, with their replay ids and outcomes.
        self.authority = observed(authority.name, authority, but=("health", "missing", "apply", "settle"))
        self.timeout = timeout
        self.outage: NotSent | None = None  # only a failed probe sets it
        self.since: datetime | None = None  # None until the authority was first heard from, or not
        self.answered_at: datetime | None = None
        self._most_waiting = most_waiting
        self._waiting = 0
        self._suspect = asyncio.Event()
        self._applying, self._checking = Batcher(authority.apply), Batcher(self.authority.check)

    @property
    def healthy(self) -> bool | None:
        return self.outage is None if self.since else None

    @property
    def can_check(self) -> bool:
        return "check" in self.authority.offers and not self.outage

    async def check(
        self, deliveries: Sequence[Delivery], sizes: Iterable[int], deadline: float
    ) -> list[Refused | None]:
        return await self._checking.submit(deliveries[0].project, deliveries, deadline, sum(map(weight_of, sizes)))

    async def apply(self, deliveries: Sequence[Delivery], sizes: Iterable[int], deadline: float) -> list[Outcome]:
        weight = sum(map(weight_of, sizes))
        with observed_call(self.authority.name, "apply", [delivery.replay_id for delivery in deliveries]):
            return self._seen(await self._applying.submit(deliveries[0].project, deliveries, deadline, weight))

    async def settle(self, tickets: Sequence[Ticket]) -> list[Outcome]:
        with observed_call(self.authority.name, "settle", [ticket.replay_id for ticket in tickets]):
            return self._seen(await self.authority.settle(tickets, deadline_in(self.timeout)))

    @contextmanager
    def observing(self) -> Iterator[None]:
        """For calls to the same store that go around this link.

        Only so many may wait for it, or they would take up the room that reviews need. While it is down, a few still
        get through, so that its return is felt at once.
        """
        if self.outage and self._waiting >= MOST_WAITING_WHILE_DOWN:
            raise AuthorityUnavailable(authority=self.authority.name)
        if self._waiting >= self._most_waiting:
            raise Overloaded
        self._waiting += 1
        try:
            yield
        except StoreFailure:
            self._suspect.set()
            raise
        finally:
            self._waiting -= 1
        if not _spares_reads(self.outage):
            self._answered()

    async def probe(self) -> NotSent | None:
        last_answer = self.answered_at
        outage = await self.authority.health()
        if outage is None:
            self._answered()
        elif self.answered_at is last_answer or _spares_reads(outage):  # else it was overtaken by better news
            if self.healthy is not False:
                self.since = now()
                log.warning("%s is down: %s", self.authority.name, outage.detail)
            self.outage = outage
        return outage

    async def watch(self) -> None:
        async with asyncio.TaskGroup() as probes:
            while True:
                self._suspect.clear()
                # A probe lost in a black hole must not delay the one that would notice recovery.
                finished, _ = await asyncio.wait([probes.create_task(self.probe())], timeout=PROBE_INTERVAL)
                if self.outage:
                    await asyncio.sleep(PROBE_INTERVAL_WHILE_DOWN)
                elif finished:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._suspect.wait(), PROBE_INTERVAL)

    def _seen(self, outcomes: list[Outcome]) -> list[Outcome]:
        if any(map(is_outage, outcomes)):
            mark_failed()
            self._suspect.set()
        else:
            self._answered()
        return outcomes

    def _answered(self) -> None:
        self.answered_at = now()
        if not self.healthy:
            if self.outage:
                log.info("%s is back", self.authority.name)
            self.outage, self.since = None, self.answered_at
