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
