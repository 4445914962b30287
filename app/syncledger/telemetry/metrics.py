"""What each process counts. No label holds anything that a caller chooses."""

import os
import time
from collections.abc import Callable, Iterable

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, start_http_server
from prometheus_client.metrics_core import Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

Measure = Callable[[], Iterable[Metric]]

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


def count_request(operation: str, status: int, start: float) -> None:
    REQUEST_SECONDS.labels(operation, f"{status // 100}xx").observe(time.perf_counter() - start)


class _Everything(Collector):
    """What is counted, after what `measure` finds at the time of asking."""

    def __init__(self, measure: Measure) -> None:
        self._measure = measure

    def collect(self) -> Iterable[Metric]:
        counted = MultiProcessCollector(None) if SHARED_FOLDER in os.environ else _own  # type: ignore[no-untyped-call]
        return [*self._measure(), *counted.collect()]


def exposition(measured: Iterable[Metric]) -> bytes:
    return generate_latest(_Everything(lambda: measured))


def expose(host: str, port: int, measure: Measure) -> None:
    """Answers from a thread of its own, for as long as the process lives."""
    registry = CollectorRegistry()
    registry.register(_Everything(measure))
    start_http_server(port, host, registry)
