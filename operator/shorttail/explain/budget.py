"""The latency budget: which stages set the total, and which is to blame."""

from collections.abc import Sequence
from dataclasses import dataclass

from shorttail.api.conditions import SlaState
from shorttail.api.durations import exact, seconds
from shorttail.api.sla import Budget, Metric
from shorttail.decide.assess.verdict import Verdict, judge, worst
from shorttail.decide.inputs import Evidence
from shorttail.decide.policy import Objective, Policy
from shorttail.decide.stages import in_steps, planned

MODEL = "model"


@dataclass(frozen=True, slots=True)
class Breakdown:
    stages: dict[str, Verdict]
    critical_path: list[str]
    planned_seconds: float
    """The stages' targets added up, parallel ones counted once."""
    estimate: tuple[float, float] | None
    """Bounds on the sum of the stages' percentiles, which is not quite a percentile of the sum."""
    state: SlaState
    blame: str | None


def break_down(
    budget: Budget,
    policy: Policy,
    stages: Sequence[Evidence],
    first_token: Evidence,
    network: float = 0,
) -> Breakdown:
    """`network` is time that none of the stages' histograms sees."""
    total = seconds(budget.target)
    targets = {stage.name: seconds(stage.target) for stage in budget.stages}
    steps, before_model = in_steps(budget), planned(budget)
    promised = [
        objective.threshold
        for objective in policy.objectives
        if objective.metric is Metric.TIME_TO_FIRST_TOKEN
    ]
    targets[MODEL] = promised[0] if promised else max(0.0, exact(total - before_model))
    steps.append([MODEL])

    verdicts = {
        name: judge(
            policy.tuning,
            Objective(Metric.HISTOGRAM, budget.percentile, target, enforced=False),
            evidence,
        )
        for (name, target), evidence in zip(targets.items(), [*stages, first_token], strict=True)
    }
    bounds = {
        name: verdict.samples.bounds(budget.percentile)
        for name, verdict in verdicts.items()
        if verdict.has_figure
    }
    # A stage that has no figure is taken to need its target.
    path = [max(step, key=lambda n: bounds.get(n, (targets[n], targets[n]))) for step in steps]

    estimate = None
    if len(bounds) == len(verdicts):
        lower, upper = (
            exact(network + sum(max(bounds[name][side] for name in step) for step in steps))
            for side in (0, 1)
        )
        estimate = (lower, upper)
        state = SlaState.MET if upper <= total else SlaState.UNCERTAIN
    else:
        lower = network + sum(bounds[name][0] for name in path if name in bounds)
        state = worst(v.state for name, v in verdicts.items() if name not in bounds)

    over = [name for name in path if verdicts[name].state is SlaState.BREACHED]
    return Breakdown(
        stages=verdicts,
        critical_path=path,
        planned_seconds=exact(before_model + targets[MODEL]),
        estimate=estimate,
        state=SlaState.BREACHED if lower >= total else state,
        blame=max(over, key=lambda name: bounds[name][0] - targets[name], default=None),
    )
