"""The backlog as metrics. They are read from the ledger, so every replica reports the same."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from prometheus_client.metrics_core import GaugeMetricFamily, Metric

from syncledger.db.database import Database
from syncledger.db.paging import Paging
from syncledger.domain import limits
from syncledger.domain.records import OWED
from syncledger.domain.values import now
from syncledger.domain.witnesses import LEDGER
from syncledger.ledger import chores, projects
from syncledger.ledger.projects import Summary
from syncledger.workflow.link import Link


async def gauges(ledger: Database, links: Mapping[str, Link]) -> list[Metric]:
    summaries: list[Summary] = []
    async with ledger.read() as tx:
        unknown = await chores.unknown_counts(tx, now())
        paging = Paging(limits.PAGE_ITEMS)
        while True:
            page = await projects.summaries(tx, None, paging)
            summaries += page.items
            if not page.next_cursor:
                return list(_families(summaries, unknown, links))
            paging = Paging(limits.PAGE_ITEMS, page.next_cursor)


def _families(summaries: Sequence[Summary], unknown: Mapping[str, int], links: Mapping[str, Link]) -> Iterator[Metric]:
    parts = [part for project in summaries for part in project.backlog]
    names = sorted({*links, *(part.waiting_on for part in parts if part.waiting_on)})
    owed = {name: [part for part in parts if part.waiting_on == name] for name in names}
    yield _gauge(
        "backlog",
        "Decisions that wait on an authority.",
        ["authority", "state"],
        {
            (name, state): sum(part.count for part in owed[name] if part.state == state)
            for name in names
            for state in OWED
        },
    )
    ages = {(name,): max(((now() - part.oldest).total_seconds() for part in owed[name]), default=0) for name in names}
    yield _gauge("backlog_oldest_seconds", "The age of the oldest of them.", ["authority"], ages)
    exhausted = {(name,): sum(part.exhausted for part in owed[name]) for name in names}
    yield _gauge("exhausted", "Decisions with no attempt left.", ["authority"], exhausted)
    doubts = {(name,): unknown.get(name, 0) for name in names}
    yield _gauge("unknown", "Sync records of unknown effect, with no attempt in flight.", ["authority"], doubts)
    ended = {(state,): sum(part.count for part in parts if part.state == state) for state in ("stale", "conflict")}
    yield _gauge("unacknowledged", "Decisions that ended badly, and that nobody has acknowledged.", ["state"], ended)
    behind = {(name,): sum(name in each.behind for each in summaries) for name in (LEDGER, *names)}
    yield _gauge("behind", "Projects that are held because the store has lost their commits.", ["store"], behind)
    lost = {(): sum(each.losses for each in summaries)}
    yield _gauge("losses", "Findings that a repair could not mend and no admin has accepted.", [], lost)
    yield health_gauge(links)


def health_gauge(links: Mapping[str, Link]) -> Metric:
    health = {(name,): link.healthy for name, link in links.items() if link.healthy is not None}
    return _gauge("authority_up", "Whether the authority is healthy, as this process sees it.", ["authority"], health)


def ledger_gauge(ledger: Database) -> Metric:
    """For an executor. A replica without its ledger has no metrics at all."""
    return _gauge("ledger_up", "Whether this process can use the ledger.", [], {(): ledger.up})


def _gauge(name: str, meaning: str, labels: list[str], values: Mapping[Any, float]) -> Metric:
    family = GaugeMetricFamily(f"syncledger_{name}", meaning, labels=labels)
    for labelled, value in values.items():
        family.add_metric(labelled, value)
    return family
