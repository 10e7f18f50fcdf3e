import os

import pytest

from shorttail.sandbox import isolation

# These have assertions of their own, which should explain themselves too.
pytest.register_assert_rewrite("tests.support")


def pytest_addoption(parser):
    parser.addoption("--engine", choices=["simulated", "vllm"], default="simulated")


@pytest.fixture(scope="session")
def sandbox_can_run():
    if obstacle := isolation.obstacle():
        unavailable(obstacle)


@pytest.fixture(scope="session")
def inside_the_sandbox():
    if isolation.STATE_VARIABLE not in os.environ:
        unavailable(isolation.obstacle() or "run these with: shorttail sandbox run -- pytest ...")


def unavailable(reason):
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)
