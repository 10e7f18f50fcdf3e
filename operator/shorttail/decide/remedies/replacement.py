"""Replaces one bad pod at a time: add a replica, wait until it is ready, evict, and scale back."""

from dataclasses import dataclass, replace

from shorttail.api.remediation import PodFault
from shorttail.decide.assess.effort import measured_seconds
from shorttail.decide.assess.siblings import Comparison
from shorttail.decide.plan import GroupPlan, PoolPlan
from shorttail.decide.pods import ReadyPod
from shorttail.decide.policy import Policy
from shorttail.decide.remedies.state import Hold, PoolRemedy, Replacement
from shorttail.decide.state import BadPod


def advance(
    group: GroupPlan, plan: PoolPlan, before: PoolRemedy, acting: bool, now: float
) -> PoolRemedy:
    policy, pods = group.group.policy, {pod.name: pod for pod in plan.pool.pods}
    # A bad trial pod ends its trial instead.
    named = {bad.name: bad for bad in plan.after.bad_pods if not pods[bad.name].trial}
    current, past = before.current, before.past
    wanted = policy.replaces_pods and policy.may_evict and plan.eligible and not plan.pool.pinned
    if current and acting and not (wanted and current.pod in named):
        ended = replace(current, until=now, evicted=current.evicted and current.pod not in pods)
        current, past = None, (*past, ended)[-policy.tuning.most_replacements :]
    if not named:
        return PoolRemedy(current, past)

    compared = Comparison(policy, plan.pool, now)
    cases = [
        _Case(group, plan, compared, pods[name], bad, past, now) for name, bad in named.items()
    ]
    case = min(cases, key=lambda each: each.rank(current))
    hold = case.forbidden(acting)
    if current is None and (hold := hold or case.must_wait()) is None:
        current = Replacement(case.pod.name, case.pod.node, now)
    if current is None or hold:
        return PoolRemedy(current, past, case.pod.name, hold)

    # A pod that is still there has had its eviction refused. A surge may satisfy the budget.
    refused = current.evicted and now - current.since >= policy.scrape_seconds
    surge = current.surge or refused or not case.is_urgent
    current = replace(current, surge=surge and not plan.pool.contested)
    hold = None if case.is_urgent else case.not_yet()
    return PoolRemedy(
        replace(current, evicted=current.evicted or not hold), past, current.pod, hold
    )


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
            Hold.WIDESPREAD: self._is_widespread,
            Hold.ONLY_HTTP_ERRORS: self._only_http_errors,
            Hold.NOT_ASKED: not policy.replaces_pods,
            Hold.NO_RIGHT: not policy.may_evict,
            Hold.NOT_ACTING: not acting or pool.pinned or not self.plan.eligible,
            Hold.BAD_NODE: self._on_bad_node,
            Hold.BLIND: pool.blind is not None,
            Hold.ROLLING_OUT: pool.rolling_out and len({p.revision for p in self._own_pods}) > 1,
        }
        return next((hold for hold, applies in holds.items() if applies), None)

    def must_wait(self) -> Hold | None:
        """Why a replacement may not begin."""
        tuning, pool = self.policy.tuning, self.plan.pool
        ages = (self.now - (each.until or 0) for each in self.past)
        if sum(age < tuning.replacement_period_seconds for age in ages) >= tuning.most_replacements:
            return Hold.TOO_MANY
        # One at a time: the pod that was last evicted must have a ready successor.
        last = self.past[-1] if self.past else None
        if last and last.evicted and len(self._own_pods) < pool.replicas:
            succeeded = any(pod.created_at >= last.since for pod in self._own_pods)
            return None if succeeded else Hold.OTHERS_STARTING
        return None

    @property
    def is_urgent(self) -> bool:
        """The pool is better off without the pod even before it has a successor."""
        if self.bad.seen_at < self.now or not self._has_well_sibling:
            return False
        harmful = self.compared.mostly_misses(self.pod) and self._siblings_have_room
        return self.bad.fault is PodFault.STALLED or harmful

    def not_yet(self) -> Hold | None:
        pool = self.plan.pool
        if len(self._own_pods) <= self.plan.replicas:
            if not (pool.contested or pool.no_spare_gpu):
                return Hold.AWAITING_SURGE
            if not self._siblings_have_room:
                return Hold.NO_ROOM
        # The window must hold none of the requests that the pod was named for.
        confirmed = self.bad.seen_at == self.now >= self.bad.since + self.policy.window_seconds
        return None if confirmed and self._has_well_sibling else Hold.CONFIRMING

    @property
    def _own_pods(self) -> list[ReadyPod]:
        return [pod for pod in self.plan.pool.pods if not pod.trial]

    @property
    def _has_well_sibling(self) -> bool:
        return any(map(self.compared.is_well, self.compared.siblings(self.pod)))

    @property
    def _is_widespread(self) -> bool:
        """A pool's only pod gets a sibling, which then shows whether the fault is shared."""
        pods, named = self._own_pods, {bad.name for bad in self.plan.after.bad_pods}
        sharing = sum(pod.name in named or self.compared.misses(pod) for pod in pods)
        return sharing > max(1, len(pods) - sharing)

    @property
    def _siblings_have_room(self) -> bool:
        pool = self.plan.pool
        well = sum(map(self.compared.is_well, pool.pods))
        return max(pool.load.arriving or 0, pool.load.latest) <= well * (
            self.group.capacity_rps or 0
        )

    @property
    def _on_bad_node(self) -> bool:
        pod, most = self.pod, self.policy.tuning.bad_node_seconds
        return any(
            each.node == pod.node
            and each.since <= pod.created_at
            and self.bad.since - each.since < most
            for each in self.past
            if each.evicted and each.node
        )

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
