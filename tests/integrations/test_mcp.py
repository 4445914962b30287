"""The MCP endpoint, through the official client."""

import re
from pathlib import Path

import pytest

from syncledger import Client
from syncledger.domain import limits
from tests.support.agent import Agent
from tests.support.project import edge, node, pointers


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_an_agent_proposes_and_learns_what_came_of_it(project, mode):
    agent = Agent(project, mode=mode)
    id, properties = "https://example.com/a?b#c/../{d}", {"big": 2**70, "nul": "\x00🙂", "none": None, "x": 0.1}
    evidence = agent.call("add_evidence", content={"quote": None})
    operations = [node(id, "Person", **properties), node("acme"), edge("e", id, "acme")]
    proposal = agent.call("propose", evidence_ids=[evidence["id"]], changes={"graph": operations})
    assert (evidence["content"], proposal) == ({"quote": None}, project.get(f"/proposals/{proposal['id']}"))
    assert agent.call("get_outcome", proposal_id=proposal["id"])["decision"] is None
    agent.call("get_node", "not_found", node_id=id)

    project.approve(proposal)
    outcome = agent.call("get_outcome", proposal_id=proposal["id"])
    assert (outcome["proposal"]["status"], outcome["decision"]["status"]) == ("decided", "applied")
    assert agent.call("get_node", node_id=id)["properties"] == properties
    first = agent.call("list_nodes", limit=1, label=None)
    second = agent.call("list_nodes", cursor=first["next_cursor"])
    assert [each["id"] for each in first["items"] + second["items"]] == ["acme", id]
    assert [each["id"] for each in agent.call("list_edges", node=id)["items"]] == ["e"]
    assert agent.call("list_edges", graph="other")["items"] == []


def test_not_even_an_admin_has_a_tool_that_reviews(project):
    agent = Agent(project, "admin")
    tools = agent.tools()
    assert {tool.name for tool in tools if not tool.annotations.read_only_hint} == {"add_evidence", "propose"}
    assert "no such tool" in str(agent.ask(lambda client: client.call_tool("decide", {})))


def test_an_id_cannot_lead_to_another_route(project):
    agent, proposal = Agent(project), project.proposal()
    project.apply(node("a"), node("a/nodes"), node("a/edges"), node("a/nodes/b"))
    for tail in ("preview", "decision"):
        agent.call("get_outcome", "not_found", proposal_id=f"{proposal['id']}/{tail}")
    for tool in ("list_nodes", "list_edges"):
        agent.call(tool, "not_found", graph="default/nodes/a")
    agent.call("get_node", "not_found", graph="default/nodes/a", node_id="b")
    agent.call("get_node", "not_found", node_id="a\n")


def test_roles_and_validation_are_those_of_rest(project, sign_in):
    sign_in(project, "onlooker", "viewer")
    Agent(project, "onlooker").call("add_evidence", "forbidden", content="x")
    agent = Agent(project)
    body = {"evidence_ids": [project.evidence_id], "changes": {"graph": [{"op": "upsert_node"}]}, "typo": 1}
    assert agent.call("propose", "invalid_request", **body) == project.post("/proposals", body, by="admin", expect=422)
    assert pointers(agent.call("get_node", "invalid_request")) == ["/node_id"]
    assert pointers(agent.call("list_nodes", "invalid_request", limit=1001)) == ["/query/limit"]
    assert pointers(agent.call("list_nodes", "invalid_request", project="other")) == ["/query/project"]


def test_an_idempotency_key_is_shared_with_rest(project):
    filed = project.post("/evidence", {"content": "x"}, by="proposer", headers={"Idempotency-Key": "k"}, expect=201)
    assert Agent(project).call("add_evidence", content="x", idempotency_key="k") == filed
    Agent(project).call("add_evidence", "idempotency_key_reused", content="y", idempotency_key="k")


@pytest.mark.parametrize("key", ["Straße", "由" * 512], ids=["letter", "long"])
def test_any_letters_make_an_idempotency_key_that_all_clients_share(project, http, key):
    filed = Client(project.url, project.keys["proposer"], project.id, http=http).add_evidence("x", idempotency_key=key)
    assert Agent(project).call("add_evidence", content="x", source=None, idempotency_key=key)["id"] == filed["id"]
    # As curl sends it, and as a browser does if it can.
    for header in filter(None, (key.encode(), key.encode("latin-1", "ignore"))):
        sent = {"by": "proposer", "headers": {"Idempotency-Key": header}, "expect": 201}
        assert project.post("/evidence", {"content": "x", "source": None}, **sent)["id"] == filed["id"]


@pytest.mark.parametrize("key", ["a\nb", "ß\nb", "ß" * 513], ids=["control", "letter and control", "long"])
def test_a_bad_idempotency_key_is_refused(project, key):
    Agent(project).call("add_evidence", "invalid_request", content="x", idempotency_key=key)


def test_an_outage_is_a_tool_s_error(stack, project):
    stack.proxies["graph"].cut()
    Agent(project).call("list_nodes", "authority_unavailable")


def test_the_endpoint_is_guarded_like_any_route(new_project, http):
    ours, theirs = Agent(new_project()), Agent(new_project())
    headers = ours.headers | {"Content-Type": "application/json"}
    answers = [
        http.post(ours.url, json={}),
        http.post(theirs.url, json={}, headers=headers),
        http.get(ours.url, headers=headers),
        http.post(ours.url, content=b" " * (limits.BODY_BYTES + 1), headers=headers),
        http.post(ours.url, content=b'{"params": NaN}', headers=headers),
        http.post(ours.url, json={}, headers=headers),
    ]
    assert [answer.status_code for answer in answers] == [401, 404, 405, 413, 422, 400]
    assert ours.call("add_evidence", content="x" * (limits.BODY_BYTES // 2))["id"]


def test_the_how_to_does_what_it_says(project, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs" / "mcp.md").read_text()
    (script,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    monkeypatch.setenv("SYNCLEDGER_KEY", project.keys["proposer"])
    exec(script.replace("http://127.0.0.1:8000/v1/projects/acme", f"{project.url}/v1/projects/{project.id}"), {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"# => (.*)", script)
