"""One pool's part of a front door's configuration, with its defaults and units resolved."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from shorttail.api.durations import seconds
from shorttail.api.frontdoor import DoorConfig, Queue, Upstream
from shorttail.api.sla import Metric
from shorttail.dispatch.tickets import Terms

_LOW_PRIORITY_SLOTS_PERCENT = 50
_WAITING_SHARE = 0.5
"""The share of a front door's open requests, and of its buffer, that may be waiting."""


class Classes:
    def __init__(self, queue: Queue | None) -> None:
        self.usual = Terms(max_wait_seconds=seconds(queue.max_wait) if queue else math.inf)
        self.named = [
            (
                each.headers,
                Terms(
                    each.name,
                    each.priority,
                    seconds(each.max_wait) if each.max_wait else self.usual.max_wait_seconds,
                    (each.max_slots_percent or _usual_slots_percent(each.priority)) / 100,
                ),
            )
            for each in (queue.classes if queue else ())
        ]

    def of(self, headers: Mapping[str, str]) -> Terms:
        for wanted, terms in self.named:
            if all(headers.get(name) == value for name, value in wanted.items()):
                return terms
        return self.usual


@dataclass(frozen=True, slots=True)
class PoolSettings:
    first_token_seconds: float | None = None
    end_to_end_seconds: float | None = None
    lists_pods: bool = False
    concurrency: int | None = None
    learns: bool = False
    """The pods have gauges from which to learn their concurrency."""
    low_priority_share: float = 1.0
    """The most of a pod's slots that all classes of a low priority hold together."""
    most_waiting: float = math.inf
    most_bytes: float = math.inf
    hold_seconds: float | None = None
    """None if requests do not wait for a pool that has no ready pod."""
    most_held: float = math.inf

    @classmethod
    def of(cls, config: DoorConfig, upstream: Upstream) -> "PoolSettings":
        def target(metric: Metric) -> float | None:
            return min(config.edges.get(metric, ()), default=None) if config.queue else None

        pods, hold = upstream.pods, None if upstream.fallback else config.hold
        low = (terms for _, terms in Classes(config.queue).named if terms.priority)
        share = _WAITING_SHARE if config.queue else math.inf
        return cls(
            first_token_seconds=target(Metric.TIME_TO_FIRST_TOKEN),
            end_to_end_seconds=target(Metric.END_TO_END),
            lists_pods=pods is not None,
            concurrency=pods.concurrency if pods else None,
            learns=bool(pods and pods.running and pods.waiting and not pods.concurrency),
            low_priority_share=max((t.slots_share for t in low), default=1),
            most_waiting=share * config.max_requests,
            most_bytes=share * (config.buffered_mebibytes << 20),
            hold_seconds=seconds(hold.timeout) if hold else None,
            most_held=hold.max_requests if hold else math.inf,
        )


def _usual_slots_percent(priority: int) -> int:
    return _LOW_PRIORITY_SLOTS_PERCENT if priority else 100
