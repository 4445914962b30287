"""Arguments as hosts and models really send them."""

import json

import pytest

from syncledger.api.mcp.arguments import JSON_TEXT_LENGTH
from tests.support.agent import Agent
from tests.support.project import Project, memory, node, pointers
from tests.support.remote import THREE

# None of these may be taken for JSON, or for unset.
OURS = {"text": '{"a": 1}', "list": "[1]", "blank": "", "none": None, "empty": [], "word": "null", "big": 2**70}
ADA = node("42", "Person", **OURS)
SPELLINGS = {
    "all as text": json.dumps({"graph": [ADA]}),
    "the list as text": {"graph": json.dumps([ADA])},
    "an operation as text": {"graph": [json.dumps(ADA)]},
    "fields as text": {"graph": [ADA | {"labels": '["Person"]', "properties": json.dumps(OURS)}]},
    "one for a list": {"graph": ADA | {"labels": "Person"}},
    "a number for an id": {"graph": [ADA | {"id": 42.0}]},
    "every field filled in": {"graph": [ADA | {"source": "", "type": None, "unset": []}], "foundation": None},
}


def test_changes_mean_the_same_however_they_are_spelled(project):
    agent = Agent(project)
    expected = project.propose(ADA)["change_fingerprints"]
    for spelling, changes in SPELLINGS.items():
        filed = agent.call("propose", evidence_ids=[project.evidence_id], changes=changes)
        assert filed["change_fingerprints"] == expected, spelling


@pytest.mark.parametrize("unset", [None, "", []], ids=repr)
def test_an_empty_argument_is_unset(project, unset):
    agent = Agent(project)
    optional = dict.fromkeys(("title", "graph", "scope", "ordering_keys", "idempotency_key"), unset)
    filed = agent.call("propose", evidence_ids=project.evidence_id, changes={"graph": [node("a")]}, **optional)
    assert (filed["graph"], filed["scope"], filed["evidence_ids"]) == ("default", "default", [project.evidence_id])
    project.approve(filed)
    assert agent.call("list_nodes", **dict.fromkeys(("graph", "label", "limit", "cursor", "order"), unset))["items"]
    assert agent.call("get_node", node_id="a", graph=unset, property=unset, part=unset)["id"] == "a"
    assert pointers(agent.call("get_node", "invalid_request", node_id=unset)) == ["/node_id"]


def test_content_is_kept_as_it_was_sent(project):
    agent = Agent(project)
    changes = {"foundation": [memory("create", name, content=value) for name, value in OURS.items()]}
    filed = agent.call("propose", evidence_ids=json.dumps([project.evidence_id]), changes=changes)
    assert {each["memory_id"]: each["content"] for each in filed["changes"]["foundation"]} == OURS
    evidence = agent.call("add_evidence", content='{"a": 1}', source="[1]")
    assert (evidence["content"], evidence["source"]) == ('{"a": 1}', "[1]")


def test_a_further_authority_s_change_may_be_text(http_stack, http):
    replica = http_stack.add_replica(MCP="true")
    project = Project(http_stack, http, url=replica.handle.url, authorities=THREE)
    filed = Agent(project).call("propose", evidence_ids=[project.evidence_id], changes={"search": json.dumps(OURS)})
    http_stack.remove_replica(replica)
    assert filed["changes"] == {"search": OURS}


def test_a_filter_is_understood_or_says_why_not(project):
    project.apply(node("a", "Person"), node("b", "Person"), node("c", "Company"))
    agent = Agent(project)
    for limit in (1, 1.0, "1"):
        assert [each["id"] for each in agent.call("list_nodes", label=["Person"], limit=limit)["items"]] == ["a"]
    for label in (["Person", "Company"], {"name": "Person"}, True, 1.5):
        assert pointers(agent.call("list_nodes", "invalid_request", label=label)) == ["/label"]
    assert "one exact value" in agent.call("list_nodes", label='["Person"]')["note"]


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("{'a': 1}", "Not JSON"),
        ('{"a": NaN}', "not finite"),
        ('{"a": 1, "a": 2}', "twice"),
        ('{"a": 1}, "b": 2', "more than one value"),
        ('{"a": "\\ud800"}', "surrogate"),
        ("[" * 5_000 + "]" * 5_000, "nest"),
        (json.dumps({"a": "x" * JSON_TEXT_LENGTH}), "Send it unquoted"),
    ],
    ids=range(7),
)
def test_json_in_a_string_is_read_as_strictly_as_a_body(project, text, told):
    changes = {"graph": [node("a") | {"properties": text}]}
    refusal = Agent(project).call("propose", "invalid_request", evidence_ids=[project.evidence_id], changes=changes)
    assert (pointers(refusal), told in refusal["errors"][0]["detail"]) == (["/changes/graph/0/properties"], True)


def test_a_field_that_means_something_is_never_dropped(project):
    changes = {"graph": [{"op": "delete_node", "id": "a", "labels": ["Person"]}]}
    refusal = Agent(project).call("propose", "invalid_request", evidence_ids=[project.evidence_id], changes=changes)
    assert pointers(refusal) == ["/changes/graph/0/labels"]


@pytest.mark.parametrize("accept", ["application/json", "*/*"])
def test_a_host_may_pass_on_all_arguments_as_text(project, http, accept):
    agent, params = Agent(project), {"name": "add_evidence", "arguments": '{"content": "x"}'}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    answer = http.post(agent.url, json=message, headers=agent.headers | {"Accept": accept})
    assert json.loads(answer.json()["result"]["content"][0]["text"])["content"] == "x"
