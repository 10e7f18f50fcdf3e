"""Two models on one GPUBudget, with the real scheduler, Deployment controller and gateway."""

import json
import re
import threading
from contextlib import contextmanager

import pytest

from tests.support.cluster import OPERATOR, condition, eventually, namespace, resource, run

GPUS = 4
MODEL = {"replicas": {"min": 1, "max": 4}, "capacity": {"requestsPerSecond": 2}, "drain": "20s"}
UNFORECAST = {"forecast": {"mode": "Disabled"}}


@contextmanager
def counting_gpus(*spaces):
    """The GPUs of the namespaces' pods after every change that the API server reports."""
    totals, held, names = [], {}, [each.name for each in spaces]
    with spaces[0].api.stream(
        "GET", "/api/v1/pods?watch=1&resourceVersion=0", timeout=600
    ) as changes:

        def count():
            for line in changes.iter_lines():
                change = json.loads(line)
                pod, gone = change["object"], change["type"] == "DELETED"
                if pod["metadata"]["name"] == "last":
                    return
                if pod["metadata"]["namespace"] in names:
                    limits = pod["spec"]["containers"][0]["resources"]["limits"]
                    gone |= pod["status"]["phase"] in ("Succeeded", "Failed")
                    held[pod["metadata"]["uid"]] = 0 if gone else int(limits["nvidia.com/gpu"])
                    totals.append(sum(held.values()))

        counter = threading.Thread(target=count, daemon=True)
        counter.start()
        try:
            yield totals
        finally:
            spaces[0].kubectl("run", "last", "--image=python", "--command", "--", "true")
            counter.join()


@pytest.mark.alone
def test_the_first_priority_takes_gpus_through_a_restart_and_no_stream_is_cut(ns):
    with namespace() as other, counting_gpus(ns, other) as totals:
        members = [
            {"namespace": ns.name, "name": "chat"},
            {"namespace": other.name, "name": "bulk", "priority": 1},
        ]
        budget = {
            "apiVersion": "shorttail.dev/v1alpha1",
            "kind": "GPUBudget",
            "metadata": {"name": ns.name},
            "spec": {"gpus": GPUS, "members": members},
        }
        system = ("kubectl", OPERATOR[0])
        run(*system, "apply", "-f", "-", stdin=json.dumps(budget))
        ns.apply(resource("chat", model=MODEL, routing=ns.routing, prewarm=UNFORECAST))
        other.apply(resource("bulk", model=MODEL, routing=other.routing, prewarm=UNFORECAST))
        ns.until_ready("chat")
        other.until_ready("bulk")

        def ordered():
            return [
                s.read("deployments", n)["spec"]["replicas"]
                for s, n in ((ns, "chat"), (other, "bulk"))
            ]

        # These streams last about ten seconds, so the donor's pods are still draining.
        with other.traffic(1, output_tokens=700) as long, other.traffic(6) as short:
            other.until_ready("bulk", 3)
            with ns.traffic(8) as first:
                eventually(lambda: ordered()[1] < 3)
                run(*system, "delete", "pods", "--all", "--wait=false")
                ns.until_ready("chat", 3)
                status = other.until(
                    "bulk",
                    lambda s: (
                        condition(s, "CapacityAvailable") == "False GaveWay"
                        and s.pools[0].replicas == 1
                    ),
                )
                eventually(
                    lambda: f"{other.name}/bulk (3)" in run(*system, "get", "gpubudget").stdout
                )
                shown = run(*system, "get", "gpubudget", ns.name).stdout.splitlines()

        assert shown[0].split()[:6] == ["NAME", "TOTAL", "IN", "USE", "SPARE", "SHORT"]
        assert shown[1].split()[1:4] == ["4", "4", "0"]
        assert "chat" not in status.model_dump_json()
        sent = [result for load in (long, short, first) for result in load.results]
        assert len(long.results) > 10
        assert not [result.error for result in sent if result.error]
        said = " ".join(each.message for each in status.decisions)
        counts = [int(count) for count in re.findall(r"Scaled bulk from \d to (\d)", said)]
        assert (since_peak := counts[counts.index(3) :]) == sorted(since_peak, reverse=True)
    run(*system, "delete", "gpubudget", ns.name)
    assert max(totals) == GPUS
