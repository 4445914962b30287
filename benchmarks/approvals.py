"""Us against tuned DBOS, in interleaved rounds on the same two clusters."""

import argparse
import os
from collections import defaultdict
from pathlib import Path
from statistics import median

import psutil
lazy from matplotlib import pyplot, rcParams

from benchmarks.sides import Dbos, Syncledger, workload
from benchmarks.tables import ms, print_table
from tests.support.project import new_http
from tests.support.stack import Stack

CHART = Path(__file__).parents[1] / "docs" / "performance.svg"
APPROVALS, ALONE, BATCHED, BACKLOG = 2000, 400, 3000, 5000
SPREAD, DOWN, DRAIN = "32 clients, 64 graphs", "32 clients, Foundation down", "draining a backlog of 5,000"


def one_round(stack, us, sides):
    """Yields each row's name, the side, how many decisions, and the run."""
    for row, count, graphs, clients in [
        (SPREAD, APPROVALS, 64, 32),
        ("32 clients, one graph", APPROVALS, 1, 32),
        ("one client", ALONE, 64, 1),
    ]:
        for side in sides:
            yield row, side, count, side.approve(workload(count, graphs), clients)
    for row, clients in [("500 a call, one caller", 1), ("500 a call, two callers", 2)]:
        yield row, us, BATCHED, us.approve_in_batches(workload(BATCHED, 64), clients=clients)

    yield "filing as well as approving", us, APPROVALS, us.file_and_approve(workload(APPROVALS, 64))

    stack.foundation.stop()
    us.project.until_health(foundation=False)
    yield DOWN, us, APPROVALS, us.approve(workload(APPROVALS, 64), 32, expected=202)
    us.approve_in_batches(workload(BACKLOG - APPROVALS, 64), expected=202)
    next(side for side in sides if side is not us).approve(workload(BACKLOG, 64), 32, expected=202)
    us.project.heal()
    for side in sides:
        yield DRAIN, side, BACKLOG, side.drain(BACKLOG)


def pin(sides):
    """Each server gets the first core to itself. The databases and the load share the others."""
    servers = [side.process for side in sides]
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        for thread in process.threads():
            os.sched_setaffinity(thread.id, {0} if process in servers else set(range(1, os.cpu_count())))


def measure(rounds, pinned):
    rates, tails = defaultdict(list), defaultdict(list)
    with Stack() as stack, new_http() as http:
        sides = [us := Syncledger(stack, http), Dbos(stack)]
        for side in sides:
            side.approve(workload(300, 64), 32)
        if pinned:
            pin(sides)
        for _ in range(rounds):
            for row, side, count, run in one_round(stack, us, sides):
                rates[row, side.name].append(count / run.seconds)
                tails[row, side.name].append(run.percentile(0.99))
            sides.reverse()
        resident = us.peak_megabytes()
    return rates, tails, resident


def report(rates, tails, resident):
    rows, bars = [], {}
    for row in dict.fromkeys(row for row, _ in rates):
        ours, theirs = rates[row, "syncledger"], rates.get((row, "DBOS"), rates[SPREAD, "DBOS"])
        ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
        p99 = [
            ms(median(tails[row, name])) if (row, name) in tails and "client" in row else ""
            for name in ("syncledger", "DBOS")
        ]
        shown = f"{median(ratios):.1f}× ({min(ratios):.1f} to {max(ratios):.1f})"
        mark = "" if (row, "DBOS") in rates else "*"
        rows.append([row, f"{median(ours):,.0f}", f"{median(theirs):,.0f}{mark}", shown, *p99])
        bars[row + mark] = median(ours), median(theirs), median(ratios)
    print_table(["Work", "syncledger, /s", "DBOS, /s", "Ratio", "Our p99", "DBOS's p99"], rows)
    print(f"Our worker's peak memory: {resident:.0f} MB")
    down, healthy = (rates[row, "syncledger"] for row in (DOWN, SPREAD))
    share = median(a / b for a, b in zip(down, healthy, strict=True))
    print(f"With Foundation down we reach {share:.2f} of our healthy rate.")
    return bars


def draw(bars):
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "chart", "font.family": "sans-serif"})
    figure, axes = pyplot.subplots(figsize=(8, 4), layout="constrained")
    places = range(len(bars))
    ours, theirs, ratios = zip(*bars.values(), strict=True)
    drawn = axes.barh([place - 0.2 for place in places], ours, 0.4, label="syncledger", color="#1f6feb")
    axes.barh([place + 0.2 for place in places], theirs, 0.4, label="tuned DBOS", color="#9aa4af")
    axes.bar_label(drawn, [f"{ratio:.1f}×" for ratio in ratios], padding=4)
    axes.set(yticks=places, yticklabels=bars, xlabel="decisions a second (* against DBOS's rate in the first row)")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(CHART, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--pin", action="store_true", help=pin.__doc__ + " Leaves the chart alone.")
    options = parser.parse_args()
    measured = report(*measure(options.rounds, options.pin))
    if not options.pin:
        draw(measured)
