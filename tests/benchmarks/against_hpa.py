"""Shorttail beside the HPA at several settings, on the same requests.

python -m tests.benchmarks.against_hpa TRACE.csv [SEED]
shorttail sandbox run -- python -m tests.benchmarks.against_hpa TRACE.csv [SEED] --live

The first runs in the simulator. The second does that too, then runs beside the real HPA, and shows
how far apart the two are.

Time runs six times as fast as in a real cluster, for all: a cold start of 50 s stands for five
minutes. The trace gives the requests' sizes and rhythm, at the rate of each phase.
"""

import argparse
import asyncio
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from shorttail.api.names import door_name
from shorttail.kube import kinds
from shorttail.sandbox.load import LoadGenerator
from shorttail.sim.clients import Loss, RecordedClients
from shorttail.sim.engines import Faults
from shorttail.sim.simulation import Simulation
from tests.support import adapter, race
from tests.support.cluster import eventually, namespace, resource, route, run
from tests.support.hpa import Hpa
from tests.support.race import COSTED, END, MOST, REGIONS, Outcome, phase_at, start_of, with_wait
from tests.support.specs import GATEWAY, raw_spec


def hpa_settings(fleet):
    return fleet.in_flight, fleet.least // 2, MOST // 2, race.DOWN_SECONDS


def add_doors(sim):
    for region in REGIONS:
        sim.put(kinds.SERVICE, region, spec=race.hpa_workload(region)[1]["spec"])
        sim.put(kinds.AUTOSCALER, region, spec=adapter.autoscaler(region, 1, 1, 1, 1)["spec"])
    sim.apply("doors", raw_spec(**race.doors_for_hpa()))


def simulate(requests, capacities, fleet, wait):
    """With the sandbox's scrape interval, and every forward pass of every engine."""
    sim, hpas = Simulation(scrape_seconds=1, cold_start_seconds=race.COLD_START_SECONDS), []
    spec = raw_spec(**race.shorttail_spec(fleet, capacities, GATEWAY))
    sim.doors.dns_seconds /= 6
    if fleet.in_flight:
        for region in REGIONS:
            sim.put(kinds.DEPLOYMENT, region, spec=race.hpa_workload(region)[0]["spec"])
            hpas.append(Hpa(sim, region, *hpa_settings(fleet)))
        if fleet.queue:
            add_doors(sim)
        services = [door_name("doors", region) if fleet.queue else region for region in REGIONS]
        rule = {"backendRefs": [{"name": service, "weight": 1} for service in services]}
        sim.put(kinds.HTTP_ROUTE, "chat", spec={"rules": [rule]})
    else:
        sim.apply("chat", spec)
    sim.run(race.COLD_START_SECONDS + 10)
    if not fleet.in_flight:
        sim.apply(
            "chat",
            spec | {"model": spec["model"] | {"replicas": {"min": fleet.least, "max": MOST}}},
        )

    outcome, began = Outcome(), sim.now
    sim.clients["chat"] = clients = RecordedClients(with_wait(requests, wait), began)
    while (second := sim.now - began) < END + wait or any(
        pod.engine and pod.engine.connections for pod in sim.kubernetes.pods
    ):
        phase, paid = phase_at(second, wait), sum(sim.replica_seconds.values())
        clients.tally = outcome.tallies[phase]
        sim.kubernetes.faults["east"] = Faults(delay=race.DELAY_SECONDS * (phase == "slow region"))
        if second == start_of("3x burst") + wait:
            outcome.warm = sum(pod.ready and not pod.is_door for pod in sim.kubernetes.pods)
        for hpa in hpas:
            hpa.sync()
        sim.run(sim.pass_seconds)
        outcome.gpu_seconds[phase] += sum(sim.replica_seconds.values()) - paid
    return Outcome(dict(outcome.tallies), outcome.gpu_seconds, outcome.warm)


