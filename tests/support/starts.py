"""A cold start whose phases take given times."""

import time

from tests.support.cluster import eventually, resource


def cold_start(ns, node, image, load, warm_up):
    """Injects these seconds, and returns the start that status reports."""
    gate = {"spec": {"schedulingGates": [{"name": "example.com/wait"}]}}
    pull = {"metadata": {"annotations": {"sandbox.shorttail.dev/pull": f"{image}s"}}}
    model = {"args": [f"--sim-cold-start={load}s", "--sim-step=100ms"], "podTemplate": gate | pull}
    requests = [{"prompt": "Hello", "maxTokens": 10 * warm_up}]
    ns.apply(resource("chat", model=model, prewarm={"requests": requests}))
    (pod,) = eventually(ns.pods)
    time.sleep(node)
    ungate = '--patch=[{"op": "remove", "path": "/spec/schedulingGates"}]'
    ns.kubectl("patch", "pod", pod["metadata"]["name"], "--type=json", ungate)
    return ns.until("chat", lambda status: status.pools[0].last_start).pools[0].last_start
