"""examples/rag.yaml, and ways to look at its database."""

import os

import httpx
import psycopg
import yaml

from shorttail.api.vectorindex import VectorIndexStatus
from tests.support.cluster import ROOT, eventually


def example(ns):
    """The AIDeployment, the VectorIndex and the rest, on a quick clock."""
    rag, index, *rest = yaml.safe_load_all((ROOT / "examples/rag.yaml").read_bytes())
    rag["spec"]["routing"] = ns.routing
    rag["spec"]["sla"]["window"] = "10s"
    rag["spec"]["model"] |= {"name": "test", "args": ["--sim-cold-start=1s"]}
    return rag, index, rest


def sql(ns, service, statement, *values):
    """On a new connection to the Service's address."""
    host = ns.read("services", service)["spec"]["clusterIP"]
    with psycopg.connect(host=host, user="postgres", password="example", autocommit=True) as db:
        result = db.execute(statement, values or None)
        return [row[0] for row in result] if result.description else None


def ask(ns, question, **headers):
    body = {"messages": [{"role": "user", "content": question}], "max_tokens": 2}
    url = f"{os.environ['GATEWAY_URL']}/v1/chat/completions"
    return httpx.post(url, json=body, headers={"Host": ns.host} | headers, timeout=30)


def index_status(ns):
    return VectorIndexStatus.model_validate(ns.read("vectorindexes", "docs").get("status", {}))


def until_index(ns, holds):
    def probe():
        return status if holds(status := index_status(ns)) else None

    return eventually(probe, explain=lambda: yaml.safe_dump(index_status(ns).to_json()))


def until_reading(ns, region, service):
    wanted = (region, service)
    return until_index(ns, lambda s: wanted in [(a.region, a.leads_to) for a in s.read_addresses])