def run_live(requests, capacities, waits):
    with ExitStack() as stack:
        stack.enter_context(adapter.serving(stack.enter_context(namespace())))
        spaces = {fleet: stack.enter_context(namespace()) for fleet in waits}
        for fleet, ns in spaces.items():
            if fleet.in_flight:
                for region in REGIONS:
                    hpa = adapter.autoscaler(region, *hpa_settings(fleet))
                    ns.apply(*race.hpa_workload(region), hpa)
                ns.apply(route(ns, "chat", dict.fromkeys(REGIONS, 1)))
            else:
                ns.apply(resource("chat", **race.shorttail_spec(fleet, capacities, ns.routing)))
        for ns in spaces.values():
            ns.kubectl(
                "wait", "--for=condition=Available", "deployments", "--all", "--timeout=200s"
            )
            ns.until_routed()
        for fleet, ns in spaces.items():
            if not fleet.in_flight:
                ns.patch("chat", {"model": {"replicas": {"min": fleet.least}}})
        eventually(lambda: "<unknown>" not in run("kubectl", "get", "hpa", "-A").stdout)
        return asyncio.run(send_live(spaces, requests, waits))


async def send_live(spaces, requests, waits):
    scripts = {fleet: with_wait(requests, wait) for fleet, wait in waits.items()}
    loads = {f: LoadGenerator(ns.gateway, "test", {"Host": ns.host}) for f, ns in spaces.items()}
    sending = asyncio.gather(*(loads[fleet].send(script) for fleet, script in scripts.items()))
    outcomes, api = {fleet: Outcome() for fleet in waits}, next(iter(spaces.values())).api
    began, slow, behind = time.monotonic(), False, 0
    fleets = {ns.name: fleet for fleet, ns in spaces.items()}
    for second in range(END + max(waits.values())):
        await asyncio.sleep(began + second - time.monotonic())
        behind = max(behind, time.monotonic() - began - second)
        if slow != (slow := phase_at(second) == "slow region"):
            fault = "sandbox.shorttail.dev/delay" + (f"={race.DELAY_SECONDS}s" if slow else "-")
            await asyncio.to_thread(run, "kubectl", "annotate", "nodes", "east-1", "east-2", fault)
        everything = await asyncio.to_thread(api.get, kinds.DEPLOYMENT.path())
        for deployment in everything.json()["items"]:
            fleet = fleets.get(deployment["metadata"]["namespace"])
            if fleet and "-door-" not in deployment["metadata"]["name"]:
                outcome, phase = outcomes[fleet], phase_at(second, waits[fleet])
                outcome.gpu_seconds[phase] += deployment["spec"]["replicas"]
                if second == start_of("3x burst") + waits[fleet]:
                    outcome.warm += deployment["status"].get("readyReplicas", 0)
    await sending
    print(f"The benchmark's own clock fell at most {behind:.2f} s behind")
    for fleet, script in scripts.items():
        for request, result in zip(script, loads[fleet].results, strict=True):
            tally = outcomes[fleet].tallies[phase_at(request.offset, waits[fleet])]
            tally.sent_to[result.served_by] += 1
            if result.complete:
                tally.first_token_seconds.append(result.first_token)
            elif "429" in (result.error or ""):
                tally.lost[Loss.REFUSED] += 1
            else:
                tally.lost[Loss.FAILED if result.first_token is None else Loss.CUT] += 1
    return outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("seed", type=int, nargs="?", default=0)
    parser.add_argument("--live", action="store_true", help="run in the sandbox as well")
    options, began = parser.parse_args(), time.monotonic()
    requests, capacities = race.from_trace(options.trace, options.seed)
    print("Requests a second for a replica, by a sweep:", capacities)
    waits = race.fleets(options.live)
    with ProcessPoolExecutor() as workers:
        outcomes = workers.map(partial(simulate, requests, capacities), waits, waits.values())
        simulated = dict(zip(waits, outcomes, strict=True))
    print(f"Simulated, in {time.monotonic() - began:.0f} s")
    race.report(simulated)
    if options.live:
        live = run_live(requests, capacities, waits)
        print("Live")
        race.report(live)
        print("Late requests, simulated / live:")
        for fleet in waits:
            pairs = (f"{p} {simulated[fleet].late(p)} / {live[fleet].late(p)}" for p in COSTED)
            print(f"  {fleet}: {', '.join(pairs)}")


if __name__ == "__main__":
    main()
