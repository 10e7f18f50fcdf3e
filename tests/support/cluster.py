"""Using the sandbox as a person would: kubectl, HTTP, and waiting for what should happen."""

import asyncio
import itertools
import json
import os
import random
import subprocess
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import yaml
from yarl import URL

from shorttail.api.names import NODE_REGION_LABEL, workload_of_pod
from shorttail.api.status import AIDeploymentStatus
from shorttail.kube import kinds
from shorttail.sandbox.load import LoadGenerator, Request
from shorttail.sandbox.supervisor import chart
from tests.support import exporter
from tests.support.specs import raw_spec

ROOT = Path(__file__).parents[2]
OPERATOR = ("--namespace=shorttail-system", "deployment/shorttail")
# Making a client loads every trusted certificate. Connections are not kept, as tests stop servers.
_HTTP = httpx.Client(limits=httpx.Limits(max_keepalive_connections=0))


def run(*command, stdin=None, check=True, seconds=240):
    result = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=seconds)
    assert not (check and result.returncode), result.stdout + result.stderr
    return result


def eventually(probe, seconds=90, explain=lambda: ""):
    """The first result that is true. The limit only ends a test that has failed."""
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        assert time.monotonic() < deadline, explain()
        time.sleep(0.3)
    return result


def query(promql):
    response = _HTTP.get(f"{os.environ['PROMETHEUS_URL']}/api/v1/query", params={"query": promql})
    return response.raise_for_status().json()["data"]["result"]


def condition(status, kind):
    """As "True Serving", or None."""
    return next((f"{c.status} {c.reason}" for c in status.conditions if c.type == kind), None)


def resource(name, **changes):
    """A resource on a quick clock."""
    spec = raw_spec(**changes)
    spec["sla"].setdefault("window", "10s")
    if spec["model"].get("source") and spec["model"]["engine"] == "vLLM":
        spec["model"].setdefault("args", ["--sim-cold-start=1s"])
    kind = {"apiVersion": "shorttail.dev/v1alpha1", "kind": "AIDeployment"}
    return kind | {"metadata": {"name": name}, "spec": spec}


def workload(name, container, *, scraped=True):
    """A team's own Deployment and Service."""
    labels = {"app": name}
    annotations = {"prometheus.io/scrape": str(scraped).lower(), "prometheus.io/port": "8000"}
    probe = {"readinessProbe": {"tcpSocket": {"port": 8000}, "periodSeconds": 1}}
    pod = {
        "metadata": {"labels": labels, "annotations": annotations},
        "spec": {"containers": [{"name": "main"} | probe | container]},
    }
    deployment = {"selector": {"matchLabels": labels}, "template": pod}
    service = {"selector": labels, "ports": [{"port": 8000}]}
    return [
        {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}
        for version, kind, spec in (
            ("apps/v1", "Deployment", deployment),
            ("v1", "Service", service),
        )
    ]


def exporting(kind, name=None, **options):
    container = {"image": "python", "command": ["python3", exporter.__file__, kind]}
    return workload(name or kind.replace("_", "-"), container, **options)


def vector_index(name, engine, primary, **spec):
    kind = {"apiVersion": "shorttail.dev/v1alpha1", "kind": "VectorIndex"}
    return kind | {
        "metadata": {"name": name},
        "spec": {"engine": engine, "primary": primary} | spec,
    }


def service_at(name, url):
    """A Service that leads to something that is no pod."""
    ports = [{"name": "web", "port": URL(url).port}]
    addresses = {
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"name": name, "labels": {"kubernetes.io/service-name": name}},
        "addressType": "IPv4",
        "ports": ports,
        "endpoints": [{"addresses": [URL(url).host], "conditions": {"ready": True}}],
    }
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}}
    return [service | {"spec": {"ports": ports}}, addresses]


