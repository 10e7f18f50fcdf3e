import pytest

from tests.support.cluster import namespace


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


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.get_closest_marker("slow") is None)
