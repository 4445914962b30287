import gzip
import hashlib
import json

import pytest

from syncledger.domain import limits
from tests.commands.terminal import run, run_json
from tests.graphfiles.support import DATA, approve, link, stored
from tests.support.project import edge, node


def size(project):
    head = project.get("/graphs/default")
    return head["node_count"], head["edge_count"]


def test_an_import_only_proposes_and_only_once(project, load, file):
    content = ["a", "b"], [link("a", "b")]
    assert load(*content, "--dry-run")["nodes"]["added"] == 2
    assert (project.ids("/proposals"), project.ids("/evidence")) == ([], [project.evidence_id])

    first = load(*content)
    assert size(project) == (0, 0)
    evidence = project.get(f"/evidence/{first['evidence_id']}")["content"]
    assert (evidence["file"], evidence["digest"][7:]) == (file.name, hashlib.sha256(file.read_bytes()).hexdigest())
    again = load(*content)
    assert (again["filed"], again["waiting"]) == ([], first["filed"])

    project.reject(project.get(f"/proposals/{first['filed'][0]}"))
    approve(project, load(*content)["filed"])
    assert size(project) == (2, 1)
    assert load(*content, "--prune")["filed"] == []


def test_a_part_that_is_queued_for_an_executor_is_not_filed_again(project, load):
    project.put("", {"policy": {"mode": "executor"}})
    [id] = load("a", [])["filed"]
    queued = project.approve(project.get(f"/proposals/{id}"), expect=202)
    again = load("a", [])
    assert (again["filed"], again["waiting"], again["approved"]) == ([], [], [id])

    project.act("cancel", queued)
    assert len(load("a", [])["filed"]) == 1


def test_only_prune_removes_anything(project, load):
    project.apply(
        node("a", "Old", kept=1, v=1), node("b"), node("gone"), edge("e", "a", "b", w=1), edge("x", "a", "gone")
    )
    content = [{"id": "a", "labels": ["New"], "v": True}], [link("a", "b", type="KNOWS")]
    approve(project, load(*content)["filed"])
    assert repr(stored(project, "nodes")["a"]) == repr({"labels": ["Old", "New"], "properties": {"kept": 1, "v": True}})
    assert (size(project), stored(project, "edges")["e"]["properties"]) == ((3, 2), {"w": 1})

    pruned = load(*content, "--prune")
    assert pruned["edges"] == {"added": 0, "changed": 1, "removed": 1, "unchanged": 0}
    approve(project, pruned["filed"])
    assert stored(project, "nodes") == {
        "a": {"labels": ["New"], "properties": {"v": True}},
        "b": {"labels": [], "properties": {}},
    }
    assert stored(project, "edges") == {"e": link("a", "b", type="KNOWS", properties={})}


def test_parallel_undirected_edges_survive_being_reordered_and_turned(project, load):
    approve(project, load("ab", [link("a", "b", w=w) for w in (1, 2, 2, 3)], directed=False)["filed"])
    assert size(project) == (2, 4)
    found = load("ba", [link("b", "a", w=w) for w in (3, 2, 2)], "--prune", directed=False)
    assert found["edges"] == {"added": 0, "changed": 0, "removed": 1, "unchanged": 3}
    approve(project, found["filed"])
    assert sorted(each["properties"]["w"] for each in stored(project, "edges").values()) == [2, 2, 3]


def test_dangling_edges_are_reported(project, load, file):
    content = ["a"], [link("a", "a"), link("a", "ghost")]
    for choice, added in (("skip", 1), ("create", 2)):
        found = load(*content, "--dangling", choice, "--dry-run")
        assert (found["nodes"]["added"], found["edges"]["added"]) == (added, added)
        assert "'ghost'" in found["notes"][-1]
    assert "'ghost'" in run(project, "import", file, exit=1).stderr
    assert project.ids("/proposals") == []


def test_parts_are_approvable_in_any_order_and_a_broken_import_resumes(project, load):
    count = limits.OPERATIONS * 6 // 10
    nodes = [{"id": f"n{index}", "v": index} for index in range(count)]
    content = nodes, [link("n0", each["id"]) for each in nodes]
    first, second = load(*content)["filed"]
    approve(project, [second])
    assert load(*content, "--prune")["filed"] == []

    project.post(f"/proposals/{first}/withdraw", {"reason": "Lost."}, by="proposer")
    approve(project, load(*content)["filed"])
    assert size(project) == (count, count)
    assert load(*content, "--prune")["filed"] == []

    approve(project, reversed(load([], [], "--prune")["filed"]))
    assert size(project) == (0, 0)


def test_a_node_with_more_edges_than_a_proposal_holds_is_deleted_last(project, load):
    approve(project, load(["hub"], [link("hub", "hub")] * limits.OPERATIONS)["filed"])
    found = load([], [], "--prune")
    assert "in order" in found["notes"][-1]
    approve(project, found["filed"])
    assert size(project) == (0, 0)


def test_an_edge_moves_away_from_a_node_that_is_deleted(project, load):
    project.apply(node("a"), node("b"), edge("e", "a", "b"))
    found = load("ac", [link("a", "c", id="e", type="KNOWS")], "--prune")
    assert "replaced" in found["notes"][-1]
    approve(project, found["filed"])
    assert (list(stored(project, "nodes")), stored(project, "edges")["e"]["target"]) == (["a", "c"], "c")


