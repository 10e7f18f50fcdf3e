"""An index's port and its copies' standings outlast changes in the cluster."""

import pytest

from shorttail.api.conditions import Problem, Reason
from shorttail.api.vectorindex import ReadAddress, VectorIndexSpec, VectorIndexStatus
from shorttail.vectorindex import decide, observe
from shorttail.vectorindex.decide import IndexCopy, Standing

GONE = Problem(Reason.SERVICE_NOT_FOUND, "")
FRESH, DOUBTED = {"fresh": True, "usable": True}, {"doubted_at": 5}


@pytest.mark.parametrize(
    ("given", "found", "problem", "told", "region", "port"),
    [
        pytest.param(None, 80, None, 8080, None, 80, id="the Service comes after the index"),
        pytest.param(None, 8080, GONE, 80, "east", 80, id="the Service is deleted"),
        pytest.param(None, 80, None, 8080, "east", 8080, id="pods run with the engine's port"),
        pytest.param(None, 81, None, 80, "east", 81, id="the Service is edited"),
        pytest.param(80, 80, None, 8080, "east", 80, id="the spec is edited"),
    ],
)
def test_the_port_that_pods_are_told(given, found, problem, told, region, port):
    spec = VectorIndexSpec(engine="Weaviate", primary={"service": "db", "port": given})
    address = ReadAddress(region="east", host="h", port=told, leads_to="db")
    previous = VectorIndexStatus(primary_region=region, read_addresses=[address])
    assert observe.address_port(spec, IndexCopy("db", found, problem=problem), previous) == port


def test_a_standing_is_kept_when_a_service_starts_or_stops_spanning_regions():
    east, west = Standing(**DOUBTED, regions=("east",)), Standing(**FRESH, regions=("west",))
    parts = {"ro/east": east, "ro/west": west, "other": Standing(regions=("west",))}
    assert decide.earlier(IndexCopy("ro", regions=("west",)), parts) == west
    assert decide.earlier(IndexCopy("ro", regions=("east",)), parts) == east
    assert decide.earlier(IndexCopy("ro"), parts) == Standing(**DOUBTED, regions=("east", "west"))
    for region, kept in (("west", west), ("east", Standing())):
        assert decide.earlier(IndexCopy("ro", regions=(region,), part=region), {"ro": west}) == kept


def test_a_lag_metric_of_your_own_is_trusted_without_a_wal_receiver():
    def checks_the_receiver(**more):
        copies = {"primary": {"service": "rw"}, "copies": [{"service": "ro"}]}
        spec = VectorIndexSpec(engine="pgvector", **copies, **more)
        return bool(observe.lag_queries(spec, 60, of_replicas=False).cut_off)

    assert checks_the_receiver()
    assert not checks_the_receiver(metrics={"lag": {"name": "heartbeat_age_seconds"}})
