"""Shorttail beside the real HPA at several settings, in one run and on the same requests.

shorttail sandbox run -- python -m tests.benchmarks.against_hpa TRACE.csv [SEED] [--floor]

Time runs six times as fast as in a real cluster, for both: a cold start of 50 s stands for five
minutes. The trace gives the requests' sizes and rhythm, at the rate of each phase.
"""

import argparse
import asyncio
import csv
import itertools
import random
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from shorttail.kube import kinds
from shorttail.sandbox.engine.batching import Hardware
from shorttail.sandbox.load import LoadGenerator, Request
from tests.benchmarks.learned_capacity import TARGET_SECONDS, swept
from tests.support import adapter
from tests.support.cluster import eventually, in_region, namespace, resource, route, run, workload
from tests.support.specs import FALLBACK

RATE, LEAST, MOST, REGIONS = 4, 2, 10, ("east", "west")
PHASES = {"warm-up": 30, "slow region": 420, "recovery": 70, "calm": 200, "3x burst": 120}
COSTED = {"slow region": ("slow region", "recovery"), "3x burst": ("calm", "3x burst")}
"""The phases whose GPU-seconds are compared, for each kind of trouble."""
IN_FLIGHT = (8, 16, 24, 32, 40)
"""The HPA's targets, in requests for each pod. They reach from dearer than Shorttail to cheaper.
More fleets than these fill two slow cores, and then the host is what makes requests late."""
FLOOR, FLOOR_IN_FLIGHT = 4, (8, 12, 16, 20, 24)
"""Enough replicas for the burst, as a team that expected it would keep, and the targets to go with
them. A plain run has room for the cheapest alone."""
DOWN_SECONDS = 50
"""Kubernetes's own five minutes."""
TURN_SECONDS = 50
"""Fleets take their bursts in turn. All at once they would fill the host, and all be late."""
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


def phase_at(offset, wait=0):
    """None while a fleet waits for its turn, and after the end."""
    if offset >= start_of("calm") and (offset := offset - wait) < start_of("calm"):
        return None
    ends = zip(PHASES, itertools.accumulate(PHASES.values()), strict=True)
    return next((name for name, end in ends if offset < end), None)


def start_of(phase):
    return sum(PHASES[name] for name in itertools.takewhile(phase.__ne__, PHASES))


def with_wait(requests, wait):
    """The first requests are sent again while the fleet waits, and not counted."""
    calm = start_of("calm")
    return [
        *(r for r in requests if r.offset < calm),
        *(replace(r, offset=r.offset + calm) for r in requests if r.offset < wait),
        *(replace(r, offset=r.offset + wait) for r in requests if r.offset >= calm),
    ]


