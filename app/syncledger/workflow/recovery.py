"""Bulk recovery: retries a backlog, oldest first, without burning its attempts on a fault that is still there."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import takewhile

from syncledger.db.database import Database
from syncledger.db.failures import StoreFailure
from syncledger.db.paging import Position, cursor_at, key_in
from syncledger.domain import limits, progress
from syncledger.domain.decisions import DecisionKey
from syncledger.domain.outcomes import NotSent
from syncledger.domain.problems import EarlierReceiptLost, InvalidRequest, OutcomeUnknown, RetryLimitReached
from syncledger.domain.values import now
from syncledger.ledger import search
from syncledger.ledger.search import Owed
from syncledger.workflow.batcher import HEAVY_LANES, in_batches
from syncledger.workflow.claims import Claim
from syncledger.workflow.delivery import Courier, WhenDown
from syncledger.workflow.link import Link, is_outage
from syncledger.workflow.records import Amendment

# After this many scouts fail in a row, the fault is taken to be their group's and not their own.
MOST_FAILED_SCOUTS = 3
# With one in each lane, we and both databases are kept at work. One more would wait, and its deadline would not.
BATCH = 250
_BLOCKED = "blocked_by_earlier_decision"

Resource = tuple[str, str]  # project, ordering key
Group = tuple[str, str, str]  # project, authority and scope: what a store's refusal of our standing applies to


@dataclass(frozen=True, slots=True)
class Selection:
    authority: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    limit: int = limits.RECOVERY_ITEMS
    cursor: str | None = None


@dataclass(frozen=True, slots=True)
class Unfinished:
    project: str
    decision_id: str
    status: str
    reason: str | None


@dataclass(frozen=True, slots=True)
class Recovered:
    selected: int
    applied: int
    unfinished: list[Unfinished]
    stopped_because: str | None
    next_cursor: str | None


class Recoveries:
    def __init__(self, ledger: Database, links: Mapping[str, Link], courier: Courier) -> None:
        self._ledger = ledger
        self._links = links
        self._courier = courier

    async def recover(
        self, projects: Sequence[str], by: str, selection: Selection, dry_run: bool, reopen_reason: str | None
    ) -> Recovered:
        if selection.authority and selection.authority not in self._links:
            raise InvalidRequest.at("/authority", f"Unknown authority. This service has: {', '.join(self._links)}.")
        after = key_in(selection.cursor, Position, "/cursor") if selection.cursor else 0
        async with self._ledger.read() as tx:
            found = await search.backlog(
                tx, projects, after, selection.limit + 1, selection.authority, selection.since, selection.until
            )
        backlog = found[: selection.limit]
        run = _Run(self._courier, by, reopen_reason)
        if not dry_run:
            run.stopped_because = await self._first_down(backlog)
            await run.through(backlog)

        unfinished = [run.left_over(owed, dry_run) for owed in backlog if owed.key not in run.applied]
        more = len(found) > len(backlog) and not run.stopped_because
        next_cursor = cursor_at(backlog[-1].sequence) if more else None
        return Recovered(len(backlog), len(run.applied), unfinished, run.stopped_because, next_cursor)

    async def _first_down(self, backlog: Sequence[Owed]) -> str | None:
        for name in sorted({owed.waiting_on for owed in backlog} & self._links.keys()):
            if await self._links[name].probe():
                return f"{name}_unavailable"
        return None


class _Run:
    def __init__(self, courier: Courier, by: str, reopen_reason: str | None) -> None:
        self.applied: set[DecisionKey] = set()
        self.stopped_because: str | None = None
        self._stuck: set[Resource] = set()  # nothing more can be sent for these
        self._courier = courier
        self._by = by
        self._reopen_reason = reopen_reason
        self._tried: dict[DecisionKey, Unfinished] = {}
        self._final: set[DecisionKey] = set()
        self._proven: set[Group] = set()
        self._barred: dict[Group, str | None] = {}
        self._failed_scouts: Counter[Group] = Counter()
        self._passed_over: dict[DecisionKey, str] = {}

    async def through(self, backlog: Sequence[Owed]) -> None:
        selected = {owed.decision_id for owed in backlog}
        for wave in _waves(backlog):
            ready = [owed for owed in wave if self._may_go(owed, selected)]
            await self._in_order([owed for owed in ready if _single_file(owed)])
            rest = await self._scout([owed for owed in ready if not _single_file(owed)])
            await self._through_lanes(rest, HEAVY_LANES)
            for owed in wave:
                if owed.key not in self._final:
                    self._stuck.update(_resources(owed))
        if self._barred and not self._proven:
            self.stopped_because = self.stopped_because or next(iter(self._barred.values()))

    def left_over(self, owed: Owed, dry_run: bool) -> Unfinished:
        if owed.exhausted and not self._reopen_reason:
            reason: str | None = RetryLimitReached.code
        else:
            reason = "dry_run" if dry_run else self._passed_over.get(owed.key) or self._barred.get(_group(owed))
        return self._tried.get(owed.key) or Unfinished(
            owed.project, owed.decision_id, owed.status, reason or "not_attempted"
        )

    def _may_go(self, owed: Owed, selected: set[str]) -> bool:
        blocked = not self._stuck.isdisjoint(_resources(owed)) or (owed.blocked_by and owed.blocked_by not in selected)
        if owed.held or blocked:
            self._passed_over[owed.key] = EarlierReceiptLost.code if owed.held else _BLOCKED
            return False
        return bool(self._reopen_reason) or not owed.exhausted

    def _scouted(self, owed: Owed) -> bool:
        return _group(owed) in self._proven or _group(owed) in self._barred

    async def _in_order(self, line: list[Owed]) -> None:
        """A scout goes when its turn comes."""
        while line and not self.stopped_because:
            together = list(takewhile(self._scouted, line)) or line[:1]
            await self._through_lanes(together, 1)
            line = line[len(together) :]

    async def _scout(self, wave: list[Owed]) -> list[Owed]:
        """Sends one record, and then one of each group, until each group is proven or barred. Returns the others."""
        while not self.stopped_because:
            scouts: dict[Group, Owed] = {}
            for owed in wave:
                if not self._scouted(owed):
                    scouts.setdefault(_group(owed), owed)
            if not scouts:
                break
            sent = next(in_batches(scouts.values(), lambda owed: owed.size))[: None if self._proven else 1]
            await self._send(sent)
            gone = {owed.key for owed in sent}
            wave = [owed for owed in wave if owed.key not in gone]
        return wave

    async def _through_lanes(self, ready: list[Owed], lanes: int) -> None:
        batches = in_batches(ready, lambda owed: owed.size, BATCH)

        async def lane() -> None:
            for batch in batches:
                await self._send([owed for owed in batch if _group(owed) not in self._barred])

        await asyncio.gather(*(lane() for _ in range(lanes)))

    async def _send(self, batch: Sequence[Owed]) -> None:
        if self.stopped_because or not batch:
            return
        records = self._courier.records
        try:
            found = await records.find(owed.key for owed in batch)
            wanted = [found[owed.key] for owed in batch]
            if self._reopen_reason:
                reopen = partial(progress.reopen, now=now())
                steps = await records.amend([Amendment(each, reopen, self._by, self._reopen_reason) for each in wanted])
                wanted = [after for _, after in steps]
            claims = await self._courier.deliver(wanted, self._by, WhenDown.GIVE_BACK)
        except StoreFailure, OutcomeUnknown:
            self.stopped_because = "ledger_unavailable"
            for owed in batch:
                self._tried[owed.key] = Unfinished(owed.project, owed.decision_id, owed.status, OutcomeUnknown.code)
            return
        for owed, claim in zip(batch, claims, strict=True):
            self._learn(owed, claim)

    def _learn(self, owed: Owed, claim: Claim) -> None:
        decision, group = claim.decision, _group(owed)
        if decision.final:
            self._final.add(owed.key)
        # The latter had ended before, and owed only its release.
        if decision.current is None or (decision.final and decision.status == owed.status):
            self.applied.add(owed.key)
        else:
            self._tried[owed.key] = Unfinished(owed.project, owed.decision_id, decision.status, decision.why(now()))

        last = claim.outcomes[-1] if claim.outcomes else None
        if decision.due and decision.due.held:
            self._tried[owed.key] = Unfinished(owed.project, owed.decision_id, decision.status, EarlierReceiptLost.code)
            self._barred[group] = EarlierReceiptLost.code
        elif is_outage(last) or claim.next_record:  # the latter was held back, as its authority is down
            self.stopped_because = f"{decision.waiting_on or owed.waiting_on}_unavailable"
        elif last and decision.state == "degraded":
            self._barred[group] = decision.why(now())
        elif isinstance(last, NotSent):
            self._failed_scouts[group] += 1
            if group not in self._proven and self._failed_scouts[group] >= MOST_FAILED_SCOUTS:
                self._barred[group] = decision.why(now())
        elif last:
            self._proven.add(group)


def _single_file(owed: Owed) -> bool:
    """Only we keep the Graph's changes in order. And large ones, side by side, could all miss their deadlines."""
    return owed.owes_graph or owed.size > limits.DELIVERY_BYTES


def _group(owed: Owed) -> Group:
    return owed.project, owed.waiting_on, owed.scope


def _resources(owed: Owed) -> list[Resource]:
    return [(owed.project, key) for key in owed.ordering_keys]


def _waves(backlog: Iterable[Owed]) -> list[list[Owed]]:
    """Each decision goes in the wave after the last one that names any of its memories."""
    waves = defaultdict(list)
    next_free: dict[Resource, int] = {}
    last_for_graph: dict[str, int] = {}  # by project
    for owed in backlog:
        keys = _resources(owed)
        wave = max((next_free.get(key, 0) for key in keys), default=0)
        if owed.owes_graph:  # it may overtake no other
            wave = last_for_graph[owed.project] = max(wave, last_for_graph.get(owed.project, 0))
        next_free.update(dict.fromkeys(keys, wave + 1))
        waves[wave].append(owed)
    return list(waves.values())
