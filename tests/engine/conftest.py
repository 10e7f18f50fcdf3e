"""These run in `shorttail sandbox run --engine=vllm`, one at a time: vLLM needs the cores."""

import pytest

from tests.support.cluster import eventually, namespace


@pytest.fixture(scope="session", autouse=True)
def _sandbox(inside_the_sandbox):
    pass


@pytest.fixture
def ns():
    with namespace() as made:
        yield made
        made.kubectl("delete", "aid", "--all")
        eventually(lambda: not made.get("pods"))
