"""Users' values come back exactly, and bad input is named and changes nothing."""

import json
import random
import socket
from urllib.parse import urlsplit

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.project import edge, memory, node, pointers

JSON = {"Content-Type": "application/json"}
AWKWARD = {
    "z": "first, though it sorts last",
    "text": "nul \0, 😀, 漢字, עברית, \\u0000, \"'; DROP TABLE x; --",
    "nul \0 key": None,
    "integers": [2**53 + 1, 2**63 - 1, 2**63, -(2**63), 10**40],
    "floats": [-0.0, 1e20, 5e-324, 1.7976931348623157e308, 1.0],
    "nested": {"b": [[], {}], "a": True},
    "embedding": [random.Random(n).gauss(0, 1) for n in range(1536)],
}
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    max_leaves=12,
)


def exactly(value):
    """Unlike ==, this tells 1 from 1.0 and True, and 0.0 from -0.0."""
    return json.dumps(value, sort_keys=True)


def round_trip(project, id, value):
    evidence = project.post("/evidence", {"content": value}, by="proposer", expect=201)
    project.candidate(f"{id}c", content=value)
    project.apply(node(id, value=value), memory("create", id, content=value), memory("activate", f"{id}c"))
    stored = project.get(f"/evidence/{evidence['id']}"), project.memory(id), project.memory(f"{id}c")
    return [project.node(id)["properties"]["value"], *(each["content"] for each in stored)]


def test_awkward_values_come_back_exactly(project):
    assert {exactly(each) for each in round_trip(project, "n", AWKWARD)} == {exactly(AWKWARD)}
    assert project.post("/audits", by="operator")["findings"] == []


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(value=values)
def test_any_json_value_comes_back_exactly(project, value):
    id = f"n{len(project.told)}"
    assert {exactly(each) for each in round_trip(project, id, value)} == {exactly(value)}


def test_nul_survives_in_titles_reasons_and_labels(project):
    text = "a\0b"
    proposal = project.propose(node("n", text), edge("e", "n", "n", text), title=text)
    decision = project.act("cancel", project.approve(proposal, reason=text))
    assert (decision["title"], decision["frozen"]["reason"]) == (text, text)
    assert (project.ids("/graphs/default/nodes", label=text), project.ids("/graphs/default/edges", type=text)) == (
        ["n"],
        ["e"],
    )
    project.post("/memory-archivals", {"id": "nobody", "reason": text}, by="operator", expect=404)
    project.post(f"/evidence/{project.evidence_id}/withdraw", {"reason": text}, by="reviewer")
    assert project.everything("/events")[-1]["data"]["reason"] == text


@pytest.mark.parametrize(
    "id", ["a/b", "https://example.org/x?y=1#z", "100%", "%2F", " ", "a/", "{a,b}", 'N"U\\L', "NULL", "😀" * 512]
)
def test_ids_are_any_text(project, id):
    project.apply(node(id), edge(id, id, id), memory("activate", project.candidate(id, content=1)))
    assert project.node(id)["id"] == project.memory(id)["id"] == id
    assert project.ids("/graphs/default/edges", node=id) == [id]
    assert len(project.ids("/decisions", memory_id=id)) == 1


def test_an_escaped_id_cannot_lead_to_something_else(project):
    project.apply(node("a"))
    for path in ("/graphs/default%2Fnodes", "/graphs/default%2fnodes/a", "/graphs/default/nodes/a%0A"):
        project.get(path, expect="not_found")
    project.get(f"/proposals/{project.proposal()['id']}%2Fpreview", expect="not_found")


def test_the_longest_names_fit_together(project):
    generator = random.Random(1)
    id, name = ("".join(chr(generator.randrange(0x20000, 0x2A000)) for _ in range(length)) for length in (512, 100))
    project.register(scopes=[name])
    decision = project.apply(
        node(id, id), edge(id, id, id, id), memory("create", id, content=1), graph=name, scope=name
    )
    assert decision["status"] == "applied"


