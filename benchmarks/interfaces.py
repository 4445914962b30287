"""Times the client, the commands, and import and export against a real service: `python -m benchmarks.interfaces`."""

import argparse
import asyncio
import json
import os
import secrets
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import networkx

from syncledger import AsyncClient, Client
from tests.support.stack import Stack

Row = tuple[str, str]
ROUNDS = 5
CALLS = 200


def timed[T](work: Callable[[], T]) -> tuple[float, T]:
    start = time.perf_counter()
    outcome = work()
    return time.perf_counter() - start, outcome


def medians(**sides: Callable[[], object]) -> dict[str, float]:
    """The sides take turns, so that a slow moment of the machine falls on all of them."""
    rounds = [{name: timed(work)[0] for name, work in sides.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(each[name] for each in rounds) for name in sides}


class Bench:
    """A new project, with a client and the commands pointed at it."""

    def __init__(self, stack: Stack) -> None:
        project = "p" + secrets.token_hex(4)
        self.folder: Path = stack.folder
        self.settings = stack.url, stack.admin_key, project
        self.client = stack.enter_context(Client(*self.settings))
        self.client.put_project(policy={"allow_self_review": True})
        self.plain = {
            "base_url": f"{stack.url}/v1/projects/{project}",
            "headers": {"Authorization": f"Bearer {stack.admin_key}"},
        }

    def command(self, *arguments: object) -> str:
        names = "SYNCLEDGER_URL", "SYNCLEDGER_KEY", "SYNCLEDGER_PROJECT"
        environment = os.environ | dict(zip(names, self.settings, strict=True))
        words = [sys.executable, "-m", "syncledger", *map(str, arguments)]
        done = subprocess.run(words, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def timed_json(self, *arguments: object) -> tuple[float, Any]:
        seconds, printed = timed(lambda: self.command(*arguments, "--json"))
        return seconds, json.loads(printed)

    def proposals(self, count: int) -> list[Any]:
        cited = [self.client.add_evidence("A contract.")["id"]]
        nodes = ({"op": "merge_node", "id": secrets.token_hex(4)} for _ in range(count))
        return [self.client.propose("A node", evidence_ids=cited, changes={"graph": [node]}) for node in nodes]


def client_rows(bench: Bench) -> Iterator[Row]:
    client = bench.client
    id = client.approve(bench.proposals(1)[0], "Checked.")["id"]

    def repeated(read: Callable[[], Any]) -> None:
        assert all(read()["status"] == "applied" for _ in range(CALLS))

    async def concurrent(read: Callable[[], Any]) -> None:
        assert all(each["status"] == "applied" for each in await asyncio.gather(*(read() for _ in range(CALLS))))

    with httpx.Client(**bench.plain) as http, asyncio.Runner() as runner:
        twin, async_http = AsyncClient(*bench.settings), httpx.AsyncClient(**bench.plain)

        async def plainly() -> Any:
            return (await async_http.get(f"/decisions/{id}")).json()

        blocking = medians(
            ours=lambda: repeated(partial(client.get_decision, id)),
            plain=lambda: repeated(lambda: http.get(f"/decisions/{id}").json()),
        )
        awaiting = medians(
            ours=lambda: runner.run(concurrent(partial(twin.get_decision, id))),
            plain=lambda: runner.run(concurrent(plainly)),
        )
        runner.run(twin.aclose())
        runner.run(async_http.aclose())
    for name, seconds in (("Client, one by one", blocking), (f"AsyncClient, {CALLS} at once", awaiting)):
        rates = f"{CALLS / seconds['ours']:,.0f}/s (plain httpx {CALLS / seconds['plain']:,.0f}/s)"
        yield f"{name}: read a decision", rates


def command_rows(bench: Bench) -> Iterator[Row]:
    waiting = bench.proposals(100 + ROUNDS)

    def list_them() -> None:
        assert len(bench.command("proposals", "list").splitlines()) == 101

    def approve() -> None:
        assert "applied" in bench.command("proposals", "approve", waiting.pop()["id"], "--reason", "Checked.", "--yes")

    sides = {"--help": partial(bench.command, "--help"), "proposals list": list_them, "proposals approve": approve}
    for name, seconds in medians(**sides).items():
        yield f"`syncledger {name}`", f"{seconds:.2f} s"


def file_rows(bench: Bench, elements: int, suffix: str) -> Iterator[Row]:
    nodes = elements * 2 // 5
    graph = networkx.gnm_random_graph(nodes, elements - nodes, seed=1, directed=True)
    for id, node in graph.nodes(data=True):
        node.update(labels=":Person", name=f"Person {id}", age=id % 90, score=id / 7)
    for source, _, edge in graph.edges(data=True):
        edge.update(type="KNOWS", weight=source / 3)
    file, copy = (bench.folder / f"{name}{elements}.{suffix}" for name in ("in", "out"))
    if suffix == "json":
        file.write_text(json.dumps(networkx.node_link_data(graph, edges="edges")))
    else:
        networkx.write_graphml(graph, file)

    filing, filed = bench.timed_json("import", file)
    review = "proposals", "approve", "--evidence", filed["evidence_id"], "--reason", "Ours.", "--yes"
    approving, _ = timed(lambda: bench.command(*review))
    exporting, exported = bench.timed_json("export", copy)
    comparing, unchanged = bench.timed_json("import", copy, "--prune")
    assert (exported["nodes"], exported["edges"], unchanged["filed"]) == (nodes, elements - nodes, [])
    assert bench.client.get_node("7")["properties"] == {"name": "Person 7", "age": 7, "score": 1.0}
    yield (
        f"{elements:,} elements, .{suffix}",
        f"import {filing:.1f} s (proposals: {len(filed['filed'])}), approve {approving:.1f} s, "
        f"export {exporting:.1f} s, import unchanged {comparing:.1f} s",
    )


def rows(stack: Stack, sizes: list[int]) -> Iterator[Row]:
    yield from client_rows(Bench(stack))
    yield from command_rows(Bench(stack))
    for suffix in ("json", "graphml"):
        for elements in sizes:
            yield from file_rows(Bench(stack), elements, suffix)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--elements", type=int, nargs="+", default=[10_000, 100_000])
    sizes = parser.parse_args().elements
    with Stack() as stack:
        print("| What | Measured |\n|---|---|")
        for what, measured in rows(stack, sizes):
            print(f"| {what} | {measured} |", flush=True)


if __name__ == "__main__":
    main()
