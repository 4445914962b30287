"""Pure rules."""

from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Raw

from syncledger.authorities.graph.elements import Operation
from syncledger.authorities.graph.rules import Neighbourhood, draw_up, inverse, judge
from syncledger.domain.decisions import Decision
from syncledger.domain.records import SyncRecord
from syncledger.domain.values import canonical, derived_id, new_id, now


def decision(verdict, *states):
    records = tuple(
        SyncRecord(
            id=name,
            position=position,
            authority=name,
            change_fingerprint=None if state == "skipped" else "x",
            state=state,
        )
        for position, (name, state) in enumerate(zip(("graph", "foundation", "search"), states, strict=False))
    )
    names = dict.fromkeys(("project", "id", "proposal_id", "replay_id", "title", "scope", "fingerprint"), "")
    return Decision(**names, sequence=1, size=0, frozen=Raw(), decided_at=now(), verdict=verdict, records=records)


@pytest.mark.parametrize(
    ("verdict", "states", "status", "effect"),
    [
        ("approve", ("applied", "applied"), "applied", "committed"),
        ("approve", ("applied", "skipped"), "applied", "committed"),
        ("approve", ("applied", "pending"), "applied_with_foundation_pending", "partial"),
        ("approve", ("applied", "skipped", "stale"), "applied_with_search_stale", "partial"),
        ("approve", ("skipped", "degraded"), "degraded", "not_committed"),
        ("approve", ("pending", "pending"), "pending", "not_committed"),
        ("approve", ("cancelled", "skipped"), "cancelled", "not_committed"),
        ("reject", ("skipped", "skipped"), "rejected", "not_committed"),
        ("reject", ("skipped", "applied"), "rejected", "committed"),
        ("reject", ("skipped", "pending"), "rejected_with_foundation_pending", "not_committed"),
    ],
)
def test_the_first_unfinished_record_decides_the_status(verdict, states, status, effect):
    assert (decision(verdict, *states).status, decision(verdict, *states).effect) == (status, effect)


def test_canonical_json_is_compact_sorted_and_not_escaped():
    assert (
        canonical({"b": [1, None], "a": {"é": "\0😀", "Z": 1.5}})
        == '{"a":{"Z":1.5,"é":"\\u0000😀"},"b":[1,null]}'.encode()
    )


def test_new_ids_rise_and_derived_ones_keep_their_parts_apart():
    ids = [new_id() for _ in range(10_000)]
    assert ids == sorted(set(ids))
    assert derived_id("ab", "c") == derived_id("ab", "c") != derived_id("a", "bc")


properties = st.dictionaries(st.sampled_from("xy"), st.sampled_from([Raw(b"1"), Raw(b"1.0"), Raw(b"null")]))
node_ids, labels = st.sampled_from("abc"), st.sampled_from([(), ("A",), ("B",)])
operations = st.lists(
    st.builds(Operation, st.sampled_from(["upsert_node", "delete_node"]), node_ids, labels, properties=properties)
    | st.builds(
        Operation, st.just("merge_node"), node_ids, labels, properties=properties, unset=st.sampled_from([(), ("y",)])
    )
    | st.sampled_from(
        [
            Operation("delete_edge", "e"),
            *(Operation("upsert_edge", "e", None, *ends, "T") for ends in product("ab", "bc")),
        ]
    ),
    max_size=5,
)


def attempt(graph, steps):
    transitions, objections = judge(draw_up(steps, graph.elements, graph.revision)[0], graph)
    if not objections:
        graph.advance(transitions)
    return None if objections else {ref: each for ref, each in transitions.items() if each.before != each.after}


@given(history=st.lists(operations, max_size=4), last=operations)
def test_no_change_leaves_a_dangling_edge_and_its_inverse_puts_everything_back(history, last):
    graph = Neighbourhood(0, {}, set(), {id: set() for id in "abc"})
    for steps in history:
        attempt(graph, steps)
    before = dict(graph.elements)
    transitions = attempt(graph, last)
    assert all(("node", end) in graph.elements for element in graph.elements.values() for end in element.endpoints)
    assert attempt(graph, inverse(last, transitions or {})) is not None
    assert graph.elements == before
