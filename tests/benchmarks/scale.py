"""The operator's cost with many AIDeployments, on the real API server and Prometheus.

shorttail sandbox run --set prometheus.scrapeInterval=15s -- python -m tests.benchmarks.scale 1000

Each resource has two synthetic pods, a verdict, and a forecast from a day of history; every
fiftieth has the full two weeks. A second argument is the seconds to measure the steady state for.
Every fifty resources share a GPUBudget with `spare: Warm`, which has just enough GPUs for them.
"""

import math
import os
import sys
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import yaml
from prometheus_client.parser import text_string_to_metric_families

from shorttail.kube import kinds
from shorttail.sandbox.isolation import STATE_VARIABLE
from tests.support import history, synthetic
from tests.support.cluster import OPERATOR, Namespace, eventually, resource, run
from tests.support.history import DAY

PER_NAMESPACE, PER_BUDGET, STEADY_SECONDS, EDITS = 25, 50, 305, 60
MERGE = {"Content-Type": "application/merge-patch+json"}
WRITTEN = (
    "aideployments",
    "gpubudgets",
    "deployments",
    "services",
    "poddisruptionbudgets",
    "podmonitors",
    "events",
)


def past(pods, address):
    """The same series as will be scraped, since a seam would be a change of traffic."""
    scraped = {"cluster": "sandbox", "job": "synthetic", "instance": address}
    pods = [scraped | {"team": space, "namespace": space, "pod": pod} for space, pod in pods]
    veterans = [pod for pod in pods if int(pod["pod"].split("-")[1]) % 50 == 0]
    requests = {"__name__": "vllm:request_success_total", "finished_reason": "stop"}, 1
    tokens = [({"__name__": f"vllm:{n}_total"}, each) for n, each in synthetic.TOKENS.items()]

    def batch(pods, counters, start, end):
        at = np.arange(start, end, 30)
        return [(p | name, at, synthetic.RATE * each * at) for name, each in counters for p in pods]

    lately = round(time.time()) - 4500
    for days_ago in range(14, 0, -1):
        start = lately - days_ago * DAY
        yield batch(pods if days_ago == 1 else veterans, [requests], start, start + DAY)
    until_compacted(lately)
    # This runs a minute ahead, to cover Prometheus's restart.
    yield batch(pods, [requests, *tokens], lately, round(time.time()) + 60)


def until_compacted(newest):
    """Two weeks at once keep Prometheus busy for minutes, as no real two weeks would."""
    done = None
    while True:
        text = httpx.get(f"{os.environ['PROMETHEUS_URL']}/metrics").text
        now = {s.name: s.value for f in text_string_to_metric_families(text) for s in f.samples}
        short = newest - now["prometheus_tsdb_head_min_time_seconds"] <= 3 * 3600
        if done == (done := now["prometheus_tsdb_compactions_total"]) and short:
            return
        time.sleep(5)


def scrape_also(address, spaces):
    config = Path(os.environ[STATE_VARIABLE]) / "prometheus.yaml"
    settings = yaml.safe_load(config.read_text())
    settings["global"]["scrape_interval"] = "15s"
    # One scrape of them all would take seconds to land, and rates would dip meanwhile.
    labels = ({"cluster": "sandbox", "team": s, "__metrics_path__": f"/{s}"} for s in spaces)
    targets = [{"targets": [address], "labels": each} for each in labels]
    settings["scrape_configs"].append(
        {"job_name": "synthetic", "honor_labels": True, "static_configs": targets}
    )
    config.write_text(yaml.safe_dump(settings))


