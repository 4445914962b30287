"""Using the console, with a browser and without."""

import re

import httpx
from playwright.sync_api import expect


def panel(project, subject):
    """The address of a proposal's or a decision's panel."""
    id = subject["frozen"]["proposal_id"] if "frozen" in subject else subject["id"]
    return f"/console/projects/{project.id}/proposals/{id}"


def sign_in(page, key):
    page.goto("/console")
    page.get_by_label("API key").fill(key)
    press(page, "Sign in")
    expect(page.get_by_role("heading", name="Inbox")).to_be_visible()


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).click()


def review(page, button, reason="Checked."):
    page.locator("#review-reason").fill(reason)
    press(page, button)


def with_reason(page, action, reason="An operator's call."):
    page.click(f"#{action}-summary")
    page.fill(f"#{action}-reason", reason)
    with page.expect_navigation():
        page.click(f"#{action}-button")


def expect_standing(page, label, *ways_out):
    expect(page.locator("#summary .badge")).to_have_text(label)
    expect(page.locator("#standing .ways > form > button, #standing summary")).to_have_text(list(ways_out))


class Visitor(httpx.Client):
    def __init__(self, url):
        super().__init__(base_url=url, timeout=60, trust_env=False, limits=httpx.Limits(keepalive_expiry=2))

    def form_token(self):
        return re.search(r'name="form_token" value="(.*?)"', self.get("/console/sign-in").text)[1]

    def submit(self, path, headers=None, **fields):
        return self.post(path, data={"form_token": self.form_token(), **fields}, headers=headers)

    def sign_in(self, key, **fields):
        return self.submit("/console/sign-in", key=key, **fields)

    def signed_in(self, url=""):
        return self.get(f"{url}/console").status_code == 200
