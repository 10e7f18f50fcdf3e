"""From counters to the account of requests, and from that to a verdict."""

import random
from dataclasses import astuple, replace

import pytest

from shorttail.api.sla import Metric
from shorttail.decide.account import Account
from shorttail.decide.assess import capacity
from shorttail.decide.assess.verdict import judge
from shorttail.decide.histogram import Untimed
from shorttail.decide.inputs import Group, Load, Pool
from shorttail.decide.policy import Objective, Policy
from shorttail.decide.state import Learned
from shorttail.decide.tuning import DEFAULT_TUNING
from shorttail.observe.metrics.counters import Counters, Responses, when_clients_left
from shorttail.observe.metrics.ledger import Ledger
from shorttail.observe.metrics.load import PodLoad, Sight, of_pool
from shorttail.observe.metrics.objectives import ObjectiveReader
from shorttail.observe.metrics.queries import Count, PodMetric
from shorttail.observe.metrics.results import Readings, Table
from shorttail.reconcile.intent import interpret
from shorttail.sandbox.engine.metrics import EDGES, HTTP_EDGES
from tests.support.objects import HEALTHY, SETTINGS, WINDOW, cluster_with, file, observed, pod
from tests.support.specs import histogram, raw_spec, samples

OBJECTIVE = Objective(Metric.TIME_TO_FIRST_TOKEN, 95, 0.75)


def vllm(finished, first_tokens, ok, turned_away=0, **more):
    responses = Responses(ok, turned_away)
    return Counters(finished, first_tokens=first_tokens, responses=responses, **more)


@pytest.mark.parametrize(
    ("counters", "account"),
    [
        pytest.param(vllm(38, 50, 100), Account(38, cancelled=12, abandoned=50), id="leavers"),
        pytest.param(vllm(41, 41, 41, 59, refused=59), Account(41, refused=59), id="refusals"),
        pytest.param(vllm(50, 50, 50, 50), Account(50, failed=50), id="API server"),
        pytest.param(vllm(90, 90, 90, 10, errors=9), Account(81, 9, failed=10), id="stream errors"),
        pytest.param(vllm(100, 100, 90, 10, errors=10), Account(90, 10), id="errors as 5xx too"),
        pytest.param(vllm(640, 640, 10), Account(10), id="batches"),
        pytest.param(vllm(10, 26, 10, running_growth=16), Account(10), id="still running"),
        pytest.param(vllm(5, 5, 7, 3, refused=5), Account(5, refused=5), id="refused as a 2xx"),
        pytest.param(Counters(41, refused=59), Account(41, refused=59), id="scheduler only"),
        pytest.param(Counters(10, 1, cancelled=2), Account(7, abandoned=2, failed=1), id="TGI"),
        pytest.param(
            Counters(
                80,
                cancelled=15,
                first_tokens=80,
                responses=Responses.of({"200": 80, "400": 40, "404": 9, "500": 2, "503": 3}),
            ),
            Account(80, abandoned=15, failed=2, refused=3),
            id="SGLang",
        ),
    ],
)
def test_counters_make_an_account(counters, account):
    assert astuple(counters.account()) == pytest.approx(astuple(account))


def test_any_mix_of_endings_is_recovered_from_what_vllm_counts():
    chance = random.Random(0)
    for _ in range(500):
        true = Account(*(chance.choice([0, chance.randint(1, 99)]) for _ in range(6)))
        running = chance.randint(-16, 16)
        counted = vllm(
            true.answered + true.cut,
            true.served + running,
            true.served + true.abandoned,
            true.failed + true.refused,
            errors=true.cut,
            refused=true.refused,
            running_growth=running,
        )
        assert astuple(counted.account()) == pytest.approx(astuple(true))


def left_after(waits, answers, others=0):
    http = histogram([*waits, *(1.02 * each for each in answers), *[0.001] * others], HTTP_EDGES)
    account = Account(len(answers), abandoned=len(waits))
    return when_clients_left(account, http, histogram(answers, EDGES["request_latency"]), 0.75)


