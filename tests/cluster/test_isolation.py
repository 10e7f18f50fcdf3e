"""Bad resources and series in some namespaces, while another serves, is edited and fails over."""

import json
import threading
from contextlib import contextmanager

import pytest

from shorttail.api.conditions import Reason
from shorttail.kube import kinds
from shorttail.sandbox.network import HOST
from tests.support import secured
from tests.support.cluster import (
    OPERATOR,
    Namespace,
    eventually,
    exporting,
    forwarded,
    holder,
    namespace,
    resource,
    run,
    upgrade_operator,
)
from tests.support.specs import TWO_REGIONS, existing

SPREAD = {
    Reason.AWAITING_METRICS,
    Reason.INTERNAL_ERROR,
    Reason.METRIC_UNREADABLE,
    Reason.PROMETHEUS_UNREACHABLE,
    Reason.QUERY_REFUSED,
}
DEEP = '{"a":' * 1100 + "1" + "}" * 1100


class Proxy:
    """In front of Prometheus. It can fail the query with which a pass begins."""

    def __init__(self):
        self.begun, self.failing = 0, set()

    def answer(self, request):
        if "query=time%28%29+%2A+vector" in request.path:
            self.begun += 1
            if self.begun in self.failing:
                return 503, ""
        return forwarded(request.path)

    def fail_now_and_then(self):
        # History begins its passes with the same query, so one failure might miss the verdict's.
        self.failing = {self.begun + 2, self.begun + 7}
        eventually(lambda: self.begun > max(self.failing) + 1)


@contextmanager
def reasons_shown_once_met(ns):
    """Every reason that a condition has had, however briefly, since the SLA was first met."""
    ns.until_state("chat", "Met")
    shown, path = set(), kinds.AI_DEPLOYMENT.path(ns.name)
    since = ns.api.get(path).json()["metadata"]["resourceVersion"]
    query = {"watch": "true", "resourceVersion": since}

    def collect():
        with ns.api.stream("GET", path, params=query, timeout=None) as changes:
            for change in map(json.loads, changes.iter_lines()):
                if change["type"] == "DELETED":
                    return
                shown.update(each["reason"] for each in change["object"]["status"]["conditions"])

    collecting = threading.Thread(target=collect, daemon=True)
    collecting.start()
    yield shown
    ns.kubectl("delete", "aid", "chat")
    collecting.join()


def create_with_deep_field(ns, kind, body):
    """As text, since Python's own JSON cannot nest so deeply."""
    text = json.dumps(body).replace('"DEEP"', DEEP)
    headers = {"Content-Type": "application/json"}
    ns.api.post(kind.path(ns.name), content=text, headers=headers).raise_for_status()


def ready_reason(ns, name):
    path = "jsonpath={.status.conditions[0].reason}"
    return ns.kubectl("get", "aid", name, "-o", path).stdout


def apply_exporter(ns, kind):
    name = kind.replace("_", "-")
    model = existing({"deployment": name, "service": name, "port": 8000}, replicas={"max": 1})
    ns.apply(*exporting(kind), resource(name, model=model))


def break_things(bad, worse):
    apply_exporter(bad, "decimal_comma")
    apply_exporter(worse, "clashing")
    bad.apply(
        resource("zone", prewarm={"timeZone": "__init__/x"}), resource("damaged", mode="Observe")
    )
    create_with_deep_field(
        bad, kinds.AI_DEPLOYMENT, resource("deep", model={"podTemplate": "DEEP"})
    )
    bad.until("damaged", lambda status: status.cold_start)
    damage = json.dumps({"status": {"coldStart": {"measuredUntil": "yesterday"}}})
    bad.kubectl("patch", "aid", "damaged", "--subresource=status", "--type=merge", "-p", damage)


def check_each_says_what_is_wrong(bad, worse):
    eventually(lambda: ready_reason(bad, "deep") == Reason.INVALID_SPEC)
    bad.until_condition("zone", "Ready", "False UnknownTimeZone")
    bad.until_condition("decimal-comma", "MetricsAvailable", "False MetricUnreadable")
    worse.until_condition("clashing", "MetricsAvailable", "False QueryRefused")


@pytest.mark.xdist_group("peer")
def test_bad_input_stays_in_its_own_resource_across_a_change_of_leader(spare_ns):
    ns, system, proxy = spare_ns, Namespace("shorttail-system"), Proxy()
    quiet = {"forecast": {"mode": "Disabled"}}
    model = {"capacity": {"requestsPerSecond": 20}}
    ns.apply(resource("chat", model=model, regions=TWO_REGIONS, routing=ns.routing, prewarm=quiet))
    with secured.server(proxy.answer, HOST) as url, namespace() as bad, namespace() as worse:
        try:
            upgrade_operator({"prometheus": {"url": url}})
            ns.until_ready("chat", 2)
            with ns.traffic(3), reasons_shown_once_met(ns) as shown:
                break_things(bad, worse)
                proxy.fail_now_and_then()

                before = holder(system)
                system.fault(system.pods(before.partition("_")[0])[0], crash="now")
                eventually(lambda: holder(system) != before)
                successor = holder(system)
                eventually(lambda: Reason.STATUS_DAMAGED in bad.kubectl("get", "events").stdout)
                check_each_says_what_is_wrong(bad, worse)
                proxy.fail_now_and_then()

                ns.patch("chat", {"sla": {"compliancePeriod": "2h"}})
                ns.until_state("chat", "Met")
                assert ns.weights("chat")["chat-east"] == 100
                ns.fault(ns.pods("chat-east")[0], crash="now")
                eventually(lambda: ns.weights("chat")["chat-west"] == 100)
                assert holder(system) == successor
        finally:
            run("helm", OPERATOR[0], "rollback", "shorttail", "--wait")
    assert Reason.SERVING in shown
    assert not shown & SPREAD
