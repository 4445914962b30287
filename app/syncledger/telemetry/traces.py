"""Where traces go: to the collector that the OTEL_… variables name."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from fastapi.telemetry import TelemetryConfig
from opentelemetry import trace


def for_fastapi(traces: bool) -> TelemetryConfig:
    # Its log records would hold the input that failed validation.
    return {"tracing": traces, "auto_configure": traces, "metrics": False, "logs": False}


@contextmanager
def exporting(traces: bool) -> Iterator[None]:
    """What FastAPI sets up for itself, for a process without it."""
    if not (traces and (os.getenv("OTEL_EXPORTER_OTLP_ENDPOINT") or os.getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"))):
        yield
        return
    # An optional extra.
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    try:
        yield
    finally:
        provider.shutdown()
