"""Two replicas and two executors under load, while they and their databases are killed and frozen at random.

Now and then a database goes back to an older copy, and nobody is told. An operator repairs when the service asks.
Then the faults stop, everything must settle, and every answer ever given is checked against the stores.
"""

import argparse
import math
import random
import re
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count, cycle
from threading import Event

import httpx

from tests.faults.setbacks import SETBACKS
from tests.support.invariants import Circumstances, violations
from tests.support.project import Project, edge, memory, merge, new_http, node, review_of
from tests.support.stack import HASTY, Stack
from tests.support.waiting import eventually

CLIENTS = 8
UUID = re.compile("[0-9a-f-]{36}")
SHARED_MEMORIES = 20
# Without one of these an answer is either a success or a bug.
FOR_NOW = "outcome_unknown", "ledger_unavailable", "authority_unavailable", "overloaded", "store_behind"
EPISODE_SECONDS = 120  # then the databases are made anew, so that copying them stays quick


@dataclass
class Report:
    faults: Counter = field(default_factory=Counter)
    answers: Counter = field(default_factory=Counter)
    statuses: Counter = field(default_factory=Counter)
    modes: Counter = field(default_factory=Counter)
    reviewed: list = field(default_factory=list)
    reviewed_at: dict = field(default_factory=dict)  # from its filing to the review's answer
    halted: Event = field(default_factory=Event)  # a client has failed
    forgotten: list = field(default_factory=list)  # from when to when the ledger's commits were lost
    losses: Counter = field(default_factory=Counter)
    checked: int = 0
    violations: list = field(default_factory=list)

    def add(self, episode):
        for name in ("faults", "answers", "statuses", "modes", "losses"):
            getattr(self, name).update(getattr(episode, name))
        self.checked += episode.checked
        self.violations += episode.violations

    def __str__(self):
        lines = [
            f"{self.statuses.total()} decisions, {self.faults.total()} faults, {self.checked} reported facts checked"
        ]
        for title, counts in (
            ("faults", self.faults),
            ("answers", self.answers),
            ("modes", self.modes),
            ("losses", self.losses),
            ("final statuses", self.statuses),
        ):
            lines.append(f"{title}: " + ", ".join(f"{name} {times}" for name, times in sorted(counts.items())))
        return "\n".join([*lines, f"{len(self.violations)} violations", *self.violations[:20]])


class Client:
    def __init__(self, project, replicas, report, seed, meddling):
        self.replicas, self.meddling = replicas, meddling
        self.project, self.report, self.random = project, report, random.Random(seed)
        self.name, self.count = f"c{seed}", 0
        self.unfinished = []

    def work(self, stopping):
        while not stopping.is_set():
            began = datetime.now(UTC)
            proposals = [self.propose() for _ in range(self.random.choice([1, 1, 8, 20]))]
            self.review(proposals, began)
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
        contested = [memory("create", f"contested{self.count // 8}", content=name)]
        (moves,) = self.random.choices([moves, contested, [memory("create", name, content=name)]], [5, 2, 93])
        body = {
            "evidence_ids": [self.project.evidence_id],
            "graph": f"g{self.count % 4}",
            "changes": {"graph": operations, "foundation": moves},
        }
        filed = self.send("/proposals", body, "proposer", headers={"Idempotency-Key": name})
        assert "id" in filed, filed
        return filed

    def review(self, proposals, began):
        verdict = "reject" if self.random.random() < 0.03 else "approve"
        self.report.reviewed += [proposal["id"] for proposal in proposals]
        if len(proposals) == 1:
            answers = [
                self.send(f"/proposals/{proposals[0]['id']}/decision", review_of(proposals[0], verdict), "reviewer")
            ]
        else:
            body = {"items": [review_of(each, verdict) | {"proposal_id": each["id"]} for each in proposals]}
            answers = [each.get("decision", {}) for each in self.send("/decisions", body, "reviewer")["items"]]
        self.report.reviewed_at |= dict.fromkeys((each["id"] for each in proposals), (began, datetime.now(UTC)))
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

        return eventually(answered, within=120, every=0.1)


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
    with ThreadPoolExecutor() as threads:  # a frozen database must not wait for a service to start
        list(threads.map(lambda target: target.restore(), targets.values()))
    time.sleep(chance.uniform(0.5, 2))


def set_back(stack, chance, report, store, setback):
    """Faults strike between the copy and its return too."""
    began = datetime.now(UTC)
    with setback(stack, store):
        time.sleep(chance.uniform(0.1, 1))
        if chance.random() < 0.3:
            hurt(stack, chance, report)
    report.faults[f"{setback.__name__} {store}"] += 1
    if store == "ledger":
        report.forgotten.append((began, datetime.now(UTC)))


def repair_if_asked(project, report, replicas, anyway=False):
    """Says whether the service is content."""
    with suppress(httpx.TransportError):
        url = random.choice(replicas)
        behind = project.request("GET", "", url=url).json().get("behind")
        if behind or anyway:
            answer = project.request("POST", "/audits", {"repair": True}, by="operator", url=url, timeout=600).json()
            assert answer.get("code") != "internal_error"
            report.losses.update(f"{each['kind']} repaired" for each in answer.get("repaired", ()))
            return behind == [] and "findings" in answer
        return behind == []


def operate(project, report, replicas, stopping):
    while not stopping.wait(0.5):
        repair_if_asked(project, report, replicas)


