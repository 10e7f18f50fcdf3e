"""A pool's verdicts, and the cut in traffic that a breach earns it."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from shorttail.api.conditions import State
from shorttail.api.durations import exact
from shorttail.api.sla import Metric
from shorttail.decide.histogram import Samples
from shorttail.decide.memory import Cut
from shorttail.decide.policy import Goal, Policy
from shorttail.decide.snapshot import Pool
from shorttail.decide.verdict import Verdict, judge, worst

IDLE_WINDOWS = 3
"""With nothing to measure, traffic starts to return after this many windows."""
PROBATION_WINDOWS = 10
"""A breach this soon after recovering is a relapse."""
MAX_RELAPSES = 4
OVERLOADED_KEEPS = 0.7
LEAST_PROBE = 0.01

_REAL_QUEUE = 4
_BEYOND_CHANCE = 3
"""A pool at its limit has one request in thousands wait this many times its p95."""


@dataclass(frozen=True, slots=True)
class Health:
    verdicts: tuple[Verdict, ...]
    state: State
    failing: bool
    """A stall, a runaway queue or a significant breach: the only things that move traffic."""
    suspect: bool
    """Samples lean over the target, or are hidden. Too little to act on, or to call recovery."""
    met: bool
    """Every enforced goal is proven to be met."""
    measured: bool
    """The window holds samples of an enforced goal."""
    retrieval: Verdict | None = None
    errors: Verdict | None = None
    backed_up: bool = False
    enforced: tuple[Verdict, ...] = ()
    """The enforced goals, judged without failed requests: `errors` is what acts on those."""
    own_failures: bool = False
    """Too many requests fail, and another place does better."""

    @property
    def failures_unexplained(self) -> bool:
        erring = self.errors and self.errors.goal.enforced and self.errors.significant
        return bool(erring) and not self.own_failures

    @property
    def slow_retrieval(self) -> bool:
        return bool(self.retrieval and self.retrieval.goal.enforced and self.retrieval.significant)

    @property
    def plainly_bad(self) -> bool:
        """Most samples miss, so a few are enough to tell when that ends."""
        return any(v.significant and v.mostly_over for v in self.enforced)

    @property
    def mostly_on_time(self) -> bool:
        stuck = self.state is State.STALLED or self.failing_regardless_of_load
        return self.measured and not stuck and not any(v.mostly_over for v in self.enforced)

    @property
    def failing_regardless_of_load(self) -> bool:
        return self.slow_retrieval or self.own_failures


def assess(
    policy: Policy, pool: Pool, capacity: float | None = None, elsewhere_better: bool = False
) -> Health:
    """`elsewhere_better` says that fewer requests would fail in some other place."""
    verdicts, enforced = [], []
    for goal, evidence in zip(policy.goals, pool.evidence, strict=True):
        verdicts.append(verdict := judge(goal, evidence, pool.requests))
        if isinstance(evidence, Samples) and evidence.untimed.failed:
            verdict = judge(goal, evidence.without_failures(), pool.requests)
        enforced += [verdict] * goal.enforced
    retrieval = None
    if policy.retrieval and pool.retrieval is not None:
        left = max(0.0, exact(policy.retrieval.threshold - pool.unseen_network))
        retrieval = judge(replace(policy.retrieval, threshold=left), pool.retrieval)
    errors = None
    if account := pool.account:
        outcomes = Samples.outcomes(round(account.ended), round(account.errors))
        errors = judge(_error_goal(policy), outcomes)
    acted_on = (retrieval, errors if elsewhere_better else None)
    guarded = [*enforced, *(v for v in acted_on if v and v.goal.enforced)]
    backed_up = _backed_up(policy, pool, capacity)
    return Health(
        tuple(verdicts),
        state=State.STALLED if pool.stalled else worst(verdict.state for verdict in verdicts),
        failing=bool(pool.stalled) or backed_up or any(verdict.significant for verdict in guarded),
        suspect=pool.blind is not None or any(verdict.leans_over for verdict in guarded),
        met=bool(enforced) and all(verdict.state is State.MET for verdict in enforced),
        measured=any(verdict.samples.count for verdict in enforced),
        retrieval=retrieval,
        errors=errors,
        backed_up=backed_up,
        enforced=tuple(enforced),
        own_failures=any(verdict is errors and verdict.significant for verdict in guarded),
    )


def _error_goal(policy: Policy) -> Goal:
    """Without an objective for errors, they may use up what the strictest other one allows."""
    promised = [goal for goal in policy.goals if goal.metric is Metric.ERROR_RATE]
    percentile = max([95, *(goal.percentile for goal in policy.goals if goal.enforced)])
    usual = Goal(Metric.ERROR_RATE, percentile, 0)
    return max(promised, key=lambda goal: (goal.enforced, goal.percentile), default=usual)


def _backed_up(policy: Policy, pool: Pool, capacity: float | None) -> bool:
    """A growing queue whose last request will miss the target. No histogram has counted it yet."""
    load = pool.load
    if pool.blind or load.queue_growth <= 0 or load.waiting < _REAL_QUEUE:
        return False
    waits = (Metric.TIME_TO_FIRST_TOKEN, Metric.END_TO_END)
    target = min((g.threshold for g in policy.goals if g.enforced and g.metric in waits), default=0)
    if load.standing_queue:
        return 0 < target * load.finishing < load.waiting
    # A healthy pool has a queue now and then, and drains it faster than its mean rate.
    drain = max(load.finishing, pool.serving * capacity) if capacity else math.inf
    return 0 < _BEYOND_CHANCE * target * drain < load.waiting


def probe_share(policy: Policy) -> float:
    """Enough traffic to measure a bad pool, and too little to break the SLA as a whole."""
    allowed = min((goal.allowed_share for goal in policy.goals if goal.enforced), default=0.05)
    return min(0.05, max(LEAST_PROBE, int(allowed * 50) / 100))


def next_cut(
    policy: Policy, cut: Cut | None, health: Health, share: float, overloaded: bool, now: float
) -> Cut | None:
    """Cut at once, restore in steps. `share` is the traffic that the pool has now."""
    window = policy.window_seconds
    if health.failing:
        retrieval = health.slow_retrieval
        overloaded = overloaded and not health.failing_regardless_of_load
        if cut and (retrieval or overloaded):
            cut = replace(cut, retrieval=retrieval, overloaded=cut.overloaded and not retrieval)
        fresh = cut is not None and now - cut.since < policy.load_window_seconds
        if cut and fresh and overloaded and not cut.overloaded and cut.limit < 1:
            # A burst breaches before the load window shows it, and is at first taken for slowness.
            # Load that comes later is what others had no room for, and explains nothing.
            limit = max(cut.limit, round(share * OVERLOADED_KEEPS, 2))
            return replace(cut, limit=limit, since=now, suspect_at=now, overloaded=True)
        if cut and not cut.rising and now - cut.since < window + _longest_wait(health, window):
            # The window still holds requests that were admitted before the last cut.
            return replace(cut, suspect_at=now)
        # Less load mends an overloaded pool. One that is slow for another reason stays slow.
        limit = max(probe_share(policy), round(share * OVERLOADED_KEEPS, 2) if overloaded else 0)
        if cut and limit >= cut.limit:
            if health.plainly_bad and not (overloaded or cut.rising):
                cut = replace(cut, limit=LEAST_PROBE, mostly_late=True)
            return replace(cut, suspect_at=now)
        relapses = min(MAX_RELAPSES, cut.relapses + cut.rising) if cut else 0
        return Cut(limit, now, now, relapses, overloaded=overloaded, retrieval=retrieval)
    if cut and cut.limit < 1 and health.suspect:
        return replace(cut, suspect_at=now)
    return cut and recovering(policy, cut, health.measured, now)


def recovering(policy: Policy, cut: Cut, measured: bool, now: float) -> Cut | None:
    """While nothing is wrong, the limit rises in steps, and then the cut is forgotten."""
    if cut.limit >= 1:
        return cut if now - cut.since < PROBATION_WINDOWS * policy.window_seconds else None
    if now < next_rise(policy, cut, measured):
        return cut
    limit = min(1.0, round(max(2.5 * cut.limit, cut.limit + 0.13), 2))
    limit = 1.0 if limit > 0.85 else limit
    return replace(cut, limit=limit, since=now, rising=True, mostly_late=False)


def slow_pools(
    cuts: Mapping[str, Cut], healths: Mapping[str, Health], eligible: Collection[str]
) -> tuple[set[str], set[str]]:
    """The limited pools that more replicas would not mend: by their engines, and by retrieval.

    When that is every pool, those that are mostly on time are excused, to cover for the far worse.
    """
    slow = {name for name, cut in cuts.items() if cut.limit < 1 and not cut.overloaded}
    searching = {name for name in slow if cuts[name].retrieval}
    engines = slow - searching
    if slow.issuperset(eligible) and any(cuts[name].mostly_late for name in engines):
        engines = {n for n in engines if cuts[n].mostly_late or not healths[n].mostly_on_time}
    return engines, searching


def with_more_replicas(cut: Cut | None, before: int, ready: int, now: float) -> Cut | None:
    if cut and cut.overloaded and cut.limit < 1 and 0 < before < ready:
        return replace(cut, limit=min(1.0, round(cut.limit * ready / before, 2)), since=now)
    return cut


def _longest_wait(health: Health, window: float) -> float:
    """A request is counted when it is answered, which is this long after it was admitted."""
    waits = (v.samples.bounds(99)[1] for v in health.enforced if v.significant)
    return min(2 * window, max(waits, default=0))


def next_rise(policy: Policy, cut: Cut, measured: bool) -> float:
    """When the limit rises if nothing goes wrong. Each relapse doubles the wait."""
    after_last_step = cut.since + policy.window_seconds * (1 << cut.relapses)
    if measured or cut.rising:
        return after_last_step
    return max(after_last_step, cut.suspect_at + IDLE_WINDOWS * policy.window_seconds)
