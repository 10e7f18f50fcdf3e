"""The things that can be measured of an engine, and the metric names that stand for each."""

from dataclasses import dataclass, replace

from shorttail.api.sla import Unit
from shorttail.observe.metrics.promql import Matcher, Selector

UNIT_SECONDS: dict[Unit, float] = {"Seconds": 1, "Milliseconds": 1e-3, "Microseconds": 1e-6}
ENDPOINT_LABELS = ("endpoint", "exported_endpoint")
"""Prometheus Operator gives each target an `endpoint` label, which renames the program's own."""


@dataclass(frozen=True, slots=True)
class Signal:
    """One thing to measure, under each name that it has had. With no names, it is not exported."""

    names: tuple[Selector, ...] = ()
    unit_seconds: float = 1
    streams_only: bool = False
    """A pod that has served no stream does not export it."""

    def __bool__(self) -> bool:
        return bool(self.names)

    def __add__(self, other: "Signal") -> "Signal":
        """Both, added up."""
        return replace(self, names=(*self.names, *(replace(n, beside=True) for n in other.names)))

    def __or__(self, other: "Signal") -> "Signal":
        """This one or, at a pod that does not export it, the other."""
        return replace(self, names=self.names + other.names)

    @property
    def count(self) -> "Signal":
        """Of a histogram: the counter of its samples."""
        return Signal(tuple(name.suffixed("_count") for name in self.names))

    @property
    def sum(self) -> "Signal":
        """Of a histogram: the counter of its samples' total."""
        return Signal(tuple(name.suffixed("_sum") for name in self.names))


def named(*names: str, where: tuple[Matcher, ...] = (), unit: Unit = "Seconds") -> Signal:
    return Signal(tuple(Selector(name, where) for name in names), UNIT_SECONDS[unit])


@dataclass(frozen=True, slots=True)
class Http:
    """What an engine's API server counts. Unlike the scheduler, it sees every request end."""

    responses: Signal = Signal()
    """Inference requests, split by status."""
    demand: Signal = Signal()
    """Those that were no mistake of the client's."""
    durations: Signal = Signal()
    """A histogram of all requests, those whose client left included."""
    pooling: Signal = Signal()
    """Requests to embed or rerank. The scheduler counts each of their inputs as a request."""


@dataclass(frozen=True, slots=True)
class Preset:
    """The first twelve carry the names of `spec.model.metrics`, which can replace any of them."""

    time_to_first_token: Signal = Signal()
    inter_token_latency: Signal = Signal()
    time_per_output_token: Signal = Signal()
    end_to_end: Signal = Signal()
    requests: Signal = Signal()
    errors: Signal = Signal()
    cancelled: Signal = Signal()
    running: Signal = Signal()
    waiting: Signal = Signal()
    progress: Signal = Signal()
    prompt_tokens: Signal = Signal()
    output_tokens: Signal = Signal()

    refused: Signal = Signal()
    """Requests that the queue had no room for. `requests` leaves them out."""
    first_tokens: Signal = Signal()
    queue_time: Signal = Signal()
    prefill_time: Signal = Signal()
    cached_tokens: Signal = Signal()
    kv_cache_usage: Signal = Signal()
    preemptions: Signal = Signal()
    http: Http = Http()
    open_files: Signal = Signal()
    """A gauge of the API server's, in which each request that hangs holds a connection."""
    counts_tokens_as_made: bool = False
    """If not, a request's tokens are counted when it ends."""
    stale_gauge_seconds: float = 0
    """How long its gauges may go on showing requests that have ended."""
    silent_until_used: bool = True
    """Its series appear with the first request, so a pod without them may just be idle."""
    vantage: str = "the engine, which does not see retrieval or the network"
    hint: str = ""
    """What to check when the metrics are missing."""
