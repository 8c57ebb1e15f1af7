import pytest

from torchbisect.compare.sides import Likeness
from torchbisect.diagnose.cause.experiments import Budget, Experiments, OutOfBudget

FILE = "torch/__init__.py"


def test_what_a_file_needs_in_order_to_import_is_added(explain):
    old, new = explain.sides("torch.load(1)")
    tree = {
        FILE: "from torch.added import load",
        "torch/added.py": "from torch.version import refuse as load",
        "torch/version.py": "def refuse(data): raise ValueError('unsafe data')",
    }
    experiments, first = Experiments(old), {FILE: tree[FILE]}
    assert experiments.lay(first).likeness is Likeness.UNTESTABLE
    answer = experiments.lay(first, lambda paths: {p: tree[p] for p in paths if p in tree})
    assert (answer.likeness, answer.files, len(explain.requests)) == (Likeness.NEW, tree, 3)
    assert experiments.lay({FILE: "load = None"}).likeness is Likeness.NEITHER
    older = old.read([FILE])[FILE].replace("from .sets import unique", "")  # it needs native code
    assert Experiments(new).lay({FILE: older}, old.read).likeness is Likeness.OLD
    with pytest.raises(OutOfBudget):
        Experiments(old, Budget(0)).lay(first)
