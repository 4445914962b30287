"""Sign-in, roles, forms and limits."""

import re
from concurrent.futures import ThreadPoolExecutor

import psycopg

from tests.console.visitors import Visitor, panel
from tests.faults.scenes import PATIENT
from tests.support.project import review_of
from tests.support.waiting import eventually

COOKIE = "syncledger_session"


def test_the_cookie_is_neither_the_key_nor_in_the_ledger(project, visitor_of, stack):
    visitor, key = visitor_of(), project.keys["reviewer"]
    visitor.form_token()
    before = visitor.cookies[COOKIE]
    assert {"HttpOnly", "SameSite=lax", "Path=/console"} <= set(visitor.sign_in(key).headers["set-cookie"].split("; "))
    cookie = visitor.cookies[COOKIE]
    with psycopg.connect(stack.store_urls["ledger"]) as ledger:
        stored = [value for row in ledger.execute("SELECT digest, key_digest FROM ledger.sessions") for value in row]
        assert stored
        assert key not in cookie
        for value in (before, key, *stored):
            assert project.http.get(f"{project.url}/console", headers={"Cookie": f"{COOKIE}={value}"}).is_redirect
        assert visitor.signed_in()
        ledger.execute("UPDATE ledger.sessions SET expires_at = now() - interval '1 second'")
    assert not visitor.signed_in()


def test_over_https_the_cookie_is_secure(project, visitor_of):
    answer = visitor_of().sign_in(project.keys["viewer"], headers={"Origin": "https://console.example"})
    assert "Secure" in answer.headers["set-cookie"]


def test_a_sign_in_holds_on_any_replica_that_knows_its_key(visitor_of, stack):
    reviewer, admin = visitor_of("reviewer"), visitor_of("instance")
    rotated = stack.add_replica(ADMIN_KEY="another" * 5)
    assert reviewer.signed_in(rotated.handle.url)
    assert admin.signed_in()
    assert not admin.signed_in(rotated.handle.url)
    stack.remove_replica(rotated)


def test_signing_out_ends_a_copy_of_the_cookie_too(visitor_of):
    visitor, copy = visitor_of("viewer"), visitor_of()
    copy.cookies = dict(visitor.cookies)
    assert copy.signed_in()
    visitor.submit("/console/sign-out")
    assert not copy.signed_in()


def test_signing_in_returns_only_to_our_own_pages(project, visitor_of):
    visitor, key = visitor_of(), project.keys["viewer"]
    asked = visitor.get("/console?show=stale", follow_redirects=True)
    wanted = re.search(r'name="next" value="(.*?)"', asked.text)[1]
    assert visitor.sign_in("wrong").status_code == 401
    assert visitor.sign_in(key, next=wanted).headers["location"] == "/console?show=stale"
    assert visitor.sign_in(key, next="//elsewhere.example/console").headers["location"] == "/console"


def test_a_form_counts_only_from_our_own_page(project, visitor_of):
    proposal, visitor = project.proposal(), visitor_of("reviewer")
    address, form = panel(project, proposal) + "/review", review_of(proposal)
    refused = [
        visitor.post(address, data=form),
        visitor.submit(address, **form, form_token=visitor_of("reviewer").form_token()),
        visitor.submit(address, **form, headers={"Sec-Fetch-Site": "same-site"}),
        visitor_of().post("/console/sign-in", data={"key": project.keys["viewer"]}),
    ]
    assert [each.status_code for each in refused] == [403] * 4
    assert project.ids("/decisions") == []
    assert visitor.submit(address, **form).status_code == 303


