"""The operator's metrics for a past that never was, written into the sandbox's Prometheus."""

import numpy as np

OBJECTIVE = "p95 time to first token 750ms"


def series(namespace, name, times, *, gpus=4, rate=10, outage=(0, 0), budget="", pod="a"):
    """One request in a hundred is late and, during the outage, all of them."""
    own = {"resource_namespace": namespace, "resource": name, "pod": pod, "cluster": "sandbox"}
    down = (times >= outage[0]) & (times < outage[1])
    requests = rate * (1 + 0.5 * np.sin(times * 2 * np.pi / 86400))
    missed = requests * np.where(down, 1, 0.01)
    counts = {"all": requests, "met": requests - missed, "missed": missed, "allowed": requests / 20}
    for count, values in counts.items():
        labels = {"objective": OBJECTIVE, "count": count}
        yield own | labels | {"__name__": "shorttail_objective_samples_per_second"}, times, values
    held = np.full(len(times), float(gpus))
    for state, values in (("held", held), ("ready", held), ("busy", held * requests / rate / 2)):
        labels = {"state": state} | ({"gpu_budget": budget} if budget else {})
        yield own | labels | {"__name__": "shorttail_gpus"}, times, values
    yield own | {"__name__": "shorttail_fallback_seconds"}, times, down * 1.0
    if len(during := times[down]):
        cause = {"__name__": "shorttail_incident", "symptom": "Breached", "cause": "NodeLost"}
        yield own | cause, during, np.ones(len(during))
        step = {"__name__": "shorttail_incident_action_timestamp_seconds"}
        action = {"action": "Set traffic to east 0%, west 100%"}
        yield own | step | action, during, np.full(len(during), float(outage[0]))
