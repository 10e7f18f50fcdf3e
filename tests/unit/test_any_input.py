"""Whatever is stored or answered, the result is a status or a message, and never an exception."""

import json
import math

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from shorttail.api import durations, overrides
from shorttail.api.conditions import Problem
from shorttail.api.status import AIDeploymentStatus
from shorttail.decide.histogram import Histogram
from shorttail.kube import kinds
from shorttail.kube.decoding import decode
from shorttail.observe.metrics import results
from shorttail.observe.metrics.queries import Count, PodMetric
from shorttail.sandbox.node.inputs import expand
from tests.support.admitted import JSON, TEXT, examples_of, schema_of, values_of, varied
from tests.support.cluster import ROOT
from tests.support.controllers import CONTROLLERS, Controllers
from tests.support.objects import HEALTHY, NOW
from tests.support.specs import FALLBACK, GATEWAY, TWO_REGIONS, raw_spec

PEER = {"name": "far", "priority": 2, "peer": {"backendRef": {"name": "gateway", "port": 80}}}
WINDOW = {"name": "launch", "date": "2030-01-01", "start": "08:00", "end": "09:00", "replicas": 2}
EVERYTHING = raw_spec(
    sla={
        "objectives": [
            {"metric": "TimeToFirstToken", "target": "750ms"},
            {"metric": "ErrorRate", "maxErrorPercent": 1},
            {"metric": "OutputTokensPerSecond", "minTokensPerSecond": 20},
        ]
    },
    model={"capacity": {"requestsPerSecond": 4}},
    regions=[*TWO_REGIONS, PEER],
    routing=GATEWAY,
    fallback=FALLBACK,
    prewarm={"windows": [WINDOW], "requests": [{"prompt": "Hello"}], "forecast": {}},
)
STORED = {
    kind: yaml.safe_load(
        (ROOT / f"tests/unit/stored/v1alpha1-{kind.name.lower()}.yaml").read_bytes()
    )
    for kind in CONTROLLERS
}
SPECS = {kind: examples_of(kind) for kind in CONTROLLERS}
SCHEMAS = {
    (kind, part): schema_of(kind, part) for kind in CONTROLLERS for part in ("spec", "status")
}


def settled(kind, spec, status=None, figures=HEALTHY):
    """The world after a few passes, with whatever the spec names in place."""
    world = Controllers()
    world.figures = lambda pod: figures
    entries = spec.get("model", {}).get("existing", [spec.get("primary")])
    for entry in filter(None, entries):
        for name in {entry.get("deployment"), entry["service"]} - {None}:
            world.api.add_workload(name, entry.get("port", 5432))
    world.api.add_workload("gateway", 80)
    if routing := spec.get("routing", {}):
        for parent in routing.get("parentRefs", ()):
            world.api.put(kinds.GATEWAY, parent["name"], namespace=parent.get("namespace", "ns"))
    world.api.put(kind, "chat", spec=spec, status=status or {})
    world.run(3, seconds_apart=40)
    written = world.api[kind, "chat"]["status"]
    assert written["observedGeneration"] == 1
    assert not world.bugs, written["conditions"][0]["message"]
    json.dumps(written, allow_nan=False)
    return world


def changed(value, path, new):
    first, *rest = path
    value = value.copy()
    value[first] = changed(value[first], rest, new) if rest else new
    return value


def specs(kind, *more):
    return st.sampled_from([*more, *SPECS[kind]]).flatmap(
        lambda s: varied(s, SCHEMAS[kind, "spec"])
    )


@given(specs(kinds.AI_DEPLOYMENT, *[EVERYTHING] * 5))
@example(changed(EVERYTHING, ["prewarm", "windows", 0, "date"], "9999-12-31"))
@example(changed(EVERYTHING, ["sla", "objectives", 1, "maxErrorPercent"], 1e-15))
@example(changed(EVERYTHING, ["sla", "objectives", 0, "percentile"], 5e-324))
@example(changed(EVERYTHING, ["sla", "objectives", 2, "minTokensPerSecond"], 5e-324))
@example(changed(EVERYTHING, ["model", "capacity", "requestsPerSecond"], 5e-324))
@example(changed(EVERYTHING, ["model", "capacity", "requestsPerSecond"], 1.7e308))
@example(changed(EVERYTHING, ["model", "podTemplate"], {"spec": None}))
def test_any_spec_of_an_aideployment_ends_in_its_status(spec):
    settled(kinds.AI_DEPLOYMENT, spec)


@given(specs(kinds.VECTOR_INDEX))
def test_any_spec_of_a_vector_index_ends_in_its_status(spec):
    settled(kinds.VECTOR_INDEX, spec)


@given(specs(kinds.GPU_BUDGET))
def test_any_spec_of_a_gpu_budget_ends_in_its_status(spec):
    settled(kinds.GPU_BUDGET, spec)


@pytest.mark.parametrize("kind", CONTROLLERS, ids=lambda kind: kind.name)
@given(data=st.data())
def test_any_damaged_status_is_replaced(kind, data):
    times = st.datetimes().map(lambda moment: f"{moment.isoformat()}Z")
    damage = varied(STORED[kind], SCHEMAS[kind, "status"], lambda f: values_of(f) | times | JSON)
    learning = EVERYTHING | {"model": raw_spec()["model"]}
    spec = learning if kind is kinds.AI_DEPLOYMENT else SPECS[kind][0]
    status = data.draw(damage) | {"observedGeneration": 0}
    settled(kind, spec, status)


