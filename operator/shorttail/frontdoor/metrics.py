"""What clients feel, under OpenTelemetry's GenAI names, and what the front door did about it."""

import time
from collections.abc import Callable, Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from shorttail.api.frontdoor import DoorConfig, Ending, priority_label
from shorttail.api.sla import Metric
from shorttail.dispatch.dispatcher import Dispatcher

_FIRST = (
    0.001,
    0.005,
    0.01,
    0.02,
    0.04,
    0.06,
    0.08,
    0.1,
    0.25,
    0.5,
    0.75,
    1,
    2.5,
    5,
    7.5,
    10,
    30,
    60,
)
_TOKEN = (0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 2.5)
_WHOLE = tuple(0.01 * 2**power for power in range(16))
_TIERS = ("auto", "default", "flex", "priority", "scale", "on_demand", "none")
_QUEUE_GAUGES = {
    "waiting_requests": "Awaiting a slot",
    "low_priority_waiting_requests": "Awaiting an idle slot",
    "longest_wait_seconds": "The longest wait for a slot in the last minute",
    "concurrency": "The requests that a pod runs at once, or 0 while that is not known",
    "pods": "Pods that can be addressed. With none, the Service is used",
    "ejected_pods": "Pods that are not used, for being slow, silent or failing",
}


class Metrics:
    def __init__(self, config: DoorConfig) -> None:
        self.registry = registry = CollectorRegistry()

        def timed(name: str, metric: Metric, usual: Sequence[float], *labels: str) -> Histogram:
            edges = sorted({*usual, *config.edges.get(metric, ())})
            return Histogram(
                f"gen_ai_{name}_seconds",
                metric,
                ["pool", *labels],
                buckets=edges,
                registry=registry,
            )

        def counted(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"shorttail_door_{name}", meaning, labels, registry=registry)

        self.first_token = timed("server_time_to_first_token", Metric.TIME_TO_FIRST_TOKEN, _FIRST)
        self.per_token = timed(
            "server_time_per_output_token", Metric.OUTPUT_TOKENS_PER_SECOND, _TOKEN
        )
        self.gap = timed(
            "client_operation_time_per_output_chunk", Metric.INTER_TOKEN_LATENCY, _TOKEN
        )
        self.duration = timed("server_request_duration", Metric.END_TO_END, _WHOLE, "error_type")
        self.tokens = Histogram(
            "gen_ai_client_token_usage",
            "Tokens in a request that a pool answered",
            ["pool", "gen_ai_token_type"],
            buckets=[4**power for power in range(11)],
            registry=registry,
        )
        waits = (Metric.TIME_TO_FIRST_TOKEN, Metric.END_TO_END)
        self.left_after = Histogram(
            "shorttail_door_left_after_seconds",
            "How long a client waited before it left, by what it was waiting for",
            ["pool", "awaiting"],
            buckets=sorted({1, *(edge for wait in waits for edge in config.edges.get(wait, ()))}),
            registry=registry,
        )
        self.arrivals = counted("arrivals", "Requests for a pool, as they arrive", "pool")
        self.endings = counted("requests", "Requests by what became of them", "pool", "outcome")
        self.sent = counted("upstream_requests", "Requests sent to a pool", "pool")
        self.cancelled = counted("cancellations", "Requests that the client left", "pool")
        self.cache = counted("cache_lookups", "Completions, by what the cache did", "result")
        self.cache_errors = counted("cache_errors", "Failures of Valkey, each taken for a miss")
        self.hedges = counted("hedges", "Late first tokens, by what came of them", "result")
        self.easy = counted("easy_requests", "Requests sent to the fallback as easy")
        self.refused = counted("refusals", "Errors of the front door's own", "code")
        self._tiers = counted("service_tiers", "Answers by service tier", "asked", "returned")
        self.open = Gauge("shorttail_door_open_requests", "At a pool", ["pool"], registry=registry)
        self.held = Gauge(
            "shorttail_door_held_requests", "Awaiting a pool", ["pool"], registry=registry
        )
        self.buffered = Gauge(
            "shorttail_door_buffered_bytes", "Claimed of the pod's bound", registry=registry
        )
        self.demoted = counted("demotions", "Requests that waited until they were late", "pool")
        self.slot_seconds = counted("slot_seconds", "Time spent at a pod", "pool", "priority")
        self._queues = {
            name: Gauge(f"shorttail_door_{name}", meaning, ["pool"], registry=registry)
            for name, meaning in (_QUEUE_GAUGES if config.queue else {}).items()
        }
        # A series that first appears at 1 has lost its first increase.
        for pool in (upstream.pool for upstream in config.upstreams):
            for metric in (
                self.first_token,
                self.per_token,
                self.gap,
                self.arrivals,
                self.sent,
                self.cancelled,
                self.open,
            ):
                metric.labels(pool)
            for error in ("", "upstream", "cut", "refused"):
                self.duration.labels(pool, error)
            for priority in (0, 1):
                self.slot_seconds.labels(pool, priority_label(priority))
            for ending in Ending:
                self.endings.labels(pool, ending)
            for awaited in ("first_token", "end"):
                self.left_after.labels(pool, awaited)

    def follow(self, pool: str, dispatcher: Dispatcher) -> None:
        slots = dispatcher.slots
        self.held.labels(pool).set_function(lambda: dispatcher.held)
        figures: dict[str, Callable[[], float]] = {
            "waiting_requests": lambda: dispatcher.queued,
            "low_priority_waiting_requests": lambda: len(dispatcher.line) - dispatcher.waiting,
            "longest_wait_seconds": lambda: dispatcher.longest_wait(time.monotonic()),
            "concurrency": lambda: dispatcher.known_concurrency,
            "pods": lambda: len(slots.reachable),
            "ejected_pods": lambda: sum(pod.ejected_at is not None for pod in slots.reachable),
        }
        for name, gauge in self._queues.items():
            gauge.labels(pool).set_function(figures[name])

    def tier(self, asked: object, returned: object) -> None:
        """Clients choose one of these, so only known ones become labels."""
        tiers = (tier or "none" for tier in (asked, returned))
        self._tiers.labels(*(tier if tier in _TIERS else "other" for tier in tiers)).inc()
