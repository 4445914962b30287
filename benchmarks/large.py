"""Large proposals, and what they do to small ones."""

import random
import secrets
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from benchmarks.load import send
from benchmarks.sides import Syncledger, count_in, workload
from benchmarks.tables import ms, print_table
from tests.support.project import delete, edge, memory, merge, new_http, node
from tests.support.stack import Stack


def elements(count):
    ids = [secrets.token_hex(8) for _ in range(count * 6 // 10)]
    edges = [edge(secrets.token_hex(8), *random.sample(ids, 2), weight=0.5) for _ in range(count - len(ids))]
    return {"graph": [node(id, "Thing", name=f"Thing {id}") for id in ids] + edges}


def memories(count):
    return {"foundation": [memory("create", secrets.token_hex(8), content=f"Fact {n}") for n in range(count)]}


def embeddings():
    return {
        "graph": [node(secrets.token_hex(8), embedding=[random.gauss(0, 1) for _ in range(1536)]) for _ in range(100)]
    }


def revisited(us, operation):
    """Stores 10,000 nodes, and names each again."""
    ids = [secrets.token_hex(8) for _ in range(10_000)]
    steps(us, us.filing({"changes": {"graph": [node(id, "Thing", name=f"Thing {id}") for id in ids]}}))
    return {"graph": [operation(id) for id in ids]}


def merges_into_one():
    id = secrets.token_hex(8)
    return {"graph": [merge(id, **{f"fact{n}": n}) for n in range(10_000)]}


def on_one_memory(us, count):
    id = secrets.token_hex(8)
    us.project.apply(memory("create", id, content=1))
    work = [{"changes": {"foundation": [memory("restore" if n % 2 else "archive", id)]}} for n in range(count)]
    run = send(us.url, us.batches(work))
    assert [item["http_status"] for answer in run.answers(200) for item in answer["items"]] == [201] * count
    return count / run.seconds


def steps(us, filing):
    """Seconds to file, preview and approve."""
    filed = send(us.url, [filing])
    (proposal,) = filed.answers(201)
    previewed = send(us.url, [us.request("GET", f"/proposals/{proposal['id']}/preview")])
    approved = send(us.url, [us.approval(proposal)])
    assert not previewed.answers(200)[0]["stale"] and approved.answers(201)[0]["status"] == "applied"
    return filed.seconds, previewed.seconds, approved.seconds


if __name__ == "__main__":
    kinds = {
        "1,000 graph operations": lambda: elements(1000),
        "10,000 graph operations": lambda: elements(10_000),
        "1,000 memories": lambda: memories(1000),
        "10,000 memories": lambda: memories(10_000),
        "3 MB of embeddings": embeddings,
        "10,000 merges into stored nodes": lambda: revisited(us, lambda id: merge(id, seen=True)),
        "10,000 deletes": lambda: revisited(us, lambda id: delete("node", id)),
        "10,000 merges into one node": merges_into_one,
    }
    with Stack() as stack, new_http() as http:
        us = Syncledger(stack, http)
        us.approve(workload(300, 64), 32)
        medians = {}
        for name, make in kinds.items():
            times = [steps(us, us.filing({"changes": make()})) for _ in range(5)]
            medians[name] = [median(each) for each in zip(*times, strict=True)]
        print_table(
            ["Proposal", "File", "Preview", "Approve"], [[name, *map(ms, each)] for name, each in medians.items()]
        )
        for kind in ("graph operations", "memories"):
            growth = sum(medians[f"10,000 {kind}"]) / sum(medians[f"1,000 {kind}"])
            print(f"Ten times the {kind} take {growth:.1f} times as long.")
        print(f"Decisions that all name one memory: {on_one_memory(us, 300):.0f}/s")
        for path, body in [
            ("/evidence", {"content": "word " * 1_000_000}),
            ("/memories", {"id": "big", "content": "word " * 1_000_000}),
        ]:
            run = send(us.url, [us.request("POST", path, body, "proposer")])
            run.answers(201)
            print(f"POST P{path} with 5 MB of text: {ms(run.seconds)}")

        small, large = us.approvals(workload(600, 64)), [us.filing({"changes": elements(10_000)}) for _ in range(4)]
        with ThreadPoolExecutor(1) as thread:
            beside = thread.submit(lambda: [steps(us, filing) for filing in large])
            run = send(us.url, small, 2)
            beside.result()
        run.answers(201)
        print(f"Small approvals beside large ones: p50 {ms(run.percentile(0.5))}, slowest {ms(max(run.latencies))}")
        print(f"The worker's peak memory: {us.peak_megabytes():.0f} MB")
        assert count_in(stack.store_urls["graph"], "graph.elements") == 5 * (300 + 600) + 5 * 21_101 + 4 * 10_000
        assert count_in(stack.store_urls["foundation"], "foundation.memories") == 300 + 600 + 5 * 11_000 + 2
