import math
import random

import pytest

from shorttail.api import sla
from shorttail.api.conditions import Reason, SlaState
from shorttail.api.sla import Metric
from shorttail.decide.assess.verdict import chance_of_at_least, judge
from shorttail.decide.histogram import Samples
from shorttail.decide.policy import Objective
from shorttail.decide.tuning import DEFAULT_TUNING
from shorttail.explain import wording
from tests.support.specs import VLLM_EDGES, histogram, samples


def first_token(threshold, percentile=95):
    return Objective(Metric.TIME_TO_FIRST_TOKEN, percentile, threshold)


def percentile_of(values, percentile):
    return sorted(values)[math.ceil(round(len(values) * percentile / 100, 9)) - 1]


@pytest.mark.parametrize("seed", range(20))
def test_a_verdict_is_exactly_what_the_buckets_prove(seed):
    chance, seen = random.Random(seed), set()
    for _ in range(100):
        pods = []
        for _ in range(chance.randint(1, 3)):
            grid = [round(0.05 * 1.3**power, 2) for power in range(24)]
            edges = sorted(chance.sample(grid, chance.randint(1, 12)))
            centre, width = chance.uniform(-2, 1), chance.uniform(0.01, 1.2)
            draws = (chance.lognormvariate(centre, width) for _ in range(chance.randint(100, 200)))
            pods.append(([max(0.01, round(value, 2)) for value in draws], edges))
        percentile = chance.choice([50, 90, 95, 97.5, 99])
        target = chance.choice([chance.choice(pods[0][1]), round(chance.uniform(0.05, 6), 2)])
        evidence = Samples.of(histogram(values, edges) for values, edges in pods)
        state = judge(DEFAULT_TUNING, first_token(target, percentile), evidence).state
        seen.add(state)

        true = percentile_of([value for values, _ in pods for value in values], percentile)
        lower, upper = evidence.bounds(percentile)
        assert lower < true <= upper
        # The same buckets, with every sample at the bottom of its own and then at the top.
        lowest = [max([0, *(e for e in edges if e < v)]) + 1e-9 for vs, edges in pods for v in vs]
        highest = [min([math.inf, *(e for e in edges if e >= v)]) for vs, edges in pods for v in vs]
        could_meet = percentile_of(lowest, percentile) <= target
        could_miss = percentile_of(highest, percentile) > target
        proven = SlaState.UNCERTAIN if could_meet and could_miss else None
        assert state is (proven or (SlaState.MET if true <= target else SlaState.BREACHED))
    assert seen == {SlaState.MET, SlaState.BREACHED, SlaState.UNCERTAIN}


def test_a_target_inside_the_bucket_is_uncertain_and_names_the_edge_that_would_settle_it():
    verdict = judge(DEFAULT_TUNING, first_token(2), samples([1.1] * 200))
    assert (verdict.state, verdict.significant) == (SlaState.UNCERTAIN, False)
    assert wording.sentence(verdict, takes_edges=True).startswith(
        "p95 time to first token is 1-2.5s, and 2s lies inside that bucket."
        " An edge at 2s in spec.model.bucketEdges.timeToFirstToken would settle it"
    )
    assert (
        judge(DEFAULT_TUNING, first_token(2), samples([1.1] * 200, sorted([*VLLM_EDGES, 2]))).state
        is SlaState.MET
    )


def test_latency_over_the_top_bucket_reads_as_more_than_it():
    assert (
        wording.reading(judge(DEFAULT_TUNING, first_token(1), samples([30] * 50, [1, 10])))
        == "p95 >10s"
    )


@pytest.mark.parametrize("values", [[], [0.1] * 19, [0.1] * 5 + [9]])
def test_too_few_samples_is_idle(values):
    assert judge(DEFAULT_TUNING, first_token(0.75), samples(values)).state is SlaState.IDLE


def test_a_few_requests_that_are_all_slow_are_enough():
    assert judge(DEFAULT_TUNING, first_token(0.75), samples([9] * 3)).significant


@pytest.mark.parametrize(
    ("slow", "reason"),
    [(10, Reason.WITHIN_TARGET), (11, Reason.WITHIN_CHANCE), (30, Reason.OVER_TARGET)],
)
def test_a_breach_is_significant_only_beyond_chance(slow, reason):
    assert (
        judge(DEFAULT_TUNING, first_token(0.75), samples([2] * slow + [0.1] * (200 - slow))).reason
        is reason
    )


def test_one_slow_stream_is_one_trial_however_many_gaps_it_has():
    gaps, wanted = (
        samples([0.2] * 500 + [0.02] * 4500),
        Objective(Metric.INTER_TOKEN_LATENCY, 95, 0.1),
    )
    assert judge(DEFAULT_TUNING, wanted, gaps, requests=10).reason is Reason.WITHIN_CHANCE
    assert judge(DEFAULT_TUNING, wanted, gaps, requests=1000).significant


@pytest.mark.parametrize(
    ("hits", "trials", "share"), [(3, 3, 0.05), (7, 24, 0.05), (30, 900, 0.01)]
)
def test_the_binomial_tail_is_exact(hits, trials, share):
    terms = (
        math.comb(trials, k) * share**k * (1 - share) ** (trials - k)
        for k in range(hits, trials + 1)
    )
    assert chance_of_at_least(hits, trials, share) == pytest.approx(sum(terms))


@pytest.mark.parametrize(("failed", "state", "shown"), [(5, "Met", "0.5%"), (40, "Breached", "4%")])
def test_error_rate(failed, state, shown):
    wanted = Objective.of(sla.Objective(metric="ErrorRate", max_error_percent=0.5))
    verdict = judge(DEFAULT_TUNING, wanted, Samples.outcomes(1000, failed))
    assert (verdict.state, wording.observed(verdict), wording.target(wanted)) == (
        state,
        shown,
        "0.5%",
    )


def test_output_speed_is_judged_on_the_slowest_streams():
    wanted = Objective.of(sla.Objective(metric="OutputTokensPerSecond", min_tokens_per_second=20))
    verdict = judge(DEFAULT_TUNING, wanted, samples([0.07] * 50, [0.025, 0.05, 0.1]))
    assert wording.sentence(verdict) == "p95 output speed is 10-20tok/s, which misses 20tok/s."


def test_end_to_end_time_is_reported_unless_asked_otherwise():
    assert not Objective.of(sla.Objective(metric="EndToEnd", target="5s")).enforced
    assert Objective.of(sla.Objective(metric="EndToEnd", target="5s", action="Enforce")).enforced
    assert not Objective.of(
        sla.Objective(metric="TimeToFirstToken", target="5s", action="Report")
    ).enforced


def test_counts_beyond_all_reason_are_judged_by_their_share():
    assert chance_of_at_least(5 * 10**15 + 10**6, 10**17, 0.05) == pytest.approx(0.5, abs=0.01)
    assert chance_of_at_least(6 * 10**15, 10**17, 0.05) == 0
