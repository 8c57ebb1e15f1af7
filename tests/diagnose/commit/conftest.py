import pytest

from support.repositories import GitServer, Repository
from torchbisect.diagnose.commit.repository import Endpoint, fetched


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "origin")


@pytest.fixture
def server(repository):
    served = GitServer(repository)
    yield served
    served.close()


@pytest.fixture
def releases():
    return Endpoint("lib", "1.0.0"), Endpoint("lib", "2.0.0")


@pytest.fixture
def fetch(server, releases, tmp_path):
    """The history from 1.0.0 to 2.0.0, as the server has it."""
    return lambda ends=releases, url=server.url: fetched(url, tmp_path / "histories", ends)
