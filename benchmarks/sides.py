"""The two contestants. Each prepares its requests before the clock starts, and reads its stores after it stops."""

import os
import random
import re
import secrets
import subprocess
import sys
from contextlib import contextmanager, suppress
from copy import copy
from pathlib import Path
from types import SimpleNamespace

import httpx
import psutil
import psycopg

from benchmarks.load import request, send
from syncledger.embedded.cluster import free_port
from tests.support.project import Project, edge, memory, node, review_of
from tests.support.waiting import eventually


def changes(chance):
    """Three nodes, two edges and one memory. Ids are random, so that no index gets the easy case."""
    person, company, city, fact = (f"{chance.getrandbits(64):016x}" for _ in range(4))
    graph = [
        node(person, "Person", name=f"Person {person}", age=chance.randrange(90)),
        node(company, "Company", name=f"Company {company}"),
        node(city, "City", name=f"City {city}"),
        edge(f"{person}-{company}", person, company, "WORKS_AT", since=chance.randrange(1990, 2027)),
        edge(f"{company}-{city}", company, city, "LOCATED_IN"),
    ]
    return {"graph": graph, "foundation": [memory("create", fact, content={"fact": f"{person} works at {company}"})]}


def workload(count, graphs):
    chance = random.Random(secrets.token_bytes())
    return [{"graph": f"g{n % graphs}", "changes": changes(chance)} for n in range(count)]


def count_in(url, table):
    with psycopg.connect(url) as connection:
        return connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


class Side:
    tables = ()  # of the graph's elements and of the memories

    @contextmanager
    def writing(self, decisions, memories=None):
        """The block must leave exactly this much more in the stores."""
        wanted = {"graph": 5 * decisions, "foundation": decisions if memories is None else memories}
        counted = [(store, table) for store, table in zip(wanted, self.tables, strict=True) if wanted[store]]
        before = [count_in(self.stack.store_urls[store], table) for store, table in counted]
        yield
        for (store, table), earlier in zip(counted, before, strict=True):
            assert count_in(self.stack.store_urls[store], table) - earlier == wanted[store], table

    def approve(self, work, clients, expected=201):
        requests = self.approvals(work)
        with self.writing(len(work), None if expected == 201 else 0):
            self.wait_for_quiet()
            cpu = sum(self.process.cpu_times()[:2])
            run = send(self.url, requests, clients)
            run.cpu_seconds = sum(self.process.cpu_times()[:2]) - cpu
        run.answers(expected)
        return run

    def drain(self, count):
        with self.writing(0, count):
            self.wait_for_quiet()
            run = send(self.url, [self.recovery()])
        assert run.answers(200)[0]["applied"] == count
        return run

    def peak_megabytes(self):
        return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) * 1024 / 1e6

    def wait_for_quiet(self):
        """Otherwise the kernel would still be flushing what the preparation, or the other side, wrote."""
        os.sync()


class Syncledger(Side):
    name, tables = "syncledger", ("graph.elements", "foundation.memories")

    def __init__(self, stack, http, service=None, **settings):
        service = service or stack.service
        self.stack, self.url = stack, service.handle.url
        self.project = Project(stack, http, self.url, check_contract=False, **settings)
        self.process = psutil.Process(service.handle.process.pid)

    def at(self, replica, store_urls):
        """The same project in a copy of its databases."""
        twin = copy(self)
        twin.url, twin.project, twin.stack = (
            replica.handle.url,
            copy(self.project),
            SimpleNamespace(store_urls=store_urls),
        )
        twin.project.url = twin.url
        return twin

    def request(self, method, path, body=None, by="viewer"):
        path = path if path.startswith("/v1") else f"/v1/projects/{self.project.id}{path}"
        return request(method, path, self.project.keys[by], body)

    def filing(self, proposal):
        return self.request("POST", "/proposals", {"evidence_ids": [self.project.evidence_id], **proposal}, "proposer")

    def file(self, work):
        filed = send(self.url, [self.filing(each) for each in work], 32).answers(201)
        return [{"id": each["id"], "fingerprint": each["fingerprint"]} for each in filed]

    def approval(self, proposal):
        return self.request("POST", f"/proposals/{proposal['id']}/decision", review_of(proposal), "reviewer")

    def approvals(self, work):
        return [self.approval(proposal) for proposal in self.file(work)]

    def file_and_approve(self, work):
        filings = [self.filing(each) for each in work]
        with self.writing(len(work)):
            self.wait_for_quiet()
            filed = send(self.url, filings, 32)
            run = send(self.url, [self.approval(proposal) for proposal in filed.answers(201)], 32)
        run.answers(201)
        run.seconds += filed.seconds
        return run

    def batches(self, work):
        items = [review_of(proposal) | {"proposal_id": proposal["id"]} for proposal in self.file(work)]
        return [
            self.request("POST", "/decisions", {"items": items[n : n + 500]}, "reviewer")
            for n in range(0, len(items), 500)
        ]

    def approve_in_batches(self, work, expected=201, clients=1):
        requests = self.batches(work)
        with self.writing(len(work), None if expected == 201 else 0):
            self.wait_for_quiet()
            run = send(self.url, requests, clients)
        assert {item["http_status"] for answer in run.answers(200) for item in answer["items"]} == {expected}
        return run

    def recovery(self):
        return self.request("POST", "/recoveries", {}, "operator")


class Dbos(Side):
    name, tables = "DBOS", ("peer.elements", "peer.memories")

    def __init__(self, stack):
        self.stack, self._key, self._ids, port = stack, secrets.token_hex(24), [], free_port()
        self.url = f"http://127.0.0.1:{port}"
        urls = {"PEER_LEDGER_URL": stack.store_urls["ledger"], "PEER_FOUNDATION_URL": stack.store_urls["foundation"]}
        command = [sys.executable, "-m", "uvicorn", "benchmarks.dbos_app:app", f"--port={port}", "--log-level=error"]
        server = subprocess.Popen([*command, "--no-access-log"], env=os.environ | urls | {"PEER_KEY": self._key})
        stack.callback(server.wait)
        stack.callback(server.kill)
        self.process = psutil.Process(server.pid)
        eventually(self._is_up, within=60)

    def approvals(self, work):
        self._ids = [secrets.token_hex(16) for _ in work]
        return [request("POST", f"/decisions/{id}", self._key, each) for id, each in zip(self._ids, work, strict=True)]

    def recovery(self):
        return request("POST", "/recoveries", self._key, self._ids)

    def _is_up(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/healthz")
