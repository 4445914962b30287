"""Outages and their ways out, driven through the page."""

import pytest
from playwright.sync_api import expect

from tests.console.visitors import expect_standing, panel, press, review, with_reason
from tests.faults.scenes import arm, backlog, chain, held_on_the_way, pending
from tests.support.project import facts, memory, merge, node


@pytest.fixture
def stack(hasty_stack):
    return hasty_stack


def only_decision(project):
    (decision,) = project.everything("/decisions")
    return decision


def test_the_outage_story(project, page_of, stack):
    reviewer, operator = page_of("reviewer"), page_of("operator")
    project.propose(node("billing", "Service"), memory("activate", project.candidate()), title="Add Billing")
    reviewer.get_by_role("link", name="Add Billing").click()  # it arrived without a reload

    stack.foundation.stop()
    review(reviewer, "Approve", "Matches the contract.")
    decision = only_decision(project)
    assert decision["status"] == "applied_with_foundation_pending"
    expect(reviewer.locator("#committed strong")).to_have_text("Graph")
    expect(reviewer.locator("#not_committed strong")).to_have_text("Foundation")
    expect(reviewer.locator("#continues")).to_contain_text(decision["id"])
    expect(reviewer.locator("#verdict")).to_contain_text("Matches the contract.")

    expect(operator.locator("#store-foundation .badge")).to_have_text("Down")
    operator.locator("#attention").get_by_role("link", name="Add Billing").click()
    expect_standing(operator, "Pending", "Retry anyway…", "Cancel…")
    expect(operator.locator("#standing")).to_contain_text("4 of 5 attempts left")
    operator.click("#retry-anyway-summary")
    press(operator, "Spend an attempt")
    expect(operator.locator("#standing")).to_contain_text("3 of 5 attempts left")

    stack.service.kill()
    expect(operator.locator("#offline")).to_be_visible()
    project.heal()
    expect_standing(operator, "Pending", "Retry Foundation", "Cancel…")
    expect(operator.locator("#offline")).to_be_hidden()
    press(operator, "Retry Foundation")

    for page in (operator, reviewer):
        expect_standing(page, "Applied")
    operator.click("#records-summary")
    expect(operator.locator("#record-1 tbody tr")).to_contain_text(["Not sent", "Not sent", "Applied"])
    assert only_decision(project)["fingerprint"] == decision["fingerprint"]
    assert project.stores().transitions_of(decision) == (1, 1)


def test_a_retry_from_a_page_older_than_the_outage_spends_nothing(project, page_of, stack):
    decision = pending(project)
    page = page_of("operator", java_script_enabled=False)
    page.goto(panel(project, decision))
    stack.proxies["foundation"].cut()
    press(page, "Retry Foundation")
    expect(page.get_by_role("alert")).to_contain_text("no attempt was spent")
    assert facts(project.decision(decision), "foundation") == ("pending", "not_committed", 1)


def test_a_retry_warns_of_a_later_store_that_is_down(project, page_of, visitor_of, stack):
    proposal = project.proposal()
    arm(project, "graph", "fail_before")
    decision = project.approve(proposal, 202)
    project.until_health(graph=True)
    stack.proxies["foundation"].cut()
    assert "Foundation is down" in visitor_of("operator").submit(f"{panel(project, decision)}/retry").text
    assert facts(project.decision(decision), "foundation") == ("pending", "not_committed", 0)
    page = page_of("operator")
    page.goto(panel(project, decision))
    expect(page.locator("#standing .notice")).to_contain_text("Foundation is still down")


def test_an_attempt_under_way_blames_no_store(project, visitor_of, stack):
    proposal, visitor = project.proposal(), visitor_of("operator")
    patient = stack.add_replica(AUTHORITY_TIMEOUT="30", CLAIM_SECONDS="90")
    with held_on_the_way(project, "foundation", lambda: project.approve(proposal, expect=None, url=patient.handle.url)):
        shown = visitor.get(panel(project, proposal)).text
    stack.remove_replica(patient)
    assert "An attempt is under way</h2>" in shown


def test_an_unknown_effect_is_shown_as_unknown(project, page_of, stack):
    proposal, page = project.proposal(), page_of("admin")
    page.goto(panel(project, proposal))
    arm(project, "foundation", "then", action=stack.proxies["foundation"].cut)
    review(page, "Approve")
    expect_standing(page, "Unknown", "Ask the store now", "Cancel…")
    expect(page.locator("#unknown strong")).to_have_text("Foundation")
    expect(page.locator("#not_committed")).to_have_count(0)
    expect(page.locator("#memories")).to_contain_text("whether it was applied is unknown")
    press(page, "Ask the store now")
    expect(page.get_by_role("alert")).to_contain_text("still unknown")
    project.heal()
    expect_standing(page, "Applied")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_degraded_names_its_remedy(project, page_of):
    project.register(active=False)
    page = page_of("reviewer")
    page.goto(panel(project, project.approve(project.proposal(), 202)))
    expect_standing(page, "Degraded", "Retry Foundation")
    expect(page.locator("#standing")).to_contain_text("An admin activates the project's registration")
    project.register()
    press(page, "Retry Foundation")
    expect_standing(page, "Applied")