def route(ns, name, weights):
    """A team's own HTTPRoute, with every default written out."""
    rule = {
        "name": "chat",
        "matches": [{"path": {"type": "PathPrefix", "value": "/"}}],
        "backendRefs": [
            {"group": "", "kind": "Service", "name": service, "port": 8000, "weight": weight}
            for service, weight in weights.items()
        ],
    }
    parents = [{"group": kinds.GATEWAY.group, "kind": "Gateway"} | ns.routing["parentRefs"][0]]
    kind = {"apiVersion": kinds.HTTP_ROUTE.api_version, "kind": "HTTPRoute"}
    spec = {"parentRefs": parents, "hostnames": [ns.host], "rules": [rule]}
    return kind | {"metadata": {"name": name}, "spec": spec}


def in_region(region, objects):
    objects[0]["spec"]["template"]["spec"]["nodeSelector"] = {NODE_REGION_LABEL: region}
    return objects


class Namespace:
    def __init__(self, name, cluster=""):
        """`cluster` is PEER_ for the second one."""
        self.name, self.gateway = name, os.environ[f"{cluster}GATEWAY_URL"]
        self._kubeconfig = os.environ[f"{cluster}KUBECONFIG"]
        self.host = f"{name}.example.com"
        self.routing = {
            "parentRefs": [{"name": "sandbox", "namespace": "default"}],
            "hostnames": [self.host],
        }
        config = yaml.safe_load(Path(self._kubeconfig).read_text())
        # kubectl takes a tenth of a second to start, which is too much for polling.
        self.api = httpx.Client(
            base_url=config["clusters"][0]["cluster"]["server"],
            headers={"Authorization": f"Bearer {config['users'][0]['user']['token']}"},
            verify=False,
            timeout=30,
        )

    def kubectl(self, *arguments, **options):
        return run(
            "kubectl",
            f"--kubeconfig={self._kubeconfig}",
            f"--namespace={self.name}",
            *arguments,
            **options,
        )

    def apply(self, *objects):
        self.kubectl("apply", "-f", "-", stdin=yaml.safe_dump_all(objects))

    def patch(self, name, spec):
        self.kubectl("patch", "aid", name, "--type=merge", f"--patch={json.dumps({'spec': spec})}")

    def get(self, kind, name=None):
        found = json.loads(self.kubectl("get", kind, *filter(None, [name]), "-o", "json").stdout)
        return found if name else found["items"]

    def read(self, plural, name):
        kind = next(k for k in vars(kinds).values() if getattr(k, "plural", None) == plural)
        return self.api.get(kind.path(self.name, name)).json()

    def weights(self, route, rule=0):
        rules = self.read("httproutes", route).get("spec", {}).get("rules", [])
        return {b["name"]: b["weight"] for each in rules[rule:][:1] for b in each["backendRefs"]}

    def pods(self, prefix=""):
        """Those that are not being deleted."""
        pods = self.api.get(f"/api/v1/namespaces/{self.name}/pods").json()["items"]
        named = (pod for pod in pods if pod["metadata"]["name"].startswith(prefix))
        return [pod for pod in named if "deletionTimestamp" not in pod["metadata"]]

    def status(self, name):
        """Empty until it describes the latest edit."""
        body = self.read("aideployments", name)
        status = AIDeploymentStatus.model_validate(body.get("status", {}))
        current = status.observed_generation == body["metadata"]["generation"]
        return status if current else AIDeploymentStatus()

    def until(self, name, holds, seconds=90):
        def probe():
            status = self.status(name)
            return status if status.conditions and holds(status) else None

        return eventually(probe, seconds, lambda: yaml.safe_dump(self.status(name).to_json()))

    def until_condition(self, name, kind, wanted):
        return self.until(name, lambda status: condition(status, kind) == wanted)

    def until_ready(self, name, replicas=1, seconds=90):
        def ready(status):
            return (
                condition(status, "Ready") == "True Serving" and status.replicas.ready == replicas
            )

        return self.until(name, ready, seconds)

    def until_figures(self, name, holds):
        """Figures alone are written once a minute, so this has the status written each second."""
        edits = itertools.cycle(range(2, 700))

        def fresh(status):
            if not holds(status):
                self.patch(name, {"prewarm": {"scaleDownDelay": f"{next(edits)}ms"}})
                time.sleep(1)
            return holds(status)

        return self.until(name, fresh)

    def until_state(self, name, state):
        return self.until(name, lambda status: status.sla.state == state)

    def fault(self, pod, **faults):
        pairs = (f"sandbox.shorttail.dev/{k.replace('_', '-')}={v}" for k, v in faults.items())
        self.kubectl("annotate", "--overwrite", "pod", pod["metadata"]["name"], *pairs)

    def event_reasons(self):
        events = self.get("events")
        return [e["reason"] for e in events if e["involvedObject"]["kind"] == "AIDeployment"]

    def annotate(self, name, annotations):
        pairs = (
            f"{key}-" if value is None else f"{key}={value}" for key, value in annotations.items()
        )
        self.kubectl("annotate", "--overwrite", "aid", name, *pairs)

    def served_by(self, headers, requests=10):
        """The Deployments that answer, or the statuses with which they do not."""
        options = {
            "json": {"prompt": "a", "max_tokens": 1},
            "headers": headers | {"Host": self.host},
        }
        with httpx.Client(timeout=30) as client:
            answers = [
                client.post(f"{self.gateway}/v1/completions", **options) for _ in range(requests)
            ]
        return {
            workload_of_pod(a.headers["X-Served-By"]) if a.is_success else a.status_code
            for a in answers
        }

    def until_routed(self):
        url, headers = f"{self.gateway}/metrics", {"Host": self.host}
        eventually(lambda: httpx.get(url, headers=headers).is_success)

    @contextmanager
    def traffic(self, rate, *, output_tokens=8, url=None, most=3000, patience=None):
        """Poisson arrivals, through the gateway unless a URL is given, until the block ends."""
        chance = random.Random(0)
        offsets = itertools.accumulate(chance.expovariate(rate) for _ in range(most))
        requests = (Request(offset, 100, output_tokens, patience) for offset in offsets)
        with self.sending(requests, url) as load:
            yield load

    @contextmanager
    def sending(self, requests, url=None, generator=LoadGenerator):
        if url is None:
            self.until_routed()
        load, over = generator(url or self.gateway, "test", {"Host": self.host}), threading.Event()

        async def send():
            sending = asyncio.create_task(load.send(requests))
            await asyncio.to_thread(over.wait)
            sending.cancel()

        thread = threading.Thread(target=asyncio.run, args=[send()])
        thread.start()
        try:
            yield load
        finally:
            over.set()
            thread.join()


