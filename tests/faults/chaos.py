"""Two replicas and two executors under load, while they and their databases are killed and frozen at random.

Then the faults stop, everything must settle, and every answer ever given is checked against the stores.
"""

import argparse
import random
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import cycle
from threading import Event

import httpx

from tests.support.project import Project, edge, memory, merge, new_http, node, review_of
from tests.support.stack import HASTY, Stack
from tests.support.waiting import eventually

CLIENTS = 8
SHARED_MEMORIES = 20
# Without one of these an answer is either a success or a bug.
FOR_NOW = "outcome_unknown", "ledger_unavailable", "authority_unavailable", "overloaded"


@dataclass
class Report:
    faults: Counter = field(default_factory=Counter)
    answers: Counter = field(default_factory=Counter)
    statuses: Counter = field(default_factory=Counter)
    modes: Counter = field(default_factory=Counter)
    reviewed: list = field(default_factory=list)
    halted: Event = field(default_factory=Event)  # a client has failed
    checked: int = 0
    violations: list = field(default_factory=list)

    def __str__(self):
        lines = [
            f"{self.statuses.total()} decisions, {self.faults.total()} faults, {self.checked} reported facts checked"
        ]
        for title, counts in (
            ("faults", self.faults),
            ("answers", self.answers),
            ("modes", self.modes),
            ("final statuses", self.statuses),
        ):
            lines.append(f"{title}: " + ", ".join(f"{name} {count}" for name, count in sorted(counts.items())))
        return "\n".join([*lines, f"{len(self.violations)} violations", *self.violations[:20]])


class Client:
    def __init__(self, project, replicas, report, seed, meddling):
        self.replicas, self.meddling = replicas, meddling
        self.project, self.report, self.random = project, report, random.Random(seed)
        self.name, self.count = f"c{seed}", 0
        self.unfinished = []

    def work(self, stopping):
        while not stopping.is_set():
            proposals = [self.propose() for _ in range(self.random.choice([1, 1, 8]))]
            self.review(proposals)
            if not self.meddling:
                continue
            if self.random.random() < 0.05:
                self.send("/recoveries", {"limit": 1000, "reopen": {"reason": "Chaos."}}, "admin")
            while self.unfinished:
                action = self.random.choice(["retry"] * 6 + ["reconcile", "cancel"] + [None] * 4)
                path = f"/decisions/{self.unfinished.pop()}/{action}"
                if action:
                    self.send(path, {"reason": "Chaos."} if action == "cancel" else None, "operator")

    def propose(self):
        self.count += 1
        name = f"{self.name}-{self.count}"
        operations = [
            node(name),
            merge("hub", **{f"p{self.random.randrange(50)}": self.random.randrange(2)}),
            edge(name, name, "hub"),
        ]
        shared = f"shared{self.random.randrange(SHARED_MEMORIES)}"
        moves = [memory("archive", shared), memory("restore", shared)]
        moves = moves if self.random.random() < 0.1 else [memory("create", name, content=name)]
        body = {
            "evidence_ids": [self.project.evidence_id],
            "graph": f"g{self.count % 4}",
            "changes": {"graph": operations, "foundation": moves},
        }
        return self.send("/proposals", body, "proposer", headers={"Idempotency-Key": name})

    def review(self, proposals):
        verdict = "reject" if self.random.random() < 0.03 else "approve"
        self.report.reviewed += [proposal["id"] for proposal in proposals]
        if len(proposals) == 1:
            answers = [
                self.send(f"/proposals/{proposals[0]['id']}/decision", review_of(proposals[0], verdict), "reviewer")
            ]
        else:
            body = {"items": [review_of(each, verdict) | {"proposal_id": each["id"]} for each in proposals]}
            answers = [each.get("decision", {}) for each in self.send("/decisions", body, "reviewer")["items"]]
        self.unfinished += [answer["id"] for answer in answers if answer.get("final") is False]

    def send(self, path, body, by, **options):
        """Sends the same request, to any replica, until it has an answer."""

        def answered():
            url = self.random.choice(self.replicas)
            try:
                answer = self.project.request("POST", path, body, by=by, url=url, **options).json()
            except httpx.TransportError:
                self.report.answers["no answer"] += 1
                return None
            parts = (
                [each.get("problem") or each["decision"] for each in answer["items"]] if "items" in answer else [answer]
            )
            self.report.answers.update(filter(None, (_kind(part) for part in parts)))
            assert all(part.get("code") != "internal_error" for part in parts), answer
            return all(part.get("code") not in FOR_NOW for part in parts) and answer

        return eventually(answered, within=120)


