"""Comparing single pods, on figures that the simulator has no model of."""

import math
from dataclasses import replace

import pytest

from shorttail.decide.account import Account
from shorttail.decide.assess.siblings import bad_pods
from shorttail.decide.assess.tally import Tally, chance_of_worse
from shorttail.decide.inputs import Background, Group, Load, Pool, Snapshot
from shorttail.decide.loop import decide
from shorttail.decide.pods import ReadyPod, Work
from shorttail.decide.policy import resolve
from shorttail.decide.state import PoolState, State
from shorttail.explain.causes import cause
from shorttail.explain.situation import Situation
from tests.support.specs import samples, spec

NOW = 10_000
POLICY = resolve(spec(), 15)
USUAL = Work(
    prompt_tokens=400_000,
    cached_tokens=320_000,
    output_tokens=20_000,
    first_token_seconds=0.15,
    queue_seconds=0.05,
    prefill_seconds=0.1,
    token_seconds=0.02,
    running=4,
    kv_cache_share=0.3,
)
LONG_PREFILL = {"first_token_seconds": 0.65, "prefill_seconds": 0.6, "token_seconds": 0.03}


def pod(name, late=0, age=3600, **work):
    seen = samples([0.1] * (100 - late) + [2] * late)
    figures = {"account": Account(100), "samples": (seen,), "work": replace(USUAL, **work)}
    return ReadyPod(name, ready_at=NOW - age, **figures)


@pytest.mark.parametrize(
    ("own", "others"),
    [((5, 4), (6, 1)), ((17, 8), (34, 0)), ((100, 30), (300, 20)), ((3, 3), (9, 2))],
)
def test_the_chance_is_the_hypergeometric_tail(own, others):
    (n, k), (m, j) = own, others
    ways = sum(math.comb(k + j, i) * math.comb(n + m - k - j, n - i) for i in range(k, n + 1))
    assert chance_of_worse(Tally(*own), Tally(*others)) == pytest.approx(ways / math.comb(n + m, n))


@pytest.mark.parametrize(
    ("suspect", "named"),
    [
        (pod("a", 30, **LONG_PREFILL), True),
        (pod("a", 6, **LONG_PREFILL), False),
        (pod("a", 30, **LONG_PREFILL, cached_tokens=100_000), False),
        (pod("a", 30, **LONG_PREFILL, prompt_tokens=800_000, cached_tokens=720_000), False),
        (pod("a", 30, age=150, **LONG_PREFILL), False),
        (pod("a", 90, age=150, **LONG_PREFILL), True),
        (pod("a", 90, age=30, **LONG_PREFILL), False),
        (
            pod("a", 30, queue_seconds=1, token_seconds=0.05, output_tokens=40_000, running=16),
            False,
        ),
        (pod("a", 30, queue_seconds=1, token_seconds=0.05, running=10), True),
        (pod("a", 30, first_token_seconds=0.7, cached_tokens=100_000), True),
        (pod("a", 30, first_token_seconds=0.8, queue_seconds=0.2, prefill_seconds=0.2), False),
        (pod("a", token_seconds=0.07), True),
    ],
    ids=[
        "slow",
        "chance",
        "cold cache",
        "longer prompts",
        "new",
        "new and mostly late",
        "just ready",
        "busier",
        "queued and no busier",
        "late before the scheduler",
        "a long prompt in flight",
        "slow tokens",
    ],
)
def test_a_pod_is_named_unless_something_else_explains_it(suspect, named):
    pool = Pool("p", pods=(suspect, pod("b"), pod("c")))
    assert [bad.name for bad in bad_pods(POLICY, pool, PoolState(), NOW)] == ["a"] * named


def test_pods_of_another_revision_are_no_siblings():
    pool = Pool("p", pods=(replace(pod("a", 90, **LONG_PREFILL), revision="new"), pod("b")))
    assert not bad_pods(POLICY, pool, PoolState(), NOW)


@pytest.mark.parametrize(
    ("metric", "work", "said"),
    [
        ("TimeToFirstToken", LONG_PREFILL, "Most of the time goes on prefill: 600ms a request."),
        ("EndToEnd", {}, "Most of the time goes on decode: 4s a request."),
        (
            "TimeToFirstToken",
            {"queue_seconds": 4, "kv_cache_share": 0.99, "preemptions": 7},
            "Most of the time goes on waiting for a slot: 4s a request. The KV cache is up to 99%"
            " full, and requests are being preempted.",
        ),
        (
            "TimeToFirstToken",
            {"queue_seconds": None, "prompt_tokens": 900_000},
            "Prompts are longer: 9,000 tokens, against 4,000 in the last hour. The prefix cache has"
            " fewer hits: 36% of prompt tokens, against 80% in the last hour.",
        ),
    ],
)
def test_a_breach_is_explained_by_the_engines_metrics(metric, work, said):
    given = spec(sla={"objectives": [{"metric": metric, "target": "750ms"}]})
    late = pod("a", 50, **work)
    pool = Pool(
        "p", replicas=1, ready=1, pods=(late,), evidence=late.samples, load=Load(finishing=1)
    )
    plan = decide(Snapshot((Group(resolve(given, 15), (pool,)),), late.samples), State(), NOW)
    usual = Background(usual_prompt_tokens=4000, usual_cached_share=0.8)
    assert cause(Situation(given, plan, usual, NOW), plan.primary.pools[0]) == said
