import json
import os
import subprocess
import sys
import time

import psutil
import pytest

import torchbisect as api
from support.history import EDGE, ENDS, SCRIPT, history
from support.waiting import eventually
from torchbisect.model.errors import MachineError


@pytest.fixture(scope="module")
def scheduler():
    """A real scheduler on loopback, and the worker processes that have been started for it."""
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    workers = {}
    with distributed.LocalCluster(n_workers=0, **local) as cluster:
        yield cluster, workers
        for process in workers.values():
            process.kill()
            process.wait()


@pytest.fixture
def cluster(scheduler, tmp_path, index):
    """The scheduler's address and its two workers, each with a cache of its own."""
    index.add(*history())
    cluster, workers = scheduler
    (folder := tmp_path / "cwd").mkdir()
    command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
    command += ["--no-nanny", "--host", "127.0.0.1", "--no-dashboard"]
    command += ["--dashboard-address", "127.0.0.1:0", "--local-directory", folder]
    for name in "ab":
        if name not in workers or workers[name].poll() is not None:
            env = os.environ | {"HOSTNAME": name, "OMP_NUM_THREADS": "1"}
            env["TORCHBISECT_CACHE_DIR"] = str(tmp_path / name)
            env.pop("PYTHONDONTWRITEBYTECODE", None)
            workers[name] = subprocess.Popen(
                command, env=env, cwd=folder, stderr=subprocess.DEVNULL
            )
    assert eventually(lambda: len(cluster.scheduler.workers) == 2)
    return cluster.scheduler_address, workers


def answer(ran):
    assert ran.code == 0, ran
    return [
        (c["before"], c["after"], c["summary"], c["explanation"]) for c in ran.result["changes"]
    ]


def test_the_same_answer_as_a_local_run(torchbisect, cluster, tmp_path, shared):
    log = shared / "log"
    note = f"open({str(log)!r}, 'a').write(f'{{os.getenv(\"HOSTNAME\")}} {{torch.__version__}},')"
    torchbisect.write(f"import os, torch\n{note}", "sibling.py")
    words = torchbisect.write(f"import sibling\n{SCRIPT}"), "--from", "1.0", "--repeat", 2
    remote = torchbisect(*words, "--cluster", cluster[0], "--cache-dir", tmp_path / "client")
    runs = log.read_text().split(",")[:-1]
    assert {run[0] for run in runs} == {"a", "b"}
    assert any(min(runs.count(f"{name} {v}") for v in EDGE[0]) >= 2 for name in "ab")
    assert not list(tmp_path.glob("client/*/envs/*"))
    assert answer(remote) == answer(torchbisect(*words))

    torchbisect.write(SCRIPT, "second.py")
    quick = "--repeat", 1, "--no-explain", "--cluster", cluster[0]
    batch = torchbisect("triage", "second.py", words[0], *ENDS, *quick, "--out", "out")
    assert batch.stdout.count("1.1.0 → 1.2.0") == 2, batch
    assert json.loads((torchbisect.folder / "out/second.json").read_bytes())["verdict"] == "changed"

    refused = torchbisect(*words, "--cluster", cluster[0], "--device", "mps")
    assert refused.code == 2, refused
    assert "--resources mps=1" in refused.stderr


def test_a_run_gets_the_variables_that_it_would_get_here(torchbisect, cluster):
    script = "import os, torch\nprint([*map(os.getenv, ('OMP_NUM_THREADS', 'MODE', 'MY_TOKEN'))])"
    words = torchbisect.write(script), "--from", "1.2", "--repeat", 1, "--cluster", cluster[0]
    ran = torchbisect(*words, env={"OMP_NUM_THREADS": None, "MODE": "fast", "MY_TOKEN": "x" * 9})
    assert {probe["stdout"] for probe in ran.result["probes"]} == {"[None, 'fast', None]\n"}, ran


def test_a_worker_is_killed_midway(torchbisect, cluster, shared):
    address, workers = cluster
    mark = shared / "mark"
    script = f"""
        import os, time, torch
        if torch.__version__ == "1.1.0" and not os.path.exists({str(mark)!r}):
            with open({str(mark)!r}, "w") as file:
                file.write(os.environ["HOSTNAME"])
            time.sleep(20)
        torch.pad(torch.ones(2))
    """
    quick = "--repeat", 1, "--no-explain", "--cluster", address
    process = torchbisect.start(torchbisect.write(script), "--from", "1.0", *quick)
    while not (mark.exists() and mark.read_text()) and process.poll() is None:
        time.sleep(0.02)
    victim = psutil.Process(workers[mark.read_text()].pid)
    for doomed in (victim, *victim.children(recursive=True)):
        doomed.kill()
    ran = torchbisect.finish(process)
    assert (ran.code, ran.edges) == (0, EDGE), ran
    assert "was lost" in ran.stderr


def test_no_scheduler(tmp_path, unreachable, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("torchbisect.run.cluster._CONNECT_SECONDS", 0.2)
    (tmp_path / "repro.py").write_text(SCRIPT)
    with pytest.raises(MachineError, match="No Dask scheduler answers"):
        api.bisect(tmp_path / "repro.py", cluster=unreachable.replace("http", "tcp"))


def test_tls_without_certificates(torchbisect, unreachable):
    pytest.importorskip("distributed")
    ran = torchbisect(torchbisect.write(SCRIPT), "--cluster", unreachable.replace("http", "tls"))
    assert ran.code == 2, ran
    assert "TLS__CA_FILE" in ran.stderr
    assert "Traceback" not in ran.stderr
