"""What the service makes of all that somebody else's authority can answer."""

import hashlib
import json
import time
from itertools import count

import pytest

from syncledger.domain import limits
from tests.support.project import Project, facts, record
from tests.support.stranger import NAME, TOKEN, Stranger


@pytest.fixture(scope="module")
def stranger():
    with Stranger() as stranger:
        yield stranger


@pytest.fixture(scope="module")
def stack(hasty_stack, stranger):
    settings = {"AUTHORITIES__NOTES__URL": stranger.url, "AUTHORITIES__NOTES__TOKEN": TOKEN}
    with Stranger() as hasty_stack.bystander:
        proxies = dict.fromkeys(["HTTP_PROXY", "ALL_PROXY"], hasty_stack.bystander.url) | {
            "NO_PROXY": "",
            "no_proxy": "",
        }
        hasty_stack.listener = replica = hasty_stack.add_replica(proxies, **settings)
        yield hasty_stack
        hasty_stack.remove_replica(replica)


@pytest.fixture
def project(stack, http, stranger):
    project = Project(stack, http, stack.listener.handle.url, authorities=[NAME])
    project.until_health(notes=True)
    logged = len(stack.logs())
    yield project
    stranger.replies.clear()
    stranger.result = {}
    assert stack.bystander.paths == []
    assert not any(word in stack.logs()[logged:] for word in ("Traceback", TOKEN))


def note(project, **change):
    return project.propose(changes={NAME: change or {"text": "A note."}})


def item(**fields):
    return lambda handler, answer: handler.send({"items": [answer["items"][0] | fields]})


def receipt(**fields):
    return lambda handler, answer: item(receipt=answer["items"][0]["receipt"] | fields)(handler, answer)


def drip(handler, answer):
    handler.send(b"")
    while True:
        handler.wfile.write(b" ")
        time.sleep(0.05)


OTHER_ID = "01944f6e-8a00-7000-8b2e-5d1c0a7e4f10"
UNTRUSTED = {
    "reset": lambda handler, _: handler.connection.close(),
    "drip": drip,
    "500": lambda handler, answer: handler.send(answer, 500),
    "503 that denies it": lambda handler, _: handler.send({"detail": "", "code": "UNREACHABLE"}, 503),
    "429": lambda handler, _: handler.send({}, 429),
    "redirect": lambda handler, _: handler.send({}, 307, Location="/v1/apply"),
    "redirect with no scheme": lambda handler, _: handler.send({}, 307, Location="localhost:1/v1/apply"),
    "not JSON": lambda handler, _: handler.send(b"<html>\xff"),
    "too deep": lambda handler, _: handler.send(b'{"items": [' + b"[" * 100_000),
    "too large": lambda handler, answer: handler.send(json.dumps(answer).encode() + b" " * limits.ANSWER_BYTES),
    "too few": lambda handler, _: handler.send({"items": []}),
    "too many": lambda handler, answer: handler.send({"items": answer["items"] * 2}),
    "no such outcome": item(outcome="done"),
    "another item": item(replay_id=OTHER_ID),
    "low fence": item(outcome="fenced", fence=0),
    "huge fence": item(outcome="fenced", fence=10**9 + 1),
    "refusal with an applied receipt": item(outcome="refused", detail="", fence=1),
    "another replay id": receipt(replay_id=OTHER_ID),
    "another decision": receipt(decision_fingerprint="sha256:0"),
    "not persisted": receipt(persisted=False),
    "no time zone": receipt(applied_at="2027-01-02T10:00:00"),
    "large result": receipt(result={"text": "x" * limits.RECEIPT_BYTES}),
    "deep result": receipt(result={"nest": json.loads("[" * 100 + "]" * 100)}),
}


@pytest.mark.parametrize("reply", UNTRUSTED)
def test_an_answer_that_proves_nothing_is_unknown_until_it_is_read_back(project, stranger, reply):
    stranger.replies["apply"] = UNTRUSTED[reply]
    calls = stranger.paths.count("/v1/apply")
    decision = project.approve(note(project), expect=202)
    assert facts(decision, NAME) == ("pending", "unknown", 1)
    assert facts(project.act("reconcile", decision), NAME) == ("applied", "committed", 1)
    assert stranger.paths.count("/v1/apply") == calls + 1


