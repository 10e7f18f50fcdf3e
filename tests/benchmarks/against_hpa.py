"""Shorttail beside the real HPA at several settings, all at once and on the same requests.

shorttail sandbox run -- python -m tests.benchmarks.against_hpa TRACE.csv

Time runs six times as fast as in a real cluster, for both: a cold start of 50 s stands for five
minutes. The trace gives the requests' sizes and rhythm, at the rate of each phase.
"""

import asyncio
import csv
import itertools
import random
import sys
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from shorttail.kube import kinds
from shorttail.sandbox.engine.batching import Hardware
from shorttail.sandbox.load import LoadGenerator, Request
from tests.benchmarks.learned_capacity import TARGET_SECONDS, swept
from tests.support import adapter
from tests.support.cluster import eventually, in_region, namespace, resource, route, run, workload
from tests.support.specs import FALLBACK

RATE, MOST, REGIONS = 4, 10, ("east", "west")
PHASES = {"warm-up": 30, "slow region": 420, "recovery": 70, "calm": 200, "3x burst": 120}
COSTED = {"slow region": ("slow region", "recovery"), "3x burst": ("calm", "3x burst")}
"""The phases whose GPU-seconds are compared, for each kind of trouble."""
HPA_SETTINGS = ((6, 50), (8, 50), (10, 50), (12, 50))
"""Requests in flight for each pod, and seconds before scaling down. The default is 50 here."""
PRIMARY, SMALL = Hardware(14, 0.012), Hardware(32, 0.006)


def arguments(hardware):
    return [
        f"--max-num-seqs={hardware.batch_limit}",
        f"--sim-step={hardware.step_seconds}s",
        "--sim-cold-start=50s",
        "--stream-interval=50",
        "--shutdown-timeout=30",
    ]


def paced(rows, rate_at, seconds):
    """The trace's gaps are stretched to the rate, in runs of 500 so that its own drift is not."""
    offset = 0.0
    for start in itertools.cycle(range(0, len(rows) - 500, 500)):
        part = rows[start : start + 501]
        mean_gap = (part[-1][0] - part[0][0]) / 500
        for (at, read, made), (following, _, _) in itertools.pairwise(part):
            if (offset := offset + (following - at) / mean_gap / rate_at(offset)) >= seconds:
                return
            yield Request(offset, int(read), int(made))


def phase_at(offset):
    ends = zip(PHASES, itertools.accumulate(PHASES.values()), strict=True)
    return next((name for name, end in ends if offset < end), None)


