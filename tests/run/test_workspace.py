"""Every run sees the user's files, changes none, and sees nothing that an earlier run wrote."""

import errno
import importlib.util
import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from support import landlock, posix
from torchbisect.agent.mirror import Mirror
from torchbisect.model.errors import InputError
from torchbisect.model.messages import Folders
from torchbisect.model.records import Setup
from torchbisect.options import Options
from torchbisect.run import copies, overlayfs, sandbox
from torchbisect.run.journal import Journal
from torchbisect.run.lab import Lab
from torchbisect.run.launch import TOOL
from torchbisect.run.queue import RunQueue

pytestmark = posix
both = pytest.mark.parametrize("way", ["overlay", "copy"])
every_way = pytest.mark.parametrize("way", ["overlay", "copy", "profile"])


@pytest.fixture
def folder(way, bench, tmp_path, monkeypatch):
    """The working folder. Beside it lie a home, a store, and what ``data`` links to."""
    bench.install("2.0.0")
    monkeypatch.chdir(bench.folder)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    for name in ("home/.cache/model", "disk/input.txt", "disk/old.txt", "store/item", "log.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("user's\n")
    (bench.folder / "data").symlink_to(tmp_path / "disk")
    if way != "overlay":
        monkeypatch.setattr(overlayfs, "mount_plan", lambda _: None)
    elif not overlayfs.mount_plan([bench.folder]):
        pytest.skip("this system allows no overlay")
    if way == "copy" and copies.guard() != "seccomp":
        pytest.skip("this system can't supervise a run")
    if way == "profile" and sys.platform == "linux":
        if not landlock.works():
            pytest.skip("this system has no Landlock")
        monkeypatch.setattr(copies, "guard", lambda: "profile")
        monkeypatch.setattr(sandbox, "macos_write_guard", landlock.prefix)
    if way == "unprotected":
        monkeypatch.setattr(copies, "guard", lambda: "")
    return bench.folder


@pytest.fixture
def harmless(folder, run, tmp_path):
    """Runs a script, and checks that nothing of the user's has changed."""

    def everything():
        found = (path for path in tmp_path.rglob("*") if path.name != "repro.py")
        stats = {path: path.lstat() for path in found}
        return {p: p.is_dir() or (s.st_mode, s.st_size, s.st_mtime_ns) for p, s in stats.items()}

    def harmless(source, **options):
        before = everything()
        try:
            return run(source, **options)
        finally:
            assert everything() == before

    return harmless


def written(run):
    assert (run.status, run.escaped) == ("ok", []), run.stderr
    return {
        file.name: file.content and file.content.path.read_text().splitlines() for file in run.files
    }


def make_database(path):
    path.parent.mkdir(exist_ok=True)
    connection = sqlite3.connect(path)
    connection.execute("create table t (x)")
    connection.close()


@every_way
def test_what_python_writes_anywhere_is_kept_apart_and_collected(folder, harmless):
    (folder / "sibling.py").touch()
    source = """
        import os, pathlib, shutil, sibling, tempfile
        home = pathlib.Path.home()
        print(os.getcwd(), os.path.exists("new.txt"), open("../log.txt").read().split())
        print(os.listdir(home / ".cache"), open(home / ".cache/model").read().split())
        pathlib.Path(__file__).with_name("new.txt").write_text(os.environ["TMPDIR"])
        open("data/input.txt", "a").write("more")
        os.remove("data/old.txt")
        open("../log.txt", "a").write("line")
        os.remove("../store/item")
        os.mkdir(".hidden"), open(".hidden/result", "w").write("hidden")
        open(home / "result", "w").write("home")
        open(tempfile.gettempdir() + "/result", "w").write("temporary")
        open(tempfile.gettempdir() + "/draft", "w").write("moved")
        os.replace(tempfile.gettempdir() + "/draft", "moved.txt")
        # These names stand for a library's own, which the script would not spell.
        os.mkdir(home / ".cache" / "LIB".lower())
        open(home / ".cache" / "LIB".lower() / "ANSWER".lower(), "w").write("a library's")
        os.mkdir(".TORCH".lower()), open(".TORCH/STATE".lower(), "w").write("a library's")
    """
    first, second = harmless(source), harmless(source)
    expected = f"{folder} False [\"user's\"]\n['model'] [\"user's\"]\n"
    assert first.stdout == second.stdout == expected, second.stderr
    assert written(second) == {
        "new.txt": ["<run>/tmp"],
        "../disk/input.txt": ["user's", "more"],
        "../disk/old.txt": None,
        "../log.txt": ["user's", "line"],
        "../store/item": None,
        ".hidden/result": ["hidden"],
        "~/result": ["home"],
        "<run>/tmp/result": ["temporary"],
        "moved.txt": ["moved"],
    }


@both
def test_so_is_what_native_code_and_children_write_to_whatever_is_only_linked(
    folder, harmless, monkeypatch
):
    monkeypatch.setattr(copies, "_MOST_COPIED_FILES", 0)
    make_database(folder / ".state" / "db")
    for name in ("large", "cut", "mode", "tree/deep/file"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("user's\n")
    ran = harmless("""
        import ctypes, os, pathlib, shutil, sqlite3, subprocess
        print(*pathlib.Path().glob("**/deep/*"))
        print([len(files) for top, _, files in os.walk(".") if "deep" in top])
        with sqlite3.connect(".state/db") as database:
            database.execute("insert into t values (1)")
        print(sqlite3.connect(".state/db").execute("select * from t").fetchall())
        shell = "echo shell >> large; rm data/old.txt; chmod 0 mode; touch ../log.txt; rm -r tree"
        subprocess.run(["sh", "-ec", shell + "; cd data; echo cd > new"], check=True)
        ctypes.CDLL(None).creat(b"data/input.txt", 0o600)
        os.truncate("cut", 2)
        shutil.rmtree("../store")
        print(os.path.exists("../store"), os.path.exists("tree"))
    """)
    assert ran.stdout == "tree/deep/file\n[1]\n[(1,)]\nFalse False\n", ran.stderr
    found = {file.name: file.content and file.content.size for file in ran.files}
    sizes = {"large": 13, "cut": 2, "../disk/input.txt": 0, "../disk/new": 3}
    assert not ran.escaped and {name: found[name] for name in sizes} == sizes


@both
@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("shutil.rmtree('out')", {"out": None}),
        (
            "shutil.rmtree('out'); os.makedirs('out/deep'); open('out/old', 'w').write('new')",
            {"out/old": ["new"], "out/deep/older": None},
        ),
        (
            "os.rename('out', 'kept')",
            {"out": None, "kept/old": ["user's"], "kept/deep/older": ["user's"]},
        ),
    ],
    ids=["deleted", "made again", "renamed"],
)
def test_what_becomes_of_a_folder_is_told_alike(folder, harmless, change, expected):
    (folder / "out" / "deep").mkdir(parents=True)
    for name in ("old", "deep/older"):
        (folder / "out" / name).write_text("user's\n")
    assert written(harmless(f"import os, shutil; {change}")) == expected