def test_a_second_file_that_numbers_its_edges_afresh_replaces_none_unasked(project, load, file):
    def ends():
        return sorted(each["source"] + each["target"] for each in stored(project, "edges").values())

    approve(project, load("ab", [link("a", "b", id="e0")])["filed"])
    second = "abc", [link("b", "c", id="e0"), link("a", "b", id="e1")]
    assert load(*second, "--edge-ids", "trust", "--dry-run")["edges"]["changed"] == 1
    assert "edge ids ('e0')" in run(project, "import", file, exit=1).stderr

    approve(project, load(*second, "--edge-ids", "ignore")["filed"])
    assert ends() == ["ab", "bc"]
    assert load(*second, "--edge-ids", "ignore")["filed"] == []


def test_large_values_stay_under_the_byte_limit(project, load, file):
    nodes = [{"id": str(index), "text": "由" * 1_000_000 * factor} for index, factor in enumerate((1, 1, 3, 1))]
    assert len(load(nodes, [link("1", "2")])["filed"]) > 1

    file.write_text(json.dumps({"nodes": [{"id": "ok"}, {"id": "huge", "text": "x" * limits.BODY_BYTES}], "links": []}))
    before = project.ids("/proposals")
    assert "'huge' is larger" in run(project, "import", file, exit=1).stderr
    assert project.ids("/proposals") == before


def test_small_changes_to_large_stored_elements_are_spread_over_parts(project, load):
    for id in "abc":
        project.apply(node(id, text="x" * (limits.BODY_BYTES // 3)))
    approve(project, load([{"id": id, "seen": True} for id in "abc"], [])["filed"])
    assert all(project.node(id)["properties"]["seen"] for id in "abc")


def test_a_part_can_be_refreshed_once_its_large_endpoints_are_stored(project, load):
    nodes = [{"id": id, "text": "x" * (limits.BODY_BYTES // 6)} for id in "abcdefgh"]
    *earlier, last = load(nodes, [link(*ends) for ends in ("ab", "cd", "ef", "gh", "bc", "de", "fg", "ha")])["filed"]
    approve(project, earlier)
    project.approve(project.post(f"/proposals/{last}/refresh", by="proposer", expect=201))
    assert size(project) == (8, 8)


@pytest.mark.parametrize(
    "attributes",
    [{"labels": list(map(str, range(limits.LABELS // 40)))}, {"embedding": [0] * (limits.JSON_VALUES // 40)}],
    ids=["labels", "values"],
)
def test_parts_stay_under_the_other_limits(load, attributes):
    assert len(load([{"id": index, **attributes} for index in range(41)], [])["filed"]) > 1


def test_nodes_that_are_numbered_afresh_are_not_mixed_up(project):
    def load(number, *options):
        return run_json(project, "import", DATA / f"renumbered-{number}.graphml", *options, by="proposer")

    first = load(1)
    assert "--id-from" in first["notes"][-1]
    approve(project, first["filed"])
    assert load(1)["filed"] == []
    assert "--id-from" in run(project, "import", DATA / "renumbered-2.graphml", exit=1).stderr
    assert load(2, "--node-ids", "trust", "--dry-run")["nodes"]["changed"] == 2
    approve(project, load(2, "--prune")["filed"])
    assert project.node("n0")["properties"] == {"name": "Bob", "vip": False}

    approve(project, load(1, "--id-from", "name", "--graph", "named")["filed"])
    assert load(2, "--id-from", "name", "--graph", "named")["filed"] == []


@pytest.mark.parametrize("second", [{"name": "Bob"}, {"title": "1984"}, {"name": "Ada", "labels": ["Ship"]}])
def test_nor_are_nodes_that_have_only_a_position(project, load, file, second):
    approve(project, load([{"name": "Ada", "labels": ["Person"]}], [])["filed"])
    file.write_text(json.dumps({"nodes": [second], "links": []}))
    assert "--id-from" in run(project, "import", file, exit=1).stderr


def test_a_blank_endpoint_can_only_be_skipped(project):
    file = DATA / "blank-endpoint.graphml"
    for choice in ("refuse", "create"):
        assert "or pass --dangling skip" in run(project, "import", file, "--dangling", choice, exit=1).stderr
    approve(project, run_json(project, "import", file, "--dangling", "skip", by="proposer")["filed"])
    assert [(each["source"], each["target"]) for each in stored(project, "edges").values()] == [("MILL", "RIVER")]


@pytest.mark.parametrize(
    ("name", "original"), [("a.JSON.gz", "positions.json"), ("a.graphmlz", "shared-key-id.graphml")]
)
def test_a_compressed_file(project, tmp_path, name, original):
    (file := tmp_path / name).write_bytes(gzip.compress((DATA / original).read_bytes()))
    assert run_json(project, "import", file, "--dry-run")["edges"]["added"] == 1
    file.write_bytes(file.read_bytes()[:-9])
    assert "not gzip that can be read" in run(project, "import", file, exit=1).stderr


def test_a_graph_that_is_new_is_named(project, load):
    project.apply(node("a"))
    assert load("b", [])["notes"] == []
    assert "'defualt' is new" in load("b", [], "--graph", "defualt")["notes"][0]


def test_a_file_that_cannot_be_used_is_named(project, tmp_path):
    assert "absent.json: No such file" in run(project, "import", tmp_path / "absent.json", exit=1).stderr
    assert "--format" in run(project, "export", tmp_path / "graph.csv", exit=1).stderr
