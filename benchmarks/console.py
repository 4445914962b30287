"""Times the console's pages over HTTP, on a service of its own: python -m benchmarks.console"""

import re
import statistics
import time

from syncledger.domain import limits
from tests.console.visitors import Visitor, panel
from tests.support.project import Project, edge, memory, new_http, node
from tests.support.stack import Stack

RUNS = 10
BACKLOG = 1_000


def main():
    with Stack() as stack, new_http() as http, Visitor(stack.url) as visitor:
        project = Project(stack, http, check_contract=False)
        visitor.sign_in(project.keys["admin"])
        print("| Page | Median ms | Slowest ms | HTML kB |\n|---|--:|--:|--:|")
        for name, address, headers in pages(project, visitor):
            visitor.get(address)  # compiles its templates and statements
            times, size = [], 0
            for _ in range(RUNS):
                start = time.perf_counter()
                size = len(visitor.get(address, headers=headers).raise_for_status().content)
                times.append(1000 * (time.perf_counter() - start))
            print(f"| {name} | {statistics.median(times):.0f} | {max(times):.0f} | {size / 1000:.0f} |", flush=True)


def pages(project, visitor):
    """Makes each page's input just before it is timed."""
    half = limits.OPERATIONS // 2
    nodes = [node(f"n{n}", "Service", name=f"Service {n}", tier=n % 3) for n in range(half)]
    edges = [edge(f"e{n}", f"n{n}", f"n{n // 4}") for n in range(half)]
    memories = [memory("create", f"m{n}", content=f"Fact {n}.") for n in range(limits.OPERATIONS)]
    for name, operations in (
        ("2 operations", [node("a"), memory("create", "m", content="A fact.")]),
        ("10,000 memory operations", memories),
        ("10,000 graph operations", nodes + edges),
    ):
        proposal = project.propose(*operations)
        address = panel(project, proposal)
        if name == "2 operations":
            yield "Inbox, 1 open proposal", "/console", None
        yield f"Panel, {name}, open", address, None
        project.approve(proposal)
        yield f"Panel, {name}, applied", address, None
    version = re.search(r'data-version="(.*?)"', visitor.get(address).text)[1]
    yield "Poll of that panel, unchanged", address, {"Shown-Version": version}

    project.register(active=False)
    filed = [project.proposal() for _ in range(2 * BACKLOG)]
    for start in range(0, BACKLOG, limits.BATCH_ITEMS):
        project.approve_all(filed[start : start + limits.BATCH_ITEMS])
    yield f"Inbox, {BACKLOG:,} open and {BACKLOG:,} owed", "/console", None


if __name__ == "__main__":
    main()
