import os
import socket
import sys
import tempfile
from pathlib import Path

import pytest

from support import Command, Server
from support.bench import Bench
from support.command import SharedCaches, variables
from support.forks import ForkServer
from support.server import Listener


def pytest_configure(config):
    config.addinivalue_line("markers", "own_cache: starts with an empty cache and a new index")


@pytest.fixture(scope="session")
def unreachable():
    """The address of a port that is ours, and on which nothing listens."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}"


@pytest.fixture(scope="session")
def _listener():
    listener = Listener()
    yield listener
    listener.close()


@pytest.fixture(scope="session")
def _fork_server():
    server = ForkServer(variables())
    yield server
    server.close()


def _shares_cache(request):
    alone = any(map(request.node.get_closest_marker, ("own_cache", "wheels")))
    return "torchbisect" in request.fixturenames and not alone


@pytest.fixture(autouse=True)
def _confined(request, monkeypatch, tmp_path_factory, unreachable):
    """Only tests marked `wheels` reach beyond loopback, and they reach PyPI alone."""
    real = request.node.get_closest_marker("wheels")
    for name in list(os.environ):
        own = name.startswith("TORCHBISECT_") and name != "TORCHBISECT_CACHE_DIR"
        own |= name == "PYTEST_ADDOPTS"  # a workload's pytest would take them too
        network = name.startswith(("UV_", "PIP_")) or name.upper().endswith("_PROXY")
        if own or (network and not real):
            monkeypatch.delenv(name)
    settings = {
        "TORCHBISECT_INDEX": "pypi",
        "TORCHBISECT_PYTORCH_INDEX": f"{unreachable}/whl",
        "TORCHBISECT_CONDA_CHANNEL": f"{unreachable}/conda",
        "TORCHBISECT_SHARED_FOLDERS": str(tmp_path_factory.getbasetemp() / "shared"),
        "TORCHBISECT_UNPROTECTED": "1",  # or nothing would run on Windows
        "UV_PYTHON_DOWNLOADS": "never",
        "UV_PYTHON_INSTALL_MIRROR": f"{unreachable}/pythons",
    }
    if not real:
        settings |= {
            "TORCHBISECT_CACHE_DIR": str(tmp_path_factory.mktemp("cache")),
            "PYENV_ROOT": str(tmp_path_factory.getbasetemp() / "no-pyenv"),
            "PATH": os.pathsep.join(f for f in os.get_exec_path() if Path(f).name != "shims"),
            "PIP_CONFIG_FILE": os.devnull,
            "UV_NO_CONFIG": "1",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",  # a workload's pytest would load our plugins
            "UV_HTTP_RETRIES": "0",  # uv pauses for seconds between its own
            "HTTP_PROXY": unreachable,
            "HTTPS_PROXY": unreachable,
            "NO_PROXY": "127.0.0.1,localhost",
        }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def shared(tmp_path_factory):
    """A folder in which the writes of a run are real, so that it can signal to the test."""
    (top := tmp_path_factory.getbasetemp() / "shared").mkdir(exist_ok=True)
    return Path(tempfile.mkdtemp(dir=top))


@pytest.fixture
def index(request):
    server = Server(request.getfixturevalue("_listener") if _shares_cache(request) else None)
    yield server
    server.close()


@pytest.fixture
def bench(tmp_path, index):
    bench = Bench(tmp_path, index.url)
    yield bench
    bench.runner.close()


@pytest.fixture
def torchbisect(request, tmp_path, tmp_path_factory, index):
    """The command, reading from `index`; from PyPI in a test marked `wheels`."""
    (tmp_path / "work").mkdir()
    env = {} if request.node.get_closest_marker("wheels") else {"TORCHBISECT_INDEX": index.url}
    if _shares_cache(request):
        cache = SharedCaches(tmp_path_factory.getbasetemp() / "shared-caches", index)
    else:
        cache = Path(os.environ.get("TORCHBISECT_CACHE_DIR") or tmp_path / "cache")
    # Windows can't fork, and the system libraries of macOS do not survive it.
    forks = request.getfixturevalue("_fork_server") if sys.platform == "linux" else None
    command = Command(tmp_path / "work", cache, env, forks)
    yield command
    command.close()
