"""A custom metrics API, so that the real HPA can follow each pod's requests in flight."""

import json
import ssl
import time
from contextlib import contextmanager

import trustme
from yarl import URL

from shorttail.api.times import stamp
from shorttail.sandbox.network import HOST
from tests.support import secured
from tests.support.cluster import query, service_at

GROUP, VERSION = "custom.metrics.k8s.io", "v1beta2"


def _answer(request):
    url, version = URL(request.path), {"apiVersion": f"{GROUP}/{VERSION}"}
    if url.path == f"/apis/{GROUP}/{VERSION}":
        listed = {
            "name": "pods/in_flight",
            "namespaced": True,
            "kind": "MetricValueList",
            "verbs": ["get"],
        }
        return 200, json.dumps(
            {
                "kind": "APIResourceList",
                "apiVersion": "v1",
                "groupVersion": version["apiVersion"],
                "resources": [listed],
            }
        )
    if "labelSelector" not in url.query:
        return 404, ""
    namespace, app = url.parts[5], url.query["labelSelector"].removeprefix("app=")
    pods = f'{{namespace="{namespace}",pod=~"{app}-.*"}}[5s]'
    in_flight = " + ".join(
        f"avg_over_time(vllm:num_requests_{s}{pods})" for s in ("running", "waiting")
    )
    items = [
        {
            "describedObject": {
                "kind": "Pod",
                "namespace": namespace,
                "name": series["metric"]["pod"],
            },
            "metric": {"name": "in_flight"},
            "timestamp": stamp(time.time()),
            "value": f"{round(1000 * float(series['value'][1]))}m",
        }
        for series in query(in_flight)
    ]
    return 200, json.dumps(version | {"kind": "MetricValueList", "metadata": {}, "items": items})


@contextmanager
def serving(ns):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert(HOST).configure_cert(tls)
    with secured.server(_answer, HOST, tls) as url:
        registration = {
            "apiVersion": "apiregistration.k8s.io/v1",
            "kind": "APIService",
            "metadata": {"name": f"{VERSION}.{GROUP}"},
            "spec": {
                "group": GROUP,
                "version": VERSION,
                "service": {"namespace": ns.name, "name": "adapter", "port": URL(url).port},
                "insecureSkipTLSVerify": True,
                "groupPriorityMinimum": 100,
                "versionPriority": 100,
            },
        }
        ns.apply(*service_at("adapter", url), registration)
        ns.kubectl("wait", "--for=condition=Available", f"apiservice/{VERSION}.{GROUP}")
        yield


def autoscaler(deployment, in_flight, least, most, down_seconds):
    target = {"type": "AverageValue", "averageValue": f"{round(1000 * in_flight)}m"}
    # Kubernetes's own limits on growth, over a period shortened like everything else.
    policies = [
        {"type": kind, "value": value, "periodSeconds": 2}
        for kind, value in (("Pods", 4), ("Percent", 100))
    ]
    return {
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": deployment},
        "spec": {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": deployment},
            "minReplicas": least,
            "maxReplicas": most,
            "metrics": [
                {"type": "Pods", "pods": {"metric": {"name": "in_flight"}, "target": target}}
            ],
            "behavior": {
                "scaleUp": {"policies": policies},
                "scaleDown": {"stabilizationWindowSeconds": down_seconds},
            },
        },
    }
