import pytest

from shorttail.api.names import LOCAL_ONLY_HEADER
from tests.support.cluster import Namespace, eventually, resource, run, service_at


def install(ns, here, there, other):
    """One replica, said to serve four requests a second, and a way to the other gateway."""
    peer = {"name": there, "priority": 1, "peer": {"backendRef": {"name": "other", "port": 80}}}
    model = {"replicas": {"max": 1}, "capacity": {"requestsPerSecond": 4}, "gpus": None}
    chat = resource("chat", model=model, regions=[{"name": here}, peer], routing=ns.routing)
    ns.apply(*service_at("other", other.gateway), chat)


@pytest.mark.xdist_group("peer")
def test_two_clusters_spill_to_one_another_and_no_request_loops(ns):
    run("shorttail", "sandbox", "start", "peer")
    east, west = ns, Namespace(ns.name, "PEER_")
    west.kubectl("create", "namespace", ns.name)
    install(east, "east", "west", west)
    install(west, "west", "east", east)

    for busy, idle, helper in ((east, west, "chat-west"), (west, east, "chat-east")):
        busy.until("chat", lambda status: status.replicas.ready and not status.peers[0].note)
        with busy.traffic(7) as load:
            eventually(lambda: any(r.served_by.startswith(helper) for r in load.results))  # noqa: B023
            assert idle.status("chat").peers[0].weight == 0
        assert not [result.error for result in load.results if result.error]

    # The worst case: each is made to send everything to the other.
    for cluster, other in ((east, "west"), (west, "east")):
        pins = {
            "shorttail.dev/pin-until": "2999-01-01T00:00Z",
            "shorttail.dev/pin-weights": f"{other}=1",
        }
        cluster.annotate("chat", pins)
    eventually(lambda: [c.weights("chat")["other"] for c in (east, west)] == [100, 100])
    eventually(
        lambda: (east.served_by({}, 3), west.served_by({}, 3)) == ({"chat-west"}, {"chat-east"})
    )
    assert east.served_by({LOCAL_ONLY_HEADER: "true"}) == {"chat-east"}
    west.kubectl("delete", "namespace", ns.name, "--wait=false")
