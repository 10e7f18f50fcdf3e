"""Every preset through real Prometheus, on the text that its engine exposes."""

import pytest

from tests.support import exporter
from tests.support.cluster import condition, exporting, namespace, resource
from tests.support.specs import existing

pytestmark = pytest.mark.xdist_group("presets")

# Failures are misses, and one request in ten fails, so p95 would always be over its target.
OBJECTIVES = [
    {"metric": "TimeToFirstToken", "target": "500ms", "percentile": 80},
    {"metric": "InterTokenLatency", "target": "50ms", "percentile": 80},
    {"metric": "OutputTokensPerSecond", "minTokensPerSecond": 20, "percentile": 80},
    {"metric": "EndToEnd", "target": "2s", "percentile": 80},
    {"metric": "ErrorRate", "maxErrorPercent": 5},
]
NO = "NotMeasurable"
EXPECTED = {
    "vllm": ("vLLM", ["250-500ms", "25-50ms", "20-40tok/s", "2.5-5s", "10%"]),
    "vllm_old": ("vLLM", ["250-500ms", "25-50ms", "MetricMissing", "2.5-5s", "10%"]),
    "sglang": ("SGLang", ["200-400ms", "25-30ms", "25-40tok/s", "2-4s", "10%"]),
    "tgi": ("TGI", [NO, NO, "22.8-34.3tok/s", "2.53-3.79s", "10%"]),
    "triton": ("Triton", ["100-500ms", NO, NO, NO, "10%"]),
    "llama_cpp": ("llama.cpp", [NO] * 5),
    "otel": ("OpenTelemetry", ["250-500ms", NO, "20-40tok/s", "2.56-5.12s", "10%"]),
}


def watching(name, deployment, engine, sla, **model):
    pool = {"deployment": deployment, "service": deployment, "port": 8000}
    return resource(name, mode="Observe", sla=sla, model=existing(pool, engine=engine, **model))


def readings(judgements):
    return [judgement.observed or judgement.reason for judgement in judgements]


@pytest.fixture(scope="module")
def fleet(shared_ns):
    objects = exporting("application")
    for kind, (engine, _) in EXPECTED.items():
        name = kind.replace("_", "-")
        objects += [*exporting(kind), watching(name, name, engine, {"objectives": OBJECTIVES})]
    shared_ns.apply(*objects)
    return shared_ns


@pytest.mark.parametrize("kind", EXPECTED)
def test_the_preset_reads_its_engine(fleet, kind):
    name, (engine, expected) = kind.replace("_", "-"), EXPECTED[kind]
    rate = 0 if kind == "llama_cpp" else pytest.approx(10, rel=0.15)
    status = fleet.until_figures(
        name,
        lambda s: (
            readings(s.sla.objectives) == expected
            and (s.requests_per_second, s.metrics.scraped) == (rate, "1/1")
        ),
    )
    for objective, wanted in zip(status.sla.objectives, OBJECTIVES, strict=True):
        if objective.reason == NO:
            assert f"{engine} preset has no metric for {wanted['metric']}" in objective.message
        if objective.reason == "MetricMissing":
            assert "vllm:request_time_per_output_token_seconds" in objective.message


def test_early_signs_and_compliance(fleet):
    status = fleet.until_figures(
        "vllm",
        lambda s: s.signals and s.signals.suggested_timeout and s.signals.output_tokens,
    )
    signs = status.signals
    assert (signs.output_tokens, signs.prompt_tokens, signs.cancelled_percent) == pytest.approx(
        (90, 500, 20), rel=0.15
    )
    assert signs.suggested_timeout == "8s"
    first_token, *_, errors = status.sla.objectives
    assert (first_token.compliance_percent, first_token.error_budget_left_percent) == (100, 100)
    assert status.sla.compliance_period in [f"{minutes}m" for minutes in (*range(1, 10), 10, 20)]
    assert errors.error_budget_left_percent == pytest.approx(-100, abs=25)


def test_a_custom_engine_names_its_metrics_and_text_stays_inside_its_matcher(fleet):
    first_record = {
        "name": "first_record_ms",
        "unit": "Milliseconds",
        "labels": {"route": exporter.AWKWARD},
    }
    metrics = {
        "timeToFirstToken": first_record,
        "requests": {"name": "answers_total"},
        "waiting": {"name": "queue_length"},
    }
    respelled = {"metric": "Histogram", "histogram": "respelled_seconds", "target": "2s"}
    sla = {"objectives": [OBJECTIVES[0], respelled]}
    fleet.apply(watching("custom", "application", "Custom", sla, metrics=metrics))
    status = fleet.until_figures(
        "custom", lambda s: readings(s.sla.objectives) == ["250-500ms", "1-2s"]
    )
    assert (status.sla.state, status.signals.waiting) == ("Met", 0)


def test_the_budget_names_the_stage_to_blame(fleet):
    stages = [
        {"name": "retrieval", "target": "100ms", "histogram": "retrieval_seconds"},
        {
            "name": "guard",
            "target": "500ms",
            "histogram": "guardrail_seconds",
            "parallelWith": "retrieval",
        },
    ]
    sla = {"objectives": OBJECTIVES[:1], "budget": {"target": "750ms", "stages": stages}}
    fleet.apply(watching("budget", "vllm", "vLLM", sla))
    budget = fleet.until_figures("budget", lambda s: s.sla.budget.estimate).sla.budget
    assert readings(budget.stages) == ["50-100ms", "500ms-1s", "250-500ms"]
    assert (budget.state, budget.blame, budget.critical_path) == (
        "Breached",
        "guard",
        ["guard", "model"],
    )
    assert "add up to 1s" in budget.warning


def test_a_resource_sees_only_its_own_namespace(fleet):
    fleet.until_figures("vllm", lambda s: s.sla.latency)
    named = {"metric": "Histogram", "histogram": "guardrail_seconds", "target": "1s"}
    sla = {"objectives": [named, named | {"labels": {"namespace": fleet.name}}]}
    with namespace() as other:
        other.apply(*exporting("vllm"), watching("spy", "vllm", "vLLM", sla))
        status = other.until_figures("spy", lambda s: s.metrics.scraped == "1/1")
    assert readings(status.sla.objectives) == ["MetricMissing"] * 2


def test_not_scraped_and_the_wrong_engine_are_told_apart(fleet):
    sla = {"objectives": OBJECTIVES[:1]}
    fleet.apply(
        *exporting("vllm", "hidden", scraped=False),
        watching("hidden", "hidden", "vLLM", sla),
        watching("mislabelled", "sglang", "vLLM", sla),
    )
    hidden = fleet.until_condition("hidden", "MetricsAvailable", "False NotScraped")
    assert (hidden.sla.state, condition(hidden, "Ready")) == ("Unknown", "True Serving")
    wrong = fleet.until_condition("mislabelled", "MetricsAvailable", "False MetricMissing")
    assert "vllm:num_requests_running" in wrong.sla.objectives[0].message
