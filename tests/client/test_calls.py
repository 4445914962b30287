import asyncio
import inspect
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from syncledger import AsyncClient, Client, problems
from syncledger.client import NotConfigured
from syncledger.domain.values import fingerprint_of
from tests.support.contract import DESCRIPTION, check_answer
from tests.support.project import edge, memory, node


async def done(answer):
    """What either client's method gives, in the end."""
    if inspect.isasyncgen(answer):
        return [item async for item in answer]
    if inspect.isgenerator(answer):
        return list(answer)
    return await answer if inspect.isawaitable(answer) else answer


async def tour(admin):
    await done(admin.put_project(policy={"allow_self_review": True}))
    assert (await done(admin.get_project()))["policy"]["allow_self_review"]
    assert [each["revision"] for each in await done(admin.policy_revisions(order="desc"))] == [2, 1]
    assert admin.project_id in [each["id"] for each in await done(admin.projects())]
    assert (await done(admin.me()))["subject"] == "admin"
    assert {"graph", "foundation"} <= {each["name"] for each in await done(admin.authorities())}
    assert await done(admin.check_liveness()) == await done(admin.check_readiness()) == {"status": "ok"}
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    for everywhere in (False, True):
        key = await done(admin.mint_key("agent", ["viewer"], expires_at=tomorrow, all_projects=everywhere))
        assert key["expires_at"] == tomorrow
        assert (await done(admin.revoke_key(key["id"], all_projects=everywhere)))["revoked_at"]
        assert (await done(admin.keys(all_projects=everywhere, order="desc", limit=1)))[0]["id"] == key["id"]
    member = await done(admin.put_member("oidc:ada", ["reviewer"]))
    assert await done(admin.members()) == [member] == [await done(admin.remove_member("oidc:ada"))]

    cited = [(await done(admin.add_evidence("A contract.", "a.pdf")))["id"]]
    assert (await done(admin.get_evidence(cited[0])))["source"] == "a.pdf"
    assert (await done(admin.evidence()))[-1]["id"] == cited[0]
    await done(admin.add_memory("m", "Ada works at Acme.", evidence_ids=cited))
    changes = {"graph": [node("a", "Person"), node("b"), edge("e", "a", "b")], "foundation": [memory("activate", "m")]}
    first, second, third, fourth = [
        await done(admin.propose("Hi", evidence_ids=cited, changes=changes)) for _ in "1234"
    ]
    assert len((await done(admin.preview(first["id"])))["elements"]) == 3
    with pytest.raises(problems.DirectApplyForbidden):
        await done(admin.apply_proposal(first["id"]))
    assert (await done(admin.reject(third, "No.")))["status"] == "rejected"
    [rejected] = (await done(admin.decide_all([(fourth, "reject", "No.")])))["items"]
    assert rejected["decision"]["status"] == "rejected"
    refreshed = await done(admin.refresh_proposal(second["id"]))
    [again] = (await done(admin.refresh_all([refreshed["id"]])))["items"]
    await done(admin.withdraw_proposal(again["proposal"]["id"], "Twice."))
    assert [each["id"] for each in await done(admin.proposals(status="open"))] == [first["id"]]

    await done(admin.put_registration(active=False, scopes=["default"]))
    assert not (await done(admin.get_registration()))["active"]
    decision = await done(admin.approve(first, "Checked."))
    id = decision["id"]
    assert decision["status"] == "applied_with_foundation_degraded"
    assert fingerprint_of(decision["frozen"]) == decision["fingerprint"]
    assert (await done(admin.get_proposal(first["id"])))["decision_id"] == id
    assert [each["id"] for each in await done(admin.decisions(needs_attention=True))] == [id]
    assert (await done(admin.reconcile(id)))["state"] == "degraded"
    assert (await done(admin.recover(dry_run=True, until=tomorrow)))["selected"] == 1
    assert (await done(admin.recover(dry_run=True, since=tomorrow, all_projects=True)))["selected"] == 0
    with pytest.raises(problems.NotExhausted):
        await done(admin.reopen(id, "More."))
    await done(admin.put_registration(active=True, scopes=["default"]))
    assert (await done(admin.retry(id)))["status"] == (await done(admin.get_decision(id)))["status"] == "applied"
    assert len(await done(admin.attempts(id))) == 3
    assert len((await done(admin.get_ledger_entry(id)))["attempts"]) == 3
    assert (await done(admin.get_testimony(id, "graph")))["post_state"]["traces"][0]["written"] == "revision 1"
    assert (await done(admin.cancel(id, "Stop.")))["cancellation"]["outcome"] == "too_late"
    assert (await done(admin.acknowledge_all([id], "Seen.")))["items"][0]["problem"]["code"] == "not_acknowledgeable"
    assert (await done(admin.compensate(id, "Undo.")))["compensates"] == id

    assert await done(admin.get_graph()) == {"revision": 1, "node_count": 2, "edge_count": 1}
    assert await done(admin.nodes(label="Person")) == [await done(admin.get_node("a"))]
    assert await done(admin.edges(node="b", type="KNOWS")) == [await done(admin.get_edge("e"))]
    assert [each["decision_id"] for each in await done(admin.timeline(node="a"))] == [id]
    assert await done(admin.memories(state="active")) == [await done(admin.get_memory("m"))]
    assert (await done(admin.archive_memory("m", "Old.")))["state"] == "archived"
    assert (await done(admin.audit()))["findings"] == []
    await done(admin.withdraw_evidence(cited[0], "Forged."))
    assert (await done(admin.events()))[-1]["type"] == "evidence.withdrawn"


