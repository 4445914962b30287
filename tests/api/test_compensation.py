from tests.support.project import delete, edge, memory, merge, node


def graph_of(project):
    elements = project.everything("/graphs/default/nodes") + project.everything("/graphs/default/edges")
    return [each | {"decision_id": None} for each in elements]


def compensation(project, decision, **options):
    return project.act("compensate", decision, by="operator", **{"expect": 201} | options)


def test_compensating_is_a_new_proposal_that_puts_things_back(project):
    project.apply(
        node("a", x=1, y=1), node("b", "B"), node("c"), edge("bc", "b", "c"), memory("create", "old", content=1)
    )
    before = graph_of(project)
    decision = project.apply(
        *(merge("a", unset=["y"], x=2, z=3), merge("b", "More"), delete("edge", "bc"), delete("node", "c")),
        *(node("d"), edge("ad", "a", "d"), memory("activate", project.candidate("new")), memory("archive", "old")),
    )
    after = graph_of(project)

    proposal = compensation(project, decision)
    assert (proposal["compensates"], proposal["author"], graph_of(project)) == (decision["id"], "operator", after)
    project.approve(proposal)
    assert graph_of(project) == before
    assert [project.memory(id)["state"] for id in ("new", "old")] == ["archived", "active"]
    assert project.decision(decision)["status"] == "applied"


def test_it_spares_later_work_on_other_properties(project):
    project.apply(node("a", x=1))
    decision = project.apply(merge("a", x=2))
    project.apply(merge("a", y=1))
    project.approve(compensation(project, decision))
    assert project.node("a")["properties"] == {"x": 1, "y": 1}


def test_it_is_stale_if_later_work_built_on_the_original(project):
    changed, linked = project.apply(node("a")), project.apply(node("b"))
    project.apply(merge("a", x=1), edge("e", "b", "b"))
    for decision in (changed, linked):
        project.approve(compensation(project, decision), expect="graph_baseline_changed")


def test_only_what_really_committed_is_inverted(project):
    proposal = project.proposal()
    project.register(active=False)
    decision = project.approve(proposal, expect=202)
    compensation(project, decision, expect="not_compensable")
    assert project.act("cancel", decision)["next_actions"] == ["compensate"]
    assert list(compensation(project, decision)["changes"]) == ["graph"]


def test_withdrawn_evidence_does_not_stand_in_its_way(project):
    decision = project.apply(node("a"))
    project.post(f"/evidence/{project.evidence_id}/withdraw", {"reason": "Forged."}, by="reviewer")
    first, again = (compensation(project, decision, headers={"Idempotency-Key": "k"}) for _ in range(2))
    assert (first, len(project.ids("/evidence"))) == (again, 2)
    project.approve(first)
    project.node("a", expect=404)


def test_what_changed_nothing_cannot_be_compensated(project):
    project.apply(node("a"))
    for decision in (project.apply(node("a")), project.reject(project.proposal())):
        compensation(project, decision, expect="not_compensable")


def test_it_does_not_undo_later_work_on_a_memory(project):
    project.apply(memory("create", "m", content=1))
    decision = project.apply(memory("archive", "m"))
    project.apply(memory("restore", "m"))
    project.archive("m")
    assert project.approve(compensation(project, decision), expect=202)["reason"] == "resource_compare_and_set_failed"
    assert project.memory("m")["state"] == "archived"
