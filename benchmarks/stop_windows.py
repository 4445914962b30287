"""Cancels a decision in each window of its delivery, and holds what the service then says against the stores."""

import re
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, cycle, islice
from statistics import median, quantiles

from benchmarks.tables import ms, print_table
from syncledger.domain.frozen import replay_id_for, replay_id_of
from tests.faults.scenes import SAVES_A_DECISION, loop_kept_away
from tests.support.project import Project, memory, new_http, node
from tests.support.stack import Stack
from tests.support.waiting import eventually

TRIALS = 216  # in each window and mode; a multiple of every window's number of scenes
CLASSES = "not_committed", "partial", "committed", "unknown"
TRUTHS = {(False, False): "not_committed", (True, False): "partial", (True, True): "committed"}
STEPS = {"direct": ("graph", "foundation"), "executor": ("lease", "graph", "foundation")}


@dataclass(frozen=True)
class Scene:
    step: str  # whose commit is struck; "record" is the ledger's, after the last store has answered
    fault: str
    blind: bool = False  # the cancel cannot read back from that store either


def windows(mode):
    lost = "lose_reply", "fail_before"
    return {
        "before dispatch": [Scene(step, "hold") for step in STEPS[mode]],
        "dispatched, receipt lost": [
            Scene(step, fault, blind) for step in STEPS[mode] for fault in lost for blind in (False, False, True)
        ],
        "receipt received, not recorded": [Scene("record", "hold"), Scene("record", "fail_before")],
    }


class Trial:
    """One approval, stopped by a cancel through another replica, and then compensated if anything committed."""

    def __init__(self, project, other_url, mode, scene, name):
        self.project, self.other_url, self.mode, self.scene, self.name = project, other_url, mode, scene, name
        self.proposal = project.propose(node(name), memory("create", name, content=name))
        self.replay_id = replay_id_of(project.id, self.proposal["id"])
        store = {"lease": "foundation", "record": "ledger"}.get(scene.step, scene.step)
        self.proxy = project.stack.proxies[store]
        self.fault = self.repair_seconds = None

    def stop(self):
        project = self.project
        self._arm()
        with ThreadPoolExecutor(1) as thread:
            review = thread.submit(project.approve, self.proposal, None)
            try:
                assert eventually(lambda: self.fault).fired.wait(10), f"the fault never fired: {self.scene}"
                with loop_kept_away(project):  # or on a slow machine it would close the window before the cancel
                    decision = self._cancel()
                self._reconcile(decision)
            finally:
                self.proxy.refused = None
                self.fault and self.fault.release.set()
            review.result()
        assert self.fault.over.wait(10)
        project.stack.heal()

        # What an impatient client would send next. Neither may write anything twice.
        project.approve(self.proposal, expect=None)
        project.retry(self.decision, expect=None)
        self.decision = project.decision(self.decision)

    def repair(self):
        if self.decision["effect"] == "not_committed":
            return
        start = time.perf_counter()
        inverse = self.project.act("compensate", self.decision, expect=201, by="operator")
        self._until_final(self.project.approve(inverse, expect=None))
        self.repair_seconds = time.perf_counter() - start

    def truth(self, stores):
        return TRUTHS.get(tuple(map(bool, stores.transitions_of(self.decision))), "out_of_order")

    def misclassified(self, stores):
        """`unknown` is an honest answer to the cancel, but not a final one."""
        truth = self.truth(stores)
        return self.answered not in (truth, "unknown") or {self.settled_as, self.decision["effect"]} != {truth}

    def undone(self, stores):
        left = self.name in {each.id for each in stores.elements} or dict(stores.memories).get(self.name) == "active"
        return not left

    def _arm(self):
        proxies, step, executed = self.project.stack.proxies, self.scene.step, self.mode == "executor"

        def strike():
            markers = [replay_id_for("lease" if step == "lease" else "change", self.replay_id)]
            self.fault = self.proxy.arm(self.scene.fault, *markers, *[SAVES_A_DECISION] * (step == "record"))

        # Earlier commits name the same replay id, so the fault is armed by the one just before its own.
        if step == "foundation":
            proxies["graph"].arm("then", self.replay_id, action=strike)
        elif step == "record":
            proxies["foundation"].arm("then", self.replay_id, skip=2 * executed, action=strike)
        else:
            strike()

    def _cancel(self):
        project, scene = self.project, self.scene
        decision = {"id": project.get(f"/proposals/{self.proposal['id']}")["decision_id"]}
        if scene.fault != "hold" and scene.step != "record":
            eventually(lambda: project.decision(decision)["reason"] != "attempt_in_flight")
        assert project.decision(decision)["state"] == "pending", f"the window was missed: {scene}"
        if scene.blind:
            self.proxy.refused = re.compile(self.fault.markers[0])

        self._cancelled_at = time.perf_counter()
        decision = project.act("cancel", decision, expect=None, by="operator", url=self.other_url)
        self.cancel_seconds = time.perf_counter() - self._cancelled_at
        self.answered = decision["effect"]
        return decision

    def _reconcile(self, decision):
        if self.scene.blind:
            assert not decision["final"], f"the read-back was not stopped: {self.scene}"
            self.proxy.refused = None
            decision = self.project.act("reconcile", decision, expect=None, by="operator", url=self.other_url)
        self.decision = self._until_final(decision)
        self.reconcile_seconds = time.perf_counter() - self._cancelled_at
        self.settled_as = self.decision["effect"]

    def _until_final(self, decision):
        return decision if decision["final"] else self.project.until(decision, final=True)