@pytest.mark.parametrize("kind", [Client, AsyncClient])
def test_either_client_reaches_every_route(project, kind):
    answers = []

    async def keep(response):
        answers.append(response)

    async def run():
        settings = project.url, project.keys["instance"], project.id
        if kind is Client:
            with httpx.Client(event_hooks={"response": [answers.append]}) as http:
                await tour(Client(*settings, http=http))
        else:
            async with httpx.AsyncClient(event_hooks={"response": [keep]}) as http:
                await tour(AsyncClient(*settings, http=http))

    asyncio.run(run())
    for answer in answers:
        check_answer(answer)
    sent = "\n".join(f"{each.request.method.lower()} {each.request.url.path}" for each in answers)
    routes = [f"{method} {path}" for path, methods in DESCRIPTION["paths"].items() for method in methods]
    assert [each for each in routes if not re.search("(?m)^" + re.sub(r"\{\w+\}", "[^/\n]+", each) + "$", sent)] == []


@pytest.mark.parametrize("id", ["a/b", ".", "..", "../x", "/", "a//b/", "https://x.test/a?b=c#d", "%2F", " 由 "])
def test_any_id_finds_its_element(project, connect, id):
    project.apply(node(id), edge(id, id, id), memory("create", id, content="x"), graph="..")
    viewer = connect("viewer")
    found = viewer.get_node(id, graph=".."), viewer.get_edge(id, graph=".."), viewer.get_memory(id)
    assert [each["id"] for each in (*found, *viewer.edges(node=id, graph=".."))] == [id] * 4


def test_values_come_back_exactly_and_only_our_times_become_datetimes(project, connect):
    values = {"seen_at": "2020-01-01T00:00:00Z", "at": "home", "big": 2**70, "nul": "\0", "zero": -0.0}
    project.apply(node("a", **values))
    evidence = connect("proposer").add_evidence(values, values)
    for found in (evidence["content"], evidence["source"], connect("viewer").get_node("a")["properties"]):
        assert repr(sorted(found.items())) == repr(sorted(values.items()))
    assert evidence["created_at"].tzinfo == UTC


@pytest.mark.parametrize("value", [float("nan"), "\ud800"], ids=["nan", "surrogate"])
def test_a_value_that_cannot_be_kept_is_refused_by_name(connect, value):
    with pytest.raises(problems.InvalidRequest, match="/content/score") as raised:
        connect("proposer").add_evidence({"score": value})
    assert raised.value.extra["errors"][0]["pointer"] == "/content/score"