@every_way
def test_a_write_by_an_absolute_path_is_diverted_or_else_refused_and_named(folder, harmless, way):
    make_database(database := folder / ".state" / "db")
    log = folder.parent / "log.txt"
    ran = harmless(f"""
        import os, sqlite3
        os.system("echo shell > {log}")
        with sqlite3.connect({str(database)!r}) as database:
            database.execute("insert into t values (1)")
    """)
    if way == "overlay":
        assert [file.name for file in ran.files] == ["../log.txt", ".state/db"]
    else:
        assert sorted(ran.escaped) == sorted(map(str, [log, database]))


@both
def test_a_new_file_at_an_absolute_path_is_a_result_that_no_later_run_finds(folder, harmless):
    path = folder.parent / "store" / "out" / "metrics.txt"
    source = f"""
        import pathlib
        path = pathlib.Path({str(path)!r})
        path.parent.mkdir()
        path.with_suffix(".part").write_text("0.9")
        path.with_suffix(".part").rename(path)
    """
    assert written(harmless(source)) == {"../store/out/metrics.txt": ["0.9"]}


@every_way
def test_usual_writes_work_and_a_large_project_is_not_copied(folder, harmless, monkeypatch):
    monkeypatch.setattr(copies, "_MOST_COPIED_FILES", 10)
    for name in (".git/HEAD", ".venv/pyvenv.cfg", *(f"images/{n % 2}/{n}" for n in range(12))):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    with (folder / "huge").open("wb") as file:
        file.truncate(50_000_000_000)
    with tempfile.TemporaryDirectory() as short, socket.socket(socket.AF_UNIX) as server:
        server.bind(f"{short}/service")
        server.listen()
        ran = harmless(f"""
            import multiprocessing, os, pathlib, socket, tempfile
            print(os.stat("huge").st_blocks, sum(len(files) for *_, files in os.walk("images")))
            print(os.stat(".git/HEAD").st_ino == {(folder / ".git/HEAD").stat().st_ino})
            open(os.devnull, "w").write("x"), os.system("echo out > /dev/stdout")
            multiprocessing.Lock(), tempfile.TemporaryFile().write(b"x")
            socket.socket(socket.AF_UNIX).connect("{short}/service")
            os.mkdir("LINT".lower()), open("LINT/".lower() + "cachedir.tag".upper(), "w")
        """)
    assert (ran.stdout, written(ran)) == ("0 12\nTrue\nout\n", {})


