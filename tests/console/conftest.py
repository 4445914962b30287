import pytest
from playwright.sync_api import expect, sync_playwright

from tests.console.visitors import Visitor, sign_in

expect.set_options(timeout=30_000)  # it only ends a test that hangs


@pytest.fixture(scope="module")
def browser(program):
    """Playwright keeps an event loop running in this thread, which other modules' tests must not find."""
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-background-networking"])


@pytest.fixture
def page_of(browser, project):
    """A browser signed in with a role's key. No page may throw, or break its content security policy."""
    contexts, complaints = [], []

    def open_(role, **options):
        contexts.append(browser.new_context(base_url=project.url, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", complaints.append)
        page.on("console", lambda said: "Content Security Policy" in said.text and complaints.append(said.text))
        sign_in(page, project.keys[role])
        return page

    yield open_
    for context in contexts:
        context.close()
    assert complaints == []


@pytest.fixture
def visitor_of(project):
    """The same without a browser, for requests that our pages would never send."""
    visitors = []

    def open_(role=None):
        visitors.append(Visitor(project.url))
        if role:
            assert visitors[-1].sign_in(project.keys[role]).status_code == 303
        return visitors[-1]

    yield open_
    for visitor in visitors:
        visitor.close()
