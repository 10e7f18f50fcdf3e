import os

import hypothesis
import pytest

from shorttail.sandbox import isolation

# These have assertions of their own, which should explain themselves too.
pytest.register_assert_rewrite("tests.support")

# Property tests try the same few inputs on every run. With --hypothesis-profile=fuzz they try new
# ones until they are stopped.
_UNTIMED = {"deadline": None, "suppress_health_check": list(hypothesis.HealthCheck)}
hypothesis.settings.register_profile("seeded", max_examples=50, derandomize=True, **_UNTIMED)
hypothesis.settings.register_profile(
    "fuzz", max_examples=10**9, derandomize=False, database=None, **_UNTIMED
)
hypothesis.settings.load_profile("seeded")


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


@pytest.fixture
def anyio_backend():
    return "asyncio"
