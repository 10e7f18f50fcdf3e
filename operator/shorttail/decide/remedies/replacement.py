"""Replaces one bad pod at a time: add a replica, wait until it is ready, evict, and scale back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from shorttail.api.remediation import PodFault
from shorttail.decide.assess.effort import measured_seconds
from shorttail.decide.assess.siblings import Comparison
from shorttail.decide.gpus.allotment import Extra
from shorttail.decide.plan import GroupPlan, PoolPlan
from shorttail.decide.pods import ReadyPod
from shorttail.decide.policy import Policy
from shorttail.decide.remedies.state import Hold, PoolRemedy, Replacement
from shorttail.decide.state import BadPod
from shorttail.decide.tuning import Tuning


def advance(
    group: GroupPlan, plan: PoolPlan, before: PoolRemedy, acting: bool, now: float
) -> PoolRemedy:
    policy, pods = group.group.policy, {pod.name: pod for pod in plan.pool.pods}
    # A bad trial pod ends its trial instead.
    named = {bad.name: bad for bad in plan.after.bad_pods if not pods[bad.name].trial}
    current, past = before.current, _still_relevant(policy.tuning, before.past, now)
    wanted = policy.replaces_pods and policy.may_evict and plan.eligible and not plan.pool.pinned
    compared = Comparison(policy, plan.pool, now) if named else None
    widespread = compared is not None and _is_widespread(plan, compared)
    if current and wanted and _awaits_ordinal(plan, current):
        return PoolRemedy(current, past, next(iter(named), None), Hold.OTHERS_STARTING)
    if (
        current
        and acting
        and (not wanted or widespread or current.pod not in named or _has_left(plan, current))
    ):
        ended = replace(current, until=now, evicted=current.evicted and _has_left(plan, current))
        current, past = None, (*past, ended)
    if compared is None:
        return PoolRemedy(current, past)

    cases = (_Case(group, plan, compared, pods[n], bad, past, now) for n, bad in named.items())
    case = min(cases, key=lambda each: each.rank(current))
    hold = Hold.WIDESPREAD if widespread else case.forbidden(acting)
    if current is None and (hold := hold or case.must_wait()) is None:
        current = Replacement(case.pod.name, case.pod.node, now)
    if current is None or hold:
        return PoolRemedy(current, past, case.pod.name, hold)
    current, hold = _next_step(case, current)
    return PoolRemedy(current, past, current.pod, hold)


def _next_step(case: "_Case", current: Replacement) -> tuple[Replacement, Hold | None]:
    pool = case.plan.pool
    no_surge = pool.contested or pool.no_spare_gpu or current.surge_refused
    no_surge |= pool.is_refused(Extra.REPLACEMENT)
    hold = None if case.is_urgent else case.not_yet(no_surge)
    if hold is None and pool.no_spare_gpu:
        # To a disruption budget, the Pending pod is one that is missing already.
        return replace(current, surge=False, surge_refused=True), Hold.CONFIRMING
    # A pod that is still there has had its eviction refused. A surge may satisfy the budget.
    refused = current.evicted and case.now - current.since >= case.policy.scrape_seconds
    surge = (current.surge or refused or not case.is_urgent) and not pool.contested
    surge &= not current.surge_refused or hold is Hold.NO_ROOM
    surge &= pool.may_add(Extra.REPLACEMENT, current.surge)
    if hold is Hold.AWAITING_SURGE and not surge:
        hold = Hold.AWAITING_GPU
    return replace(current, surge=surge, evicted=current.evicted or not hold), hold


def _has_left(plan: PoolPlan, current: Replacement) -> bool:
    """Where pods have ordinals, a newer pod takes the same name."""
    return not any(p.name == current.pod and p.created_at < current.since for p in plan.pool.pods)


def _awaits_ordinal(plan: PoolPlan, current: Replacement) -> bool:
    """Scaling back would take the added pod, and not the evicted pod's successor, which loads."""
    evicted = current.surge and current.evicted and _has_left(plan, current)
    return plan.pool.has_ordinals and evicted and len(_own_pods(plan)) <= plan.replicas


def _still_relevant(
    tuning: Tuning, past: Sequence[Replacement], now: float
) -> tuple[Replacement, ...]:
    def kept_seconds(each: Replacement) -> float:
        return tuning.bad_node_seconds if each.evicted else tuning.replacement_period_seconds

    return tuple(each for each in past if now - (each.until or 0) < kept_seconds(each))


def _own_pods(plan: PoolPlan) -> list[ReadyPod]:
    return [pod for pod in plan.pool.pods if not pod.trial]