def test_a_stale_memory_is_compensated_or_acknowledged(project, page_of):
    proposal = project.propose(node("a"), memory("activate", project.candidate("m")))
    project.archive("m")
    backlog(project, [proposal])
    page = page_of("admin")
    page.goto(panel(project, proposal))
    press(page, "Retry Foundation")
    expect_standing(page, "Stale", "Acknowledge…", "Compensate…")
    with_reason(page, "cancel")
    assert project.ids("/decisions", needs_attention=True) == []
    with_reason(page, "compensate")
    expect_standing(page, "Open")
    expect(page.locator(".differences .kind")).to_have_text("− Removed")


def test_a_graph_that_moved_during_the_review_is_refreshed(project, page_of):
    project.apply(node("a", tier=1))
    page = page_of("reviewer", java_script_enabled=False)
    page.goto(panel(project, project.propose(merge("a", tier=2))))
    project.apply(merge("a", tier=3))
    review(page, "Approve")
    expect_standing(page, "Stale", "Refresh the proposal")
    expect(page.locator(".value.before")).to_have_count(0)
    press(page, "Refresh the proposal")
    expect(page.locator(".value")).to_have_text(["3", "2"])
    review(page, "Approve")
    assert project.node("a")["properties"] == {"tier": 2}


def test_what_waits_is_cancelled_and_what_is_exhausted_is_reopened(project, page_of, stack):
    first, second = backlog(project, chain(project))
    stack.proxies["foundation"].cut()
    for _ in range(4):
        project.retry(first, 202)
    project.heal()
    page = page_of("admin")
    page.goto(panel(project, second))
    expect_standing(page, "Waiting", "Cancel…")
    with_reason(page, "cancel")
    expect_standing(page, "Cancelled", "Compensate…")
    page.goto("/console?show=exhausted")
    page.click(".entries a")
    expect_standing(page, "Out of attempts", "Reopen…", "Cancel…")
    with_reason(page, "reopen")
    expect(page.locator("#standing")).to_contain_text("5 of 10 attempts left")


def test_recover_all_counts_first_and_takes_only_what_it_counted(project, page_of, stack):
    counted = backlog(project, [project.proposal() for _ in range(3)])
    page = page_of("operator")
    press(page, "Recover all…")
    expect(page.locator("#recovery h2")).to_have_text("3 decisions to recover")
    assert {facts(project.decision(each), "foundation")[2] for each in counted} == {1}

    later = pending(project)
    page.get_by_role("button", name="Recover", exact=True).click()
    expect(page.locator("#recovery h2")).to_have_text("3 of 3 decisions recovered")
    assert project.ids("/decisions", state="pending") == [later["id"]]

    press(page, "Recover all…")
    stack.proxies["foundation"].cut()
    page.get_by_role("button", name="Recover", exact=True).click()
    expect(page.locator("#recovery")).to_contain_text("It stopped early: Foundation cannot be reached.")


def test_recover_all_shows_its_progress(project, page_of):
    decisions = backlog(project, [project.proposal() for _ in range(3)])
    page, held = page_of("operator"), []
    press(page, "Recover all…")
    page.route("**/recoveries", lambda route: held.append(route))
    page.get_by_role("button", name="Recover", exact=True).click()
    project.retry(decisions[0])
    expect(page.locator("#progress")).to_have_text("Recovering: 1 done")
    held[0].continue_()
    expect(page.locator("#recovery h2")).to_have_text("2 of 2 decisions recovered")


def test_the_panel_claims_no_before_while_the_graph_is_down(project, page_of, stack):
    project.apply(node("a", tier=1))
    applied, open_ = project.apply(merge("a", tier=2)), project.propose(merge("a", tier=3))
    page = page_of("reviewer")
    stack.proxies["graph"].cut()
    for subject, tier, caveat in ((applied, "2", "cannot show that revision"), (open_, "3", "cannot be asked")):
        page.goto(panel(project, subject))
        expect(page.locator(".value")).to_have_text([tier])
        expect(page.locator("main")).to_contain_text(caveat)


def test_recover_all_reopens_an_exhausted_rejection_when_asked(project, page_of, stack):
    proposal = project.propose(memory("activate", project.candidate("m")))
    stack.proxies["foundation"].cut()
    decision = project.reject(proposal, 202)
    for _ in range(4):
        project.retry(decision, 202)
    project.heal()
    page = page_of("admin")
    page.goto(panel(project, decision))
    expect(page.locator("#continues strong")).to_have_text("The rejection by reviewer")

    page.goto("/console")
    press(page, "Recover all…")
    expect(page.locator("#recovery h2")).to_have_text("0 decisions to recover")
    page.get_by_text("Also reopen").click()
    page.fill("#reopen-reason", "Foundation is mended.")
    page.get_by_role("button", name="Recover", exact=True).click()
    expect(page.locator("#recovery h2")).to_have_text("1 of 1 decision recovered")
    assert project.memory("m")["state"] == "rejected"
    page.goto(panel(project, decision))
    expect(page.locator("#verdict")).to_contain_text("Foundation rejected any memory")
