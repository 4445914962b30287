"""The tools' schemas, through the converters of the main model SDKs. No model is called."""

import json
from copy import deepcopy

import pytest
from anthropic import transform_schema
from google.genai._mcp_utils import mcp_to_gemini_tool
from jsonschema import Draft202012Validator
from openai.lib._pydantic import _ensure_strict_json_schema

from tests.support.agent import Agent
from tests.support.project import delete, edge, memory, merge, node


@pytest.fixture
def tools(project):
    return {tool.name: tool for tool in Agent(project).tools()}


def strict_for_openai(schema):
    schema = deepcopy(schema)
    return _ensure_strict_json_schema(schema, path=(), root=schema)


def test_each_sdk_keeps_every_argument_of_every_tool(tools):
    for tool in tools.values():
        schema = tool.input_schema
        [google] = mcp_to_gemini_tool(tool).function_declarations
        converted = google.parameters.properties, transform_schema(schema)["properties"]
        for each in (*converted, strict_for_openai(schema)["properties"]):
            assert list(each) == list(schema["properties"])
        assert [
            word for word in ("$ref", "$defs", "oneOf", "allOf", "const") if f'"{word}"' in json.dumps(schema)
        ] == []


def test_google_s_sdk_keeps_the_operations(tools):
    [propose] = mcp_to_gemini_tool(tools["propose"]).function_declarations
    operation = propose.parameters.properties["changes"].properties["graph"].items
    assert {"merge_edge", "delete_node"} < set(operation.properties["op"].enum)
    assert "upsert_edge needs id, source, target, type" in operation.description


def test_the_schema_allows_what_the_route_does(project, tools):
    graph = [node("a", nested={"x": [[None]]}), merge("a", unset=["x"]), edge("e", "a", "a"), delete("edge", "e")]
    changes = {"graph": graph, "foundation": [memory("create", "m", content={"a": [1]})], "search": [1]}
    propose = Draft202012Validator(tools["propose"].input_schema)
    propose.validate({"evidence_ids": [project.evidence_id], "changes": changes, "idempotency_key": "k"})
    assert not propose.is_valid({"evidence_ids": ["e"], "changes": {"graph": [{"op": "drop", "id": "a"}]}})
    assert [tools[name].input_schema["required"] for name in ("get_node", "list_nodes")] == [["node_id"], []]


def test_a_model_in_strict_mode_can_still_write_properties(project, tools):
    operation = {"op": "merge_node", "id": "ada", "labels": [], "properties": '{"age": 36}', "unset": []}
    arguments = {
        **dict.fromkeys(tools["propose"].input_schema["properties"], ""),
        "evidence_ids": [project.evidence_id],
        "changes": {"graph": [operation | {"source": "", "target": "", "type": ""}], "foundation": []},
    }
    for convert in (strict_for_openai, transform_schema):
        Draft202012Validator(convert(tools["propose"].input_schema)).validate(arguments)
    project.approve(Agent(project).call("propose", **arguments))
    assert project.get("/graphs/default/nodes/ada")["properties"] == {"age": 36}
