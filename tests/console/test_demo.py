import re
import subprocess
import sys

from playwright.sync_api import expect

from tests.console.visitors import expect_standing, sign_in


def test_the_kept_demo_has_each_state_and_says_how_to_sign_in(browser):
    command = [sys.executable, "-m", "syncledger", "demo", "--keep"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as demo:
        try:
            told = ""
            while "Ctrl-C" not in told:
                line = demo.stdout.readline()
                assert line, told
                told += line
            page = browser.new_page(base_url=re.search(r"(http://\S+)/console", told)[1])
            sign_in(page, re.search(r"admin +(\S+)", told)[1])
            shown = set(page.locator(".entries .badge").all_inner_texts())
            assert shown == {"Open", "Pending", "Waiting", "Out of attempts", "Degraded", "Stale", "Conflict"}
            page.click("#show-finished")
            expect(page.locator("#finished")).to_be_visible()
            assert set(page.locator(".entries .badge").all_inner_texts()) == {"Applied", "Rejected", "Cancelled"}

            print(file=demo.stdin, flush=True)
            expect(page.locator("#store-foundation .badge")).to_have_text("Down")
            page.goto("/console?show=conflict")
            page.click(".entries a")
            expect_standing(page, "Conflict", "Acknowledge…")
        finally:
            demo.terminate()
    assert demo.returncode == 0
