"""Refreshing and acknowledging many stale decisions at once."""

from tests.commands.terminal import run
from tests.support.excess import ID
from tests.support.project import merge


def stale_ones(project, count):
    proposals = [project.propose(merge(f"n{n}", x=1)) for n in range(count)]
    project.apply(*(merge(f"n{n}", x=2) for n in range(count)))
    return proposals, [each["problem"]["decision_id"] for each in project.approve_all(proposals)]


def codes(answer):
    return [each["problem"]["code"] if "problem" in each else each["http_status"] for each in answer["items"]]


def test_each_refresh_gets_the_answer_that_it_would_have_got_alone(project):
    proposals, _ = stale_ones(project, 2)
    applied = project.approve(project.proposal())["frozen"]["proposal_id"]
    ids = [proposals[0]["id"], ID, applied, proposals[1]["id"]]
    answer = project.post("/refreshes", {"proposal_ids": ids}, by="reviewer")

    assert codes(answer) == [201, "not_found", "forbidden", 201]
    assert project.ids("/decisions", needs_attention=True) == []
    fresh = [each["proposal"] for each in answer["items"] if "proposal" in each]
    assert [each["decision"]["status"] for each in project.approve_all(fresh)] == ["applied"] * 2


def test_acknowledging_stops_nothing(project):
    _, stale = stale_ones(project, 2)
    project.register(active=False)
    owed = project.approve(project.proposal(), expect=202)["id"]
    answer = project.post("/acknowledgements", {"decision_ids": [*stale, owed, ID], "reason": "Seen."}, by="operator")

    assert codes(answer) == [200, 200, "not_acknowledgeable", "not_found"]
    assert project.ids("/decisions", needs_attention=True) == [owed]


def test_the_commands_find_what_is_stale(project):
    stale_ones(project, 2)
    assert run(project, "proposals", "refresh", "--stale", by="reviewer").stdout.split() == project.ids(
        "/proposals", status="open"
    )
    project.apply(merge("n0", x=3))
    project.approve_all(project.everything("/proposals", status="open"))
    waiting = project.ids("/decisions", needs_attention=True)

    assert run(project, "decisions", "acknowledge", "--stale", "--reason", "Seen.").stdout.split() == waiting != []
    assert "no such decision" in run(project, "decisions", "acknowledge", ID, "--reason", "Seen.", exit=3).stderr
