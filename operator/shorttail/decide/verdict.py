"""Whether a goal is met. A verdict says what the buckets prove, and never interpolates."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from shorttail.api.conditions import Problem, Reason, State
from shorttail.api.sla import Metric
from shorttail.decide.histogram import Samples
from shorttail.decide.policy import Goal
from shorttail.decide.snapshot import Evidence

FALSE_ALARM_CHANCE = 5e-4
"""A breach is acted on if a pool that is exactly at its target would show one this rarely."""

_WORST_FIRST = (
    State.STALLED,
    State.BREACHED,
    State.UNKNOWN,
    State.UNCERTAIN,
    State.MET,
    State.IDLE,
)
_NO_SAMPLES = Samples()
_MOST_TRIALS = 10**8
"""More would take long to sum, and a pod's counter can claim any number."""


@dataclass(frozen=True, slots=True)
class Verdict:
    goal: Goal
    state: State
    reason: Reason
    samples: Samples = _NO_SAMPLES
    over: float = 0
    """Requests that provably missed the target: late, failed, refused or abandoned after it."""
    problem: Problem | None = None

    @property
    def significant(self) -> bool:
        return self.reason is Reason.OVER_TARGET

    @property
    def has_figure(self) -> bool:
        """Where every client left, a verdict has no percentile to show."""
        return self.state not in (State.IDLE, State.UNKNOWN) and self.samples.count > 0

    @property
    def leans_over(self) -> bool:
        """More samples missed than the goal allows, however few there are."""
        return self.over > self.goal.allowed_share * self.samples.count

    @property
    def mostly_over(self) -> bool:
        return self.over > self.samples.count / 2


def judge(goal: Goal, evidence: Evidence, requests: float | None = None) -> Verdict:
    if isinstance(evidence, Problem):
        return Verdict(goal, State.UNKNOWN, evidence.reason, problem=evidence)
    samples, unknown = evidence.with_misses(goal.threshold), evidence.untimed.unknown
    count, rank = samples.count, samples.rank(goal.percentile)
    over, within = samples.over(goal.threshold), samples.surely_within(goal.threshold)
    breached = count > 0 and count - over < rank

    if breached and _beyond_chance(goal, over, count, requests):
        state, reason = State.BREACHED, Reason.OVER_TARGET
    elif count + unknown < samples_needed(goal):
        state, reason = State.IDLE, Reason.TOO_FEW_SAMPLES
    elif breached and count >= samples_needed(goal):
        state, reason = State.BREACHED, Reason.WITHIN_CHANCE
    elif within >= samples.rank(goal.percentile, unknown):
        state, reason = State.MET, Reason.WITHIN_TARGET
    elif unknown and (within >= rank or count < samples_needed(goal)):
        state, reason = State.UNCERTAIN, Reason.CLIENTS_LEFT
    else:
        state, reason = State.UNCERTAIN, Reason.TARGET_INSIDE_BUCKET
    return Verdict(goal, state, reason, samples, over)


def samples_needed(goal: Goal) -> int:
    """With fewer, the percentile is merely the slowest sample: 20 for p95."""
    return math.ceil(round(1 / goal.allowed_share, 6))


def worst(states: Iterable[State]) -> State:
    return min(states, key=_WORST_FIRST.index, default=State.IDLE)


def _beyond_chance(goal: Goal, over: float, count: float, requests: float | None) -> bool:
    if goal.metric is Metric.INTER_TOKEN_LATENCY and requests is not None and requests < count:
        # The gaps of one stream are slow together, so a request is one trial, not hundreds.
        trials = max(1, round(requests))
        over, count = over * trials / count, trials
    return chance_of_at_least(int(over), round(count), goal.allowed_share) < FALSE_ALARM_CHANCE


def chance_of_at_least(hits: int, trials: int, share: float) -> float:
    """The binomial tail. At or under the mean it is reported as 1, as no test passes there."""
    if hits <= trials * share:
        return 1.0
    if trials > _MOST_TRIALS:
        hits, trials = hits * _MOST_TRIALS // trials, _MOST_TRIALS
    ways = math.lgamma(trials + 1) - math.lgamma(hits + 1) - math.lgamma(trials - hits + 1)
    term = math.exp(ways + hits * math.log(share) + (trials - hits) * math.log1p(-share))
    total = term
    for hit in range(hits, trials):
        term *= (trials - hit) / (hit + 1) * share / (1 - share)
        total += term
        if term <= total * 1e-9:
            break
    return total
