"""Terms and counts that were lost behind our back are found and rebuilt."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import psycopg

from syncledger.authorities.graph import tables
from syncledger.authorities.graph.authority import GraphAuthority
from syncledger.authorities.pages import pages
from syncledger.db.database import Database
from syncledger.domain import limits
from tests.support.project import delete, edge, node
from tests.support.waiting import eventually


def walk(project, method):
    async def everything():
        graph = GraphAuthority(Database(tables.metadata, project.stack.store_urls["graph"], timeout=60))
        try:
            listing = pages("graph", lambda cursor: getattr(graph, method)(project.id, cursor))
            return [each async for page in listing for each in page]
        finally:
            await graph.database.close()

    return asyncio.run(everything())


def tamper(project, statement):
    with psycopg.connect(project.stack.store_urls["graph"]) as connection:
        connection.execute(statement + " WHERE project = %s", [project.id])


def test_lost_terms_are_found_and_rebuilt_in_one_project_alone(project, new_project):
    many = [f"n{n:04}" for n in range(limits.PAGE_ITEMS + 1)]
    project.apply(node("a", "Person", text="\0"), node("bare"), edge("e", "a", "bare"), *(node(id, "N") for id in many))
    project.apply(node("z", "Person"), graph="other")
    neighbour = new_project()
    assert walk(project, "unindexed") == walk(neighbour, "unindexed") == []
    neighbour.apply(node("a", "Person"))
    for each in (project, neighbour):
        tamper(each, "DELETE FROM graph.terms")

    lost = [*(f"graphs/default/nodes/{id}" for id in ("a", *many)), "graphs/default/edges/e", "graphs/other/nodes/z"]
    assert [walk(project, method) for method in ("unindexed", "reindex", "unindexed")] == [lost, lost, []]
    assert project.ids("/graphs/default/nodes", label="Person") == ["a"]
    assert "'e'" in project.approve(project.propose(delete("node", "bare")), expect=412)["detail"]
    assert walk(neighbour, "reindex") == ["graphs/default/nodes/a"]


def test_wrong_counts_are_found_and_mended(project):
    project.apply(node("a"), node("b"), edge("e", "a", "b"))
    tamper(project, "UPDATE graph.graphs SET node_count = 7, edge_count = 0")
    assert walk(project, "unindexed") == walk(project, "reindex") == ["graphs/default"]
    assert project.get("/graphs/default") == {"revision": 1, "node_count": 2, "edge_count": 1}


def test_rebuilding_waits_for_a_writer(project):
    project.apply(node("a", "Person"))
    tamper(project, "DELETE FROM graph.terms")
    with ThreadPoolExecutor() as threads, psycopg.connect(project.stack.store_urls["graph"]) as writer:
        writer.execute("SELECT FROM graph.graphs WHERE project = %s FOR NO KEY UPDATE", [project.id])
        rebuilding = threads.submit(walk, project, "reindex")
        waits = "SELECT count(*) FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))"
        eventually(lambda: writer.execute(waits).fetchone()[0])
    assert rebuilding.result() == ["graphs/default/nodes/a"]
