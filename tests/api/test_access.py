"""Keys, roles, projects and their policy."""

from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from tests.support.project import pointers
from tests.support.waiting import eventually


@pytest.mark.parametrize("authorization", [None, "Bearer", "Bearer nonsense", "Basic YWRtaW46YWRtaW4=", b"Bearer \xff"])
def test_there_is_no_anonymous_mode(project, authorization):
    response = project.request("GET", "", by=None, headers={"Authorization": authorization} if authorization else {})
    assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")


def test_a_project_without_a_role_does_not_exist(new_project):
    ours, theirs = new_project(), new_project()
    decision = theirs.approve(theirs.proposal())
    foreign, missing = (ours.get(f"/v1/projects/{id}", by="admin", expect=404) for id in (theirs.id, "missing"))
    assert foreign == missing
    ours.get(f"/decisions/{decision['id']}", expect=404)
    ours.proposal(evidence_ids=[theirs.evidence_id], expect=422)
    ours.put("/v1/projects/brand-new", {}, expect=404)
    assert ours.ids("/v1/projects") == [ours.id]
    assert ours.get("/v1/me", by="operator")["roles"] == {ours.id: ["operator"]}


def test_keys_are_stored_as_digests_and_shown_once(project):
    with psycopg.connect(project.stack.store_urls["ledger"]) as ledger:
        stored = str(ledger.execute("SELECT api_keys::text FROM ledger.api_keys").fetchall())
    shown = str(project.everything("/keys", by="admin") + project.everything("/events"))
    assert [key for key in project.keys.values() if key in stored + shown] == []


def test_a_revoked_key_stops_working_at_once(project):
    id = project.get("/v1/me")["credential_id"]
    assert project.call("DELETE", f"/keys/{id}", by="admin")["revoked_at"]
    project.get("", expect="unauthenticated")


def test_a_key_expires(project):
    body = {
        "subject": "temp",
        "roles": ["viewer"],
        "expires_at": (datetime.now(UTC) + timedelta(seconds=2)).isoformat(),
    }
    project.keys["temp"] = project.post("/keys", body, by="admin", expect=201)["key"]
    eventually(lambda: project.request("GET", "", by="temp").status_code == 401)
    assert pointers(project.post("/keys", body, by="admin", expect=422)) == ["/expires_at"]


def test_no_key_may_pose_as_single_sign_on(project):
    assert pointers(project.post("/keys", {"subject": "oidc:x", "roles": ["viewer"]}, by="admin", expect=422)) == [
        "/subject"
    ]


def test_an_instance_key_holds_its_roles_in_every_project(new_project):
    first, second = new_project(), new_project()
    body = {"subject": "on-call", "roles": ["operator"]}
    first.post("/v1/keys", body, by="admin", expect="forbidden")
    first.keys["on-call"] = first.post("/v1/keys", body, by="instance", expect=201)["key"]
    assert {first.id, second.id} <= set(first.ids("/v1/projects", by="on-call"))
    first.put("/v1/projects/brand-new", {}, by="on-call", expect="forbidden")


def test_each_change_of_policy_is_a_revision(project):
    assert project.get("")["policy"] == {
        "mode": "direct",
        "recovery": "manual",
        "baseline": "elements",
        "allow_self_review": False,
    }
    project.put("", {"policy": {"baseline": "graph"}})
    changed = [project.put("", {"policy": {"recovery": "automatic"}}) for _ in range(2)]
    assert [(each["policy_revision"], each["policy"]["baseline"]) for each in changed] == [(3, "graph")] * 2
    assert [each["policy"]["recovery"] for each in project.everything("/policy-revisions")] == [
        "manual",
        "manual",
        "automatic",
    ]
    assert pointers(project.put("", {"authorities": ["graph", "search"]}, expect=422)) == ["/authorities/1"]


def test_other_scopes_are_registered_and_a_revocation_stays(new_project):
    project = new_project(scopes=["a", "b"])
    assert project.get("/registration") == {"active": True, "scopes": ["a", "b"]}
    project.register(active=False, scopes=["a"])
    assert project.put("", {"scopes": ["c"]})["scopes"] == ["c"]
    assert project.put("", {})["scopes"] == ["c"]
    assert project.get("/registration") == {"active": False, "scopes": ["c"]}
