"""Every route, of the API, the console, MCP and metrics, against every caller."""

import json
import re
from contextlib import ExitStack

import pytest

from syncledger.console import actions, inbox
from syncledger.console import panel as panels
from syncledger.domain.decisions import ROLES_FOR
from tests.console.visitors import Visitor, panel
from tests.support.contract import DESCRIPTION
from tests.support.excess import ID
from tests.support.project import ROLES, Project, edge, new_http, node, review_of
from tests.support.stack import Stack
from tests.support.uploads import Upload

OPERATIONS = {
    operation["operationId"]: (method.upper(), path, operation)
    for path, operations in DESCRIPTION["paths"].items()
    for method, operation in operations.items()
    if path.startswith("/v1")
}
# Besides these, an admin may do everything in the project, and every role may read.
ALLOWED = {
    "proposer": "add_evidence file_memory file_proposal refresh_proposals",
    "reviewer": "decide_proposal decide_proposals withdraw_evidence retry_decision refresh_proposal withdraw_proposal "
    "refresh_proposals",
    "operator": "retry_decision reconcile_decision cancel_decision compensate_decision archive_memory "
    "recover_project recover_projects audit_project acknowledge_decisions refresh_proposals",
}
ADMIN_READS = {"list_keys", "list_members"}


@pytest.fixture(scope="module")
def stack():
    """Its own, as these tests make projects and keys of all kinds."""
    with Stack({"MCP": "true"}) as stack:
        yield stack


@pytest.fixture(scope="module")
def shared_project(stack):
    with new_http() as http:
        yield Project(stack, http)


def may(role, name):
    if "instance_key" in name or name == "apply_proposal":
        return False
    reads = OPERATIONS[name][0] == "GET" and name not in ADMIN_READS
    return role == "admin" or reads or name in ALLOWED.get(role, "").split()


def example_of(operation):
    schema = json.dumps(operation.get("requestBody", {}))
    named = re.search(r"schemas/(\w+Body)", schema)
    return named and DESCRIPTION["components"]["schemas"][named[1]]["examples"][0]


def with_outsiders(project, new_project):
    """Adds another project's admin and the key `revoked`. Returns the call that revokes it."""
    project.keys["stranger"] = new_project().keys["admin"]
    minted = project.post("/keys", {"subject": "gone", "roles": ["admin"]}, by="admin", expect=201)
    project.keys["revoked"] = minted["key"]
    return lambda: project.call("DELETE", f"/keys/{minted['id']}", by="admin")


@pytest.mark.parametrize("name", OPERATIONS)
def test_each_route_admits_only_its_roles(new_project, name):
    project, (method, path, operation) = new_project(), OPERATIONS[name]
    with_outsiders(project, new_project)()
    ids = {"project": project.id, "proposal_id": project.proposal(by="instance")["id"], "subject": "oidc:x"}
    address = re.sub(r"\{(\w+)\}", lambda found: ids.get(found[1], "00000000-0000-7000-8000-000000000000"), path)

    def answer(by):
        return project.request(method, address, example_of(operation), by=by)

    assert (answer(None).status_code, answer("revoked").status_code) == (401, 401)
    if "{project}" in path:
        assert answer("stranger").status_code == 404
        assert "no such project" in answer("stranger").text
    else:
        assert project.id not in answer("stranger").text
    assert {role: answer(role).status_code != 403 for role in ROLES} == {role: may(role, name) for role in ROLES}


@pytest.mark.parametrize("name", [name for name, (method, *_) in OPERATIONS.items() if method != "GET"])
def test_a_body_is_not_read_from_someone_without_the_role(shared_project, name):
    project, (method, path, _) = shared_project, OPERATIONS[name]
    address = re.sub(r"\{\w+\}", ID, path.replace("{project}", project.id))
    # Who may amend a proposal depends on the proposal, and every role gets the same answer from `apply`.
    roles = ["viewer"] if name in ("refresh_proposal", "withdraw_proposal", "apply_proposal") else ROLES
    for role in (each for each in roles if not may(each, name)):
        with Upload(project.url, address, bearer(project, role), 4_000_000, method) as upload:
            assert upload.status() == 403, role


def test_a_viewer_sends_no_large_tool_call(project):
    with Upload(project.url, f"/v1/projects/{project.id}/mcp", bearer(project, "viewer"), 4_000_000) as upload:
        assert upload.status() == 403


def bearer(project, by):
    return {"Authorization": f"Bearer {project.keys[by]}"} if by else {}


