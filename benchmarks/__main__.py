"""Runs the benchmarks that are named, or all of them, and prints Markdown tables. Nothing else should be running."""

import os
import platform
import subprocess
import sys

PARTS = (
    "approvals",
    "outage",
    "routes",
    "large",
    "refusals",
    "neighbours",
    "executor",
    "remote",
    "stop_windows",
    "interfaces",
    "events",
    "console",
    "scale",
)

if unknown := set(sys.argv[1:]) - set(PARTS):
    sys.exit(f"No such benchmark: {', '.join(unknown)}. Choose from: {', '.join(PARTS)}.")
print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
for part in sys.argv[1:] or PARTS:
    print(f"\n## {part}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{part}"], check=True)
