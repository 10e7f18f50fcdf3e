"""The RAG example in west, with its primary 60 ms away: with a replica, and reading remotely.

Both run at once, on the same requests. Use:
shorttail sandbox run -- python -m tests.benchmarks.colocation
"""

from contextlib import ExitStack

from shorttail.sandbox.load import first_token_percentile
from tests.support.cluster import eventually, namespace, run
from tests.support.rag import example, until_reading

REQUESTS, RATE, WARM_UP = 600, 5, 25


def install(ns, colocated):
    rag, index, rest = example(ns)
    rag["spec"]["regions"] = [{"name": "west", "networkLatency": "60ms"}]
    rag["spec"]["model"]["replicas"] = {"max": 1}
    if not colocated:
        rag["spec"]["retrieval"]["colocation"] = "Preferred"
        del index["spec"]["readReplicas"]
    ns.apply(rag, index, *rest)
    until_reading(ns, "west", "docs-replica-west" if colocated else "docs-db")
    ns.until_ready("rag")


def main():
    run("kubectl", "annotate", "nodes", "--all", "sandbox.shorttail.dev/round-trip=60ms")
    with ExitStack() as stack:
        sites = {name: stack.enter_context(namespace()) for name in ("co-located", "remote")}
        for name, ns in sites.items():
            install(ns, colocated=name == "co-located")
        loads = {name: stack.enter_context(ns.traffic(RATE)) for name, ns in sites.items()}
        eventually(
            lambda: all(len(x.results) > WARM_UP + REQUESTS + 10 for x in loads.values()), 600
        )
    p95 = {}
    for name, load in loads.items():
        results = load.results[WARM_UP : WARM_UP + REQUESTS]
        p50, p95[name] = (1000 * first_token_percentile(results, p) for p in (50, 95))
        failed = sum(not result.complete for result in results)
        print(f"{name}: first token p50 {p50:.0f} ms, p95 {p95[name]:.0f} ms, {failed} failed")
    print(f"p95 ratio {p95['remote'] / p95['co-located']:.2f}")


if __name__ == "__main__":
    main()
