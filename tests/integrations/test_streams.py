"""Server-sent events."""

import time
from contextlib import ExitStack

import pytest

from syncledger.db.paging import cursor_at
from syncledger.workflow.tokens import CLOCK_SKEW_SECONDS
from tests.support.project import pointers
from tests.support.streams import ACCEPT, add_events, listening, writing_events
from tests.support.waiting import eventually


def authors(events):
    return [each["by"] for each in events]


def ending(listener):
    name, problem = listener.rest()[-1]
    return name, problem["code"]


def test_a_stream_tells_what_the_pages_do(project):
    add_events(project, "earlier", 2500)
    with listening(project, cursor=None) as listener:
        project.approve(project.proposal())
        project.post(f"/evidence/{project.evidence_id}/withdraw", {"reason": "Two\nlines, \x00 and 🙂"}, by="admin")
        paged = project.everything("/events", limit=1000)
        assert listener.take(len(paged)) == paged
        assert listener.response.headers["content-type"].startswith("text/event-stream")


def test_latest_skips_the_past_and_other_projects(new_project):
    project, other = new_project(), new_project()
    add_events(project, "earlier", 1500)
    with listening(project) as listener, listening(other) as neighbour:
        add_events(other, "theirs")
        add_events(project, "ours")
        assert authors(listener.take(1) + neighbour.take(1)) == ["ours", "theirs"]
    assert project.get("/events", cursor="latest") == {"items": [], "next_cursor": listener.last_id}


def test_a_listener_resumes_in_another_replica_and_misses_no_late_commit(project, replica):
    url = replica().url
    with listening(project) as before_any_event:
        pass
    with writing_events(project, "slow"), listening(project, url=url, resume=before_any_event.last_id) as first:
        project.proposal()
        assert authors(first.take(1)) == ["proposer"]
    with listening(project, resume=first.last_id) as here, listening(project, url=url, resume=first.last_id) as there:
        with writing_events(project, "slower"):
            assert authors(here.take(1) + there.take(1)) == ["slow"] * 2
            project.proposal()
            assert authors(here.take(1) + there.take(1)) == ["proposer"] * 2
        assert authors(here.take(1) + there.take(1)) == ["slower"] * 2


@pytest.mark.parametrize("cursor", ["nonsense", cursor_at(10**9)])
def test_a_cursor_that_is_not_this_trail_s_is_refused(project, cursor):
    resumed = project.call("GET", "/events", headers=ACCEPT | {"Last-Event-ID": cursor}, expect=422)
    paged = project.get("/events", cursor=cursor, expect=422)
    assert pointers(resumed) + pointers(paged) == ["/header/Last-Event-ID", "/query/cursor"]


def test_a_stream_ends_with_its_caller_s_access(project, sign_in):
    instance_key = project.post("/v1/keys", {"subject": "all", "roles": ["viewer"]}, by="instance", expect=201)
    project.keys["all"] = instance_key["key"]
    sign_in(project, "removed", "viewer")
    sign_in(project, "expiring", "viewer", exp=int(time.time()) - CLOCK_SKEW_SECONDS + 4)
    with ExitStack() as streams:
        listeners = [streams.enter_context(listening(project, by)) for by in ("expiring", "viewer", "all", "removed")]
        project.call("DELETE", f"/keys/{project.get('/v1/me')['credential_id']}", by="admin")
        project.call("DELETE", f"/v1/keys/{instance_key['id']}", by="instance")
        project.call("DELETE", "/members/oidc:removed", by="admin")
        assert list(map(ending, listeners)) == [("problem", "unauthenticated")] * 3 + [("problem", "not_found")]


def test_a_stream_outlives_an_outage_of_the_ledger(stack, project):
    with listening(project) as listener:
        stack.proxies["ledger"].cut()
        project.call("GET", "/events?cursor=latest", headers=ACCEPT, expect="ledger_unavailable")
        add_events(project, "meanwhile")
        # By the time the key is no longer cached, the stream cannot check it either.
        for _ in range(2):
            eventually(lambda: project.request("GET", "/v1/me").status_code == 503)
            time.sleep(1)
        stack.heal()
        assert authors(listener.take(1)) == ["meanwhile"]


def test_a_stream_ends_when_the_ledger_goes_back_in_time(stack, project):
    stack.ledger.back_up()
    eventually(lambda: project.request("GET", "").status_code == 200)
    with listening(project) as listener:
        add_events(project, "lost")
        listener.take(1)
        stack.ledger.restore_backup()
        assert listener.rest() == []
    project.call("GET", "/events", headers=ACCEPT | {"Last-Event-ID": listener.last_id}, expect=422)


def test_streams_are_bounded_apart_from_requests_and_end_at_shutdown(project, replica):
    server = replica(MAX_STREAMS="2", MAX_REQUESTS="1")
    address = f"{server.url}/v1/projects/{project.id}/events"

    def has_room():
        headers = ACCEPT | {"Authorization": f"Bearer {project.keys['viewer']}"}
        with project.http.stream("GET", address, headers=headers) as response:
            return response.status_code == 200

    with listening(project, url=server.url) as listener:
        with listening(project, url=server.url):
            project.call("GET", "/events", headers=ACCEPT, url=server.url, expect="overloaded")
            project.call("GET", "/events", url=server.url)
        eventually(has_room)
        server.stop()
        assert listener.rest() == []


def test_idle_listeners_share_their_queries(stack, project):
    names = [f"listener{n}" for n in range(100)]
    for name in names:
        project.keys[name] = project.post("/keys", {"subject": name, "roles": ["viewer"]}, by="admin", expect=201)[
            "key"
        ]
    with ExitStack() as streams:
        for name in names:
            streams.enter_context(listening(project, name))
        ledger = stack.proxies["ledger"]

        def rate():
            before, started = ledger.transactions, time.monotonic()
            eventually(lambda: ledger.transactions - before > 100)
            return (ledger.transactions - before) / (time.monotonic() - started)

        # A slow machine can only lower it. Each listener is checked every second, so sharing is the only way below.
        # It is higher for a while if an earlier test restarted the ledger, which is then compared with the stores.
        eventually(lambda: rate() < len(names) * 0.6)
