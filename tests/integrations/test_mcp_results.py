"""Every result fits an agent, and says what it left out. `Agent.call` holds each one to the size."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from syncledger.api.mcp.shortening import encode, members_of, shortened
from tests.support.agent import Agent
from tests.support.project import edge, node

EMBEDDING = [random.Random(index).random() for index in range(1_536)]


def pages(agent, tool, **arguments):
    found = [agent.call(tool, **arguments)]
    while found[-1]["next_cursor"]:
        found.append(agent.call(tool, cursor=found[-1]["next_cursor"], **arguments))
    return found


def in_parts(agent, tool, **arguments):
    first = agent.call(tool, **arguments)
    rest = [agent.call(tool, **arguments | {"part": part}) for part in range(2, first["parts"] + 1)]
    return json.loads("".join(each["json"] for each in (first, *rest)))


def test_a_page_leaves_out_embeddings_and_they_can_be_read_singly(project):
    ids = [f"n{index:03}" for index in range(100)]
    project.apply(*(node(id, "Person", name=id, embedding=EMBEDDING) for id in ids))
    agent = Agent(project)
    [page] = pages(agent, "list_nodes")
    assert [each["properties"] for each in page["items"]] == [{"name": id} for id in ids]
    assert page["items"][0]["left_out"] == [f"/properties/embedding ({len(encode(EMBEDDING)):,} bytes)"]
    assert "merge" in page["note"]
    assert agent.call("get_node", node_id="n000")["left_out"] == page["items"][0]["left_out"]
    assert in_parts(agent, "get_node", node_id="n000", property="embedding") == EMBEDDING
    agent.call("get_node", "not_found", node_id="n000", property="typo")
    assert "from 1 to 1" in str(agent.call("get_node", "invalid_request", node_id="n000", property="name", part=2))


@pytest.mark.parametrize("order", ["asc", "desc"])
def test_shorter_pages_skip_and_repeat_nothing(project, order):
    ids = [f"n{index:03}" for index in range(150)]
    project.apply(*(node(id, text="é" * 200) for id in ids))
    found = pages(Agent(project), "list_nodes", limit=1_000, order=order)
    assert len(found) > 1
    listed = [(each["id"], each["properties"]) for page in found for each in page["items"]]
    assert listed == [(id, {"text": "é" * 200}) for id in sorted(ids, reverse=order == "desc")]


def test_the_most_awkward_elements_keep_their_ids(project):
    ids = [letter * 512 for letter in ("🙂", '"')]
    wide = {f"p{index}": index for index in range(3_000)} | {"\x01" * 4_000: '"' * 9_000}
    labels = [f"label {index}" for index in range(3_000)]
    project.apply(*(node(id, *labels, **wide) for id in ids), *(edge(id, *ids, "\x01" * 512, **wide) for id in ids))
    agent = Agent(project)
    for tool in ("list_nodes", "list_edges"):
        listed = [each for page in pages(agent, tool) for each in page["items"]]
        assert {each["id"] for each in listed} == set(ids)
        assert all(each["left_out"][-1].endswith("more") for each in listed)
    assert agent.call("get_edge", edge_id=ids[0])["target"] == ids[1]
    assert in_parts(agent, "get_edge", edge_id=ids[0], part=1) == wide


def test_a_large_filing_is_stored_whole_and_answered_briefly(project):
    agent = Agent(project)
    evidence = agent.call("add_evidence", content={"short": 1, "long": "x" * 50_000}, source="a.pdf")
    assert (evidence["source"], evidence["left_out"]) == ("a.pdf", ["/content (50,021 bytes)"])
    assert project.get(f"/evidence/{evidence['id']}")["content"]["long"] == "x" * 50_000
    changes = {"graph": [node("a", embedding=EMBEDDING)]}
    proposal = agent.call("propose", evidence_ids=[evidence["id"]], changes=changes)
    assert proposal["left_out"][0].startswith("/changes ")

    project.approve(proposal, reason="🙂" * 10_000)
    outcome = agent.call("get_outcome", proposal_id=proposal["id"])
    assert outcome["left_out"] == ["/decision/frozen/reason (40,002 bytes)"]
    assert (outcome["decision"]["status"], len(outcome["decision"]["sync_records"])) == ("applied", 2)


def test_a_long_refusal_is_shortened_too(project):
    refusal = Agent(project).call("add_evidence", "invalid_request", **{f"{n}{'x' * 300}": 1 for n in range(90)})
    assert refusal["errors"][0] == {"pointer": "/content", "detail": "Field required."}
    assert refusal["left_out"][0].startswith("/errors/")


texts = st.builds(lambda text, times: text * times, st.text(max_size=3), st.sampled_from([1, 40, 900]))
objects = st.recursive(
    st.dictionaries(texts, texts | st.lists(texts)),
    lambda inner: st.dictionaries(texts, inner | st.lists(inner)),
    max_leaves=10,
)


@given(objects, st.integers(1_500, 20_000))
def test_any_object_is_whole_or_says_that_it_is_not(value, room):
    short = encode(shortened(members_of(encode(value)), room))
    assert len(short) <= room
    assert json.loads(short) == value or json.loads(short)["left_out"]