@both
@pytest.mark.parametrize("place", ["/dev/shm", "/run/lock"])
def test_no_later_run_finds_a_file_that_was_left_in_memory(folder, harmless, place):
    if not os.access(place, os.W_OK):
        pytest.skip(f"needs {place}")
    path = Path(f"{place}/torchbisect-test-{os.getpid()}")
    try:
        assert harmless(f"open({str(path)!r}, 'x')").status == "ok" and not path.exists()
    finally:
        path.unlink(missing_ok=True)


@pytest.mark.parametrize("way", ["overlay"])
def test_a_disk_that_can_have_no_overlay_sends_the_run_to_a_copy(folder, harmless, monkeypatch):
    plan = {**overlayfs.mount_plan([folder]), folder.parent / "disk": False}
    monkeypatch.setattr(overlayfs, "mount_plan", lambda _: plan)
    assert written(harmless("open('data/new', 'w').write('x')")) == {"../disk/new": ["x"]}


@both
def test_a_child_finds_files_in_a_folder_that_is_only_linked(folder, harmless, monkeypatch):
    monkeypatch.setattr(copies, "_MOST_COPIED_FILES", 0)
    (folder / "tree" / "deep").mkdir(parents=True)
    (folder / "tree" / "deep" / "a.csv").touch()
    ran = harmless("import os\nos.system('find . -name a.csv')")
    assert (ran.stdout, written(ran)) == ("./tree/deep/a.csv\n", {})


@both
def test_git_works_and_its_repository_is_no_result(folder, harmless):
    subprocess.run(["git", "init", "--quiet"], check=True)
    ran = harmless("import os\nos.system('git add repro.py && git status --short repro.py')")
    assert (ran.stdout, written(ran)) == ("A  repro.py\n", {}), ran.stderr


@both
def test_bytecode_of_the_environment_and_the_agent_lasts_for_later_runs(folder, run):
    source = """
        import os, sys, torch
        for module in torch, sys.modules["_torchbisect.agent.main"]:
            print(os.stat(module.__cached__).st_mtime_ns)
    """
    Path(importlib.util.cache_from_source(str(TOOL / "agent" / "main.py"))).unlink(missing_ok=True)
    first, second = run(source), run(source)
    assert (second.status, second.stdout) == ("ok", first.stdout), second.stderr


def test_a_change_that_the_user_may_not_make_anyway_stops_nothing(tmp_path):
    """Fontconfig tries to make the system's cache writable, and does without."""
    cache = tmp_path / "system" / "cache"
    cache.mkdir(mode=0o555, parents=True)
    cache.parent.chmod(0o555)
    mirror = Mirror(Folders(str(tmp_path / "run"), copy=str(tmp_path / "run" / "copy")))
    (tmp_path / "run").mkdir()
    user = os.getuid()
    os.setreuid(user or 65534, -1)  # permissions are judged for the real user, who must not be root
    try:
        error = mirror.prepare(str(cache), "edit", follow=True)
    finally:
        os.setreuid(user, -1)
    assert (error, mirror.noted("refused")) == (errno.EACCES, [])


@pytest.mark.parametrize("way", ["copy"])
def test_parallel_runs_that_meet_at_an_absolute_path_take_turns(folder, bench, tmp_path):
    source = f"import time\nopen({str(tmp_path / 'model.pt')!r}, 'w')\ntime.sleep(0.5)"
    job, queue = bench.job("2.0.0", source), RunQueue(bench.runner, bench, 2, on_cluster=False)
    lab = Lab(queue, Options(), job.workload, "cpu", lambda _: job.candidate, Journal(tmp_path, ""))
    runs = lab.first_runs([Setup("one"), Setup("another")], "trying")
    assert [list(written(ran)) for ran in runs] == [["../model.pt"]] * 2