@pytest.mark.parametrize(
    ("body", "pointer"),
    [
        (b'{"content": {"a/b": [1, NaN]}}', "/content/a~1b/1"),
        (b'{"content": 1e400}', "/content"),
        (b'{"content": -Infinity}', "/content"),
        (b'{"content": "\\ud800"}', "/content"),
        (b'{"content": {"\\udc00": 1}}', "/content/\\udc00"),
        (b'{"content": 1, "content": 2}', "/content"),
        (b'{"content": 1, "contnet": 2}', "/contnet"),
        (b'{"content": ' + b"[" * 64 + b"]" * 64 + b"}", "/content" + "/0" * 63),
        (b'{"content": ' + b"[" * 100_000, ""),
        (b'{"content": ' + b"9" * 5000 + b"}", ""),
        (b'{"content": "\xff"}', ""),
        (b'{"content": ', ""),
        (b"{}", "/content"),
        (b'["\\ud800"]', ""),
        (b'{"content": [' + b"0," * 2_000_000 + b"0]}", ""),
        (b'{"content": 1' + b"".join(b', "%d": 1' % n for n in range(1000)) + b"}", ""),
        (b"null", ""),
        (b"", ""),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_a_body_that_cannot_be_kept_is_refused_by_name(project, body, pointer):
    problem = project.post(
        "/evidence", by="proposer", content=body, headers=JSON | {"Idempotency-Key": "k"}, expect="invalid_request"
    )
    assert pointers(problem) == [pointer]
    assert project.ids("/evidence") == [project.evidence_id]


def test_separators_inside_text_are_no_values(project):
    text = '\\",[' * 1_500_000
    assert project.post("/evidence", {"content": text}, by="proposer", expect=201)["content"] == text


def test_a_route_without_a_body_refuses_one(project):
    path = f"/proposals/{project.proposal()['id']}"
    assert pointers(project.post(path + "/refresh", {"title": "x"}, by="proposer", expect=422)) == ["/title"]
    project.post(path + "/apply", {"force": True}, expect="direct_apply_forbidden")


def test_a_body_as_editors_save_it_is_read(project):
    for encoding in ("utf-8-sig", "utf-16"):
        body = '{\r\n  "content": "é"\r\n}\r\n'.encode(encoding)
        assert project.post("/evidence", by="proposer", content=body, headers=JSON, expect=201)["content"] == "é"
    problem = project.post("/evidence", by="proposer", content=b'{"content": 1}', expect=422)
    assert "Content-Type" in problem["errors"][0]["detail"]


@pytest.mark.parametrize(
    ("operation", "pointer"),
    [
        (node("a\nb"), "/changes/graph/0/id"),
        (node("a\n"), "/changes/graph/0/id"),
        (node(""), "/changes/graph/0/id"),
        (node("x" * 513), "/changes/graph/0/id"),
        (node("a") | {"op": "explode"}, "/changes/graph/0/op"),
        ({"id": "a"}, "/changes/graph/0/op"),
        (node("a") | {"labels": [1]}, "/changes/graph/0/labels/0"),
        (node("a") | {"labels": [1] * 1000}, "/changes/graph/0/labels/0"),
        (node("a") | {"labels": ["A"] * 50_001}, "/changes"),
        (node("a") | {"unset": ["x"]}, "/changes/graph/0/unset"),
        (node("a", x=1) | {"op": "merge_node", "unset": ["x"]}, "/changes/graph/0"),
        ({"op": "upsert_edge", "id": "e", "source": "a", "target": "a"}, "/changes/graph/0/type"),
        (memory("reject", "m"), "/changes/foundation/0/op"),
        (memory("create", "m"), "/changes/foundation/0/content"),
    ],
)
def test_a_bad_operation_is_named(project, operation, pointer):
    assert pointers(project.propose(operation, expect="invalid_request")) == [pointer]


@pytest.mark.parametrize(
    ("path", "parameter", "value"),
    [
        ("/decisions", "limit", 1001),
        ("/decisions", "limit", 0),
        ("/decisions", "cursor", "nonsense"),
        ("/decisions", "cursor", "é"),
        ("/decisions", "state", "happy"),
        ("/decisions", "status", "a\0"),
        ("/decisions", "stat", "pending"),
        ("/decisions", "evidence_id", "1"),
        ("/memories", "cursor", "Ilx1MDAwMCI"),
        ("/events", "cursor", "OTk5OTk5OTk5OTk5OTk5OTk5OTk5OQ"),
    ],
)
def test_a_bad_parameter_is_named(project, path, parameter, value):
    assert pointers(project.get(path, expect="invalid_request", **{parameter: value})) == [f"/query/{parameter}"]


def test_the_largest_cursor_of_each_list_is_just_past_its_end(project):
    for path in ("/policy-revisions", "/graphs/default/timeline"):
        assert project.get(path, cursor="OTIyMzM3MjAzNjg1NDc3NTgwNw")["items"] == []


def test_the_limits_on_counts_are_exact(project):
    nodes = [node(f"n{n}") for n in range(10_000)]
    assert pointers(project.propose(*nodes, node("one more"), expect=422)) == ["/changes/graph"]
    assert pointers(project.propose(*nodes, memory("create", "m", content=1), expect=422)) == ["/changes"]
    assert pointers(project.propose(expect=422)) == ["/changes"]
    assert pointers(project.proposal(evidence_ids=[], expect=422)) == ["/evidence_ids"]
    proposal = project.propose(*nodes)
    assert len(project.approve_all([proposal] * 500)) == 500
    assert project.get("/graphs/default")["node_count"] == 10_000
    item = {"proposal_id": proposal["id"], "verdict": "approve", "reason": "x", "proposal_fingerprint": "x"}
    assert pointers(project.post("/decisions", {"items": [item] * 501}, by="reviewer", expect=422)) == ["/items"]
    project.post(
        "/evidence", by="proposer", content=b'{"content": ' + b"[" * 63 + b"]" * 63 + b"}", headers=JSON, expect=201
    )


def test_a_large_body_is_refused_before_it_is_sent(project):
    address = urlsplit(project.url)
    with socket.create_connection((address.hostname, address.port), timeout=30) as connection:
        head = f"POST /v1/projects/{project.id}/evidence HTTP/1.1\r\nHost: x\r\nContent-Length: {2**24 + 1}\r\n"
        connection.sendall(f"{head}Authorization: Bearer {project.keys['proposer']}\r\n\r\n".encode())
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")


def test_a_large_body_of_unstated_length_is_refused(project):
    chunks = (b" " * 2**20 for _ in range(17))
    project.post("/evidence", by="proposer", content=chunks, headers=JSON, expect="body_too_large")


def test_unknown_addresses_and_methods_get_problems(project):
    project.get("/nothing", expect="not_found")
    project.call("DELETE", "/proposals", expect="method_not_allowed")
    assert pointers(project.get("/decisions/1", expect=422)) == ["/path/decision_id"]
    assert pointers(project.node("a\0", expect=422)) == ["/path/node_id"]
