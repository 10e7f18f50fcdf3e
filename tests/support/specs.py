"""Specs and plain values for tests, with only what a test cares about spelled out."""

import math

from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.decide.histogram import Histogram, Samples
from shorttail.sandbox.engine.metrics import EDGES

VLLM_EDGES = EDGES["time_to_first_token"]
GATEWAY = {"parentRefs": [{"name": "sandbox", "namespace": "default"}]}
FALLBACK = {
    "engine": "vLLM",
    "image": "vllm/vllm-openai:v0.33.0",
    "source": "org/small",
    "replicas": {"min": 1, "max": 2},
}
TWO_REGIONS = [{"name": "east"}, {"name": "west", "priority": 1}]


def raw_spec(**changes):
    """A model key set to None is left out."""
    smallest = {
        "sla": {"objectives": [{"metric": "TimeToFirstToken", "target": "750ms"}]},
        "model": {
            "engine": "vLLM",
            "name": "test",
            "image": "vllm/vllm-openai:v0.33.0",
            "source": "org/model",
            "gpus": 1,
            "replicas": {"min": 1, "max": 8},
        },
    }
    merged = _merged(smallest, changes)
    return merged | {"model": {k: v for k, v in merged["model"].items() if v is not None}}


def _merged(base, changes):
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _merged(base.get(key), value) for key, value in changes.items()}


def existing(*entries, **model):
    unmanaged = {"image": None, "source": None, "gpus": None, "args": None, "drain": None}
    return unmanaged | {"existing": list(entries)} | model


def spec(**changes):
    return AIDeploymentSpec.model_validate(raw_spec(**changes))


def histogram(values, edges=VLLM_EDGES):
    edges = (*edges, math.inf)
    return Histogram(edges, tuple(sum(value <= edge for value in values) for edge in edges))


def samples(values, edges=VLLM_EDGES):
    return Samples.of([histogram(values, edges)])
