"""The SGLang preset, on the text that SGLang's own metrics classes write."""

import pytest

from tests.support import sglang
from tests.support.cluster import resource, workload
from tests.support.specs import existing


def test_each_request_and_gauge_is_read_once_and_only_streams_have_a_first_token(ns):
    objectives = [
        {"metric": "TimeToFirstToken", "target": "400ms"},
        {"metric": "EndToEnd", "target": "4s"},
        {"metric": "ErrorRate", "maxErrorPercent": 5},
    ]
    model = existing({"deployment": "sg", "service": "sg", "port": 8000}, engine="SGLang")
    ns.apply(
        *workload("sg", {"image": "sglang", "command": sglang.command()}),
        resource("sg", mode="Observe", sla={"objectives": objectives}, model=model),
    )
    status = ns.until_figures(
        "sg", lambda s: s.requests and s.requests.arrived >= 85 and s.sla.state == "Met"
    )
    assert [objective.observed for objective in status.sla.objectives[:2]] == ["200-400ms", "2-4s"]
    assert status.requests_per_second == pytest.approx(10, rel=0.1)
    assert (status.requests.source, status.signals.waiting) == ("EngineHTTP", 4)
    assert status.requests.failed in (1, 2)
    assert status.signals.output_tokens == pytest.approx(90, rel=0.1)
    ns.kubectl("delete", "deployment", "sg")
