"""How long after a fault traffic moves, with 15 s scrapes and default settings.

shorttail sandbox run --set prometheus.scrapeInterval=15s -- python -m tests.benchmarks.reaction
"""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from shorttail.kube import kinds
from shorttail.sandbox.isolation import STATE_VARIABLE
from tests.support.cluster import eventually, namespace, resource, stopped

TRIALS, RATE = 5, 5


def seconds_until_moved(ns, region, fault, value):
    (pod,), before = ns.pods(f"chat-{region}"), ns.weights("chat")[f"chat-{region}"]
    patch = {"metadata": {"annotations": {f"sandbox.shorttail.dev/{fault}": value}}}
    path, began = kinds.POD.path(ns.name, pod["metadata"]["name"]), time.time()
    ns.api.patch(path, json=patch, headers={"Content-Type": "application/merge-patch+json"})
    while ns.weights("chat").get(f"chat-{region}", 0) >= before:
        assert time.time() - began < 180
        time.sleep(0.02)
    return time.time() - began


def main():
    config = Path(os.environ[STATE_VARIABLE]) / "prometheus.yaml"
    with stopped("prometheus"):
        config.write_text(config.read_text().replace("scrape_interval: 1s", "scrape_interval: 15s"))
    with ExitStack() as stack:
        spaces = [stack.enter_context(namespace()) for _ in range(TRIALS)]
        regions = [{"name": "east", "maxReplicas": 1}, {"name": "west", "priority": 1}]
        for ns in spaces:
            model = {"args": ["--sim-cold-start=20s"]}
            ns.apply(
                resource(
                    "chat", sla={"window": "2m"}, model=model, regions=regions, routing=ns.routing
                )
            )
        for ns in spaces:
            ns.until_ready("chat", 2)
        loads = [stack.enter_context(ns.traffic(RATE, most=10_000)) for ns in spaces]

        def slowed(number):
            # A whole window of good requests first, and each at another point between two scrapes.
            eventually(lambda: len(loads[number].results) > RATE * (150 + 3.1 * number), 300)
            return seconds_until_moved(spaces[number], "east", "delay", "1500ms")

        with ThreadPoolExecutor(TRIALS) as threads:
            print("Every request slow:", [f"{s:.1f} s" for s in threads.map(slowed, range(TRIALS))])
        with stopped("prometheus"):
            for ns in spaces:
                ns.until_state("chat", "Unknown")
            lost = [seconds_until_moved(ns, "west", "crash", "now") for ns in spaces]
        print("Last endpoint lost, Prometheus down:", [f"{s:.2f} s" for s in lost])


if __name__ == "__main__":
    main()
