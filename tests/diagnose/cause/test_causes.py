from dataclasses import replace

import pytest

from support import posix
from torchbisect.diagnose.cause import investigation, proof
from torchbisect.diagnose.cause.cause import Problem


def blamed(found):
    return [suspect.function for suspect in found.suspects]


@pytest.mark.parametrize("package", ["torch", "other"])
def test_a_renamed_caller_is_blamed_and_not_the_code_around_it(explain, package):
    found = explain(
        "shape",
        f"net = {package}.Sequential({package}.Conv(0), {package}.Conv(4), {package}.Conv(0))\n"
        f"out = net({package}.Tensor(10))\n"
        "print(out.shape)",
        package,
    )
    (suspect,) = found.suspects
    assert (suspect.function, suspect.renamed_from) == ("Conv._conv_forward", "Conv.conv_forward")
    assert "-        return pad(x, self.padding // 2)\n" in suspect.diff
    assert (found.line, found.code) == (3, f"out = net({package}.Tensor(10))")
    assert found.calls == ["Sequential.forward", "Conv.forward", "Conv._conv_forward"]
    assert (found.before, found.after) == ("float32 [12]", "float32 [14]")
    assert (
        f"The change comes from `Conv._conv_forward` in {package}/__init__.py, proved"
        in found.summary
    )
    assert found.proved and not found.native and not found.problem
    if package == "torch":
        assert found.module == "1: Conv"
        assert "pytorch/blob/v2.0.0/torch/__init__.py#L" in suspect.links[2].url
    else:
        assert suspect.links == []


def test_a_refactoring_that_computes_the_same_is_not_blamed(explain):
    found = explain("shape", "print(torch.pool(torch.Tensor(5), 2).shape)")
    assert (found.native, found.operation, found.suspects) == (True, "torch.pool", [])


def test_an_operator_in_the_middle_of_a_line(explain):
    found = explain("shape", "x = torch.Tensor(3)\nprint((x[:][0] + 1).shape)")
    assert (found.native, found.operation, found.line) == (True, "indexing", 3)


@pytest.mark.parametrize(
    ("kind", "source", "function", "line"),
    [
        ("shape", "print(torch.Resize()(torch.Tensor(1)).shape)", "Resize.__init__", "margin=2"),
        ("exception", "torch.load(1)", "load", "safe = True"),
        ("exception", "torch.Checked(-1)", "Checked.strict", "strict = True"),
        ("output", "m = torch.Module()\ntorch.reset(m)\nprint(m.state)", "reset", "clear=True"),
        ("warnings", "torch.old_fashioned(1)", "old_fashioned", "warnings.warn"),
        ("missing-api", "torch.scale(1, factor=2)", "scale", "factor=1"),
        ("missing-api", "from torch import novel", "novel", "def novel"),
        ("output", "print(torch.limit())", "LIMIT", "LIMIT = 2"),
        ("output", "print(torch.mode())", "TABLE.update(…)", "strict"),
        ("output", "print(torch.solve(torch.Tensor(1)))", "solve", "route = abs"),
    ],
)
def test_the_changed_line_is_found(explain, kind, source, function, line):
    found = explain(kind, source)
    assert (blamed(found), found.proved) == ([function], True)
    added = [text for text in found.suspects[0].diff.split("\n") if text.startswith("+")]
    assert any(line in text for text in added)


def test_a_function_whose_file_has_another_name_now(explain):
    (suspect,) = explain("output", "print(torch.unique([1, 1]))").suspects
    assert (suspect.file, suspect.function) == ("torch/_sets_impl.py", "unique")
    assert "+    return tuple(found)" in suspect.diff and "Gives" not in suspect.diff
    # One run finds the function, one leaves out its comments, and one repeats that.
    assert sum(bool(request.overlay) for request in explain.requests) == 3


def test_a_cause_among_functions_that_cannot_be_swapped(explain):
    assert blamed(explain("output", "print(torch.start())")) == ["_choose"]


def test_a_warning_that_comes_with_the_change_is_not_part_of_its_cause(explain):
    assert blamed(explain("output", "print(torch.old_fashioned(torch.limit()))")) == ["LIMIT"]


def test_what_a_child_process_runs_is_not_called_native(explain):
    found = explain(
        "output",
        "import subprocess, sys\n"
        "subprocess.run([sys.executable, '-c', 'import torch; print(torch.start())'])",
    )
    assert not found.native and "child process" in found.problem


def test_a_drift_in_half_precision_is_put_down_to_its_first_rounding(explain):
    source = "y = torch._C.normalised(torch._C.halved(2.0))\nprint(torch._C.widened(y).fill)"
    found = explain("output", source)
    assert (found.operation, found.line) == ("torch._C.normalised", 2)


def test_a_missing_name(explain):
    found = explain("missing-api", "torch.novel()")
    assert found.summary.startswith(
        "`torch.novel` first exists in 2.0.0. The change comes from `novel`"
    )


def test_python_that_cannot_be_swapped_is_not_called_native(explain):
    found = explain("output", "print(torch.rewritten(7))")
    assert (found.native, found.proved, found.operation) == (False, False, "torch.rewritten")
    assert "not determined" in found.problem


def test_one_direction_is_evidence_enough_for_native_code(explain):
    assert explain("output", "print(torch.gone_native(7))").native


