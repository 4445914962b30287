"""A request to stop, a call in flight, a receipt and the store's state are four facts."""

from concurrent.futures import ThreadPoolExecutor

from tests.faults.scenes import arm, backlog, held_on_the_way, pending
from tests.support.project import facts, node


def test_what_was_never_sent_is_cancelled_without_the_store(project):
    decision = pending(project)
    project.stack.proxies["foundation"].cut()
    cancelled = project.act("cancel", decision, by="operator")

    assert (cancelled["status"], cancelled["effect"]) == ("applied_with_foundation_cancelled", "partial")
    assert cancelled["cancellation"].items() >= {"by": "operator", "outcome": "cancelled"}.items()
    assert cancelled["cancellation"]["settled_at"]
    assert project.act("cancel", decision)["cancellation"] == cancelled["cancellation"]
    project.retry(decision, expect="not_retryable")


def test_a_cancel_stays_unsettled_until_the_store_answers(project):
    proposal, foundation = project.proposal(), project.stack.proxies["foundation"]
    arm(project, "foundation", "then", action=foundation.cut)
    decision = project.approve(proposal, expect=202)

    asked = project.act("cancel", decision, expect=202)
    assert (asked["state"], asked["effect"], asked["next_actions"]) == ("pending", "unknown", ["reconcile"])
    assert (asked["cancellation"]["outcome"], asked["cancellation"]["settled_at"]) == ("unsettled", None)
    project.retry(decision, expect="not_retryable")

    project.heal()
    assert project.until(decision, status="applied")["cancellation"]["outcome"] == "too_late"


def test_a_call_on_its_way_is_fenced_out(project):
    decision = pending(project)
    with held_on_the_way(project, "foundation", lambda: project.retry(decision, expect=202)) as retry:
        cancelled = project.act("cancel", decision)
    assert cancelled["status"] == retry.result()["status"] == "applied_with_foundation_cancelled"
    assert project.stores().transitions_of(decision) == (1, 0)


def test_cancelling_before_the_graph_skips_foundation(project):
    proposal = project.proposal()
    with held_on_the_way(project, "graph", lambda: project.approve(proposal, expect=202)) as review:
        cancelled = project.act("cancel", project.everything("/decisions")[0])
    assert cancelled["status"] == review.result()["status"] == "cancelled"
    assert facts(cancelled, "foundation")[:2] == ("skipped", "not_committed")
    assert project.stores().transitions_of(cancelled) == (0, 0)


def test_a_cancel_that_races_completion_reports_who_won(project):
    with ThreadPoolExecutor(2) as threads:
        for decision in backlog(project, [project.proposal() for _ in range(20)]):
            retry = threads.submit(project.retry, decision, None)
            threads.submit(project.act, "cancel", decision, None).result()
            retry.result()
            outcome = project.until(decision, final=True)["cancellation"]["outcome"]
            assert (outcome, project.stores().transitions_of(decision)) in [("cancelled", (1, 0)), ("too_late", (1, 1))]


def test_cancelling_a_stale_decision_only_acknowledges_it(project):
    proposal = project.propose(node("a", x=1))
    project.apply(node("a", x=2))
    stale = {"id": project.approve(proposal, expect=412)["decision_id"]}
    assert project.get("")["backlog"]["stale"] == 1

    acknowledged = project.act("cancel", stale)
    assert (acknowledged["status"], acknowledged["cancellation"]["outcome"]) == ("stale", "acknowledged")
    assert project.get("")["backlog"]["stale"] == 0
