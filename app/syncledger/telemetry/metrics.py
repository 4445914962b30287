"""What each process counts. No label holds anything that a caller chooses."""

import os
from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.metrics_core import Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

# Where the workers of one `serve` keep their counts, so that any of them can answer for all.
SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
_BUCKETS = 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10
_own = CollectorRegistry()

ATTEMPTS = Counter("syncledger_attempts", "Attempts, by how the call ended.", ["authority", "outcome"], registry=_own)
CALL_SECONDS = Histogram(
    "syncledger_authority_call_seconds",
    "Calls to an authority.",
    ["authority", "call"],
    registry=_own,
    buckets=_BUCKETS,
)
REQUEST_SECONDS = Histogram(
    "syncledger_request_seconds", "API requests.", ["operation", "status"], registry=_own, buckets=_BUCKETS
)


class _Fixed(Collector):
    def __init__(self, metrics: Iterable[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> Iterable[Metric]:
        return self._metrics


def exposition(measured: Iterable[Metric]) -> bytes:
    counted = MultiProcessCollector(None) if SHARED_FOLDER in os.environ else _own  # type: ignore[no-untyped-call]
    return generate_latest(_Fixed([*measured, *counted.collect()]))
