"""What a pool's samples and queue show: whether it keeps the SLA. `diagnosis` says why not."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from shorttail.api.conditions import SlaState
from shorttail.api.durations import exact
from shorttail.api.sla import Metric
from shorttail.decide.assess.verdict import Verdict, chance_of_at_least, judge, worst
from shorttail.decide.histogram import Samples
from shorttail.decide.inputs import Pool, Snapshot
from shorttail.decide.policy import Policy
from shorttail.decide.state import GroupState, State
from shorttail.decide.tuning import Tuning


@dataclass(frozen=True, slots=True)
class Health:
    verdicts: tuple[Verdict, ...]
    """One for each objective, as status shows them."""
    state: SlaState
    enforced: tuple[Verdict, ...]
    """The enforced objectives, judged without failed requests, which `errors` is for."""
    retrieval: Verdict | None
    errors: Verdict | None
    own_failures: bool
    """Too many requests fail, and another pool or a peer does better."""
    backed_up: bool
    """The queue is growing, and its last request will miss the target."""
    breached: bool
    """A stall, a backed-up queue or a significant breach: the only things that open a breaker."""
    suspect: bool
    """Samples lean over the target, or are hidden. It is too little to act on, or to recover."""

    @property
    def met(self) -> bool:
        return bool(self.enforced) and all(v.state is SlaState.MET for v in self.enforced)

    @property
    def measured(self) -> bool:
        """The window holds samples of an enforced objective."""
        return any(verdict.samples.count for verdict in self.enforced)

    @property
    def failures_unexplained(self) -> bool:
        """Too many requests fail, and they might fail anywhere."""
        return _acted_on(self.errors) and not self.own_failures

    @property
    def slow_retrieval(self) -> bool:
        return _acted_on(self.retrieval)

    @property
    def mostly_late(self) -> bool:
        return any(verdict.significant and verdict.mostly_over for verdict in self.enforced)

    @property
    def mostly_on_time(self) -> bool:
        broken = self.state is SlaState.STALLED or self.own_failures
        return self.measured and not broken and not any(v.mostly_over for v in self.enforced)


def check(
    policy: Policy, pool: Pool, capacity_rps: float | None = None, better_elsewhere: bool = False
) -> Health:
    """`better_elsewhere` says that fewer requests would fail in another pool or at a peer."""
    tuning, verdicts, enforced = policy.tuning, [], []
    for objective, evidence in zip(policy.objectives, pool.evidence, strict=True):
        verdicts.append(verdict := judge(tuning, objective, evidence, pool.requests))
        if isinstance(evidence, Samples) and evidence.untimed.failed:
            verdict = judge(tuning, objective, evidence.without_failures(), pool.requests)
        enforced += [verdict] * objective.enforced
    retrieval, errors = _retrieval(policy, pool), _errors(policy, pool)
    others = (retrieval, errors if better_elsewhere else None)
    guarded = [*enforced, *(v for v in others if v and v.objective.enforced)]
    backed_up = _is_backed_up(policy, pool, capacity_rps)
    return Health(
        verdicts=tuple(verdicts),
        state=SlaState.STALLED if pool.stalled else worst(verdict.state for verdict in verdicts),
        enforced=tuple(enforced),
        retrieval=retrieval,
        errors=errors,
        own_failures=better_elsewhere and _acted_on(errors),
        backed_up=backed_up,
        breached=bool(pool.stalled) or backed_up or any(v.significant for v in guarded),
        suspect=pool.blind is not None or any(verdict.leans_over for verdict in guarded),
    )


def with_earlier_stalls(snapshot: Snapshot, state: State) -> Snapshot:
    """A stalled pod stays stalled until it makes progress, even if its clients have all left."""

    def carried_over(pool: Pool, before: GroupState) -> Pool:
        still = set(before.of(pool.name).stalled).intersection(pool.resting)
        return replace(pool, stalled=tuple(sorted(still.union(pool.stalled)))) if still else pool

    if not any(pool.stalled for group in state.groups.values() for pool in group.pools.values()):
        return snapshot
    groups = (
        replace(group, pools=tuple(carried_over(p, state.of(group.role)) for p in group.pools))
        for group in snapshot.groups
    )
    return replace(snapshot, groups=tuple(groups))


def another_does_better(tuning: Tuning, pool: Pool, others: Iterable[Pool]) -> bool:
    """Whether some pool fails much less often, over enough requests to rule out luck.

    Older engines answer some mistakes of clients with a 5xx. Those follow the traffic wherever it
    is sent, so failures move traffic only when some other place is known to do better.
    """
    if not (pool.account and pool.account.errors):
        return False
    share = min(Tuning.HIGHEST_ERROR_SHARE, pool.account.errors / pool.account.ended)
    accounts = (other.account for other in others if other.serving and other.name != pool.name)
    return any(
        account.errors <= share * tuning.better_error_ratio * tried
        and chance_of_at_least(round(account.served - account.cut), tried, 1 - share)
        < tuning.better_by_luck_chance
        for account in accounts
        if account and (tried := round(account.served + account.failed))
    )


def _acted_on(verdict: Verdict | None) -> bool:
    return verdict is not None and verdict.objective.enforced and verdict.significant


def _retrieval(policy: Policy, pool: Pool) -> Verdict | None:
    if policy.retrieval is None or pool.retrieval is None:
        return None
    left = max(0.0, exact(policy.retrieval.threshold - pool.unseen_network))
    return judge(policy.tuning, replace(policy.retrieval, threshold=left), pool.retrieval)


def _errors(policy: Policy, pool: Pool) -> Verdict | None:
    if not (account := pool.account):
        return None
    outcomes = Samples.outcomes(round(account.ended), round(account.errors))
    return judge(policy.tuning, policy.error_objective, outcomes)


def _is_backed_up(policy: Policy, pool: Pool, capacity_rps: float | None) -> bool:
    """No histogram has counted the requests in a queue yet, so the queue is judged by itself."""
    load, tuning = pool.load, policy.tuning
    if pool.blind or load.queue_growth <= 0 or load.waiting < tuning.real_queue_requests:
        return False
    waits = (Metric.TIME_TO_FIRST_TOKEN, Metric.END_TO_END)
    targets = (o.threshold for o in policy.objectives if o.enforced and o.metric in waits)
    target = min(targets, default=0)
    if load.standing_queue:
        return 0 < target * load.finishing < load.waiting
    # A healthy pool has a queue now and then, and drains it faster than its mean rate.
    drain_rps = max(load.finishing, pool.serving * capacity_rps) if capacity_rps else math.inf
    return 0 < tuning.passing_queue_targets * target * drain_rps < load.waiting