def test_http_durations_tell_early_leavers_from_late_ones():
    answers = [0.4, 0.7, 1.2, 6] * 20
    assert left_after([0.1] * 50, answers, others=30) == (0, 0)
    assert left_after([3.2] * 50, answers) == (50, 50)


def test_the_bounds_on_late_leavers_always_hold():
    chance = random.Random(0)
    for _ in range(500):
        waits, answers = (
            [chance.lognormvariate(mean, 0.7) for _ in range(chance.randint(0, 60))]
            for mean in (chance.uniform(-3, 2), chance.uniform(-3, 2))
        )
        surely, possibly = left_after(waits, answers, chance.randint(0, 9))
        assert surely <= sum(wait > 0.75 for wait in waits) <= possibly <= len(waits)


@pytest.mark.parametrize(
    ("on_time", "untimed", "verdict"),
    [
        (41, Untimed(refused=59), "Breached OverTarget"),
        (0, Untimed(failed=3), "Breached OverTarget"),
        (50, Untimed(abandoned=50), "Breached OverTarget"),
        (96, Untimed(1, 1, 1, 1), "Met WithinTarget"),
        (38, Untimed(unknown=62), "Uncertain ClientsLeft"),
        (0, Untimed(unknown=90), "Uncertain ClientsLeft"),
        (0, Untimed(unknown=9), "Idle TooFewSamples"),
    ],
)
def test_requests_with_no_sample_count_in_the_verdict(on_time, untimed, verdict):
    judged = judge(DEFAULT_TUNING, OBJECTIVE, replace(samples([0.1] * on_time), untimed=untimed))
    assert f"{judged.state} {judged.reason}" == verdict
    assert judged.leans_over == verdict.startswith("Breached")


def test_a_batch_in_the_queue_is_one_request():
    batches = PodLoad(vllm(640, 640, 10), waiting=128, waiting_growth=64, prompt_tokens=6400)
    load = of_pool([batches], None, Sight())
    assert (load.arriving, load.waiting, load.prompt_tokens) == (11, 2, 640)


def test_the_first_seconds_of_traffic_do_not_set_the_size_of_a_request():
    policy, learned = Policy((OBJECTIVE,), 1, 8), Learned()
    for finishing, tokens in ((0.1, 148), (1, 70), (2.5, 54), (2.5, 54)):
        pool = Pool("a", load=Load(finishing=finishing, output_tokens=tokens))
        learned = capacity.weigh_requests(Group(policy, (pool,)), learned, 10)
    assert learned.tokens_per_request == pytest.approx(54, rel=0.06)


def test_tokens_of_unfinished_requests_are_not_all_given_to_the_finished():
    starting = PodLoad(vllm(1, 3, 1, running_growth=2), output_tokens=54 + 2 * 27, prompt_tokens=30)
    load = of_pool([starting], None, Sight())
    assert (load.output_tokens, load.prompt_tokens) == (54, 10)


def test_answers_that_impatient_clients_cut_short_do_not_shrink_the_size_of_a_request():
    impatient = Pool("a", load=Load(finishing=9, leaving=7, waiting=20, output_tokens=5))
    known = Learned(tokens_per_request=54)
    assert (
        capacity.weigh_requests(Group(Policy((OBJECTIVE,), 1, 8), (impatient,)), known, 10) == known
    )


def only_pool(figures, **changes):
    return observed(cluster_with(pod("a"), **changes), figures).primary.pools[0]


