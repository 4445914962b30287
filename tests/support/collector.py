"""The receiving ends of telemetry: an OTLP collector on loopback, and a reader of metrics."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.received = []
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def environment(self, service, delay=100):
        return {
            "SYNCLEDGER_TRACES": "true",
            "OTEL_SERVICE_NAME": service,
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{self.server_port}",
            "OTEL_BSP_SCHEDULE_DELAY": str(delay),
        }

    def spans(self, service):
        return [
            span
            for export in map(ExportTraceServiceRequest.FromString, self.received)
            for source in export.resource_spans
            if any(each.value.string_value == service for each in source.resource.attributes)
            for scope in source.scope_spans
            for span in scope.spans
        ]

    def server_close(self):
        self.shutdown()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.received.append(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


def samples_in(text):
    """By the metric's name and the values of its labels."""
    return {
        (each.name.removeprefix("syncledger_"), *dict(sorted(each.labels.items())).values()): each.value
        for family in text_string_to_metric_families(text)
        for each in family.samples
    }
