from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from tests.support.project import pointers
from tests.support.waiting import eventually


def test_a_member_reviews_under_their_own_name(new_project, sign_in):
    project, other, foreign = new_project(), new_project(), new_project()
    sign_in(project, "rita", "reviewer")
    sign_in(other, "rita", "viewer")
    assert project.get("/v1/me", by="rita")["roles"] == {project.id: ["reviewer"], other.id: ["viewer"]}
    assert project.approve(project.proposal(), by="rita")["frozen"]["reviewer"] == "oidc:rita"
    project.proposal(by="rita", expect="forbidden")
    project.get(f"/v1/projects/{foreign.id}", by="rita", expect=404)


def test_signing_in_alone_shows_nothing(project, issuer):
    project.keys["stranger"] = issuer.token("stranger")
    assert project.ids("/v1/projects", by="stranger") == []
    project.get("", by="stranger", expect=404)
    project.get("/v1/authorities", by="stranger", expect="forbidden")
    project.post("/v1/recoveries", by="stranger", expect="forbidden")


def test_each_change_of_a_member_is_an_event(project):
    subject = "oidc:https://id.example.com/u/1"
    path, start = f"/members/{quote(subject, safe='')}", project.get("/events")["next_cursor"]
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda _: project.request("PUT", path, {"roles": ["viewer"]}, by="admin"), range(4))
    assert sorted(answer.status_code for answer in answers) == [200, 200, 200, 201]
    changed = project.put(path, {"roles": ["reviewer", "operator", "reviewer"]})
    assert project.everything("/members", by="admin") == [changed]
    assert project.call("DELETE", path, by="admin") == changed
    project.call("DELETE", path, by="admin", expect=404)
    assert [(each["type"], each["data"]) for each in project.everything("/events", cursor=start)] == [
        ("member.added", {"subject": subject, "roles": ["viewer"]}),
        ("member.updated", {"subject": subject, "roles": ["operator", "reviewer"]}),
        ("member.removed", {"subject": subject}),
    ]


def test_a_removed_member_loses_access_in_every_replica(project, sign_in, replica):
    url = replica().url
    sign_in(project, "leaver", "viewer")
    assert [project.request("GET", "", by="leaver", url=each).status_code for each in (None, url)] == [200, 200]
    project.call("DELETE", "/members/oidc:leaver", by="admin")
    project.get("", by="leaver", expect=404)
    eventually(lambda: project.request("GET", "", by="leaver", url=url).status_code == 404)


def test_only_an_admin_manages_members(project):
    project.put("/members/oidc:x", {"roles": ["admin"]}, by="operator", expect="forbidden")
    project.call("DELETE", "/members/oidc:x", by="operator", expect="forbidden")
    project.get("/members", by="operator", expect="forbidden")


@pytest.mark.parametrize(
    ("subject", "roles", "pointer"),
    [
        *((subject, ["viewer"], "/path/subject") for subject in ("ada", "oidc:", "oidc:%00", "")),
        ("oidc:x", [], "/roles"),
        ("oidc:x", ["boss"], "/roles/0"),
    ],
)
def test_a_bad_member_is_refused(project, subject, roles, pointer):
    assert pointers(project.put(f"/members/{subject}", {"roles": roles}, expect=422)) == [pointer]
