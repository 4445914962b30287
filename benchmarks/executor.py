"""How soon an idle executor starts, and its rate against direct mode's."""

import random
import time
from datetime import datetime
from statistics import median

from benchmarks.load import send
from benchmarks.sides import Syncledger, workload
from benchmarks.tables import ms, print_table
from tests.support.project import new_http
from tests.support.stack import Stack
from tests.support.waiting import eventually

COUNT = 3000


def moment(text):
    return datetime.fromisoformat(text).timestamp()


def pick_up(project):
    time.sleep(random.uniform(0.05, 0.1))
    decision = project.until(project.approve(project.proposal(), expect=202), status="applied")
    (attempt,) = project.attempts(decision, "foundation", "lease")
    return moment(attempt["started_at"]) - moment(decision["frozen"]["decided_at"])


def wait_until_drained(project):
    eventually(lambda: time.sleep(0.05) or not project.get("/decisions", needs_attention=True, limit=1)["items"], 120)


def draining(stack, us):
    """The executor alone, on an outbox that was filled beforehand."""
    requests = us.batches(workload(COUNT, 64))
    with us.writing(COUNT), stack.executing() as executor:
        executor.pause()
        send(us.url, requests).answers(200)
        start = time.perf_counter()
        executor.restore()
        wait_until_drained(us.project)
        return COUNT / (time.perf_counter() - start)


def end_to_end(stack, us):
    """From the first review until the last decision is final."""
    requests = us.approvals(workload(COUNT, 64))
    with us.writing(COUNT), stack.executing():
        start = time.perf_counter()
        send(us.url, requests, 32).answers(202)
        wait_until_drained(us.project)
        return COUNT / (time.perf_counter() - start)


if __name__ == "__main__":
    with Stack() as stack, new_http() as http:
        direct, executed = Syncledger(stack, http), Syncledger(stack, http, policy={"mode": "executor"})
        with stack.executing():
            delays = [pick_up(executed.project) for _ in range(41)][1:]
        rounds = [
            (
                COUNT / direct.approve(workload(COUNT, 64), 32).seconds,
                draining(stack, executed),
                end_to_end(stack, executed),
            )
            for _ in range(3)
        ]
    names = (
        "direct mode, 32 clients",
        "one executor draining its outbox",
        "32 clients and one executor, until all are final",
    )
    print_table(
        ["Work", "Decisions a second"],
        [[name, f"{median(each):,.0f}"] for name, each in zip(names, zip(*rounds, strict=True), strict=True)],
    )
    print(f"An idle executor starts after {ms(median(delays))}; the slowest of {len(delays)} took {ms(max(delays))}.")