def test_an_object_that_is_changed_in_place(explain):
    found = explain("output", "rows = [5]\ntorch.fill(rows)\nprint(sum(rows))")
    assert found.summary.startswith("`torch.fill` leaves `rows[0]` as 0 in 1.0.0 and as 1 in 2.0.0")
    assert (found.line, blamed(found)) == (3, ["fill"])


def test_an_iterator(explain):
    found = explain("output", "for key in torch.Groups():\n    print(key)")
    assert (found.line, found.before, found.after) == (2, "20", "(20,)")
    assert blamed(found) == ["Groups.__iter__"]


def test_an_error_that_passes_through_a_context_manager(explain):
    found = explain("exception", "torch.guarded()")
    assert (found.calls, blamed(found)) == (["guarded", "load"], ["load"])


def test_the_line_is_found_in_a_module_of_the_project(explain):
    (explain.bench.folder / "shop").mkdir()
    (explain.bench.folder / "shop/stock.py").write_text(
        "import torch\ndef count(rows):\n    torch.old_fashioned(torch.fill)(rows)\n"
        "    torch.old_fashioned(rows).append(2)\n    return rows\n"
    )
    found = explain("exception", "from shop import stock\nassert stock.count([5]) == [0, 2]")
    assert (found.file, found.line) == ("shop/stock.py", 3)
    assert found.code == "torch.old_fashioned(torch.fill)(rows)"
    assert found.warning == "2.0.0: FutureWarning: on its way out"


def test_a_swap_that_flips_only_once_proves_nothing(explain):
    old, new = explain.sides("torch.load(1)")
    overlays = []

    def run(request):
        again = request.overlay and request.overlay in overlays
        overlays.append(request.overlay)
        return explain.run(replace(request, overlay={}) if again else request)

    cause = investigation.explain("exception", replace(old, run=run), replace(new, run=run))
    assert (cause.proof, cause.problem) == (None, Problem.SWAP_NOT_REPEATED)


def test_a_spent_budget_leaves_the_call(explain, monkeypatch):
    monkeypatch.setattr(proof, "_EXPERIMENTS", 1)
    found = explain("output", "print(torch.start())")
    assert (found.proved, found.native, found.operation) == (False, False, "torch.start")
    assert "budget" in found.problem


def test_an_exception_that_the_script_catches(explain):
    found = explain("output", "try:\n    torch.load(1)\nexcept ValueError:\n    print('refused')")
    assert blamed(found) == ["load"]


def test_a_failed_assertion_leads_to_the_value_that_failed_it(explain):
    found = explain(
        "exception",
        "def main():\n    y = torch.square(torch.Tensor(1)) + 1\n    assert y.fill == 1\nmain()",
    )
    assert (found.operation, found.line) == ("torch.square", 3)
    assert (found.before, found.after) == ("float32 [1] holding 0", "float32 [1] holding 1")


@pytest.mark.parametrize("kind", ["shape", "output"])
def test_random_numbers_and_versions_are_not_the_divergence(explain, kind):
    found = explain(kind, "x = torch.pool(torch.rand(5) + 1, 2)\nprint(x.shape, torch.__version__)")
    assert (found.operation, found.problem) == ("torch.pool", "")


def test_values_that_rest_on_other_random_numbers_are_doubted(explain):
    assert "random numbers" in explain("values", "print((torch.rand(1) + 1).fill)").problem


@posix
def test_a_crash_in_an_operator(explain):
    found = explain("crash", "print((torch.Tensor(1) * torch.Tensor(0)).shape)")
    assert (found.operation, found.native, found.line) == ("a * b", True, 2)
    assert "Segmentation fault" in found.stack


@posix
def test_a_crash_beneath_python_that_changed(explain):
    found = explain("crash", "torch.poke()")
    assert (blamed(found), found.after) == (["poke"], "crashes with SIGSEGV")


@posix
def test_a_hang_that_was_fixed(explain):
    found = explain("hang", "torch.settle()", timeout=1)
    assert found.summary.startswith(
        "1.0.0 hangs on line 2, in `_settle`. The change comes from `settle`"
    )
    assert "in _settle" in found.stack


def test_the_first_backend_is_sought_on_the_side_that_misbehaves(explain):
    found = explain("shape", "print(torch.compile(lambda x: x)(torch.Tensor(1)).shape)")
    assert found.backends == {"off": "shape [1]", "eager": "shape [1]", "aot_eager": "shape [99]"}
    assert (found.backend, blamed(found)) == ("aot_eager", ["compile"])
    assert found.summary.startswith("In 1.0.0 the first")


def test_a_change_that_needs_no_compiler_is_traced(explain):
    found = explain(
        "shape", "print(torch.compile(torch.pool, backend='eager')(torch.Tensor(5), 2).shape)"
    )
    assert (list(found.backends), found.backend, found.operation) == (["off"], "", "pool")


def test_a_warning_that_the_script_records(explain):
    found = explain(
        "output",
        "import warnings\nwith warnings.catch_warnings(record=True) as caught:\n"
        "    torch.old_fashioned(1)\nprint([w.category.__name__ for w in caught])",
    )
    assert (blamed(found), found.line) == (["old_fashioned"], 4)
