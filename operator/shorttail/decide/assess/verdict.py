"""Whether an objective is met. A verdict says what the buckets prove, and never interpolates."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from shorttail.api.conditions import Problem, Reason, SlaState
from shorttail.api.sla import Metric
from shorttail.decide.histogram import Samples
from shorttail.decide.inputs import Evidence
from shorttail.decide.policy import Objective
from shorttail.decide.tuning import Tuning

_WORST_FIRST = (
    SlaState.STALLED,
    SlaState.BREACHED,
    SlaState.UNKNOWN,
    SlaState.UNCERTAIN,
    SlaState.MET,
    SlaState.IDLE,
)
_NO_SAMPLES = Samples()


@dataclass(frozen=True, slots=True)
class Verdict:
    objective: Objective
    state: SlaState
    reason: Reason
    samples: Samples = _NO_SAMPLES
    over: float = 0
    """Requests that provably missed the target: late, failed, refused or abandoned after it."""
    problem: Problem | None = None

    @property
    def significant(self) -> bool:
        """The target is missed by more than chance. Only such a breach is acted on."""
        return self.reason is Reason.OVER_TARGET

    @property
    def has_figure(self) -> bool:
        """Where every client left, a verdict has no percentile to show."""
        return self.state not in (SlaState.IDLE, SlaState.UNKNOWN) and self.samples.count > 0

    @property
    def leans_over(self) -> bool:
        """More samples missed than the objective allows, however few there are."""
        return self.over > self.objective.allowed_share * self.samples.count

    @property
    def mostly_over(self) -> bool:
        return self.over > self.samples.count - self.over


def judge(
    tuning: Tuning, objective: Objective, evidence: Evidence, requests: float | None = None
) -> Verdict:
    if isinstance(evidence, Problem):
        return Verdict(objective, SlaState.UNKNOWN, evidence.reason, problem=evidence)
    samples, unknown = evidence.with_misses(objective.threshold), evidence.untimed.unknown
    count, rank = samples.count, samples.rank(objective.percentile)
    over, within = samples.over(objective.threshold), samples.surely_within(objective.threshold)
    breached = count > 0 and count - over < rank

    if breached and _chance_of_breach(objective, over, count, requests) < tuning.false_alarm_chance:
        state, reason = SlaState.BREACHED, Reason.OVER_TARGET
    elif count + unknown < samples_needed(objective):
        state, reason = SlaState.IDLE, Reason.TOO_FEW_SAMPLES
    elif breached and count >= samples_needed(objective):
        state, reason = SlaState.BREACHED, Reason.WITHIN_CHANCE
    elif within >= samples.rank(objective.percentile, unknown):
        state, reason = SlaState.MET, Reason.WITHIN_TARGET
    elif unknown and (within >= rank or count < samples_needed(objective)):
        state, reason = SlaState.UNCERTAIN, Reason.CLIENTS_LEFT
    else:
        state, reason = SlaState.UNCERTAIN, Reason.TARGET_INSIDE_BUCKET
    return Verdict(objective, state, reason, samples, over)


def samples_needed(objective: Objective) -> int:
    """With fewer, the percentile is merely the slowest sample: 20 for p95."""
    return math.ceil(round(1 / objective.allowed_share, 6))


def worst(states: Iterable[SlaState]) -> SlaState:
    return min(states, key=_WORST_FIRST.index, default=SlaState.IDLE)


def _chance_of_breach(
    objective: Objective, over: float, count: float, requests: float | None
) -> float:
    """How often a pool that is exactly at its target would show this many misses, or more."""
    if objective.metric is Metric.INTER_TOKEN_LATENCY and requests is not None and requests < count:
        # For significance, a stream counts as one sample, however many tokens it has.
        trials = max(1, round(requests))
        over, count = over * trials / count, trials
    return chance_of_at_least(int(over), round(count), objective.allowed_share)


def chance_of_at_least(hits: int, trials: int, share: float) -> float:
    """The binomial tail. At or under the mean it is reported as 1, as no test passes there."""
    if hits <= trials * share:
        return 1.0
    if trials > Tuning.MOST_TRIALS:
        hits, trials = hits * Tuning.MOST_TRIALS // trials, Tuning.MOST_TRIALS
    ways = math.lgamma(trials + 1) - math.lgamma(hits + 1) - math.lgamma(trials - hits + 1)
    term = math.exp(ways + hits * math.log(share) + (trials - hits) * math.log1p(-share))
    total = term
    for hit in range(hits, trials):
        term *= (trials - hit) / (hit + 1) * share / (1 - share)
        total += term
        if term <= total * Tuning.EPSILON:
            break
    return total