def test_roles_and_projects_bound_every_page_and_action(project, new_project, visitor_of):
    project.register(active=False)
    proposal, owed = project.proposal(), project.approve(project.proposal(), 202)
    viewer = visitor_of("viewer")
    for action in ("review", "refresh", "withdraw"):
        assert viewer.submit(f"{panel(project, proposal)}/{action}", reason="No.").status_code == 403
    for action in ("retry", "reconcile", "cancel", "reopen", "compensate"):
        assert viewer.submit(f"{panel(project, owed)}/{action}", reason="No.").status_code == 403
    assert viewer.submit("/console/recoveries").status_code == 403
    assert visitor_of("operator").submit("/console/recoveries", reopen_reason="Please.").status_code == 403

    other = new_project()
    theirs, root = other.apply({"op": "upsert_node", "id": "a"}), f"/console/projects/{other.id}"
    addresses = panel(other, theirs), panel(other, theirs) + "/changes/graph", f"/console?project={other.id}"
    everyone = visitor_of("instance")
    for address in (*addresses, f"{root}/evidence/{other.evidence_id}", f"{root}/decisions/{theirs['id']}"):
        assert viewer.get(address).status_code == 404
        assert everyone.get(address, follow_redirects=True).status_code == 200


def test_bad_input_gets_a_page_that_says_what_is_wrong(project, visitor_of):
    proposal, visitor = project.proposal(), visitor_of("admin")
    here = panel(project, proposal)

    def reviewed(**fields):
        return visitor.submit(f"{here}/review", **review_of(proposal) | fields)

    for answer, status, words in [
        (reviewed(reason=" "), 422, "may not be blank"),
        (reviewed(verdict="maybe", reason="Typed with care."), 422, "Typed with care.</textarea>"),
        (reviewed(proposal_fingerprint="sha256:0"), 412, "Read the proposal again"),
        (reviewed(reason="x" * 200_000), 413, "too large"),
        (visitor.post(f"{here}/review", content=b"\xff=%ff&form_token=\xfe"), 403, "out of date"),
        (visitor.submit(f"{here}/retry"), 404, "no such action"),
        (visitor.submit("/console/recoveries", counted_at="soon"), 422, "Counted at"),
        (visitor.submit("/console/recoveries", cursor="x"), 422, "Not a cursor"),
        (visitor.get("/console?cursor=x"), 422, "Not a cursor"),
        (visitor.get("/console?show=%00"), 422, "Show"),
        (visitor.get(f"{here}?graph=0"), 422, "greater than 0"),
        (visitor.get(f"{here}x"), 422, "Proposal id"),
        (visitor.get("/console/nowhere"), 404, "Nothing is at this address"),
    ]:
        assert answer.status_code == status
        assert words in answer.text
        assert "default-src 'none'" in answer.headers["content-security-policy"]
    assert reviewed(reason="😀" * 10_000).status_code == 303


def test_an_unchanged_panel_is_not_drawn_again(project, visitor_of):
    project.register(active=False)
    decision, visitor = project.approve(project.proposal(), 202), visitor_of("viewer")
    shown = {"Shown-Version": re.search(r'data-version="(.*?)"', visitor.get(panel(project, decision)).text)[1]}
    assert visitor.get(panel(project, decision), headers=shown).status_code == 204
    project.retry(decision, 202)
    assert visitor.get(panel(project, decision), headers=shown).status_code == 200


def test_the_console_and_the_api_share_one_bound_on_requests(project, stack):
    replica = stack.add_replica(MAX_REQUESTS="1", **PATIENT)
    url = replica.handle.url
    with Visitor(url) as visitor, ThreadPoolExecutor() as threads:
        with psycopg.connect(stack.store_urls["ledger"]) as ledger:
            ledger.execute("LOCK ledger.evidence")
            held = threads.submit(project.call, "GET", "/evidence", url=url)
            waiting = "SELECT FROM pg_locks WHERE relation = 'ledger.evidence'::regclass AND NOT granted"
            eventually(lambda: ledger.execute(waiting).rowcount)
            assert visitor.get("/console/sign-in").status_code == 503
            project.call("GET", "", expect="overloaded", url=url)
        held.result()
        assert visitor.get("/console/sign-in").status_code == 200
    stack.remove_replica(replica)


def test_the_console_is_not_in_the_api_description(project):
    assert "/console" not in project.http.get(f"{project.url}/openapi.json").text
