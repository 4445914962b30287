"""How long answers take during an outage and past capacity, and how soon we know that an outage is over."""

import time

from benchmarks.load import send
from benchmarks.sides import Syncledger, count_in, workload
from benchmarks.tables import ms, print_table
from tests.support.project import new_http
from tests.support.stack import Stack

CLIENTS = 40


def spread(run):
    return f"p50 {ms(run.percentile(0.5))}, p99 {ms(run.percentile(0.99))}, slowest {ms(max(run.latencies))}"


def frozen(stack, us):
    yield "healthy", spread(us.approve(workload(1500, 64), CLIENTS))
    requests = us.approvals(workload(1500, 64))
    stack.foundation.pause()
    run = send(us.url, requests, CLIENTS)
    run.answers(202)
    yield "Foundation freezes; the deadline is 5 s", spread(run)
    yield "Foundation known to be frozen", spread(us.approve(workload(1500, 64), CLIENTS, expected=202))
    us.project.heal()
    us.drain(3000)


def overloaded(us):
    before = count_in(us.stack.store_urls["foundation"], "foundation.memories")
    run = send(us.url, us.approvals(workload(3000, 64)), 900)
    refused = sorted(took for took, status in zip(run.latencies, run.statuses, strict=True) if status == 503)
    assert set(run.statuses) == {201, 503}
    assert count_in(us.stack.store_urls["foundation"], "foundation.memories") - before == run.statuses.count(201)
    yield "900 clients: the 503s", f"p50 {ms(refused[len(refused) // 2])}, slowest {ms(refused[-1])}"


def lost_receipts(stack, project):
    found = []
    for away in (0.2, 0.5, 1, 2, 3, 6, 12):
        link, proposal = stack.proxies["foundation"], project.proposal()
        link.arm("then", project.id, action=link.cut)
        decision = project.approve(proposal, expect=202)
        assert decision["effect"] == "unknown"
        time.sleep(away)
        link.heal()
        back = time.perf_counter()
        project.until(decision, status="applied")
        found.append(time.perf_counter() - back)
    yield "from the store's return until a lost receipt is found", f"slowest of {len(found)}: {ms(max(found))}"


if __name__ == "__main__":
    with Stack() as stack, new_http() as http:
        us = Syncledger(stack, http)
        us.approve(workload(300, 64), CLIENTS)
        rows = [*frozen(stack, us), *overloaded(us)]
    with Stack(proxied=True) as stack, new_http() as http:
        rows += lost_receipts(stack, Syncledger(stack, http).project)
    print_table([f"{CLIENTS} clients reviewing", "Answers"], rows)