NUMBERS = st.floats().map(
    lambda n: results.parse([("ns", "p", "", "", n)], ["ns"])["ns"].numbers.get("p")
)


@given(
    st.dictionaries(
        st.sampled_from([*PodMetric, Count.FINISHED, Count.ERRORS]), NUMBERS, max_size=6
    ),
    st.booleans(),
)
def test_any_figures_from_a_pod_end_in_a_verdict(figures, learning):
    spec = EVERYTHING | ({"model": raw_spec()["model"]} if learning else {})
    settled(kinds.AI_DEPLOYMENT, spec, figures=HEALTHY | figures)


@given(
    text=TEXT.filter(bool),
    engine=st.sampled_from(["vLLM", "SGLang", "llama.cpp"]),
    door=st.booleans(),
)
@example(text="a$$b", engine="vLLM", door=True)
@example(text="$(HOME)", engine="SGLang", door=False)
def test_any_text_reaches_the_pods_programs_unchanged(text, engine, door):
    spec = raw_spec(
        model={"engine": engine, "name": text, "source": f"/{text}"},
        prewarm={"requests": [{"prompt": text}]},
        **({"frontDoor": {}} if door else {}),
    )
    api = settled(kinds.AI_DEPLOYMENT, spec).api

    def arguments(deployment, field):
        (container,) = api[kinds.DEPLOYMENT, deployment]["spec"]["template"]["spec"][field]
        return [expand(word, {"HOME": "/root"}) for word in container["args"]]

    words = arguments("chat", "containers")
    assert {text, f"--served-model-name={text}"} & set(words)
    assert {f"/{text}", f"--model-path=/{text}"} & set(words)
    request = json.loads(arguments("chat", "initContainers")[-1])
    assert (request["model"], request["messages"][0]["content"]) == (text, text)
    if door:
        assert text in json.loads(arguments("chat-door", "containers")[0]).values()


@given(st.text("0123456789.msh d-+e", max_size=30) | TEXT)
def test_a_duration_is_refused_or_reads_back_as_it_is_spelled(text):
    try:
        value = durations.seconds(text)
    except ValueError as error:
        assert "is not a duration" in str(error)
    else:
        again = durations.seconds(durations.spell(value))
        assert math.isclose(again, value, rel_tol=0.01, abs_tol=1e-6)


TIMES = st.datetimes(timezones=st.timezones()).map(lambda moment: moment.isoformat())
COUNTS = st.lists(st.from_regex(r"\s?(east|west|x)?\s?[=:]?-?\d{0,5}%?", fullmatch=True)).map(
    ",".join
)


@given(st.dictionaries(st.sampled_from(overrides.ANNOTATIONS), TIMES | COUNTS | TEXT))
def test_annotations_are_read_within_their_limits_or_refused_by_name(annotations):
    found = overrides.read(annotations, ["east", "west"], ["east", "west"], NOW)
    if isinstance(found, Problem):
        assert any(name in found.message for name in overrides.ANNOTATIONS)
    else:
        assert all(0 <= n <= 1000 for n in (*found.replicas.values(), *found.weights.values()))
        assert all(NOW < t < 3e11 for t in (found.paused_until, found.pinned_until) if t)


SERIES = st.fixed_dictionaries(
    {
        "metric": st.fixed_dictionaries(
            {"namespace": st.sampled_from(["a", "b"]), "pod": st.sampled_from(["p", "q"])},
            optional={"le": st.floats().map(str) | st.just("+Inf") | TEXT, "part": TEXT},
        )
    },
    optional={"value": st.tuples(st.just(0), st.floats().map(str))},
)


@given(st.lists(SERIES, max_size=12))
def test_any_series_leave_another_pods_histogram_whole(series):
    good = {"namespace": "a", "pod": "good"}
    ours = [{"metric": good | {"le": le}, "value": [0, "3"]} for le in ("1", "+Inf")]
    tables = results.parse(json.loads(json.dumps(series + ours), object_hook=results.slim), "ab")
    assert tables["a"].histograms["good"] == Histogram((1, math.inf), (3, 3))
    for histogram in (h for table in tables.values() for h in table.histograms.values()):
        assert list(histogram.edges) == sorted(histogram.edges)
        assert 0 <= histogram.counts[0] <= histogram.counts[-1] < math.inf


@given(JSON, st.integers(201, 3000), st.sampled_from([("[", "]"), ('{"a":', "}")]))
def test_any_object_is_decoded_whole_beside_one_that_is_nested_too_deeply(value, levels, brackets):
    deep = brackets[0] * levels + json.dumps(value) + brackets[1] * levels
    before, _, after = decode(f"[{json.dumps(value)},{deep},{json.dumps(value)}]".encode())
    assert before == after == value


@given(JSON)
def test_a_field_of_any_shape_leaves_the_rest_of_a_status(value):
    stored = {"pools": [value], "sla": value, "reason": "Demand"}
    assert AIDeploymentStatus.readable(stored).reason == "Demand"
