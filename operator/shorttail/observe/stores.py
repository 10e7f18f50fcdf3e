"""What each vector store listens on and exports. Supporting another is an entry here."""

from dataclasses import dataclass, replace

from shorttail.api.model import TimedSeries
from shorttail.api.vectorindex import Store, VectorIndexSpec
from shorttail.observe.metrics.promql import Matcher, Selector, equalities
from shorttail.observe.metrics.signals import ENDPOINT_LABELS, Signal, named

SIDECAR_LAG = "shorttail_index_lag_seconds"
RECEIVING_UNLESS_PRIMARY = (
    Selector("cnpg_pg_replication_is_wal_receiver_up"),
    Selector("cnpg_pg_replication_in_recovery"),
)
"""CloudNativePG reports a lag of zero for a copy that is cut off, so these are read too."""


@dataclass(frozen=True, slots=True)
class StorePreset:
    port: int | None = None
    readiness_path: str | None = None
    readiness_port: int | None = None
    search_latency: Signal = Signal()
    lag: Signal = Signal()
    ports_apart: tuple[int, ...] = ()
    """Ports of its pods that its own chart puts in another Service."""


_QDRANT_SEARCHES = tuple(
    Selector(name, (Matcher(label, "(?i).*points/(query|search).*", "=~"),), beside=True)
    for name in ("rest_responses_duration_seconds", "grpc_responses_duration_seconds")
    for label in ENDPOINT_LABELS
)

STORES = {
    Store.PGVECTOR: StorePreset(
        port=5432,
        # PostgreSQL keeps no histogram of queries, so this is OpenTelemetry's, at the client.
        search_latency=named(
            "db_client_operation_duration_seconds", where=(Matcher("db_system_name", "postgresql"),)
        ),
        lag=named(SIDECAR_LAG, "pg_replication_lag_seconds", "cnpg_pg_replication_lag"),
    ),
    Store.QDRANT: StorePreset(
        port=6333,
        readiness_port=6333,
        readiness_path="/readyz",
        search_latency=Signal(_QDRANT_SEARCHES),
    ),
    Store.MILVUS: StorePreset(
        port=19530,
        readiness_path="/healthz",
        readiness_port=9091,
        search_latency=named(
            "milvus_proxy_sq_latency",
            where=(Matcher("query_type", ".*search", "=~"),),
            unit="Milliseconds",
        ),
    ),
    Store.WEAVIATE: StorePreset(
        ports_apart=(50051,),
        port=8080,
        readiness_port=8080,
        readiness_path="/v1/.well-known/ready",
        search_latency=named("queries_durations_ms", unit="Milliseconds"),
    ),
    Store.CUSTOM: StorePreset(),
}


def preset_for(spec: VectorIndexSpec) -> StorePreset:
    """The engine's preset, with the resource's own metric names in place."""
    preset = STORES[spec.engine]
    if spec.metrics is None:
        return preset
    return replace(
        preset,
        search_latency=_signal(spec.metrics.search_latency) or preset.search_latency,
        lag=_signal(spec.metrics.lag) or preset.lag,
    )


def _signal(series: TimedSeries | None) -> Signal:
    if series is None:
        return Signal()
    return named(series.name, where=equalities(series.labels), unit=series.unit)