def frozen(lost, waited):
    return HEALTHY | {
        PodMetric.PROGRESS: 0,
        Count.FINISHED: 0,
        Count.FIRST_TOKENS: 0,
        Count.RESPONSES: {"status=2xx": lost / 60},
        Count.HTTP_DURATIONS: histogram([waited] * (lost * WINDOW // 60), HTTP_EDGES),
        Count.FINISHED_DURATIONS: histogram([], EDGES["request_latency"]),
    }


@pytest.mark.parametrize(
    ("lost", "waited", "stalled"), [(90, 5, ("a",)), (3, 0.7, ("a",)), (2, 5, ()), (90, 0.02, ())]
)
def test_clients_that_wait_in_vain_at_a_pod_with_no_progress_are_a_stall(lost, waited, stalled):
    assert only_pool({"a": frozen(lost, waited)}).stalled == stalled


@pytest.mark.parametrize(("progress", "stalled"), [(0, ("a",)), (3, ())])
def test_connections_that_pile_up_at_a_pod_with_no_progress_are_a_stall(progress, stalled):
    figures = HEALTHY | {PodMetric.PROGRESS: progress, PodMetric.PILING_UP: 9}
    assert only_pool({"a": figures}).stalled == stalled


def test_a_missing_rate_is_not_zero():
    assert only_pool({"a": HEALTHY}).load.latest == 2


def test_samples_that_reach_prometheus_late_do_not_lower_demand():
    late = HEALTHY | {PodMetric.AGE: 37.5, Count.FINISHED: 1}
    assert only_pool({"a": late}).load.arriving == 2


@pytest.mark.parametrize(
    "objective",
    [
        {"metric": "ErrorRate", "maxErrorPercent": 5},
        {"metric": "InterTokenLatency", "target": "1s"},
        {"metric": "OutputTokensPerSecond", "minTokensPerSecond": 1},
        {"metric": "EndToEnd", "target": "1s"},
    ],
    ids=lambda objective: objective["metric"],
)
def test_no_objective_by_itself_is_met_while_a_fifth_of_requests_are_refused(objective):
    refusing = HEALTHY | {Count.REFUSED: 0.5, Count.RESPONSES: {"status=2xx": 2, "status=5xx": 0.5}}
    (evidence,) = only_pool({"a": refusing}, sla={"objectives": [objective]}).evidence
    assert evidence.untimed == Untimed(refused=60)


def behind_a_door(objective, lost, left=(), pooling=None):
    """The verdict on 1,000 requests in good time, and some whose clients left after 5 s."""
    intent = interpret(raw_spec(frontDoor={}, sla={"objectives": [objective]}), SETTINGS)
    asked, (objective,), quick = intent.queries, intent.policy.objectives, [0.1] * 1000
    (source,), tables = asked.objectives, {query: Table() for query in asked.recent}
    counts = {
        Count.FINISHED: 1000,
        Count.FIRST_TOKENS: 1000,
        Count.POOLING: pooling,
        Count.RESPONSES: {"status=2xx": 1000 + lost},
        Count.HTTP_DURATIONS: histogram(quick + [5] * lost, HTTP_EDGES),
        Count.FINISHED_DURATIONS: histogram(quick, EDGES["request_latency"]),
        Count.ENDINGS: {"outcome=answered": 1000, "outcome=abandoned": lost},
    } | {count: histogram([5] * lost) for count in left}
    for count, value in counts.items():
        if value and count in asked.counts:
            file(
                tables[asked.counts[count]],
                "door" if count in (Count.ENDINGS, *left) else "a",
                value,
            )
    file(tables[source.recent], "door", histogram(quick))
    file(tables[source.at_engine.recent], "a", histogram(quick))
    readings = Readings({query: {"ns": table} for query, table in tables.items()})
    objectives = ObjectiveReader(asked, readings, "ns", Ledger(asked.counts, readings, "ns"))
    return judge(DEFAULT_TUNING, objective, objectives.evidence(objective, source, ["a", "door"]))


@pytest.mark.parametrize(("lost", "state"), [(40, "Met"), (90, "Breached")])
@pytest.mark.parametrize(
    ("metric", "more"),
    [
        pytest.param("TimeToFirstToken", {"left": [Count.LEFT_WITH_NO_TOKEN]}, id="streams"),
        pytest.param("TimeToFirstToken", {}, id="no streams"),
        pytest.param("EndToEnd", {"left": [Count.LEFT]}, id="whole answers"),
        pytest.param("EndToEnd", {"left": [Count.LEFT], "pooling": 8}, id="embeddings"),
    ],
)
def test_behind_a_door_a_client_that_left_late_is_one_miss(metric, more, lost, state):
    verdict = behind_a_door({"metric": metric, "target": "500ms"}, lost, **more)
    assert (verdict.over, verdict.state) == (lost, state)