def settle(project, report):
    def settled():
        with suppress(httpx.TransportError):
            repair_if_asked(project, report, [project.url])
            recovered = project.recover(by="admin", expect=None, reopen={"reason": "The faults are over."})
            return recovered.get("selected") == 0

    eventually(settled, within=300)
    if any(kind.split()[0] not in ("kill", "pause") for kind in report.faults):
        # The service must have asked by itself for all but a fence, which nothing can have built on.
        def told_of_everything():
            repair_if_asked(project, report, [project.url])
            findings = project.request("POST", "/audits", by="operator", timeout=600).json().get("findings")
            return (
                findings is not None
                and sum(each["kind"] != "fence_lost" for each in findings) <= project.get("")["losses"]
            )

        eventually(told_of_everything)
        eventually(lambda: repair_if_asked(project, report, [project.url], anyway=True), within=120)


@contextmanager
def under_load(stack, seed=1, meddling=True):
    """Keeps clients busy while the block runs. Afterwards everything must settle, and the report is filled in."""
    report, stopping = Report(), Event()
    replicas = [each.handle.url for each in stack.services if each.handle.url]
    with new_http() as http, ThreadPoolExecutor(CLIENTS + 1) as threads:
        project = Project(stack, http, replicas[0], check_contract=False)
        project.apply(*(memory("create", f"shared{n}", content=n) for n in range(SHARED_MEMORIES)))
        clients = [Client(project, replicas, report, seed * 100 + n, meddling) for n in range(CLIENTS)]
        working = [threads.submit(client.work, stopping) for client in clients]
        working.append(threads.submit(operate, project, report, replicas, stopping))
        for each in working:
            each.add_done_callback(lambda _: report.halted.set())
        try:
            yield project, report
        finally:
            stopping.set()
            stack.heal()
        for each in working:
            each.result()
        settle(project, report)
        check(project, report)


def check(project, report):
    final = project.everything("/decisions", limit=1000)
    report.statuses.update(decision["status"] for decision in final)
    report.modes.update(decision["frozen"]["mode"] for decision in final)
    report.checked = len(set(project.told))

    def forgotten(asked, answered):
        return any(asked < end and answered > start for start, end in report.forgotten)

    told = [said for said, span in project.told_at.items() if not forgotten(*span)]
    found = violations(project.stores(), told, Circumstances(project.told_at, project.timeout))
    decided = {decision["frozen"]["proposal_id"] for decision in final}
    found += [
        f"lost: the review of {id}"
        for id in report.reviewed
        if id not in decided and not forgotten(*report.reviewed_at[id])
    ]
    found += [f"unsettled: {decision['id']}" for decision in final if not decision["final"]]

    # A loss that the service reports is no broken promise. Doubling, or writing to a store that is behind, always is.
    findings = project.audit()["findings"]
    report.losses.update(f"{each['kind']} reported" for each in findings)
    if len(findings) != project.get("")["losses"]:
        found += [f"audit: {each}" for each in findings]
    reported = {each[name] for each in findings for name in ("decision_id", "replay_id")}
    report.violations += [
        each
        for each in found
        if each.startswith(("once", "noticed", "audit")) or reported.isdisjoint(UUID.findall(each))
    ]
    if "Traceback" in (logs := project.stack.logs()):
        report.violations.append("logged: " + logs[logs.index("Traceback") :][:4000])


def set_mode(project, mode):
    with suppress(httpx.TransportError):
        project.put("", {"policy": {"mode": mode}}, expect=None)


def episode(seed, setbacks, enough, pace):
    chance, modes = random.Random(seed), cycle(["direct", "executor", "direct"])
    with Stack(HASTY) as stack:
        stack.add_replica(), stack.add_executor(), stack.add_executor()
        with under_load(stack, seed) as (project, report):
            for turn in count():
                set_mode(project, next(modes))
                if turn % 4 == 2:
                    set_back(stack, chance, report, *next(setbacks))
                else:
                    hurt(stack, chance, report)
                eventually(lambda: len(report.reviewed) >= pace * report.faults.total() or report.halted.is_set(), 300)
                if report.halted.is_set() or (turn % 4 == 3 and enough(report)):
                    break
    return report


def run(seconds, decisions=0, faults=0, seed=1, progress=lambda _: None):
    total, end = Report(), time.monotonic() + seconds
    setbacks = zip(cycle(["foundation", "ledger"]), cycle(SETBACKS))

    def done(report):
        made, struck = total.statuses.total() + len(report.reviewed), total.faults.total() + report.faults.total()
        return time.monotonic() >= end and made >= decisions and struck >= faults

    pace = decisions / faults if faults else 0  # the clients keep up with the faults, however slow the machine
    for number in count(seed):
        pause = time.monotonic() + EPISODE_SECONDS
        total.add(episode(number, setbacks, lambda report, pause=pause: done(report) or time.monotonic() > pause, pace))
        progress(total)
        if total.violations or done(Report()):
            break
    return total


def _one_of_several(*arguments):
    report = run(
        *arguments,
        progress=lambda so_far: print(so_far if so_far.violations else str(so_far).splitlines()[0], file=sys.stderr),
    )
    report.halted = None  # which cannot go to another process
    return report


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60, help="at least this long")
    parser.add_argument("--decisions", type=int, default=0, help="and until this many decisions are made")
    parser.add_argument("--faults", type=int, default=0, help="and until this many faults have struck")
    parser.add_argument("--installations", type=int, default=1, help="side by side, each with its share of the work")
    parser.add_argument("--seed", type=int, default=1)
    options, result = parser.parse_args(), Report()
    shares = [math.ceil(each / options.installations) for each in (options.decisions, options.faults)]
    with ProcessPoolExecutor(options.installations) as processes:
        seeds = (options.seed + 1000 * n for n in range(options.installations))
        for each in [processes.submit(_one_of_several, options.seconds, *shares, seed) for seed in seeds]:
            result.add(each.result())
    print(result)
    sys.exit(bool(result.violations))
