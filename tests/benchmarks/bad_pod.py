"""One pod of three goes bad at 5 requests a second. Run it in the sandbox.

The SLA counts as met again from the last request that was late or lost, as the client saw it.
"""

import argparse
import time

from tests.support.cluster import eventually, namespace, resource

FAULTS = {
    "slow": {"delay": "1.5s"},
    "slow GPU": {"slowdown": 12},
    "failing": {"error_percent": 50},
    "stalled": {"stall": "true"},
}
COLD_START_SECONDS = 20


def incident(kind, window):
    model = {
        "args": [f"--sim-cold-start={COLD_START_SECONDS}s"],
        "replicas": {"min": 3, "max": 3},
    }
    changes = {"sla": {"window": f"{window}s"}, "remediation": {"pods": "Replace"}}
    with namespace() as ns:
        ns.apply(resource("chat", model=model, routing=ns.routing, **changes))
        ns.until_ready("chat", 3)
        with ns.traffic(5, output_tokens=60, patience=10) as load:
            eventually(lambda: len(load.results) > 5 * (window + 15), 5 * window)
            pod, began = ns.pods()[0], time.time()
            name = pod["metadata"]["name"]
            ns.fault(pod, **FAULTS[kind])
            # A pod that is evicted at once is in the summary for only a moment.
            ns.until("chat", lambda s: name in s.summary + s.decisions[-1].message, 300)
            named = time.time() - began
            eventually(lambda: name not in [p["metadata"]["name"] for p in ns.pods()], 600)
            evicted = time.time() - began
            ns.until("chat", lambda s: s.sla.state == "Met" and s.replicas.display == "3/3", 300)
            met, sent = time.time() - began, len(load.results)
            eventually(lambda: len(load.results) > sent + 50)
            results = [each for each in load.between(began) if each.sent_at < began + met + 5]
    last_miss = max(each.sent_at for each in results if each.is_late(0.75)) - began
    cut = sum(bool(each.error and each.first_token) for each in results if each.served_by != name)
    print(
        f"{kind}: named after {named:.0f} s, evicted after {evicted:.0f} s, last miss after"
        f" {last_miss:.0f} s, Met with three replicas after {met:.0f} s, {cut} healthy streams cut",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(FAULTS))
    parser.add_argument("--window", type=int, default=30, help="the SLA window, in seconds")
    options = parser.parse_args()
    for kind in options.kinds:
        incident(kind, options.window)


if __name__ == "__main__":
    main()