@pytest.mark.parametrize("id", ["x" * 513, "x" * 60_000, "x" * 70_000, "由" * 8_000], ids=len)
def test_an_id_that_is_too_long_is_refused_as_invalid(connect, id):
    with pytest.raises(problems.InvalidRequest, match="/path"):
        connect("viewer").get_node(id)
    with pytest.raises(problems.InvalidRequest):
        list(connect("viewer").edges(node=id))


def test_a_problem_carries_its_fields(project, connect):
    late = project.propose(node("a", v=1))
    project.apply(node("a", v=2))
    with pytest.raises(problems.GraphBaselineChanged) as raised:
        connect("reviewer").approve(late, "Checked.")
    assert connect("viewer").get_decision(raised.value.extra["decision_id"])["state"] == "stale"


def test_lists_go_through_every_page_and_stop_at_the_limit(project, connect):
    ids = [f"n{index:04}" for index in range(2_100)]
    project.apply(*map(node, ids))
    viewer = connect("viewer")
    assert [each["id"] for each in viewer.nodes()] == ids
    assert [each["id"] for each in viewer.nodes(order="desc", limit=1_001)] == ids[::-1][:1_001]
    assert list(viewer.nodes(limit=0)) == list(viewer.nodes(label="\udcff")) == []


def test_a_named_idempotency_key_holds_across_clients(connect):
    first, again = (connect("proposer").add_evidence("x", idempotency_key="run 7/é") for _ in "12")
    assert first["id"] == again["id"] != connect("proposer").add_evidence("x")["id"]


def test_settings_come_from_the_environment(project, new_project, monkeypatch):
    monkeypatch.setenv("SYNCLEDGER_URL", project.url + "/")
    monkeypatch.setenv("SYNCLEDGER_KEY", project.keys["instance"] + "\n")
    monkeypatch.setenv("SYNCLEDGER_PROJECT", project.id)
    other = new_project()
    with Client() as client:
        assert client.with_project(other.id).get_project()["id"] == other.id
        assert client.get_project()["id"] == project.id


def test_bad_settings_are_named_and_the_key_is_not_quoted(project, monkeypatch):
    monkeypatch.delenv("SYNCLEDGER_PROJECT", raising=False)
    with pytest.raises(NotConfigured, match="SYNCLEDGER_URL"):
        Client(project.url.removeprefix("http://"))
    with pytest.raises(NotConfigured, match="SYNCLEDGER_KEY") as raised:
        Client(project.url, "sec\nret")
    assert "sec" not in str(raised.value)
    with Client(project.url) as client, pytest.raises(NotConfigured, match="SYNCLEDGER_PROJECT"):
        client.get_project()


def test_importing_the_client_loads_no_server():
    script = "import sys; from syncledger import AsyncClient, Client, problems; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "syncledger.client" in loaded
    assert not loaded & {"fastapi", "starlette", "sqlalchemy", "psycopg", "pydantic", "networkx", "syncledger.api"}


def test_a_type_checker_sees_both_clients_answers(tmp_path):
    program = """
from syncledger import AsyncClient, Client

async def use(client: Client, twin: AsyncClient) -> None:
    client.get_node("a")["labels"].append("Person")
    print((await twin.get_decision("d"))["final"], [each["type"] async for each in twin.edges(limit=3)])
    client.get_node("a")["lables"]  # wrong
    client.nodes(labl="Person")  # wrong
    twin.get_node("a")["id"]  # wrong
    next(client.events())["at"].upper()  # wrong
"""
    (tmp_path / "use.py").write_text(program)
    checked = subprocess.run([sys.executable, "-m", "mypy", tmp_path / "use.py"], capture_output=True, text=True)
    wrong = {str(number) for number, line in enumerate(program.splitlines(), 1) if line.endswith("# wrong")}
    assert set(re.findall(r"use\.py:(\d+): error", checked.stdout)) == wrong, checked.stdout + checked.stderr