def test_metrics_need_a_key_for_all_projects(project, new_project):
    with_outsiders(project, new_project)()
    minted = project.post("/v1/keys", {"subject": "prometheus", "roles": ["viewer"]}, by="instance", expect=201)
    project.keys["everywhere"] = minted["key"]
    expected = {None: 401, "revoked": 401, "everywhere": 200, "instance": 200} | dict.fromkeys(
        [*ROLES, "stranger"], 403
    )
    address = f"{project.url}/metrics"
    assert {by: project.http.get(address, headers=bearer(project, by)).status_code for by in expected} == expected


def test_each_tool_admits_only_its_roles(project, new_project):
    with_outsiders(project, new_project)()

    def ask(by, method, **params):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        headers = bearer(project, by) | {"Accept": "application/json, text/event-stream"}
        return project.http.post(f"{project.url}/v1/projects/{project.id}/mcp", json=message, headers=headers)

    project.apply(node("n"), edge("e", "n", "n"))
    known = {"content": "A note.", "node_id": "n", "edge_id": "e", "proposal_id": project.proposal()["id"]}
    known |= {"evidence_ids": [project.evidence_id], "changes": {"graph": [node("other")]}}
    tools = ask("viewer", "tools/list").json()["result"]["tools"]
    assert tools
    for tool in tools:
        arguments = {name: known[name] for name in tool["inputSchema"]["required"]}
        answers = {
            by: ask(by, "tools/call", name=tool["name"], arguments=arguments)
            for by in (None, "revoked", "stranger", *ROLES)
        }
        assert [answers[by].status_code for by in (None, "revoked", "stranger")] == [401, 401, 404]
        codes = {role: json.loads(answers[role].json()["result"]["content"][0]["text"]).get("code") for role in ROLES}
        allowed = ROLES if tool["name"].startswith(("get_", "list_")) else ("proposer", "admin")
        assert codes == {role: None if role in allowed else "forbidden" for role in ROLES}, tool["name"]


# The operation whose roles each of the panel's buttons needs.
BUTTONS = {
    "review": "decide_proposal",
    "refresh": "refresh_proposal",
    "withdraw": "withdraw_proposal",
    **{action: f"{action}_decision" for action in ROLES_FOR if action != "refresh"},
}


@pytest.fixture
def visitors(project, new_project):
    revoke = with_outsiders(project, new_project)
    with ExitStack() as stack:
        visitors = {by: stack.enter_context(Visitor(project.url)) for by in (None, "revoked", "stranger", *ROLES)}
        for by in filter(None, visitors):
            assert visitors[by].sign_in(project.keys[by]).status_code == 303
        revoke()
        yield visitors


def assert_kept_out(project, answers, path):
    for by in (None, "revoked"):
        assert answers[by].headers.get("location", "").startswith("/console/sign-in"), (by, path)
    assert project.id not in answers["stranger"].text + answers["stranger"].headers.get("location", ""), path


def console_routes(method):
    described = [route for group in (inbox, panels, actions) for route in group.routes.routes]
    return [route.path for route in described if method in route.methods]


def test_each_page_is_for_the_projects_members(project, visitors):
    proposal = project.proposal()
    ids = {"project": project.id, "proposal_id": proposal["id"], "decision_id": project.approve(proposal)["id"]}
    ids |= {"evidence_id": project.evidence_id, "authority": "graph", "action": "retry"}
    for path in console_routes("GET"):
        address = path.format(**ids) + f"?id={proposal['id']}" * path.endswith("/find")
        answers = {by: each.get(address, follow_redirects=by in (*ROLES, "stranger")) for by, each in visitors.items()}
        assert_kept_out(project, answers, path)
        assert answers["stranger"].status_code == 404 or "{project}" not in path, path
        assert {answers[role].status_code for role in ROLES} == {200}, path


def test_each_form_admits_only_its_roles(project, visitors):
    assert len(console_routes("POST")) == 3, "a new form needs its place below"
    proposal = project.propose(node("a", x=1), by="instance")
    project.apply(node("a", x=2))
    project.approve(proposal, expect=412)  # stale, or only its author could refresh it
    forms = {f"{panel(project, proposal)}/{action}": (name, review_of(proposal)) for action, name in BUTTONS.items()}
    forms["/console/recoveries"] = "recover_projects", {"project": project.id}
    forms["/console/repairs"] = "audit_project", {"project": project.id}
    for path, (name, fields) in forms.items():
        fields = fields if name in ("decide_proposal", "recover_projects", "audit_project") else {"reason": "Why not."}
        answers = {by: each.submit(path, **fields) for by, each in visitors.items()}
        assert_kept_out(project, answers, path)
        assert answers["stranger"].status_code in (403, 404), path
        admitted = {role: answers[role].status_code != 403 for role in ROLES}
        assert admitted == {role: may(role, name) for role in ROLES}, path
