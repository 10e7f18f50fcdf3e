import asyncio

import pytest

from shorttail.kube.client import ApiError, Client
from shorttail.runtime.lease import DURATION_SECONDS, Lease


class Store:
    """One Lease, with the API server's check of versions."""

    def __init__(self):
        self.lease, self.now, self.down = None, 100.0, False

    async def get(self, *_):
        if self.down or self.lease is None:
            raise ApiError(0 if self.down else 404, "")
        return self.lease

    async def request(self, _method, _path, body):
        version = int(body["metadata"].get("resourceVersion", 0))
        if version != (int(self.lease["metadata"]["resourceVersion"]) if self.lease else 0):
            raise ApiError(409, "")
        self.lease = body | {"metadata": {"resourceVersion": str(version + 1)}}
        return self.lease


@pytest.fixture
def replicas():
    store = Store()
    first, second = (Lease(store, "ns", "shorttail", lambda: store.now) for _ in range(2))
    assert (attempt(first), attempt(second)) == (True, False)
    return store, first, second


def attempt(lease):
    return asyncio.run(lease.attempt())


def test_a_silent_leader_stops_writing_before_the_next_starts_and_does_not_come_back(replicas):
    store, first, second = replicas
    while not attempt(second):
        store.now += 0.5
    assert store.now == 100 + DURATION_SECONDS
    assert first.seconds_left() < -1
    store.now += 60
    assert (attempt(first), attempt(first) and first.seconds_left() > 0) == (False, False)


def test_an_outage_of_the_api_server_pauses_the_leader_and_does_not_depose_it(replicas):
    store, first, second = replicas
    store.down, store.now = True, 160
    assert (attempt(first), attempt(second)) == (None, None)
    assert first.seconds_left() < 0
    store.down = False
    assert (attempt(first), attempt(second)) == (True, False)


def test_a_released_lease_is_taken_at_once(replicas):
    _, first, second = replicas
    asyncio.run(first.release())
    assert attempt(second)
    assert first.seconds_left() < 0


def test_without_the_lease_no_write_is_sent():
    class Api:
        configuration = None

    with pytest.raises(ApiError, match="Lease has run out"):
        asyncio.run(Client(Api(), "ns").fenced(lambda: 0).merge("/path", {}))