@contextmanager
def namespace(name=None):
    name = name or f"test-{os.urandom(4).hex()}"
    run("kubectl", "create", "namespace", name)
    try:
        yield Namespace(name)
    finally:
        run("kubectl", "delete", "namespace", name, "--wait=false")


@contextmanager
def stopped(program):
    run("shorttail", "sandbox", "stop", program)
    try:
        yield
    finally:
        run("shorttail", "sandbox", "start", program)


def holder(system):
    return system.read("leases", "shorttail")["spec"].get("holderIdentity", "")


def upgrade_operator(values):
    """Returns once the pods from before are gone."""
    upgrade = ("upgrade", "shorttail", str(chart()), "--reuse-values", "--wait", "-f", "-")
    run("helm", OPERATOR[0], *upgrade, stdin=yaml.safe_dump(values))
    pods = ("kubectl", "get", "pods", OPERATOR[0], "-o", "name")
    eventually(lambda: len(run(*pods).stdout.split()) == 2)


def forwarded(path):
    """Prometheus's status and text, for a proxy in front of it."""
    answer = _HTTP.get(os.environ["PROMETHEUS_URL"] + path, timeout=60)
    return answer.status_code, answer.text


@contextmanager
def operator_uninstalled():
    values = run("helm", OPERATOR[0], "get", "values", "shorttail", "-o", "yaml").stdout
    run("helm", OPERATOR[0], "uninstall", "shorttail")
    try:
        eventually(lambda: not run("kubectl", "get", "pods", OPERATOR[0], "-o", "name").stdout)
        yield
    finally:
        run(
            "helm",
            OPERATOR[0],
            "install",
            "shorttail",
            str(chart()),
            "--wait",
            "-f",
            "-",
            stdin=values,
        )
