"""When a new status is worth writing. Each write wakes every GitOps tool, and goes to etcd."""

import math
from collections.abc import Callable
from typing import TypeVar

from shorttail.api.conditions import ConditionType, Reason, SlaState
from shorttail.api.fields import Model
from shorttail.api.remediation import PodStatus
from shorttail.api.status import AIDeploymentStatus, CapacityStatus, RequestsStatus
from shorttail.explain.forecast import LOADING

FIGURES_SECONDS = 60
"""Figures alone are written at most this often."""

_NOISE = 0.2
_CAPACITY_NOISE = 0.05
"""Less, because a restart takes learned capacity from status."""
_ACCOUNT_NOISE = 0.05
_MEASUREMENTS = {
    "samples": 0,
    "requests_per_second": 0,
    "spare_requests_per_second": 0,
    "tokens_per_request": 0,
    "tokens_per_second": 0,
    "best_tokens_per_second": 0,
    "running_at_limit": 0,
    "retest_tokens_per_second": 0,
    "prompt_tokens": 0,
    "output_tokens": 0,
    "tail_ratio": 0,
    "waiting": 2,
    "demoted": 5,
    "overflowed": 5,
    "refused": 0,
    "concurrency": 2,
    "queue_growth_per_minute": 2,
    "cancelled_percent": 1,
    "error_percent": 1,
    "shortfall_percent": 0.1,
    "headroom_percent": 10,
    "prompt_trend_percent": 10,
    "output_trend_percent": 10,
}
"""The fields that wander while nothing happens, and the difference that is noise at any size."""

S = TypeVar("S", bound=Model)


def worth_writing(old: S, new: S, seconds_since: float, states: Callable[[S], object]) -> bool:
    return states(old) != states(new) or (seconds_since >= FIGURES_SECONDS and _differ(old, new))


def states(status: AIDeploymentStatus) -> object:
    """What is written at once when it changes, as opposed to figures."""
    sla_status = status.sla
    budget = sla_status.budget if sla_status else None
    return (
        status.observed_generation,
        status.applied_generation,
        status.applied_references,
        status.reason,
        status.reason in (Reason.PAUSED, Reason.PINNED) and status.holding,
        [c.message for c in status.conditions[:1] if c.status == "False"],
        status.decisions,
        [(c.type, c.status, c.reason) for c in status.conditions],
        sla_status and (sla_status.state, [o.state for o in sla_status.objectives]),
        budget and (budget.state, budget.blame, [stage.state for stage in budget.stages]),
        status.capacity and (status.capacity.source, status.capacity.rolling_out),
        [(p.name, p.replicas, p.ready, p.weight, p.stalled_pods, p.cut) for p in status.pools],
        [(p.diagnosis, p.shortage and p.shortage.fits) for p in status.pools],
        [(p.bad_pods, p.replacements) for p in status.pools],
        [p.revision and (p.revision.name, p.revision.blamed) for p in status.pools],
        [c.message for c in status.conditions if c.type == ConditionType.PODS_HEALTHY],
        [(p.last_start, p.losses, p.gpu_budget) for p in status.pools],
        [v.capacity and v.capacity.source for v in status.variants or ()],
        status.rollout,
        status.warnings,
        status.forecast == LOADING,
        status.fallback and status.fallback.serves_name,
        [(p.region, p.weight, p.note, p.cut) for p in status.peers or ()],
        # A pool on a trickle of traffic passes in and out of Idle, which is no news.
        [p.state for p in status.pools if p.state not in (SlaState.IDLE, SlaState.MET)],
        [
            (p.callers_percent, p.retrieval and p.retrieval.state is SlaState.BREACHED)
            for p in status.pools
        ],
    )


def without_metrics(status: AIDeploymentStatus) -> object:
    """The part of a status that is the same whether or not Prometheus has answered."""
    kinds = (ConditionType.READY, ConditionType.CAPACITY_AVAILABLE)
    troubles = [c for c in status.conditions if c.type in kinds and c.status == "False"]
    return (
        status.observed_generation,
        status.rollout and (status.rollout.revision, status.rollout.phase),
        [c.reason for c in troubles if c.reason not in (Reason.AT_MAXIMUM, Reason.ALL_POOLS_FULL)],
        [(pool.name, pool.replicas, pool.ready, pool.weight) for pool in status.pools],
        [(peer.region, peer.weight) for peer in status.peers or ()],
    )


def _differ(old: object, new: object, field: str = "", noise: float = _NOISE) -> bool:
    if isinstance(old, Model) and isinstance(new, Model):
        if isinstance(old, RequestsStatus) and isinstance(new, RequestsStatus):
            return _accounts_differ(old, new)
        if isinstance(old, PodStatus) and isinstance(new, PodStatus):
            # One pod's figures wander more than its pool's, which are compared already.
            return (old.name, old.requests is None) != (new.name, new.requests is None)
        noise = _CAPACITY_NOISE if isinstance(old, CapacityStatus) else noise
        changed = ((name, was) for name, was in vars(old).items() if was != vars(new)[name])
        return any(_differ(was, vars(new)[name], name, noise) for name, was in changed)
    if old == new:
        return False
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return any(map(_differ, old, new))
    if field in _MEASUREMENTS and isinstance(old, int | float) and isinstance(new, int | float):
        return not math.isclose(old, new, rel_tol=noise, abs_tol=_MEASUREMENTS[field])
    if field == "arithmetic":
        # A claim that loses may flicker for ever, on a rate near a whole number of replicas.
        return str(old).partition(" = ")[2] != str(new).partition(" = ")[2]
    return True


def _accounts_differ(old: RequestsStatus, new: RequestsStatus) -> bool:
    """A few late requests come and go, so each count is compared with the whole too."""
    noise = _ACCOUNT_NOISE * max(old.arrived, new.arrived)
    return old.cannot_see != new.cannot_see or any(
        not math.isclose(was or 0, getattr(new, name) or 0, rel_tol=_NOISE, abs_tol=noise)
        for name, was in old
        if not isinstance(was, str)
    )