def _is_widespread(plan: PoolPlan, compared: Comparison) -> bool:
    """A pool's only pod gets a sibling, which then shows whether the fault is shared."""
    pods, named = _own_pods(plan), {bad.name for bad in plan.after.bad_pods}
    sharing = sum(pod.name in named or compared.misses(pod) for pod in pods)
    return sharing > max(1, len(pods) - sharing)


@dataclass(frozen=True, slots=True)
class _Case:
    """One bad pod, and what bears on evicting it."""

    group: GroupPlan
    plan: PoolPlan
    compared: Comparison
    pod: ReadyPod
    bad: BadPod
    past: tuple[Replacement, ...]
    now: float

    @property
    def policy(self) -> Policy:
        return self.group.group.policy

    def rank(self, current: Replacement | None) -> tuple[bool, bool, bool, float]:
        """A pod that may not be evicted does not keep another waiting."""
        under_way = current is not None and current.pod == self.pod.name
        barred = self._on_bad_node or self._only_http_errors
        return not under_way, barred, not self.is_urgent, self.bad.since

    def forbidden(self, acting: bool) -> Hold | None:
        pool, policy = self.plan.pool, self.policy
        holds = {
            Hold.ONLY_HTTP_ERRORS: self._only_http_errors,
            Hold.NOT_ASKED: not policy.replaces_pods,
            Hold.NO_RIGHT: not policy.may_evict,
            Hold.NOT_ACTING: not acting or pool.pinned or not self.plan.eligible,
            Hold.BAD_NODE: self._on_bad_node,
            Hold.BLIND: pool.blind is not None,
            Hold.ROLLING_OUT: pool.rolling_out
            and len({p.revision for p in _own_pods(self.plan)}) > 1,
        }
        return next((hold for hold, applies in holds.items() if applies), None)

    def must_wait(self) -> Hold | None:
        """Why a replacement may not begin."""
        tuning, pool = self.policy.tuning, self.plan.pool
        period = tuning.replacement_period_seconds
        recent = [each for each in self.past if self.now - (each.until or 0) < period]
        evictions = sum(each.evicted for each in recent)
        # Replicas that were added in vain are limited too, and hold up no urgent eviction.
        in_vain = 0 if self.is_urgent else len(recent) - evictions
        if max(evictions, in_vain) >= tuning.most_replacements:
            return Hold.TOO_MANY
        # One at a time: the pod that was last evicted must have a ready successor.
        last = self.past[-1] if self.past else None
        if last and last.evicted and len(_own_pods(self.plan)) < pool.replicas:
            succeeded = any(pod.created_at >= last.since for pod in _own_pods(self.plan))
            return None if succeeded else Hold.OTHERS_STARTING
        return None

    @property
    def is_urgent(self) -> bool:
        """The pool is better off without the pod even before it has a successor."""
        if self.bad.seen_at < self.now or not self._has_well_sibling:
            return False
        harmful = self.compared.mostly_misses(self.pod) and self._siblings_have_room
        return self.bad.fault is PodFault.STALLED or harmful

    def not_yet(self, no_surge: bool) -> Hold | None:
        if len(_own_pods(self.plan)) <= self.plan.replicas:
            if not no_surge:
                return Hold.AWAITING_SURGE
            if not self._siblings_have_room:
                return Hold.NO_ROOM
        # The window must hold none of the requests that the pod was named for.
        confirmed = self.bad.seen_at == self.now >= self.bad.since + self.policy.window_seconds
        return None if confirmed and self._has_well_sibling else Hold.CONFIRMING

    @property
    def _has_well_sibling(self) -> bool:
        return any(map(self.compared.is_well, self.compared.siblings(self.pod)))

    @property
    def _siblings_have_room(self) -> bool:
        pool = self.plan.pool
        well = sum(map(self.compared.is_well, pool.pods))
        return pool.load.most_arriving <= well * (self.plan.capacity_rps or 0)

    @property
    def _on_bad_node(self) -> bool:
        evictions = (each for each in self.past if each.evicted and each.node)
        return any(e.node == self.pod.node and e.since <= self.pod.created_at for e in evictions)

    @property
    def _only_http_errors(self) -> bool:
        """One client's bad requests can all go to one pod, and come on top of its usual answers.

        A broken pod's errors take the place of answers, or the engine's core reports them.
        """
        account, siblings = self.pod.account, self.compared.siblings(self.pod)
        if self.bad.fault is not PodFault.FAILING or not (account and account.errors):
            return False
        if self.pod.engine_errors > account.errors - self.pod.engine_errors:
            return False
        own, usual = self._answer_rps(self.pod), min(map(self._answer_rps, siblings), default=0)
        if_broken = usual * (1 - account.errors / account.ended)
        return own - if_broken >= usual - own

    def _answer_rps(self, pod: ReadyPod) -> float:
        answers = pod.account.served - pod.account.cut if pod.account else 0
        return answers / measured_seconds(self.policy, pod, self.now)
