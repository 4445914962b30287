"""Graph operations, the baseline, and reading."""

import asyncio

import pytest

from syncledger.authorities.graph import tables
from syncledger.authorities.graph.reader import _second_is_rarer
from syncledger.authorities.graph.terms import term
from syncledger.db.database import Database
from syncledger.domain import limits
from tests.support.project import delete, edge, merge, node, pointers


def merge_edge(*shape, **properties):
    return edge(*shape, **properties) | {"op": "merge_edge"}


@pytest.fixture
def project(project):
    project.apply(node("a", "Person", x=1, y=1), node("b"), node("lone"), edge("ab", "a", "b", w=1))
    return project


def test_an_upsert_replaces_and_a_merge_adds(project):
    project.apply(merge("a", "Author", unset=["y"], z=None), merge_edge("ab", "a", "b", v=2))
    assert project.node("a").items() >= {"labels": ["Person", "Author"], "properties": {"x": 1, "z": None}}.items()
    assert project.get("/graphs/default/edges/ab")["properties"] == {"w": 1, "v": 2}

    decision = project.apply(node("a", "Ghost", q=1))
    assert project.node("a") == {"id": "a", "labels": ["Ghost"], "properties": {"q": 1}, "decision_id": decision["id"]}
    assert (
        project.ids("/graphs/default/nodes", label="Person"),
        project.ids("/graphs/default/nodes", label="Ghost"),
    ) == ([], ["a"])


def test_operations_on_different_elements_may_come_in_any_order(project):
    project.apply(
        edge("cd", "c", "d"), node("c"), merge("d", x=1), merge("d", y=2), delete("node", "b"), delete("edge", "ab")
    )
    assert project.get("/graphs/default") == {"revision": 2, "node_count": 4, "edge_count": 1}
    assert project.node("d")["properties"] == {"x": 1, "y": 2}
    assert project.ids("/graphs/default/edges", node="a") == []


@pytest.mark.parametrize(
    ("filed", "meanwhile"),
    [
        ([node("a", x=2)], [merge("a", y=2)]),
        ([node("new", x=1)], [node("new", x=2)]),
        ([delete("node", "lone")], [merge("lone", x=1)]),
        ([merge("a", x=2)], [merge("a", x=3)]),
        ([merge("a", x=1)], [merge("a", x=1.0)]),
        ([merge("a", x=1)], [merge("a", x=True)]),
        ([merge("a", unset=["x"])], [merge("a", x=3)]),
        ([merge("lone", x=1)], [delete("node", "lone")]),
        ([edge("e", "a", "lone")], [delete("node", "lone")]),
        ([delete("node", "lone")], [edge("e", "a", "lone")]),
        ([merge_edge("ab", "a", "b", v=1)], [edge("ab", "b", "a", w=1)]),
        ([merge_edge("e", "a", "b")], [edge("e", "a", "b", "OTHER")]),
    ],
)
@pytest.mark.parametrize("one_batch", [False, True])
def test_a_real_disagreement_is_stale(project, filed, meanwhile, one_batch):
    proposal, other = project.propose(*filed), project.propose(*meanwhile)
    if one_batch:
        assert [each["http_status"] for each in project.approve_all([other, proposal])] == [201, 412]
    else:
        project.approve(other)
        assert project.get(f"/proposals/{proposal['id']}/preview")["stale"][0]["pointer"].startswith("/changes/graph/0")
        project.approve(proposal, expect="graph_baseline_changed")
    assert project.get("/graphs/default")["revision"] == 2


@pytest.mark.parametrize(
    ("filed", "meanwhile"),
    [
        ([merge("a", x=2)], [merge("a", "Author", y=2)]),
        ([merge("a", x=2)], [merge("a", x=2)]),
        ([merge("new", "A", x=1)], [merge("new", "B", y=1)]),
        ([node("a", x=2)], [node("a", x=2)]),
        ([delete("node", "lone")], [delete("node", "lone")]),
        ([delete("node", "b")], [delete("edge", "ab")]),
        ([edge("e", "a", "b")], [node("a", z=1)]),
    ],
)
def test_other_work_is_no_disagreement(project, filed, meanwhile):
    results = project.approve_all([project.propose(*meanwhile), project.propose(*filed)])
    assert [each["http_status"] for each in results] == [201, 201]


def test_the_graph_policy_makes_any_newer_revision_stale(project):
    project.put("", {"policy": {"baseline": "graph"}})
    first, second, elsewhere = (
        project.propose(node("c")),
        project.propose(node("d")),
        project.propose(node("d"), graph="g2"),
    )
    assert [each["http_status"] for each in project.approve_all([first, second, elsewhere])] == [201, 412, 201]


@pytest.mark.parametrize(
    ("operations", "pointer"),
    [
        ([node("c"), edge("e", "a", "nowhere")], "/changes/graph/1/target"),
        ([delete("node", "lone"), edge("e", "lone", "a")], "/changes/graph/1/source"),
        ([merge_edge("ab", "a", "lone")], "/changes/graph/0"),
    ],
)
def test_what_could_never_apply_is_refused_when_filed(project, operations, pointer):
    assert pointers(project.propose(*operations, expect="invalid_request")) == [pointer]


def test_a_hub_cannot_be_deleted_while_one_edge_is_left(project):
    spokes = [edge(f"e{n}", "lone", "a") for n in range(30)]
    project.apply(*spokes)
    almost = [delete("edge", each["id"]) for each in spokes[:-1]]
    assert "'e29'" in project.approve(project.propose(delete("node", "lone"), *almost), expect=412)["detail"]
    project.apply(delete("node", "lone"), *almost, delete("edge", "e29"))