def _kind(answer):
    return answer.get("code") or ("effect unknown" if answer.get("effect") == "unknown" else answer.get("state"))


def hurt(stack, chance, report):
    targets = {
        "ledger": stack.ledger,
        "foundation": stack.foundation,
        "replica 1": stack.services[0],
        "replica 2": stack.services[1],
        "executor 1": stack.services[2],
        "executor 2": stack.services[3],
    }
    for name in chance.sample(sorted(targets), chance.choice([1, 2, 2, 3])):
        how = chance.choice(["kill", "pause"])
        getattr(targets[name], how)()
        report.faults[f"{how} {name.split()[0]}"] += 1
    # From less than a deadline to more than a claim.
    time.sleep(chance.choice([0.1, 0.3, 0.6, 1.2, 1.2, 3.5]))
    stack.heal()
    time.sleep(chance.uniform(0.5, 2))


def settle(project):
    def settled():
        with suppress(httpx.TransportError):
            recovered = project.recover(by="admin", expect=None, reopen={"reason": "The faults are over."})
            return recovered.get("selected") == 0

    eventually(settled, within=300)


@contextmanager
def under_load(stack, seed=1, meddling=True):
    """Keeps clients busy while the block runs. Afterwards everything must settle, and the report is filled in."""
    report, stopping = Report(), Event()
    replicas = [each.handle.url for each in stack.services if each.handle.url]
    with new_http() as http, ThreadPoolExecutor(CLIENTS) as threads:
        project = Project(stack, http, replicas[0], check_contract=False)
        project.apply(*(memory("create", f"shared{n}", content=n) for n in range(SHARED_MEMORIES)))
        clients = [Client(project, replicas, report, seed * 100 + n, meddling) for n in range(CLIENTS)]
        working = [threads.submit(client.work, stopping) for client in clients]
        for each in working:
            each.add_done_callback(lambda _: report.halted.set())
        try:
            yield project, report
        finally:
            stopping.set()
            stack.heal()
        for each in working:
            each.result()
        settle(project)
        check(project, report)


def check(project, report):
    final = project.everything("/decisions", limit=1000)
    report.statuses.update(decision["status"] for decision in final)
    report.modes.update(decision["frozen"]["mode"] for decision in final)
    report.checked = len(set(project.told))
    report.violations = project.violations()
    decided = {decision["frozen"]["proposal_id"] for decision in final}
    report.violations += [f"lost: the review of {id}" for id in report.reviewed if id not in decided]
    report.violations += [f"unsettled: {decision['id']}" for decision in final if not decision["final"]]
    report.violations += [f"audit: {each}" for each in project.post("/audits", by="operator", timeout=600)["findings"]]
    if "Traceback" in (logs := project.stack.logs()):
        report.violations.append("logged: " + logs[logs.index("Traceback") :][:4000])


def set_mode(project, mode):
    with suppress(httpx.TransportError):
        project.put("", {"policy": {"mode": mode}}, expect=None)


def run(seconds, decisions=0, faults=0, seed=1):
    chance, modes = random.Random(seed), cycle(["direct", "executor", "direct"])
    with Stack(HASTY) as stack:
        stack.add_replica(), stack.add_executor(), stack.add_executor()
        with under_load(stack, seed) as (project, report):
            end = time.monotonic() + seconds
            while time.monotonic() < end or len(report.reviewed) < decisions or report.faults.total() < faults:
                set_mode(project, next(modes))
                hurt(stack, chance, report)
                if report.halted.is_set():
                    break
    return report


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60, help="at least this long")
    parser.add_argument("--decisions", type=int, default=0, help="and until this many decisions are made")
    parser.add_argument("--faults", type=int, default=0, help="and until this many faults have struck")
    parser.add_argument("--seed", type=int, default=1)
    result = run(**vars(parser.parse_args()))
    print(result)
    sys.exit(bool(result.violations))
