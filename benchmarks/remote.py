"""Foundation over HTTP against Foundation's database directly, in interleaved rounds on the same two clusters."""

import secrets
from collections import defaultdict
from statistics import median

from benchmarks.sides import Syncledger, workload
from benchmarks.tables import ms, print_table
from tests.support.project import new_http
from tests.support.stack import Stack

ROUNDS = 5
WORK = {"32 clients": (1500, 32), "one client": (150, 1)}


def measure():
    runs = defaultdict(list)
    with Stack() as stack, new_http() as http:
        token = secrets.token_hex(24)
        replica = stack.add_replica(FOUNDATION_URL=stack.serve_foundation(token).handle.url, FOUNDATION_TOKEN=token)
        sides = [("direct", Syncledger(stack, http)), ("http", Syncledger(stack, http, replica))]
        for _, side in sides:
            side.approve(workload(300, 64), 32)
        for _ in range(ROUNDS):
            for row, (count, clients) in WORK.items():
                for name, side in sides:
                    runs[row, name].append(side.approve(workload(count, 64), clients))
            sides.reverse()
    return runs


def row_of(row, runs):
    direct, over_http = runs[row, "direct"], runs[row, "http"]
    kept = [a.seconds / b.seconds for a, b in zip(direct, over_http, strict=True)]
    return [
        row,
        *(f"{median(WORK[row][0] / run.seconds for run in side):,.0f}" for side in (direct, over_http)),
        f"{median(kept):.0%} ({min(kept):.0%} to {max(kept):.0%})",
        *(ms(median(run.percentile(0.99) for run in side)) for side in (direct, over_http)),
    ]


if __name__ == "__main__":
    measured = measure()
    print_table(
        ["Approvals", "Direct, /s", "Over HTTP, /s", "Kept", "Direct p99", "HTTP p99"],
        [row_of(row, measured) for row in WORK],
    )
