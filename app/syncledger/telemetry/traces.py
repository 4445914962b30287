"""Where traces go: to the collector that the OTEL_… variables name."""

from collections.abc import Iterator
from contextlib import contextmanager

from fastapi.telemetry import TelemetryConfig
lazy from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
lazy from opentelemetry.sdk.trace.export import BatchSpanProcessor

lazy from syncledger.telemetry.provider import install  # an optional extra


def for_fastapi(traces: bool) -> TelemetryConfig:
    if traces:
        install()  # FastAPI adds the exporter to it
    # Its log records would hold the input that failed validation.
    return {"tracing": traces, "auto_configure": traces, "metrics": False, "logs": False}


@contextmanager
def exporting(traces: bool) -> Iterator[None]:
    """What FastAPI sets up for itself, for a process without it."""
    if not traces:
        yield
        return
    provider = install()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    try:
        yield
    finally:
        provider.shutdown()
