"""Times and traces a call to an authority."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import trace

from syncledger.telemetry.metrics import CALL_SECONDS

_tracer = trace.get_tracer("syncledger")


@contextmanager
def observed_call(authority: str, call: str, replay_ids: list[str]) -> Iterator[None]:
    start = time.perf_counter()
    span = _tracer.start_span(f"{authority} {call}", kind=trace.SpanKind.CLIENT)
    if span.is_recording():
        span.set_attributes({"syncledger.items": len(replay_ids), "syncledger.replay_ids": replay_ids[:10]})
    try:
        yield
    finally:
        span.end()
        CALL_SECONDS.labels(authority, call).observe(time.perf_counter() - start)
