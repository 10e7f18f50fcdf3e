"""Demand: the request rate that the primary model should have had, wherever the requests went."""

import math
from dataclasses import dataclass

from shorttail.decide.inputs import Group, Snapshot
from shorttail.decide.policy import Policy
from shorttail.decide.state import OverflowShares, State


@dataclass(frozen=True, slots=True)
class Demand:
    rps: float
    burst_at: float | None = None


def measure_demand(snapshot: Snapshot, state: State, now: float) -> Demand:
    """The mean over the load window or, in a burst, the latest rate.

    While some requests cannot be counted, demand may rise and does not fall.
    """
    primary, fallback, history = snapshot.primary, snapshot.fallback, state.overflow_history
    policy, pools = primary.policy, primary.pools
    span, tuning = policy.load_window_seconds, policy.tuning
    none_ready = any(pool.replicas for pool in pools) and not any(pool.ready for pool in pools)

    to_peers, to_fallback = mean_overflow(history, span, now)
    fallback_rps = fallback.arriving if fallback else 0
    mean = _with_overflow(primary, primary.arriving, fallback_rps, to_peers, to_fallback)
    unsure = primary.undercounts or none_ready or 1 - to_peers < tuning.least_counted_share
    unsure |= bool(to_fallback and fallback and fallback.undercounts)
    unsure |= any(_has_new_pods(group, now) for group in snapshot.groups)

    spans = (part * span for part in tuning.recent_overflow_load_windows)
    recent = min(mean_overflow(history, seconds, now) for seconds in spans)
    latest = _with_overflow(primary, primary.latest, fallback.latest if fallback else 0, *recent)

    # The mean takes a whole load window to catch up, and replicas and weights cannot wait for it.
    burst_at = state.burst_at if now - (state.burst_at or -math.inf) < span else None
    if burst_at is None and _is_burst(policy, latest, mean):
        burst_at = now
    rps = mean if burst_at is None else max(mean, latest)
    return Demand(max(rps, state.demand_rps) if unsure else rps, burst_at)


def poisson_stddev(rps: float, seconds: float) -> float:
    """The standard deviation of a rate that is counted over some seconds."""
    return math.sqrt(rps / seconds)


def _is_burst(policy: Policy, latest_rps: float, usual_rps: float) -> bool:
    """Well beyond the usual rate, and beyond what chance gives in one scrape interval."""
    tuning = policy.tuning
    scrape = policy.load_window_seconds / tuning.scrapes_per_window
    noise = tuning.burst_stddevs * poisson_stddev(max(usual_rps, 1), scrape)
    return latest_rps > max(tuning.burst_factor * usual_rps, usual_rps + noise)


def mean_overflow(
    history: tuple[OverflowShares, ...], seconds: float, now: float
) -> tuple[float, float]:
    """The shares of traffic that went to peers and to the fallback in the last `seconds`."""
    peers = fallback = 0.0
    for change, until in zip(history, [*(each.since for each in history[1:]), now], strict=False):
        part = max(0.0, until - max(change.since, now - seconds)) / seconds
        peers, fallback = peers + part * change.peers, fallback + part * change.fallback
    return peers, fallback


def _has_new_pods(group: Group, now: float) -> bool:
    """A new pod takes traffic at once, and its first requests are in no rate until two scrapes."""
    starts = (start for pool in group.pools for start in pool.starts)
    return any(now - start.ready_at < group.policy.load_window_seconds for start in starts)


def _with_overflow(
    primary: Group, primary_rps: float, fallback_rps: float, to_peers: float, to_fallback: float
) -> float:
    """Requests at the fallback are counted. Those at peers are inferred from the weights."""
    policy, moved_rps = primary.policy, sum(pool.load.overflowed for pool in primary.pools)
    stayed, least = 1 - to_peers - to_fallback, policy.tuning.least_counted_share
    if policy.chosen_fallback and stayed >= least:
        # The fallback also has requests that asked for it, which were never the primary's.
        fallback_rps = min(fallback_rps, primary_rps * to_fallback / stayed + moved_rps)
    return (primary_rps + fallback_rps) / max(least, 1 - to_peers)
