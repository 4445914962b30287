"""Memory while a backlog of 100,000 drains, and every route with ten times as much stored.

The first 100,000 decisions go through the API. A copy of the databases is then grown by cloning their rows.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import psycopg

from benchmarks.load import send
from benchmarks.routes import catalogue, leave_work_open, populate, timed
from benchmarks.sides import Syncledger, count_in
from benchmarks.tables import ms, print_table
from tests.support.project import new_http
from tests.support.stack import Stack

BASE = int(sys.argv[1]) if sys.argv[1:] else 100_000
COPIES = 9


def older(column):
    return f"('00' || k || substr({column}::text, 4))::uuid"


def hashed(column):
    return f"md5({column}::text || k)::uuid"


def renamed(column):
    return f"{column} || '-' || k"


def shifted(column):
    return f"{column} + k * 10000000"


CLONED = {
    "ledger.evidence": {"id": older},
    "ledger.changes": {"fingerprint": renamed},
    "ledger.proposals": {"id": older, "decision_id": older},
    "ledger.mentions": {"key": renamed, "proposal_id": older},
    "ledger.ordering_keys": {"key": renamed},
    "ledger.decisions": {"id": older, "proposal_id": older, "replay_id": hashed},
    "ledger.standings": {"decision_id": older},
    "ledger.sync_records": {"decision_id": older},
    "ledger.events": {"id": shifted},
    "graph.receipts": {"replay_id": hashed},
    "graph.elements": {"id": renamed, "decision_id": older},
    "graph.terms": {"id": renamed},
    "graph.timeline": {"revision": shifted},
    "graph.versions": {"id": renamed, "revision": shifted},
    "foundation.receipts": {"replay_id": hashed},
    "foundation.memories": {"id": renamed},
    "foundation.transitions": {"memory_id": renamed},
}


def drain_backlog(stack, us):
    stack.foundation.stop()
    for work in populate(us, BASE):
        send(us.url, us.batches(work)).answers(200)
    stack.service.stop()  # so that the figure is the drain's own
    us.project.heal()
    us.process = type(us.process)(stack.service.handle.process.pid)

    resident, start = [], time.perf_counter()
    while us.project.recover()["applied"]:
        resident.append(us.peak_megabytes())
    rate = BASE / (time.perf_counter() - start)
    assert count_in(stack.store_urls["foundation"], "foundation.memories") == BASE
    sizes = ", ".join(f"{each:.0f}" for each in resident)
    print(f"A backlog of {BASE:,} drained at {rate:,.0f}/s. Peak MB after each 10,000: {sizes}\n")


def clone(url, table):
    with psycopg.connect(url, autocommit=True) as connection:
        columns = [column.name for column in connection.execute(f"SELECT * FROM {table} LIMIT 0").description]
        values = ", ".join(CLONED[table].get(name, str)(f'"{name}"') for name in columns)
        connection.execute(f"INSERT INTO {table} SELECT {values} FROM generate_series(1, {COPIES}) k, {table}")


def grown_copy(stack):
    stack.service.stop()
    urls = {store: url.replace("/postgres?", "/grown?") for store, url in stack.store_urls.items()}
    for store in ("ledger", "foundation"):
        with psycopg.connect(
            stack.store_urls[store].replace("/postgres?", "/template1?"), autocommit=True
        ) as connection:
            connection.execute("CREATE DATABASE grown TEMPLATE postgres STRATEGY FILE_COPY")
            connection.execute("ALTER SYSTEM SET max_wal_size = '8GB'")
            connection.execute("SELECT pg_reload_conf()")
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda table: clone(urls[table.split(".")[0]], table), CLONED))
    stack.service.restore()
    return urls


def tidy(*urls):
    def vacuum(url):
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute("VACUUM ANALYZE")
            connection.execute("CHECKPOINT")

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(vacuum, set(urls)))


if __name__ == "__main__":
    with Stack() as stack, new_http() as http:
        small = Syncledger(stack, http)
        drain_backlog(stack, small)
        urls = grown_copy(stack)
        replica = stack.add_replica(
            DATABASE_URL=urls["ledger"], GRAPH_URL=urls["graph"], FOUNDATION_URL=urls["foundation"]
        )
        large = small.at(replica, urls)
        for side in (small, large):
            leave_work_open(side)
        tidy(*stack.store_urls.values(), *urls.values())
        stored = [count_in(each["ledger"], "ledger.decisions") for each in (stack.store_urls, urls)]

        routes, rows = [(side, catalogue(side)) for side in (small, large)], []
        for name in routes[0][1]:
            rounds = [[timed(side, each[name], 25).percentile(0.5) for side, each in routes] for _ in range(4)]
            before, after = (median(each) for each in zip(*rounds[1:], strict=True))
            rows.append([name, ms(before), ms(after), f"{after / before:.2f}"])
        audits = [send(side.url, [side.request("POST", "/audits", {}, "operator")]) for side in (small, large)]
        before, after = (1000 * run.seconds / run.answers(200)[0]["checked"] for run in audits)
        assert not any(run.answers(200)[0]["findings"] for run in audits)
        rows.append(["audit, for each 1,000 decisions", ms(before), ms(after), f"{after / before:.2f}"])
    print_table(["Route", *(f"{count:,} decisions" for count in stored), "Ratio"], rows)
