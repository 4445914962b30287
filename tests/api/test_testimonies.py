"""What each store shows of one decision."""

from tests.support.project import delete, edge, memory, merge, node, record


def heard(project, decision, authority, **options):
    return project.get(f"/decisions/{decision['id']}/testimonies/{authority}", **options)


def traces(project, decision, authority):
    found = heard(project, decision, authority)["post_state"]["traces"]
    assert [each for each in found if (each["intended"], each["latest"]) != (each["written"], each["present"])] == []
    return {each["resource"].removeprefix("graphs/default/"): each for each in found}


def test_the_graph_shows_what_a_decision_wrote_whatever_came_later(project):
    project.apply(node("merged", x=1), node("same", x="\0é"), node("same too"), node("gone"))
    decision = project.apply(
        merge("merged", y=2.5),
        node("same", x="\0é"),
        node("same too"),
        delete("node", "gone"),
        edge("e", "same", "same"),
    )
    project.apply(node("merged", z=3), node("same", x=2), node("gone"), delete("edge", "e"))

    found = traces(project, decision, "graph")
    assert {name: (each["version"], each["written"] == each["present"]) for name, each in found.items()} == {
        "timeline": (2, False),
        "nodes/merged": (2, False),
        "nodes/same": (None, False),
        "nodes/same too": (None, True),
        "nodes/gone": (2, False),
        "edges/e": (2, False),
    }


def test_foundation_shows_each_transition_of_a_decision(project):
    id = project.candidate()
    decision = project.apply(memory("activate", id), memory("archive", id), memory("create", "new", content="x"))
    project.archive("new")

    found = traces(project, decision, "foundation")
    assert (found[f"memories/{id}"]["written"], found[f"memories/{id}"]["version"]) == ("active, archived", 3)
    assert (found["memories/new"]["written"], found["memories/new"]["present"].split()[0]) == ("active", "archived")


def test_a_refusal_shows_as_a_fence_and_asking_changes_nothing(project):
    project.register(active=False)
    decision = project.approve(project.proposal(), expect=202)
    fences = project.stores().fences
    graph, foundation = (heard(project, decision, name) for name in ("graph", "foundation"))

    assert [each["receipt"] for each in graph["held"]] == [None, record(decision, "graph")["receipt"], None]
    assert [(each["fence"], each["receipt"]) for each in foundation["held"]] == [(0, None), (1, None), (0, None)]
    assert foundation["post_state"] == {"traces": [], "lease": None}
    assert project.stores().fences == fences
    # The Graph shares the ledger's database.
    assert project.get(f"/decisions/{decision['id']}/ledger-entry")["instance"] == graph["instance"]
    assert graph["instance"] != foundation["instance"]


def test_only_an_authority_with_a_change_is_asked_and_only_within_the_project(project, new_project):
    decision = project.apply(node("a"))
    heard(project, decision, "foundation", expect="not_found")
    other = new_project()
    heard(other, decision, "graph", expect="not_found")
    other.get(f"/decisions/{decision['id']}/ledger-entry", expect="not_found")
