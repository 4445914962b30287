"""An outage, or more load than we can take, stays contained."""

from concurrent.futures import ThreadPoolExecutor, as_completed

import psycopg

from tests.faults.scenes import PATIENT, pending
from tests.support.project import facts, node, review_of


def first_answers(futures, count):
    finished = as_completed(futures, timeout=30)
    return [next(finished).result() for _ in range(count)]


def test_callers_who_wait_for_a_frozen_foundation_leave_room_for_reviews(project):
    replica, proposal = project.stack.add_replica(MAX_REQUESTS="8", **PATIENT), project.propose(node("a"))
    project.stack.foundation.pause()
    with ThreadPoolExecutor(12) as threads:
        reads = [threads.submit(project.request, "GET", "/memories", url=replica.handle.url) for _ in range(12)]
        try:
            assert {answer.json()["code"] for answer in first_answers(reads, 8)} == {"overloaded"}
            project.approve(proposal, url=replica.handle.url)
        finally:
            project.stack.heal()
    assert [read.result().status_code for read in reads].count(200) == 4
    project.stack.remove_replica(replica)


def test_past_capacity_a_review_is_refused_at_once_and_records_nothing(project):
    replica, proposals = project.stack.add_replica(MAX_REQUESTS="3", **PATIENT), [project.proposal() for _ in range(8)]
    project.stack.foundation.pause()
    with ThreadPoolExecutor(8) as threads:
        options = {"by": "reviewer", "url": replica.handle.url}
        reviews = [
            threads.submit(project.request, "POST", f"/proposals/{each['id']}/decision", review_of(each), **options)
            for each in proposals
        ]
        try:
            refused = first_answers(reviews, 5)
        finally:
            project.stack.heal()
    assert {(answer.json()["code"], answer.headers["retry-after"]) for answer in refused} == {("overloaded", "1")}
    assert len(project.ids("/decisions", status="applied")) == len(project.ids("/decisions")) == 3
    project.stack.remove_replica(replica)


def test_once_foundation_is_known_to_be_down_reviews_do_not_wait_for_it(project):
    proposal = project.proposal()
    project.stack.proxies["foundation"].cut()
    replica = project.stack.add_replica(**PATIENT)
    project.until_health(replica.handle.url, foundation=False)
    project.stack.foundation.pause()
    project.stack.proxies["foundation"].heal()  # a call would now hang for longer than this client waits

    project.http.timeout = 20
    decision = project.approve(proposal, expect=202, url=replica.handle.url)
    assert facts(decision, "foundation") == ("pending", "not_committed", 1)
    project.stack.remove_replica(replica)


def test_a_store_that_takes_no_writes_is_not_healthy(project):
    decision = pending(project)
    with psycopg.connect(project.stack.store_urls["foundation"], autocommit=True) as foundation:
        foundation.execute("ALTER SYSTEM SET default_transaction_read_only = on")
        foundation.execute("SELECT pg_reload_conf()")
        try:
            project.until_health(foundation=False)
            assert project.recover()["stopped_because"] == "foundation_unavailable"
        finally:
            foundation.execute("ALTER SYSTEM RESET default_transaction_read_only")
            foundation.execute("SELECT pg_reload_conf()")
    assert facts(project.decision(decision), "foundation")[2] == 1
