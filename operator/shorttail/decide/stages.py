"""The order of a budget's stages."""

from shorttail.api.durations import seconds
from shorttail.api.sla import Budget


def in_steps(budget: Budget) -> list[list[str]]:
    """Stages in order, with those that run together, directly or through another, as one step."""
    steps = [[stage.name] for stage in budget.stages]
    for stage in budget.stages:
        first, *others = (s for s in steps if stage.name in s or stage.parallel_with in s)
        for other in others:
            first += other
            steps.remove(other)
    return steps


def planned(budget: Budget) -> float:
    """The stages' targets added up, parallel ones counted once."""
    targets = {stage.name: seconds(stage.target) for stage in budget.stages}
    return sum(max(targets[name] for name in step) for step in in_steps(budget))
