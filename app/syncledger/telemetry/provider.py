"""The process's tracer provider. It needs the extra `traces`."""

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import Span, SpanProcessor, TracerProvider


class _WithoutQuery(SpanProcessor):
    """FastAPI records the query string, and a caller may have put a key anywhere in it."""

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if "url.query" in (span.attributes or {}):
            span.set_attribute("url.query", "REDACTED")


def install() -> TracerProvider:
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(_WithoutQuery())
    trace.set_tracer_provider(provider)
    return provider
