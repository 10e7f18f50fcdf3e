from shorttail.api.conditions import Problem, Reason, SlaState
from shorttail.api.sla import Budget, Metric
from shorttail.decide.policy import Objective, Policy
from shorttail.explain.budget import break_down
from tests.support.specs import samples

STAGES = [
    {"name": "retrieval", "target": "100ms"},
    {"name": "guardrail", "target": "250ms", "parallelWith": "retrieval"},
    {"name": "tools", "target": "250ms"},
]
FIRST_TOKEN = [Objective(Metric.TIME_TO_FIRST_TOKEN, 95, 1)]


def broken_down(*latencies, stages=STAGES, objectives=FIRST_TOKEN):
    *before, model = (x if isinstance(x, Problem) else samples([x] * 100) for x in latencies)
    return break_down(
        Budget(target="1500ms", stages=stages), Policy(objectives, 1, 1), before, model
    )


def test_of_parallel_stages_only_the_slower_counts():
    parts = broken_down(0.05, 0.2, 0.09, 0.4)
    assert parts.critical_path == ["guardrail", "tools", "model"]
    assert (parts.estimate, parts.state, parts.blame) == ((0.43, 0.85), SlaState.MET, None)
    assert parts.planned_seconds == 1.5


def test_the_stage_furthest_over_its_target_is_to_blame():
    parts = broken_down(2, 0.2, 0.6, 0.4)
    assert (parts.state, parts.blame) == (SlaState.BREACHED, "retrieval")


def test_a_slow_stage_hidden_behind_a_slower_one_is_not_blamed():
    assert broken_down(0.3, 0.6, 0.1, 0.4).blame == "guardrail"


def test_a_stage_with_no_figure_leaves_the_total_unknown_unless_the_rest_break_it():
    missing = Problem(Reason.METRIC_MISSING, "")
    assert broken_down(0.05, missing, 0.09, 0.4).state is SlaState.UNKNOWN
    assert broken_down(0.05, missing, 0.09, 3).state is SlaState.BREACHED


def test_stages_that_are_parallel_through_another_are_one_step():
    chain = [
        {"name": "a", "target": "100ms", "parallelWith": "c"},
        {"name": "b", "target": "300ms", "parallelWith": "c"},
        {"name": "c", "target": "200ms"},
    ]
    parts = broken_down(0.05, 0.2, 0.09, 0.4, stages=chain, objectives=[])
    assert parts.critical_path == ["b", "model"]
    assert parts.stages["model"].objective.threshold == 1.2
