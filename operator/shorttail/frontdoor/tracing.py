"""Optional spans. Without a collector, a request's trace headers simply pass through."""

from collections.abc import Callable, Iterator, MutableMapping
from contextlib import AbstractContextManager, contextmanager, nullcontext


class Tracing:
    def span(self, name: str) -> AbstractContextManager[None]:
        return nullcontext()

    def start(self, name: str, headers: MutableMapping[str, str], pool: str) -> Callable[[], None]:
        """A span that the headers then name as their parent. Returns what ends it."""
        return lambda: None

    def request(self, headers: MutableMapping[str, str]) -> AbstractContextManager[None]:
        return nullcontext()

    def close(self) -> None:
        pass


class Exporting(Tracing):
    def __init__(self, endpoint: str, service: str) -> None:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        url = f"{endpoint.rstrip('/').removesuffix('/v1/traces')}/v1/traces"
        self._provider = TracerProvider(resource=Resource.create({"service.name": service}))
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(url, timeout=3)))
        self._tracer = self._provider.get_tracer("shorttail")
        self._propagator = TraceContextTextMapPropagator()

    @contextmanager
    def span(self, name: str) -> Iterator[None]:
        with self._tracer.start_as_current_span(name):
            yield

    def start(self, name: str, headers: MutableMapping[str, str], pool: str) -> Callable[[], None]:
        from opentelemetry.trace import SpanKind, set_span_in_context

        span = self._tracer.start_span(name, kind=SpanKind.CLIENT, attributes={"pool": pool})
        self._propagator.inject(headers, set_span_in_context(span))
        return span.end

    @contextmanager
    def request(self, headers: MutableMapping[str, str]) -> Iterator[None]:
        from opentelemetry.trace import SpanKind

        parent = self._propagator.extract(headers)
        with self._tracer.start_as_current_span("front door", parent, SpanKind.SERVER):
            yield

    def close(self) -> None:
        self._provider.shutdown()
