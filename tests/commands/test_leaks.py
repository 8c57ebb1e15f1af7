"""No format, log or file name shows a secret, or text that was only traced."""

import pytest
import requests

from support import posix, wheel
from support.secrets import made_up
from support.wheels import pytest_wheel

LIBRARY = """
import warnings

def clean(text):
    return text{0}

def tidy(text):
    if " "{0}:
        warnings.warn("spaces will be cut from " + text, DeprecationWarning)
    return text{0}
"""
EDGE = [("1.0", "2.0")]


@pytest.fixture
def bisect(torchbisect, index):
    """Return the run, with all that it printed and wrote, and the names of its files."""
    index.add(pytest_wheel())
    for version, ending in (("1.0", ""), ("2.0", ".strip()")):
        index.add(wheel("lib", version, {"lib.py": LIBRARY.format(ending)}))

    def bisect(*words, **options):
        before = set(torchbisect.folder.rglob("*"))
        formats = "--json", "r.json", "--markdown", "r.md"
        ran = torchbisect("run", "--package=lib", "-v", "--repeat=1", *formats, *words, **options)
        assert ran.edges == EDGE, ran
        files = [path for path in set(torchbisect.folder.rglob("*")) - before if path.is_file()]
        assert {".html", ".md", ".json"} <= {path.suffix for path in files}
        texts = [f"{path.name}\n{path.read_text('utf-8')}" for path in files]
        return ran, "\n".join([ran.stdout, ran.stderr, *texts])

    return bisect


def pieces_in(text, *secrets):
    pieces = (secret[n : n + 6] for secret in secrets for n in range(len(secret) - 5))
    return [piece for piece in pieces if piece in text]


@posix
def test_the_assignments_and_secret_options_of_a_command(bisect, torchbisect):
    token, password, read = made_up(12), made_up(13), made_up(14)
    torchbisect.write(read, "vault")
    torchbisect.write(
        "import lib, os, sys\n"
        "print(len(lib.clean(' a')), sys.argv[1:], os.environ['API_TOKEN'], os.environ['B'])",
        "r.py",
    )
    command = f"API_TOKEN={token} B=$(cat vault) python r.py --password {password} --pw y"
    ran, shown = bisect("--command", command, "--no-explain")
    assert not pieces_in(shown, token, password, read)
    source = "API_TOKEN=*** B=$(cat vault) python r.py --password *** --pw ***"
    assert ran.result["script"]["source"] == source
    assert (torchbisect.folder / "r-bisect.html").exists()


def test_a_key_from_an_env_file_in_a_failing_assert(bisect, torchbisect):
    key = made_up(32)
    torchbisect.write(f"SERVICE={key}\n", ".env")
    test = """
        import lib

        def test_key():
            key = " " + open(".env").read().partition("=")[2].strip()
            assert lib.clean(key) == key
    """
    ran, shown = bisect(torchbisect.write(test, "test_it.py") + "::test_key", "--minimal=small.py")
    assert not pieces_in(shown, key)
    assert "lib.clean(" in ran.result["changes"][0]["minimal"]


def test_a_cell_of_which_only_the_length_is_printed(bisect, torchbisect):
    torchbisect.write("1, Quixotic Zebulon\n", "people.csv")
    script = """
        import csv, lib
        for row in csv.reader(open("people.csv")):
            print(len(lib.tidy(row[1])))
    """
    ran, shown = bisect(torchbisect.write(script), "--minimal=small.py")
    assert not pieces_in(shown, "Quixotic Zebulon")
    change = ran.result["changes"][0]
    assert "<str of 17 characters> in 1.0 and <str of 16" in change["explanation"]["summary"]
    assert "lib.tidy(' " in change["minimal"]
    assert "spaces will be cut from  <word of 8" in change["advice"]["warned"]["text"]


def test_printed_variables_and_a_literal_token(bisect, torchbisect):
    hook, password, literal, own = (made_up(34, seed=seed) for seed in range(4))
    variables = {
        "DB_PW": "moonlight",
        "SLACK_URL": f"https://hooks.test/{hook}",
        "DB": f"Server=db;Uid=app;Pwd={password}",
    }
    torchbisect.write(own, "vault")
    script = f"""
        import lib, os
        os.environ["LATER"] = open("vault").read()
        print(*map(os.getenv, {[*variables, "LATER"]}), "hf_{literal}"[:20], flush=True)
        print(len(lib.clean(" circular")), flush=True)
        del os.environ["LATER"]
    """
    ran, shown = bisect(torchbisect.write(script), env=variables)
    assert not pieces_in(shown, "moonlight", hook, password, literal, own)
    assert ran.result["changes"][0]["explanation"]["after"] == "'circular'"


def test_a_change_from_one_secret_to_another_is_still_found(bisect, torchbisect):
    script = "import lib, os\nprint(os.environ['A' if lib.clean(' ') else 'B'])"
    variables = {"A": "moonlight", "B": "starlight"}
    _, shown = bisect(torchbisect.write(script), "--no-explain", env=variables)
    assert not pieces_in(shown, *variables.values())


def test_a_token_in_the_path_of_an_index(bisect, torchbisect, index):
    token = made_up(10)
    page = requests.get(f"{index.url}/lib/", headers={"Accept": "text/html"}, timeout=60)
    index.static[f"/{token}/simple/lib/"] = page.content
    script = torchbisect.write("import lib\nprint(len(lib.clean(' a')))")
    _, shown = bisect(script, "--no-explain", "--index", f"{index.base}/{token}/simple")
    assert not pieces_in(shown, token)
