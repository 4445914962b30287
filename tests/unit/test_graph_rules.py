"""What a change does to a graph, and which changes since its filing stop it."""

import json

import pytest
from msgspec import Raw

from syncledger.authorities.graph.elements import Operation
from syncledger.authorities.graph.rules import Needs, Neighbourhood, draw_up, inverse, judge


def raw(properties):
    return {name: Raw(json.dumps(value).encode()) for name, value in properties.items()}


def node(id, *labels, **properties):
    return Operation("upsert_node", id, labels, properties=raw(properties))


def merge(id, *labels, unset=(), **properties):
    return Operation("merge_node", id, labels, properties=raw(properties), unset=unset)


def edge(id, source, target, type="KNOWS", op="upsert_edge"):
    return Operation(op, id, None, source, target, type, {})


def delete(id, kind="node"):
    return Operation(f"delete_{kind}", id)


def file(graph, *operations):
    return draw_up(list(operations), graph.elements, graph.revision)[0]


def apply(graph, *operations):
    transitions, objections = judge(file(graph, *operations), graph)
    assert objections == []
    graph.advance(transitions)
    return transitions


def graph_of(*operations):
    apply(graph := Neighbourhood(0, {}, set(), {id: set() for id in "abc"}), *operations)
    return graph


def objections(graph, change, **options):
    return [(each.pointer, each.hopeless) for each in judge(change, graph, **options)[1]]


@pytest.mark.parametrize(
    ("operations", "labels", "properties"),
    [
        ([node("a", "B", z=3)], ("B",), {"z": 3}),
        ([merge("a", "B", "A", y=5)], ("A", "B"), {"x": 1, "y": 5}),
        ([merge("a", unset=("x", "absent"))], ("A",), {"y": 2}),
        ([merge("a", x=None)], ("A",), {"x": None, "y": 2}),
        ([node("a", z=3), merge("a", x=4)], (), {"z": 3, "x": 4}),
        ([delete("a"), merge("a", z=3)], (), {"z": 3}),
    ],
)
def test_an_upsert_replaces_and_a_merge_adds(operations, labels, properties):
    after = apply(graph_of(node("a", "A", x=1, y=2)), *operations)["node", "a"].after
    assert (after.labels, after.properties) == (labels, raw(properties))


@pytest.mark.parametrize(
    ("operation", "change"),
    [
        (node("b"), "added"),
        (node("a", x=2), "changed"),
        (node("a", x=1.0), "changed"),
        (node("a", x=1), "unchanged"),
        (delete("a"), "removed"),
        (delete("b"), "unchanged"),
    ],
)
def test_each_transition_is_named(operation, change):
    assert apply(graph_of(node("a", x=1)), operation)[operation.ref].change == change


@pytest.mark.parametrize(
    ("filed", "meanwhile", "stale"),
    [
        (node("a", x=2), node("b"), False),
        (node("a", x=2), merge("a", y=9), True),
        (node("a", x=2), merge("a", "Label"), True),
        (node("a", x=2), delete("a"), True),
        (node("a", x=2), node("a", x=2), False),
        (node("b", x=2), node("b", x=3), True),
        (merge("a", x=2), merge("a", y=9), False),
        (merge("a", x=2), merge("a", x=3), True),
        (merge("a", x=2), merge("a", x=2), False),
        (merge("a", x=2), merge("a", unset=("x",)), True),
        (merge("a", x=2), delete("a"), True),
        (merge("a", z=2), merge("a", z=None), True),
        (merge("a", unset=("x",)), merge("a", x=3), True),
        (merge("b", x=2), node("b", y=3), False),
        (delete("a"), merge("a", y=9), True),
        (delete("a"), delete("a"), False),
    ],
)
def test_a_change_is_stale_only_if_it_would_overwrite_what_its_reviewer_did_not_see(filed, meanwhile, stale):
    change = file(graph := graph_of(node("a", x=1, y=1)), filed)
    apply(graph, meanwhile)
    assert objections(graph, change) == [("/changes/graph/0", False)] * stale


def test_the_strict_policy_refuses_any_later_revision():
    change = file(graph := graph_of(node("a")), node("b"))
    assert objections(graph, change, exact_revision=1) == []
    apply(graph, node("c"))
    assert objections(graph, change, exact_revision=1) == [("/baseline", False)]


@pytest.mark.parametrize(
    ("operations", "found"),
    [
        ([edge("f", "a", "c")], [("/changes/graph/0/target", True)]),
        ([edge("f", "c", "a"), node("c")], []),
        ([node("c"), edge("f", "c", "a"), delete("c")], [("/changes/graph/1/source", True)]),
        ([delete("a")], [("/changes/graph/0", False)]),
        ([delete("a"), delete("e", "edge")], []),
        ([delete("a"), edge("e", "b", "b")], []),
        ([edge("e", "a", "b", op="merge_edge")], []),
        ([edge("e", "b", "a", op="merge_edge")], [("/changes/graph/0", True)]),
        ([edge("e", "a", "b", "LIKES", op="merge_edge")], [("/changes/graph/0", True)]),
        ([delete("e", "edge"), edge("e", "b", "a", op="merge_edge")], []),
    ],
)
def test_an_edge_keeps_its_ends(operations, found):
    graph = graph_of(node("a"), node("b"), edge("e", "a", "b"))
    assert objections(graph, file(graph, *operations)) == found


def test_a_node_and_an_edge_may_share_an_id():
    assert graph_of(node("a"), edge("a", "a", "a")).elements.keys() == {("node", "a"), ("edge", "a")}


def test_undoing_a_merge_spares_what_others_wrote_since():
    graph, operations = graph_of(node("a", x=1)), [merge("a", x=2, y=2)]
    undo = inverse(operations, apply(graph, *operations))
    apply(graph, merge("a", z=3))
    assert apply(graph, *undo)["node", "a"].after.properties == raw({"x": 1, "z": 3})


def test_all_that_a_judgement_reads_is_asked_for():
    needs = Needs().add([delete("a"), edge("e", "b", "c")])
    assert needs == Needs({("node", "a"), ("edge", "e")}, {"b", "c"}, {"a"})