class Meter:
    def __init__(self):
        self.system = Namespace("shorttail-system")

    def process(self):
        commands = (
            (path.parent, path.read_bytes()) for path in Path("/proc").glob("[0-9]*/cmdline")
        )
        return next(directory for directory, command in commands if b"--health-port" in command)

    def peak_mib(self):
        status = (self.process() / "status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024

    def read(self):
        address = self.system.pods()[0]["status"]["podIP"]
        text = httpx.get(f"http://{address}:8080/metrics", timeout=30).text
        own = "".join(line for line in text.splitlines(True) if "resource_namespace" not in line)
        samples = (s for family in text_string_to_metric_families(own) for s in family.samples)
        found = {
            " ".join([s.name.removeprefix("shorttail_"), *s.labels.values()]): s.value
            for s in samples
        }
        counts = {
            "forecasts": text.count("\nshorttail_forecast_"),
            "met": text.count('state="Met"'),
        }
        return found | counts | {"time": time.time()}

    def until(self, count, *names):
        while True:
            time.sleep(30)
            now = self.read()
            if all(now[name] == count for name in names):
                return now
            print(
                f"  {now['met']} met, {now['forecasts']} forecasts, peak {self.peak_mib():.0f} MiB",
                flush=True,
            )


def api_writes(ns):
    """As the API server counts them, of everything that the operator may write but the Lease."""
    text, counts = ns.api.get("/metrics").text, Counter()
    lines = "".join(x for x in text.splitlines(True) if x.startswith("apiserver_request_total"))
    for family in text_string_to_metric_families(lines):
        for _, labels, value, *_ in family.samples:
            if labels["resource"] in WRITTEN and labels["verb"] not in ("GET", "LIST", "WATCH"):
                counts[labels["verb"], labels["resource"], labels["subresource"]] += int(value)
    return counts


def edit_seconds(ns, space, name):
    """From sending an edit until the Deployment shows it."""
    began, edit = time.monotonic(), {"spec": {"model": {"replicas": {"min": 3}}}}
    ns.api.patch(kinds.AI_DEPLOYMENT.path(space, name), json=edit, headers=MERGE).raise_for_status()
    while ns.api.get(kinds.DEPLOYMENT.path(space, name)).json()["spec"]["replicas"] != 3:
        time.sleep(0.01)
    return time.monotonic() - began


def share_gpus(ns, places, each, spare="Warm"):
    for start in range(0, len(places), PER_BUDGET):
        listed = enumerate(places[start : start + PER_BUDGET])
        members = [{"namespace": s, "name": name, "priority": n % 3} for n, (s, name) in listed]
        spec = {"gpus": each * len(members), "spare": spare, "members": members}
        kind = {"apiVersion": kinds.GPU_BUDGET.api_version, "kind": kinds.GPU_BUDGET.name}
        ns.apply(kind | {"metadata": {"name": f"gpus-{start}"}, "spec": spec})


@contextmanager
def fleet(count, meter):
    places = [(f"team-{number // PER_NAMESPACE}", f"model-{number}") for number in range(count)]
    ns, unscraped = meter.system, {"annotations": {"prometheus.io/scrape": "false"}}
    model = {
        "replicas": {"min": 2},
        "capacity": {"requestsPerSecond": 4},
        "podTemplate": {"metadata": unscraped, "spec": {"nodeName": synthetic.NODE}},
    }
    run("kubectl", "scale", *OPERATOR, "--replicas=1")
    with synthetic.pods(ns) as (address, known):
        for space in dict(places):
            ns.api.post("/api/v1/namespaces", json={"metadata": {"name": space}})
        for space, name in places:
            made = resource(name, model=model, sla={"window": "2m"})
            ns.api.post(kinds.AI_DEPLOYMENT.path(space), json=made).raise_for_status()
        share_gpus(ns, places, 2)
        eventually(lambda: len(known) == 2 * count, 900)
        print(f"Created: peak {meter.peak_mib():.0f} MiB", flush=True)
        run("kubectl", "scale", *OPERATOR, "--replicas=0")
        scrape_also(address, dict(places))
        history.replace_with(past(known, address))
        run("kubectl", "scale", *OPERATOR, "--replicas=1")
        run("kubectl", "rollout", "status", *OPERATOR)
        meter.until(count, "met")
        yield places


def main():
    count, meter = int(sys.argv[1]), Meter()
    ns = meter.system
    with fleet(count, meter) as places:
        began, old = time.time(), meter.system.pods()[0]["metadata"]["name"]
        ns.kubectl("delete", "pod", old)
        run("kubectl", "rollout", "status", *OPERATOR)
        restarted = meter.until(count, "met", "forecasts")
        took = restarted["time"] - began
        share = restarted["process_cpu_seconds_total"] / took
        print(
            f"Restart: every forecast back after {took:.0f} s, at {share:.1%} of a core", flush=True
        )

        # The figures of a start take a while to leave the windows that status reports on.
        writes = api_writes(ns)
        for _ in range(3):
            time.sleep(65)
            if writes == (writes := api_writes(ns)):
                break
        first = meter.read()
        time.sleep(int(sys.argv[2]) if sys.argv[2:] else STEADY_SECONDS)
        last, written = meter.read(), api_writes(ns) - writes
        used = {name: last[name] - first.get(name, 0) for name in last}
        queries = sum(
            value for name, value in used.items() if name.startswith("prometheus_queries_total")
        )
        share = used["process_cpu_seconds_total"] / used["time"]
        print(f"Steady: {share:.1%} of a core, {written.total()} writes {dict(written) or ''}")
        print(
            f"  {used['passes_total']:.0f} passes of {queries / used['passes_total']:.1f} queries",
            flush=True,
        )

        share_gpus(ns, places, 3, "Release")
        time.sleep(30)
        waits = []
        for place in places[:: max(1, count // EDITS)][:EDITS]:
            waits.append(edit_seconds(ns, *place))
            time.sleep(0.7)
        p95 = sorted(waits)[math.ceil(0.95 * len(waits)) - 1]
        print(f"Edits: p95 {1000 * p95:.0f} ms. Peak memory: {meter.peak_mib():.0f} MiB")


if __name__ == "__main__":
    main()