def install_hpa(ns, in_flight, least):
    engine = {"image": "vllm/vllm-openai", "args": ["test", *arguments(PRIMARY)]}
    engine["lifecycle"] = {"preStop": {"sleep": {"seconds": 5}}}
    for region in REGIONS:
        deployment, service = in_region(region, workload(region, engine))
        deployment["spec"]["replicas"] = 2
        hpa = adapter.autoscaler(region, in_flight, least // 2, MOST // 2, DOWN_SECONDS)
        ns.apply(deployment, service, hpa)
    ns.apply(route(ns, "chat", dict.fromkeys(REGIONS, 1)))


def install_shorttail(ns, capacities, with_fallback):
    primary, small = (
        {"args": arguments(hardware), "capacity": {"requestsPerSecond": capacity}, "gpus": 0}
        for hardware, capacity in zip((PRIMARY, SMALL), capacities, strict=True)
    )
    spec = {"model": primary | {"replicas": {"min": FLOOR, "max": MOST}}, "sla": {"window": "20s"}}
    if with_fallback:
        spec["fallback"] = FALLBACK | small | {"maxTrafficPercent": 50, "replicas": {"max": 2}}
    regions = [{"name": name} for name in REGIONS]
    ns.apply(resource("chat", regions=regions, routing=ns.routing, **spec))


async def race(fleets, requests):
    """For each fleet, its results and GPU-seconds by phase, and its replicas as its burst began."""
    waits = {name: turn * TURN_SECONDS for turn, name in enumerate(fleets)}
    scripts = {name: with_wait(requests, wait) for name, wait in waits.items()}
    loads = {
        name: LoadGenerator(ns.gateway, "test", {"Host": ns.host}) for name, ns in fleets.items()
    }
    sending = asyncio.gather(*(loads[name].send(script) for name, script in scripts.items()))
    began, cost, slow, behind = time.monotonic(), defaultdict(Counter), False, 0
    warm, api = Counter(), next(iter(fleets.values())).api
    names = {ns.name: name for name, ns in fleets.items()}
    for second in range(sum(PHASES.values()) + max(waits.values())):
        await asyncio.sleep(began + second - time.monotonic())
        behind = max(behind, time.monotonic() - began - second)
        if slow != (slow := phase_at(second) == "slow region"):
            fault = "sandbox.shorttail.dev/delay" + ("=1500ms" if slow else "-")
            await asyncio.to_thread(run, "kubectl", "annotate", "nodes", "east-1", "east-2", fault)
        everything = await asyncio.to_thread(api.get, kinds.DEPLOYMENT.path())
        for deployment in everything.json()["items"]:
            if name := names.get(deployment["metadata"]["namespace"]):
                cost[name][phase_at(second, waits[name])] += deployment["spec"]["replicas"]
                if second == start_of("3x burst") + waits[name]:
                    warm[name] += deployment["status"].get("readyReplicas", 0)
    await sending
    print(f"The benchmark's own clock fell at most {behind:.2f} s behind")
    results = {name: defaultdict(list) for name in fleets}
    for name, script in scripts.items():
        for request, result in zip(script, loads[name].results, strict=True):
            results[name][phase_at(request.offset, waits[name])].append(result)
    return results, cost, warm


def report(results, cost, warm):
    print("Replicas that were ready as the burst began:", dict(warm))
    for kind, phases in COSTED.items():
        print(f"{kind}, {len(results['Shorttail with a floor'][kind])} requests:")
        late, spent = {}, {name: sum(cost[name][phase] for phase in phases) for name in results}
        for name, by_phase in results.items():
            answers = by_phase[kind]
            late[name] = sum(map(is_late, answers))
            around = sum(is_late(r) for phase in phases if phase != kind for r in by_phase[phase])
            cut = sum(r.first_token is not None and not r.complete for r in answers)
            failed = sum(r.first_token is None for r in answers)
            small = sum("fallback" in r.served_by for r in answers) / len(answers)
            print(
                f"  {name}: {late[name]} late (and {around} around it), {spent[name]} GPU-seconds,"
                f" {cut} cut, {failed} failed, {small:.1%} from the fallback"
            )
        peers = [name for name in results if "HPA" in name]
        for ours in (name for name in results if name not in peers):
            alike = [name for name in peers if ("floor" in name) == ("floor" in ours)]
            print(f"  {ours}, at the same minimum: {compared(ours, alike, late, spent)}")
            print(f"  {ours}, at any minimum: {compared(ours, peers, late, spent)}")


def compared(ours, peers, late, spent):
    affordable = [name for name in peers if spent[name] <= spent[ours]]
    best = min(affordable, key=late.get) if affordable else min(peers, key=spent.get)
    dearer = "" if affordable else ", the cheapest, which cost more"
    return f"{late[ours] / max(1, late[best]):.2f} of {best}{dearer}"


def is_late(result):
    return not result.complete or result.first_token > TARGET_SECONDS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("seed", type=int, nargs="?", default=0)
    parser.add_argument("--floor", action="store_true", help=f"every fleet keeps {FLOOR} replicas")
    options = parser.parse_args()
    seed = options.seed
    lean = () if options.floor else ("Shorttail", "Shorttail with a fallback")
    hpas = (
        [(target, FLOOR) for target in FLOOR_IN_FLIGHT]
        if options.floor
        else [*((target, LEAST) for target in IN_FLIGHT), (max(FLOOR_IN_FLIGHT), FLOOR)]
    )
    with options.trace.open(newline="") as trace:
        columns = ("offset_seconds", "input_tokens", "output_tokens")
        rows = [[float(row[column]) for column in columns] for row in csv.DictReader(trace)]
    # Answers are much longer in some parts of the trace, which would decide a phase by itself.
    sizes = random.Random(seed).sample([row[1:] for row in rows], len(rows))
    rows = [[row[0], *size] for row, size in zip(rows, sizes, strict=True)]
    # One rush during a cold start can decide a run, so each seed begins elsewhere in the trace.
    rows = rows[seed * 1000 % (len(rows) // 2) :]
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
        for name in (*lean, "Shorttail with a floor"):
            fleets[name] = stack.enter_context(namespace())
            install_shorttail(fleets[name], capacities, "fallback" in name)
        for in_flight, least in hpas:
            name = f"HPA at {in_flight} in flight" + " with a floor" * (least == FLOOR)
            fleets[name] = stack.enter_context(namespace())
            install_hpa(fleets[name], in_flight, least)
        for ns in fleets.values():
            ns.kubectl(
                "wait", "--for=condition=Available", "deployments", "--all", "--timeout=200s"
            )
            ns.until_routed()
        # Every fleet starts with four replicas, and those without a floor may then fall to two.
        for name in lean:
            fleets[name].patch("chat", {"model": {"replicas": {"min": LEAST}}})
        eventually(lambda: "<unknown>" not in run("kubectl", "get", "hpa", "-A").stdout)
        report(*asyncio.run(race(fleets, requests)))


if __name__ == "__main__":
    main()
