from tests.support.streams import writing_events


def test_the_trail_tells_what_happened_and_who_did_it(project):
    start = project.get("/events")["next_cursor"]
    decision = project.approve(project.proposal())
    events = project.everything("/events", cursor=start, limit=2)
    told = [(each["type"], each["by"]) for each in events]
    assert told == [("proposal.filed", "proposer"), ("decision.frozen", "reviewer"), ("decision.updated", "reviewer")]
    assert events[-1]["data"].items() >= {"decision_id": decision["id"], "status": "applied"}.items()
    assert project.get("/events", cursor=events[-1]["id"]) == {"items": [], "next_cursor": events[-1]["id"]}


def test_a_reader_gets_an_event_that_commits_after_a_later_one(project):
    cursor = project.get("/events")["next_cursor"]
    with writing_events(project, "slow"):
        project.proposal()
        first = project.get("/events", cursor=cursor)
    second = project.get("/events", cursor=first["next_cursor"])
    assert [each["by"] for each in first["items"] + second["items"]] == ["proposer", "slow"]
