from torchbisect.diagnose.cause.swaps import Host

FILE = "torch/__init__.py"


def test_what_a_file_needs_in_order_to_import_is_added(explain):
    old, new = explain.sides("torch.load(1)")
    tree = {
        FILE: "from torch.added import load",
        "torch/added.py": "from torch.version import refuse as load",
        "torch/version.py": "def refuse(data): raise ValueError('unsafe data')",
    }
    host, first = Host(old), {FILE: tree[FILE]}
    assert host.lay(first).flips is None
    attempt = host.lay_with_imports(first, lambda paths: {p: tree[p] for p in paths if p in tree})
    assert (attempt.flips, attempt.files, len(explain.requests)) == (True, tree, 3)
    assert host.lay({FILE: "load = None"}).flips is None
    older = old.read([FILE])[FILE].replace("from .sets import unique", "")  # it needs native code
    assert Host(new).lay_with_imports({FILE: older}, old.read).flips
