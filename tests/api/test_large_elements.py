"""An element's size is limited, and so is what one change loads, however the graph grew after it was filed."""

import psycopg
import pytest

from syncledger.authorities.graph.rules import ELEMENT_BYTES
from tests.support.project import Project, delete, facts, merge, node, pointers, record
from tests.support.stack import Stack

LARGE = "x" * 9_000_000


@pytest.fixture(scope="module")
def stack():
    """On a busy machine, values of this size can miss the usual deadlines."""
    with Stack({"AUTHORITY_TIMEOUT": "30", "LEDGER_TIMEOUT": "30", "CLAIM_SECONDS": "200"}) as stack:
        yield stack


def refused_for_good(project, proposal, words):
    (stale,) = project.get(f"/proposals/{proposal['id']}/preview")["stale"]
    assert (words in stale["detail"], stale["refreshable"]) == (True, False)
    decision = project.decision({"id": project.approve(proposal, expect="graph_baseline_changed")["decision_id"]})
    assert facts(decision, "graph") == ("stale", "not_committed", 1)
    assert (record(decision, "graph")["detail"], decision["next_actions"]) == (stale["detail"], ["cancel"])


def test_an_element_cannot_grow_past_the_limit(project):
    first, second = project.propose(merge("a", one=LARGE)), project.propose(merge("a", two=LARGE))
    project.approve(first)
    assert pointers(project.propose(node("b"), merge("a", three=LARGE), expect=422)) == ["/changes/graph/1"]
    refused_for_good(project, second, "16 MiB")
    assert list(project.node("a")["properties"]) == ["one"]


def test_the_limit_is_exact(project):
    project.apply(node("a", one=LARGE))
    room = ELEMENT_BYTES - len(LARGE) - len('{"labels":[],"properties":{"one":"","two":""}}')
    project.propose(merge("a", two="x" * (room + 1)), expect=422)
    project.propose(merge("a", two="x" * room))


def test_an_element_that_is_already_too_large_can_shrink_and_be_deleted(stack, http):
    project = Project(stack, http)  # not held to the invariants, since the element is planted
    project.apply(node("a"))
    value = f'{{"labels":[],"properties":{{"flag":true,"text":"{LARGE * 2}"}}}}'
    with psycopg.connect(stack.store_urls["graph"]) as connection:
        planting = "UPDATE graph.elements SET value = %s::json, size = %s WHERE project = %s"
        connection.execute(planting, [value, len(value), project.id])
    project.propose(merge("a", more=1), expect=422)
    project.apply(merge("a", unset=["flag"]))
    project.apply(delete("node", "a"))


def test_elements_that_grew_after_filing_are_loaded_only_as_far_as_they_fit(project):
    everything = project.propose(*(merge(id, all=True) for id in "abcd"))
    pairs = [project.propose(*(merge(id, pair=True) for id in ids)) for ids in ("ab", "cd")]
    for id in "abcd":
        project.apply(merge(id, text=LARGE))
    refused_for_good(project, everything, "Split the proposal")
    assert [facts(each["decision"], "graph") for each in project.approve_all(pairs)] == [
        ("applied", "committed", 1)
    ] * 2
    assert list(project.node("d")["properties"]) == ["pair", "text"]


def test_one_large_element_among_many_small_ones_is_read_whole(project):
    project.apply(node("a", text="x" * 50_000))
    project.apply(merge("a", seen=True), *(node(f"n{n}") for n in range(400)))
    assert list(project.node("a")["properties"]) == ["seen", "text"]
