"""What one project's largest requests cost a worker in memory, and another project's approvals in time."""

import json
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import psutil

from benchmarks.tables import ms, print_table
from tests.console.visitors import Visitor, panel
from tests.support.excess import many_keys, nested_arrays, wide_nodes
from tests.support.project import Project, new_http, review_of
from tests.support.stack import Stack


def floods(project):
    """Each is a name, how many go at once, and a function that sends one."""

    def send(method, path, by, content=None):
        headers = {"Authorization": f"Bearer {project.keys[by]}", "Content-Type": "application/json"}
        headers["Accept"] = "application/json, text/event-stream" if path == "/mcp" else "application/json"
        path = f"/v1/projects/{project.id}{path}"
        return lambda: project.http.request(method, project.url + path, content=content, headers=headers)

    def show(proposal):
        return lambda: visitor.get(panel(project, proposal))

    visitor, nested = Visitor(project.url), nested_arrays()
    visitor.timeout = project.http.timeout
    visitor.sign_in(project.keys["viewer"])
    tool = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "add_evidence"}})
    large = project.propose(*wide_nodes())
    cited = [project.post("/evidence", {"content": f"{n}" * 16_000_000}, by="proposer", expect=201) for n in range(4)]
    cited.append(send("POST", "/evidence", "proposer", nested)().json())
    citing = project.proposal(evidence_ids=[each["id"] for each in cited])
    return [
        ("3.9 MB of nested arrays, from a viewer", 6, send("POST", "/evidence", "viewer", nested)),
        ("the same from a proposer", 6, send("POST", "/evidence", "proposer", nested)),
        ("the same over MCP", 6, send("POST", "/mcp", "proposer", f'{tool[:-2]}, "arguments": {nested}}}}}')),
        ("an object of 990,000 keys", 4, send("POST", "/evidence", "proposer", many_keys())),
        ("reading a 16 MB proposal", 16, send("GET", f"/proposals/{large['id']}", "viewer")),
        ("its preview", 16, send("GET", f"/proposals/{large['id']}/preview", "viewer")),
        ("its panel", 16, show(large)),
        ("a page of 16 MB evidence", 16, send("GET", "/evidence", "viewer")),
        ("a panel with 68 MB of evidence", 6, show(citing)),
    ]


def beside(neighbour, count, send):
    """The worker's processor time shows what an approval waited for, whatever else the machine is doing."""
    worker = psutil.Process(neighbour.stack.service.handle.process.pid)
    Path(f"/proc/{worker.pid}/clear_refs").write_text("5")  # resets the peak
    proposals, approvals, waits = [neighbour.proposal() for _ in range(20)], Counter(), []
    with ThreadPoolExecutor(count) as threads:
        sent = [threads.submit(lambda: send().status_code) for _ in range(count)]
        while not waits or wait(sent, timeout=0.05).not_done:
            proposal = proposals.pop() if proposals else neighbour.proposal()
            path, busy = f"/proposals/{proposal['id']}/decision", sum(worker.cpu_times()[:2])
            answer = neighbour.request("POST", path, review_of(proposal), "reviewer")
            approvals[answer.status_code] += 1
            waits.append((answer.elapsed.total_seconds(), sum(worker.cpu_times()[:2]) - busy))
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{worker.pid}/status").read_text())[1]) * 1024
    slowest = (ms(max(each)) for each in zip(*waits, strict=True))
    return dict(Counter(each.result() for each in sent)), f"{peak / 1e6:.0f} MB", dict(approvals), *slowest


if __name__ == "__main__":
    with Stack({"MCP": "true"}) as stack, new_http() as http:
        http.timeout = 300
        project, neighbour = Project(stack, http), Project(stack, http, check_contract=False)
        rows = [[name, count, *beside(neighbour, count, send)] for name, count, send in floods(project)]
        print_table(
            ["Request", "At once", "Answers", "Peak", "A neighbour's approvals", "Slowest", "Worker busy"], rows
        )
