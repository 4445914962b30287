"""A refresh is advised only where it would help."""

import pytest

from tests.support.project import delete, edge, merge, node


@pytest.fixture
def project(project):
    project.apply(node("a", x=1), node("b"), node("lone"), *(edge(f"e{n:02}", "a", "b") for n in range(12)))
    return project


def refusal(project, proposal):
    problem = project.approve(proposal, expect="graph_baseline_changed")
    return problem["detail"], project.decision({"id": problem["decision_id"]})["next_actions"]


def test_a_node_with_edges_is_refused_with_their_names(project):
    detail, actions = refusal(project, project.propose(delete("node", "a"), delete("edge", "e00")))
    assert [n for n in range(12) if f"'e{n:02}'" in detail] == list(range(1, 11))
    assert ("deletes its edges too" in detail, "refresh" in detail.lower(), actions) == (True, False, ["cancel"])


@pytest.mark.parametrize(
    ("filed", "meanwhile", "helps"),
    [
        ([merge("a", x=2)], [merge("a", x=3)], True),
        ([merge("a", x=2), delete("node", "b")], [merge("a", x=3)], False),
        ([edge("e", "a", "lone")], [delete("node", "lone")], False),
        ([edge("e00", "a", "b") | {"op": "merge_edge"}], [edge("e00", "b", "a")], False),
    ],
)
def test_a_refresh_is_advised_if_it_mends_every_objection(project, filed, meanwhile, helps):
    proposal = project.propose(*filed)
    project.apply(*meanwhile)
    assert all(each["refreshable"] for each in project.get(f"/proposals/{proposal['id']}/preview")["stale"]) == helps
    detail, actions = refusal(project, proposal)
    assert ("refresh" in detail.lower(), "refresh" in actions) == (helps, helps)
