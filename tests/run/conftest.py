import pytest

from support import PURE, Server, torch, wheel
from support.bench import Bench


@pytest.fixture(scope="session")
def _shared(tmp_path_factory):
    """One cache for every test of the probe, since none of them changes it."""
    server = Server()
    server.add(
        torch("2.0.0", "import warnings; warnings.warn('on import')"),
        torch("2.1.0", "raise OSError('libomp is missing')"),
        torch("2.2.0", "import os; os.abort()"),
        torch("2.3.0", devices=["cuda", "mps"]),
        torch("2.4.0", tag=PURE),
        wheel("broken", "1.0", {"broken.py": "raise ValueError('too old')"}),
    )
    yield server, tmp_path_factory.mktemp("probe")
    server.close()


@pytest.fixture
def bench(_shared, tmp_path):
    server, folder = _shared
    bench = Bench(folder, server.url)
    bench.folder = tmp_path / "scripts"
    bench.folder.mkdir()
    yield bench
    bench.runner.close()


@pytest.fixture
def run(bench):
    return lambda source, **options: bench.run("2.0.0", source, **options)