@pytest.fixture
def site():
    """A server that answers any path, and lists those that it was asked for."""

    class Weights(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(self.path.encode() * 10_000)

    with HTTPServer(("127.0.0.1", 0), Weights) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("way", ["copy"])
@pytest.mark.parametrize("use", ["os.listdir('set/unpacked')", "glob.glob('*/unpacked/*')"])
def test_a_script_that_unpacks_only_when_it_downloads_gets_both_each_time(run, folder, site, use):
    source = f"""
        import glob, os, urllib.request
        if not os.path.exists("set"):
            os.makedirs("set/unpacked")
            urllib.request.urlretrieve("http://127.0.0.1:{site.server_port}/a", "set/a.zip")
            open("set/unpacked/rows.csv", "w").write("1")
        print(len({use}))
    """
    assert [run(source).stdout for _ in range(2)] == ["1\n"] * 2


@both
def test_a_download_is_fetched_once_and_what_is_made_of_it_is_not_handed_on(folder, harmless, site):
    real = str(folder.parent / "store" / "c")
    source = f"""
        import os, urllib.request
        for path in (os.path.expanduser("~/.cache/a"), "data/b", {real!r}):
            if not os.path.exists(path):
                print("downloading")
                address = "http://127.0.0.1:{site.server_port}/" + path[-1]
                urllib.request.urlretrieve(address, path + ".part")
                os.rename(path + ".part", path)
            print(os.path.getsize(path), os.path.exists(path + ".made"))
            open(path + ".made", "w").write("made")
    """
    runs = [harmless(source) for _ in range(2)]
    assert [ran.stdout for ran in runs] == ["20000 False\n" * 3] * 2, runs[0].stderr
    assert site.requests == ["/a", "/b", "/c"]
    assert list(written(runs[0])) == list(written(runs[1])) == ["../disk/b.made", "../store/c.made"]


@pytest.mark.parametrize("way", ["unprotected"])
def test_a_machine_that_can_deny_nothing_needs_consent_and_names_a_changed_file(
    folder, bench, run, monkeypatch
):
    monkeypatch.setattr(bench.runner._isolation, "_consent", None)
    (folder / "mine").write_text("user's")
    source = f"import os\nos.system('echo x >> {folder}/mine')"
    with pytest.raises(InputError, match="--in-place"):
        run(source)
    assert (folder / "mine").read_text() == "user's"
    monkeypatch.setattr(bench.runner._isolation, "_consent", None)
    monkeypatch.setattr(bench, "confirm", lambda question: True)
    assert run(source).escaped == [str(folder / "mine")]
    assert (folder / "mine").read_text() == "user'sx\n"


def test_the_macos_profile_denies_the_users_folders_even_within_the_temporary_ones():
    folders = copies.Folders("/t/run", originals=['/t/my "work"'], open_to_new_files=["/t"])
    assert sandbox.macos_write_guard(folders)[-1].splitlines()[1:] == [
        '(allow file-write* (subpath "/dev") (subpath "/t"))',
        r'(deny file-write* (subpath "/t/my \"work\""))',
        '(allow file-write* (subpath "/t/run"))',
    ]


def test_in_place_shares_the_real_folder(bench, run, monkeypatch):
    monkeypatch.chdir(bench.folder)
    source = "open('log', 'a').write('x')\nprint(open('log').read())"
    runs = [run(source, in_place=True) for _ in range(2)]
    assert [(ran.stdout, ran.escaped) for ran in runs] == [("x\n", []), ("xx\n", [])]


def test_a_repro_named_like_a_standard_module_is_imported_only_on_purpose(bench, run):
    (bench.folder / "code.py").write_text("print('another repro')")
    (bench.folder / "sibling.py").write_text("print('sibling')")
    assert run("import pdb, sibling").stdout == "sibling\n"
    assert run("import code").stdout == "another repro\n"


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid(), reason="has to become another user")
def test_an_overlay_needs_no_root(monkeypatch):
    monkeypatch.setattr(overlayfs, "_is_privileged", lambda: False)
    with tempfile.TemporaryDirectory() as top:
        folder, run = Path(top, "roots", "folder"), Path(top, "run")
        folder.mkdir(parents=True)
        disks = {Path(d.mountpoint): [] for d in overlayfs.psutil.disk_partitions(True)}
        plan = overlayfs._between_mounts(disks, Path("/"))
        space = overlayfs.Mounted(plan, [folder], copies.Folders(str(run)))
        for path in (Path(top), folder, run, *run.rglob("*")):
            os.chown(path, 4321, 4321)
        source = (
            "import ctypes, os, runpy\n"
            f"enter = runpy.run_path({overlayfs.mounts.__file__!r})['enter']\n"
            "os.setgid(4321); os.setuid(4321)\n"
            "ctypes.CDLL(None).prctl(4, 1)\n"  # or /proc/self would stay root's
            f"enter({space.folders.layers!r}, {space.folders.shared!r})\n"
            f"os.system('echo $(id -u) > {space.temporary}/draft')\n"
            f"os.rename('{space.temporary}/draft', 'new')"
        )
        done = subprocess.run([sys.executable, "-c", source], cwd=folder, capture_output=True)
        if b"unshare" in done.stderr:
            pytest.skip("this system allows no user namespaces")
        found = {path: content.read_text() for path, content in space.written()}
        assert found == {folder / "new": "4321\n"}, done.stderr
        assert not list(folder.iterdir())