def test_answers_out_of_order_prove_nothing_and_one_bad_answer_spoils_no_other(project, stranger):
    def shuffled(handler, answer):
        first, second, _, fourth = answer["items"]
        handler.send({"items": [second, first, None, fourth]})

    stranger.replies["apply"] = shuffled
    answers = project.approve_all(
        [project.propose(changes={NAME: {"n": n}}, ordering_keys={NAME: []}) for n in range(4)]
    )
    assert [each["decision"]["effect"] for each in answers] == ["unknown", "unknown", "unknown", "committed"]


@pytest.mark.parametrize("status", [401, 403])
def test_being_turned_away_is_degraded_and_clears_no_doubt(project, stranger, status):
    stranger.replies |= dict.fromkeys(["apply", "settle"], UNTRUSTED["500"])
    decision = project.approve(note(project), expect=202)
    stranger.replies["apply"] = lambda handler, _: handler.send({}, status)
    retried = project.retry(decision, expect=202)
    assert (facts(retried, NAME), retried["reason"]) == (("degraded", "unknown", 2), "credentials_refused")


def test_the_change_arrives_as_the_text_that_was_fingerprinted(project, stranger):
    proposal = note(project, text='记\0"\\🙂', big=2**63 - 1, small=1e-7)
    project.approve(proposal)
    sent = "sha256:" + hashlib.sha256(stranger.applied[-1].encode()).hexdigest()
    assert (sent, json.loads(stranger.applied[-1])) == (
        proposal["change_fingerprints"][NAME],
        proposal["changes"][NAME],
    )


def test_a_nul_in_the_stores_words_is_recorded(project, stranger):
    refused = record(project.approve(note(project, refuse="a\0b"), expect=202), NAME)
    assert (refused["state"], refused["reason"]) == ("stale", "a\\u0000b")
    assert (refused["detail"], refused["receipt"]["reason"]) == ("No: a\0b", "a\0b")

    stranger.replies["apply"] = item(outcome="failed", detail="\0", standing="\0")
    assert project.approve(note(project), expect=202)["reason"] == "\\u0000"


@pytest.mark.parametrize("value", ["\0", OTHER_ID, ["a"]])
def test_a_result_means_nothing_to_an_audit(project, stranger, value):
    stranger.result = {"lease": value, "revision": value}
    first = project.approve(note(project))
    assert record(first, NAME)["receipt"]["result"] == stranger.result
    assert project.post("/audits", by="operator")["findings"] == []

    stranger.result = {}
    project.approve(note(project))
    stranger.rows.clear()
    assert len(project.post("/audits", {"repair": True}, by="operator")["repaired"]) == 2


@pytest.mark.parametrize(
    "page",
    [
        {"items": [], "next_cursor": "again"},
        {"items": [{"project": "another", "replay_id": "not an id", "fence": 0, "receipt": None}], "next_cursor": None},
    ],
)
def test_an_audit_stops_at_a_listing_that_cannot_be_true(project, stranger, page):
    stranger.replies["inspect/holdings"] = lambda handler, _: handler.send(page)
    assert project.post("/audits", by="operator", expect="authority_unavailable")["authority"] == NAME


def test_an_audit_stops_at_a_store_that_keeps_inventing_cursors(project, stranger):
    cursors = map(str, count())
    stranger.replies["inspect/drift"] = lambda handler, _: handler.send({"items": [], "next_cursor": next(cursors)})
    assert project.post("/audits", by="operator", expect="authority_unavailable", timeout=200)["authority"] == NAME


@pytest.mark.parametrize("call", ["inspect/holdings", "inspect/drift"])
def test_an_audit_stops_at_cursors_that_go_round(project, stranger, call):
    cursors = iter("abc" * 10)
    stranger.replies[call] = lambda handler, _: handler.send({"items": [], "next_cursor": next(cursors, None)})
    assert project.post("/audits", by="operator", expect="authority_unavailable")["authority"] == NAME
