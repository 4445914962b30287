"""A feed and a team share one graph."""

import pytest

from tests.commands.terminal import run, run_json
from tests.graphfiles.support import DATA, approve, link, stored
from tests.support.project import delete, edge, merge, node


@pytest.fixture(params=[0, 6], ids=["short history", "long history"])
def history(request, project):
    """A short history is read whole, and a long one element by element."""
    for _ in range(request.param):
        project.apply(node("x"))
        project.apply(delete("node", "x"))


@pytest.fixture
def feed(project, load):
    def feed(nodes, links=(), source="crm"):
        found = load(nodes, list(links), "--source", source, "--prune")
        approve(project, found["filed"])
        return found

    return feed


def properties(project, kind="nodes"):
    return {id: each["properties"] for id, each in stored(project, kind).items()}


def test_only_what_the_source_wrote_is_pruned(project, history, feed):
    project.apply(node("team", "Ours", v=1), node("bare"), edge("ours", "team", "bare"))
    ada = {"id": "ada", "labels": ["Person", "Lead"], "city": "Bath", "phone": "1", "fax": "2"}
    first = feed(
        [ada, "gone", {"id": "team", "labels": ["Fed"], "v": 1, "fed": 1}, {"id": "bare", "fed": 1}],
        [link("ada", "gone"), link("team", "bare", type="KNOWS", fed=1)],
    )
    assert "'crm' has written nothing" in " ".join(first["notes"])
    # An upsert that repeats the feed's values does not make them the team's.
    project.apply(node("ada", "Person", "Lead", "Vip", city="Bath", phone="corrected", fax="2", note="Call."))

    content = [{"id": "ada", "labels": ["Person"], "city": "Bath"}]
    assert feed(content)["nodes"] == {"added": 0, "changed": 3, "removed": 1, "unchanged": 0}
    assert stored(project, "nodes") == {
        "ada": {"labels": ["Person", "Vip"], "properties": {"city": "Bath", "phone": "corrected", "note": "Call."}},
        "bare": {"labels": [], "properties": {}},
        "team": {"labels": ["Ours"], "properties": {"v": 1}},
    }
    assert properties(project, "edges") == {"ours": {}}
    assert feed(content)["filed"] == []


def test_what_the_team_built_on_stays_until_the_team_lets_go(project, feed):
    feed([{"id": id, "name": id} for id in "abcde"], [link("d", "e", id="fed"), link("a", "b", id="plain")])
    project.apply(merge("a", note=1), edge("ours", "b", "b"), edge("fed", "d", "e", "RELATED_TO", note=1))
    assert "have built on them: 5 ('a', 'b', 'd', 'e', 'fed')" in feed([])["notes"][-1]
    assert properties(project) == {id: {"name": id} for id in "bde"} | {"a": {"name": "a", "note": 1}}
    assert list(stored(project, "edges")) == ["fed", "ours"]

    project.apply(merge("a", unset=["note"]), delete("edge", "ours"), delete("edge", "fed"))
    feed([])
    assert stored(project, "nodes") == {}


def test_an_element_belongs_to_whoever_made_it_last(project, history, feed):
    feed("ab")
    project.apply(delete("node", "a"), delete("node", "b"))
    project.apply(node("a"))
    feed("ab")
    feed([])
    assert list(stored(project, "nodes")) == ["a"]


def test_other_sources_and_proposals_that_cite_the_feed_are_spared(project, feed, load):
    evidence = feed("a")["evidence_id"]
    feed("b", source="hr")
    project.apply(node("c"), evidence_ids=[evidence], title="Import one more by hand")
    project.reject(project.get(f"/proposals/{load('d', [], '--source', 'crm')['filed'][0]}"))
    project.apply(node("d"))
    feed([])
    assert list(stored(project, "nodes")) == ["b", "c", "d"]


def test_a_changed_edge_is_not_matched_with_the_teams_parallel_one(project, feed):
    feed("ab", [link("a", "b", type="KNOWS", w=1)])
    project.apply(edge("!", "a", "b", note=1))
    feed("ab", [link("a", "b", type="KNOWS", w=2)])
    assert list(properties(project, "edges").values()) == [{"note": 1}, {"w": 2}]


def test_overwriting_the_teams_correction_is_named(project, load):
    content = [{"id": "ada", "phone": "1", "city": "Bath"}], [], "--source", "crm"
    approve(project, load(*content)["filed"])
    project.apply(merge("ada", phone="2"))
    content[0][0]["city"] = "York"
    assert load(*content)["notes"] == ["The file overwrites values that others changed: 1 ('ada: phone')."]


def test_the_teams_edge_is_not_replaced_for_its_id(project, load, file):
    project.apply(node("a"), edge("e0", "a", "a"))
    load("b", [link("b", "b", id="e0")], "--prune", "--dry-run")
    assert "--edge-ids ignore" in run(project, "import", file, "--prune", "--source", "crm", exit=1).stderr
    assert "needs a name" in run(project, "import", file, "--prune", "--source", "", exit=2).stderr


def test_without_a_source_the_files_name_is_one(project, load, file):
    approve(project, load("a", [])["filed"])
    project.apply(node("b"))
    approve(project, load([], [], "--prune", "--source", file.name)["filed"])
    assert list(stored(project, "nodes")) == ["b"]


def test_an_import_resumes_only_its_own_sources_proposals(load):
    first = load("a", [], "--source", "crm")
    assert load("a", [], "--source", "crm")["waiting"] == first["filed"]
    assert len(load("a", [], "--source", "hr")["filed"]) == 1


def test_edges_that_the_first_release_misread_are_corrected(project, load, file):
    shops = [{"id": id, "labels": ["Shop"]} for id in ("n1", "n2")]
    # It took a property named `type` for the type, and one named `id` for the id.
    misread = [link("n1", "n2", id="e1", type="partial", label="OWNS"), link("n2", "n1", id="7", type="PAYS")]
    approve(project, load(shops, misread)["filed"])
    project.apply(edge("ours", "n1", "n2"))
    pays = '<edge id="e2" source="n2" target="n1" label="PAYS"><data key="id">7</data></edge></graph>'
    file.write_text((DATA / "edge-property-named-type.graphml").read_text().replace("</graph>", pays))

    again = "import", file, "--format", "graphml"
    approve(project, run_json(project, *again, "--prune", "--source", file.name, "--edge-ids", "trust")["filed"])
    assert properties(project, "edges") == {"e1": {"type": "partial"}, "e2": {"id": "7"}, "ours": {}}
    assert stored(project, "edges")["e1"]["type"] == "OWNS"
    assert run_json(project, *again)["filed"] == []
