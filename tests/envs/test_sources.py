import pytest

from torchbisect.envs.sources import PYPI, find_sources, label
from torchbisect.model.errors import InputError

UV, PIP = "http://127.0.0.1/uv", "http://127.0.0.1/pip"


@pytest.fixture
def configure(tmp_path, monkeypatch):
    def write(tool, text):
        (tmp_path / tool).write_text(text)
        monkeypatch.setenv(f"{tool}_CONFIG_FILE", str(tmp_path / tool))

    return write


def configured():
    return find_sources(None, (), False)


def test_the_order_is_option_then_uv_then_pip_then_pypi(configure, monkeypatch):
    assert configured().index == PYPI
    configure("PIP", f"[global]\nindex_url = {PIP}/\n")
    assert configured().index == PIP
    monkeypatch.setenv("PIP_INDEX_URL", f"{PIP}2")
    assert configured().index == f"{PIP}2"
    configure("UV", f'[[index]]\nurl = "{UV}0"\n[[index]]\nurl = "{UV}"\ndefault = true\n')
    assert configured().index == UV
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"work={UV}2")
    assert (configured().index, configured().named) == (f"{UV}2", False)
    named = find_sources("PyPI", (), False)
    assert (named.index, named.named) == (PYPI, True)


def test_a_project_above_the_current_folder_configures_uv(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text(f'[tool.uv]\nindex-url = "{UV}"\n')
    (tmp_path / "below").mkdir()
    monkeypatch.chdir(tmp_path / "below")
    assert configured().index == PYPI
    monkeypatch.setenv("UV_NO_CONFIG", "0")
    assert configured().index == UV


@pytest.mark.parametrize("text", ["[[[", 'index = "a string"', "index = 3", "pip = []"])
def test_broken_settings_are_passed_over(configure, text):
    configure("UV", text)
    configure("PIP", text)
    assert configured().index == PYPI


def test_settings_about_reaching_servers_are_kept(configure, monkeypatch):
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    configure("PIP", "[global]\ncert = ca.pem\n[install]\nproxy = http://127.0.0.1:1\n")
    configure("UV", 'python-downloads = "never"\nresolution = "lowest"\n')
    sources = find_sources("pypi", (), False)
    assert (sources.cert, sources.proxy) == ("ca.pem", "http://127.0.0.1:1")
    assert sources.uv_settings == (("UV_PYTHON_DOWNLOADS", "never"),)


def test_a_folder_alone_leaves_no_index(tmp_path):
    sources = find_sources(None, (tmp_path.as_uri(),), False)
    assert (sources.index, sources.folders) == (None, (str(tmp_path.resolve()),))


@pytest.mark.parametrize(
    ("index", "folders"),
    [("pipy", ()), ("ftp://me:secret@127.0.0.1/", ()), (None, ("no-such-folder",))],
)
def test_a_bad_source_is_refused(index, folders):
    with pytest.raises(InputError, match="is not a") as refusal:
        find_sources(index, folders, False)
    assert "secret" not in str(refusal.value)


def test_labels_hold_no_credentials():
    assert label("https://me:p@ss@127.0.0.1/simple/a@b") == "https://127.0.0.1/simple/a@b"