def test_a_preview_shows_before_and_after(project):
    proposal = project.propose(merge("a", x=2), node("b"), node("c"), delete("edge", "ab"))
    preview = project.get(f"/proposals/{proposal['id']}/preview")
    changes = [(each["id"], each["change"]) for each in preview["elements"]]
    assert changes == [("a", "changed"), ("b", "unchanged"), ("c", "added"), ("ab", "removed")]
    assert [preview["elements"][0][side]["properties"] for side in ("before", "after")] == [
        {"x": 1, "y": 1},
        {"x": 2, "y": 1},
    ]
    assert (preview["stale"], project.get("/graphs/default")["revision"]) == ([], 1)


def test_edges_are_found_by_node_and_type(project):
    types = ["由...组成", "co-worker", "co_worker", "back`tick"]
    project.apply(*(edge(f"e{n}", "a", "lone", type) for n, type in enumerate(types)), edge("loop", "b", "b"))
    for n, type in enumerate(types):
        assert [(each["id"], each["type"]) for each in project.everything("/graphs/default/edges", type=type)] == [
            (f"e{n}", type)
        ]
    assert project.ids("/graphs/default/edges", node="b", limit=1) == ["ab", "loop"]
    assert project.ids("/graphs/default/edges", node="a", type="KNOWS") == ["ab"]
    assert project.ids("/graphs/g2/edges", node="a") == []


def test_the_timeline_names_the_decisions_that_changed_an_element(project):
    second, third = project.apply(merge("a", x=2), node("b")), project.apply(delete("edge", "ab"))

    def revisions(**filters):
        return [each["revision"] for each in project.everything("/graphs/default/timeline", limit=2, **filters)]

    assert (revisions(), revisions(node="a"), revisions(node="b"), revisions(edge="ab")) == (
        [1, 2, 3],
        [1, 2],
        [1],
        [1, 3],
    )
    latest = project.get("/graphs/default/timeline", order="desc")["items"]
    assert [each["decision_id"] for each in latest[:2]] == [third["id"], second["id"]]
    assert latest[0]["replay_id"] == third["frozen"]["replay_id"]


@pytest.mark.parametrize(("end", "type", "ids"), [("hub", "RARE", "rs"), ("leaf", "COMMON", "01"), ("hub", "NONE", "")])
def test_edges_by_node_and_type_are_the_same_whichever_has_fewer(project, end, type, ids):
    common = [edge(str(n), "hub", "leaf" if n < 2 else "a", "COMMON") for n in range(9)]
    rare = edge("r", "hub", "leaf", "RARE"), edge("s", "a", "hub", "RARE"), edge("t", "a", "b", "RARE")
    project.apply(node("hub"), node("leaf"), *common, *rare)
    for order, expected in ("asc", ids), ("desc", ids[::-1]):
        assert project.ids("/graphs/default/edges", node=end, type=type, order=order, limit=1) == list(expected)


def test_a_page_of_large_nodes_is_cut_by_size_and_misses_none(project):
    for n in range(4):
        project.apply(node(f"big{n}", "Big", text="x" * 3_000_000))
    assert len(project.get("/graphs/default/nodes", label="Big")["items"]) == 3
    assert project.ids("/graphs/default/nodes", label="Big") == [f"big{n}" for n in range(4)]


def test_later_operations_on_one_element_build_on_the_earlier(project):
    project.apply(merge("a", "New", z=1), merge("a", "Person", unset=["x", "z"]), merge("a", x=2))
    assert (project.node("a")["labels"], project.node("a")["properties"]) == (["Person", "New"], {"x": 2, "y": 1})
    project.apply(merge("a", z=1), delete("node", "a"), merge("a", "Again", w=1))
    assert (project.node("a")["labels"], project.node("a")["properties"]) == (["Again"], {"w": 1})
    project.apply(delete("edge", "ab"), merge_edge("ab", "b", "a"))
    assert project.get("/graphs/default/edges/ab")["source"] == "b"


def test_a_proposal_may_name_only_so_much_that_is_stored(project):
    for id in "pq":
        project.apply(node(id, text="x" * (limits.BODY_BYTES // 2), seen=False))
    refused = project.propose(merge("p", seen=True), delete("node", "q"), expect="invalid_request")
    assert pointers(refused) == ["/changes/graph"]
    project.apply(merge("p", seen=True), edge("pq", "p", "q"))


def test_changes_to_an_element_that_grew_after_filing_do_not_all_share_a_transaction(project):
    proposals = [project.propose(merge("a", **{f"tag{n}": n})) for n in range(20)]
    project.apply(merge("a", text="x" * (limits.BODY_BYTES // 16)))
    assert {each["http_status"] for each in project.approve_all(proposals)} == {201}
    assert len(project.node("a")["properties"]) == 23
    assert len({each["at"] for each in project.everything("/graphs/default/timeline")[-20:]}) > 1


def test_the_rarer_of_two_terms_is_walked(project):
    project.apply(edge("1", "a", "b", "MORE"), edge("2", "a", "b", "MORE"), edge("3", "a", "b", "FEWER"))
    more, fewer, none = (term(project.id, "default", "type", each) for each in ("MORE", "FEWER", "NONE"))

    async def answers(*pairs):
        database = Database(tables.metadata, project.stack.store_urls["graph"], timeout=60)
        async with database.read() as tx:
            found = [await _second_is_rarer(tx, *pair) for pair in pairs]
        await database.close()
        return found

    assert asyncio.run(answers((more, fewer), (fewer, more), (fewer, none), (none, fewer))) == [True, False] * 2
