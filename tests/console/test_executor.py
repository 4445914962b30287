"""Executor mode, where a lease and its release must not pass for Foundation's change."""

import pytest
from playwright.sync_api import expect

from tests.console.visitors import expect_standing, panel, press, review, with_reason
from tests.faults.scenes import arm
from tests.support.project import memory, node


@pytest.fixture
def stack(hasty_stack):
    return hasty_stack


@pytest.fixture
def project(new_project):
    """No executor runs unless a test starts one, so each step is the test's own."""
    return new_project(policy={"mode": "executor"})


@pytest.fixture
def proposal(project):
    return project.propose(node("a"), memory("activate", project.candidate("m")))


@pytest.fixture
def page(project, page_of, proposal):
    page = page_of("admin")
    page.goto(panel(project, proposal))
    return page


def expect_facts(page, headline, succeeded, lease, memories):
    expect(page.locator("#standing h2")).to_have_text(headline)
    expect(page.locator("#committed strong")).to_have_text(succeeded)
    expect(page.locator("#lease strong")).to_have_text(lease)
    expect(page.locator("#memories header span")).to_have_text(memories)


def test_a_queued_decision_waits_for_an_executor(page, stack):
    review(page, "Approve")
    expect_standing(page, "Queued", "Cancel…")
    expect_facts(page, "An executor will take it", ["No store"], "Not granted", "As proposed; not applied yet")
    expect(page.locator("#not_committed strong")).to_have_text(["Graph", "Foundation"])
    with stack.executing():
        expect_standing(page, "Applied")
    steps = ["Foundation lease", "Graph", "Foundation", "Foundation lease release"]
    expect(page.locator("#records h3")).to_have_text([f"{step} Healthy" for step in steps])


def test_a_lease_is_not_foundations_change_and_a_cancel_still_owes_its_release(project, proposal, page, stack):
    queued = project.approve(proposal, 202)
    arm(project, "graph", "fail_before")
    project.retry(queued, 202)
    expect_standing(page, "Pending", "Retry Graph", "Cancel…")
    expect_facts(page, "Graph still owes its part", ["No store"], "Held", "As proposed; not applied yet")

    stack.proxies["foundation"].cut()
    expect(page.locator("#standing")).to_contain_text("Foundation is still down")
    with_reason(page, "cancel")
    expect_standing(page, "Releasing")
    headline = "Cancelled, but Foundation still owes the lease's release"
    expect_facts(page, headline, ["No store"], "Held", "As proposed; not applied")
    expect(page.locator("#continues, .pips")).to_have_count(0)

    project.heal()
    press(page, "Release the lease")
    expect_standing(page, "Cancelled")
    headline = "No store has its part, and none ever will"
    expect_facts(page, headline, ["No store"], "Released", "As proposed; not applied")


def test_a_stale_decision_releases_before_it_is_acknowledged(project, proposal, page):
    project.archive("m")
    page.reload()
    expect(page.locator("#standing")).to_contain_text("no other store would then be written.")
    project.retry(project.approve(proposal, 202), 202)
    expect_standing(page, "Releasing", "Release the lease")
    headline = "Stale, but Foundation still owes the lease's release"
    expect_facts(page, headline, ["No store"], "Not granted", "As proposed; not applied")
    page.goto("/console")
    expect(page.locator(".entries p")).to_have_text(headline)
    page.click(".entries a")
    press(page, "Release the lease")
    expect_standing(page, "Stale", "Acknowledge…")


def test_an_applied_decision_may_owe_only_its_release(project, proposal, page):
    queued = project.approve(proposal, 202)
    arm(project, "foundation", "fail_before", skip=2)
    project.retry(queued, 202)
    expect_standing(page, "Releasing", "Release the lease")
    headline = "Applied, but Foundation still owes the lease's release"
    expect_facts(page, headline, ["Graph", "Foundation"], "Held", "Applied in Foundation")
    expect(page.locator("#not_committed, .pips")).to_have_count(0)


def test_an_unknown_lease_is_shown_as_unknown(project, proposal, page, stack):
    queued = project.approve(proposal, 202)
    arm(project, "foundation", "then", action=stack.proxies["foundation"].cut)
    project.retry(queued, 202)
    expect_standing(page, "Unknown", "Ask the store now", "Cancel…")
    headline = "Whether Foundation has granted the lease is unknown"
    expect_facts(page, headline, ["No store"], "Unknown", "As proposed; not applied yet")
    press(page, "Ask the store now")
    expect(page.get_by_role("alert")).to_contain_text("still unknown")


def test_a_reviewer_is_told_that_an_outage_holds_back_the_whole_decision(page, stack):
    stack.proxies["foundation"].cut()
    page.reload()
    expect(page.locator("#standing")).to_contain_text("no executor takes it until the store is back")


@pytest.mark.parametrize(("device", "button"), [("mouse", ()), ("keyboard", ("Space",))])
def test_a_redraw_waits_for_the_end_of_a_click(project, proposal, page, stack, device, button):
    queued = project.approve(proposal, 202)
    arm(project, "graph", "fail_before")
    project.retry(queued, 202)
    expect_standing(page, "Pending", "Retry Graph", "Cancel…")
    page.hover("#cancel-summary")
    page.focus("#cancel-summary")
    getattr(page, device).down(*button)

    stack.proxies["foundation"].cut()
    project.until_health(foundation=False)
    for _ in range(2):  # the page has dealt with the first answer when it asks again
        page.wait_for_event("request")
    getattr(page, device).up(*button)
    expect(page.locator("#cancel-reason")).to_be_visible()
    expect(page.locator("#standing")).to_contain_text("Foundation is still down")


def test_a_stale_decision_is_listed_as_pending_until_its_release(project, proposal, page):
    def expect_shelves(**counts):
        for state, count in counts.items():
            page.goto(f"/console?show={state}")
            expect(page.locator(f'a[href*="show={state}"]')).to_have_text(f"{state.title()} {count}")
            expect(page.locator(f'a[href*="{proposal["id"]}"]')).to_have_count(count)

    queued = project.approve(proposal, 202)
    project.archive("m")
    project.retry(queued, expect=None)
    expect_shelves(pending=1, stale=0)
    project.retry(queued, expect=None)
    expect_shelves(pending=0, stale=1)