@contextmanager
def laboratory():
    """A replica shares its commits, so a cancel sent to the one that is being held would wait with it."""
    with Stack(proxied=True) as stack:
        stack.add_executor()
        yield stack, stack.add_replica().handle.url


def run(stack, http, other_url, mode, scenes, count):
    project = Project(stack, http, check_contract=False, policy={"mode": mode})
    trials = []
    for number, scene in enumerate(islice(cycle(scenes), count)):
        trials.append(Trial(project, other_url, mode, scene, f"t{number}"))
        trials[-1].stop()
        trials[-1].repair()
    return project, trials


def counted(classes):
    counts = Counter(classes)
    return " / ".join(str(counts[each]) for each in CLASSES)


def spread(seconds):
    return f"{ms(median(seconds))} / {ms(quantiles(seconds, n=100, method='inclusive')[-1])}"


def measure(window):
    """For each mode: a row of outcomes, a row of times, and all that went wrong."""
    with laboratory() as (stack, other_url), new_http() as http:
        return [summary(*run(stack, http, other_url, mode, windows(mode)[window], TRIALS), window) for mode in STEPS]


def summary(project, trials, window):
    stores, head = project.stores(), [trials[0].mode, window]
    truths = [trial.truth(stores) for trial in trials]
    wrong = sum(trial.misclassified(stores) for trial in trials)
    twice = sum(max(stores.transitions_of(trial.decision)) > 1 for trial in trials)
    undone = [trial.undone(stores) for trial in trials if trial.truth(stores) != "not_committed"]
    classes = [trial.answered for trial in trials], [trial.settled_as for trial in trials], truths
    seconds = (
        [trial.cancel_seconds for trial in trials],
        [trial.reconcile_seconds for trial in trials],
        [trial.repair_seconds for trial in trials if trial.repair_seconds],
    )
    faults = project.violations()
    if wrong or twice or not all(undone):
        faults.append(f"{', '.join(head)}: see the table")
    outcomes = [len(trials), *map(counted, classes), wrong, twice, f"{sum(undone)} of {len(undone)}"]
    return [*head, *outcomes], [*head, *map(spread, seconds)], faults


if __name__ == "__main__":
    names = list(windows("direct"))
    # A stack for each window: a held commit would hold up every other trial in its batch.
    with ProcessPoolExecutor(len(names)) as processes:
        by_mode = zip(*processes.map(measure, names), strict=True)
        outcomes, times, faults = zip(*chain(*by_mode), strict=True)
    print(f"Counts are {' / '.join(CLASSES)}.\n")
    told = "The cancel answered", "Once final", "In the stores", "Misclassified", "Duplicates", "Compensated"
    print_table(["Mode", "Window", "Trials", *told], outcomes)
    print("Times are p50 / p99.\n")
    print_table(["Mode", "Window", "Cancel latency", "Time to reconcile", "Time to repair"], times)
    sys.exit("\n".join(chain(*faults)) or 0)