def install_hpa(ns, in_flight, down_seconds):
    engine = {"image": "vllm/vllm-openai", "args": ["test", *arguments(PRIMARY)]}
    engine["lifecycle"] = {"preStop": {"sleep": {"seconds": 5}}}
    for region in REGIONS:
        deployment, service = in_region(region, workload(region, engine))
        deployment["spec"]["replicas"] = 2
        ns.apply(
            deployment, service, adapter.autoscaler(region, in_flight, MOST // 2, down_seconds)
        )
    ns.apply(route(ns, "chat", dict.fromkeys(REGIONS, 1)))


def install_shorttail(ns, capacities, with_fallback):
    primary, small = (
        {"args": arguments(hardware), "capacity": {"requestsPerSecond": capacity}, "gpus": 0}
        for hardware, capacity in zip((PRIMARY, SMALL), capacities, strict=True)
    )
    spec = {"model": primary | {"replicas": {"min": 4, "max": MOST}}, "sla": {"window": "20s"}}
    if with_fallback:
        spec["fallback"] = FALLBACK | small | {"maxTrafficPercent": 50, "replicas": {"max": 2}}
    regions = [{"name": name} for name in REGIONS]
    ns.apply(resource("chat", regions=regions, routing=ns.routing, **spec))


async def race(fleets, requests):
    loads = {
        name: LoadGenerator(ns.gateway, "test", {"Host": ns.host}) for name, ns in fleets.items()
    }
    sending = asyncio.gather(*(load.send(requests) for load in loads.values()))
    began, cost, slow, busiest = time.monotonic(), Counter(), False, 0
    for second in range(sum(PHASES.values())):
        await asyncio.sleep(began + second - time.monotonic())
        if slow != (slow := phase_at(second) == "slow region"):
            fault = "sandbox.shorttail.dev/delay" + ("=1500ms" if slow else "-")
            await asyncio.to_thread(run, "kubectl", "annotate", "nodes", "east-1", "east-2", fault)
        everything = await asyncio.to_thread(fleets["Shorttail"].api.get, kinds.DEPLOYMENT.path())
        for deployment in everything.json()["items"]:
            cost[deployment["metadata"]["namespace"], phase_at(second)] += deployment["spec"][
                "replicas"
            ]
        busiest = max(busiest, time.monotonic() - began - second)
    await sending
    print(f"The benchmark's own clock fell at most {busiest:.2f} s behind")
    return loads, {
        name: {kind: sum(cost[ns.name, p] for p in phases) for kind, phases in COSTED.items()}
        for name, ns in fleets.items()
    }


def report(requests, loads, cost):
    phases, late = [phase_at(request.offset) for request in requests], {}
    print("Requests:", dict(Counter(phases)))
    for name, load in loads.items():
        results = list(zip(phases, load.results, strict=True))
        late[name] = Counter(
            p for p, r in results if not r.complete or r.first_token > TARGET_SECONDS
        )
        cut = sum(r.first_token is not None and not r.complete for r in load.results)
        failed = sum(r.first_token is None for r in load.results)
        small = Counter(phase for phase, result in results if "fallback" in result.served_by)
        counts = ", ".join(f"{phase} {late[name][phase]}" for phase in list(PHASES)[1:])
        print(f"{name}: {cost[name]} GPU-seconds; late: {counts}; {cut} cut, {failed} failed")
        if small:
            print(
                "  answered by the fallback:",
                {p: f"{n / phases.count(p):.1%}" for p, n in small.items()},
            )
    for ours, kind in itertools.product((name for name in loads if "Short" in name), COSTED):
        peers = {name: cost[name][kind] for name in loads if "HPA" in name}
        affordable = [name for name in peers if peers[name] <= cost[ours][kind]]
        best = min(affordable or [min(peers, key=peers.get)], key=lambda name: late[name][kind])
        print(f"{ours}, {kind}: {late[ours][kind] / max(1, late[best][kind]):.2f} of {best}")


def main():
    with Path(sys.argv[1]).open(newline="") as trace:
        columns = ("offset_seconds", "input_tokens", "output_tokens")
        rows = [[float(row[column]) for column in columns] for row in csv.DictReader(trace)]
    # Answers are much longer in some parts of the trace, which would decide a phase by itself.
    sizes = random.Random(0).sample([row[1:] for row in rows], len(rows))
    rows = [[row[0], *size] for row, size in zip(rows, sizes, strict=True)]
    capacities = [
        round(swept(hardware, lambda rate: paced(rows, lambda _: rate, 5000 / rate)), 2)
        for hardware in (PRIMARY, SMALL)
    ]
    print("Requests a second for a replica, by a sweep:", capacities)
    requests = list(
        paced(
            rows, lambda at: RATE * (3 if phase_at(at) == "3x burst" else 1), sum(PHASES.values())
        )
    )
    with ExitStack() as stack:
        stack.enter_context(adapter.serving(stack.enter_context(namespace())))
        fleets = {}
        for name in ("Shorttail", "Shorttail with a fallback"):
            fleets[name] = stack.enter_context(namespace())
            install_shorttail(fleets[name], capacities, "fallback" in name)
        for in_flight, down in HPA_SETTINGS:
            ns = fleets[f"HPA at {in_flight} in flight, down after {down}s"] = stack.enter_context(
                namespace()
            )
            install_hpa(ns, in_flight, down)
        for ns in fleets.values():
            ns.kubectl(
                "wait", "--for=condition=Available", "deployments", "--all", "--timeout=200s"
            )
            ns.until_routed()
        # Every fleet starts with four replicas, and may then fall to two.
        for name in ("Shorttail", "Shorttail with a fallback"):
            fleets[name].patch("chat", {"model": {"replicas": {"min": 2}}})
        eventually(lambda: "<unknown>" not in run("kubectl", "get", "hpa", "-A").stdout)
        report(requests, *asyncio.run(race(fleets, requests)))


if __name__ == "__main__":
    main()
