import os

import pytest

from tests.support import history
from tests.support.cluster import namespace, run


def pytest_configure(config):
    """Before any test starts, as Prometheus must be restarted to be given a past."""
    leading = not hasattr(config, "workerinput")
    if leading and "PROMETHEUS_URL" in os.environ and config.option.markexpr != "alone":
        history.load_ramps()


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.get_closest_marker("slow") is None)


@pytest.fixture(scope="session", autouse=True)
def _sandbox(inside_the_sandbox):
    pass


@pytest.fixture
def ns():
    with namespace() as made:
        yield made


@pytest.fixture(scope="module")
def shared_ns():
    with namespace() as made:
        yield made


@pytest.fixture
def spare_ns(monkeypatch):
    """In the second cluster, which tests in the group "peer" may disturb, one at a time."""
    run("shorttail", "sandbox", "start", "peer")
    for name in ("KUBECONFIG", "GATEWAY_URL"):
        monkeypatch.setenv(name, os.environ[f"PEER_{name}"])
    with namespace() as made:
        yield made
