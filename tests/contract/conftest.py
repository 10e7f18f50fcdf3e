import pytest

from tests.support.engine import running


@pytest.fixture(scope="session")
def start(request, tmp_path_factory):
    def started(*arguments, **environment):
        directory = tmp_path_factory.mktemp("engine")
        return running(request.config.option.engine, directory, *arguments, **environment)

    return started
