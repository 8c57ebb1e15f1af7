import json
from dataclasses import replace

from torchbisect.model.study_messages import Node, StudyOrders, StudyRecord

POOL = "print(torch.pool(torch.Tensor(5), 2).shape)"


def traced(bench, source):
    """A traced run, which has to do what a plain one does."""
    request = bench.job("1.0.0", f"import torch\n{source}")
    plain, run = (
        bench.runner.run(replace(request, study=s)) for s in (None, StudyOrders(trace=True))
    )
    assert (run.exit_code, run.stdout, run.stderr) == (plain.exit_code, plain.stdout, "")
    return run


def test_many_calls_leave_a_small_trace(explain):
    run = traced(explain.bench, f"for i in range(100_000):\n    abs(i)\n{POOL}")
    assert len(json.dumps(run.study, default=vars)) < 50_000


def test_a_divergence_late_in_a_loop_gets_a_second_look(explain):
    found = explain(
        "shape",
        "shapes = set()\nfor i in range(3000):\n"
        "    shapes.add(torch.pool(torch.Tensor(5 if i == 2000 else 4), 2).shape)\n"
        "print(len(shapes))",
    )
    assert (found.operation, found.line, found.problem) == ("torch.pool", 4, "")


def test_the_rewritten_script_does_what_the_plain_one_does(explain):
    source = '''
import asyncio, contextlib, dataclasses, threading
@dataclasses.dataclass
class Point:
    """Kept."""
    x: list[int] = dataclasses.field(default_factory=list)
    def __iter__(self):
        super().__init__()
        yield len([(yield 1)])
async def later(n):
    return abs(await asyncio.sleep(0, n))
def down(n):
    "Kept too."
    return n and n + down(n - 1)
table = {"a": [1, 2, 3]}
table["a"][::2] = [0, 0]
table["b"] = n = -1
n *= 2
with contextlib.suppress(KeyError):
    print(table["c"])
match n:
    case threading.TIMEOUT_MAX | -2:
        print(f"{n + 1:>{n + 5}}", *table["a"][1:], **{"sep": "|"})
thread = threading.Thread(target=lambda: print(down(3)))
thread.start(), thread.join()
for item in Point():
    print(item, 0 < item < 2, Point.__doc__, down.__doc__, down(80), asyncio.run(later(-4)))
raise SystemExit(3)
'''
    assert traced(explain.bench, source).exit_code == 3


def test_a_script_that_notices_the_tracer_still_gets_its_cause(explain):
    found = explain("exception", "import sys\nif not sys.gettrace():\n    torch.load(1)")
    assert (found.line, found.calls, found.proved) == (4, ["load"], True)


def test_a_traced_run_that_times_out(explain):
    explain.tamper = lambda run: replace(run, status="timeout", study=None)
    found = explain("shape", POOL)
    assert "A traced run did not finish" in found.problem and not found.native


def test_a_trace_that_makes_no_sense(explain):
    explain.tamper = lambda run: replace(run, study=StudyRecord(nodes=[Node("a", parent=9)]))
    assert "failed: `-v` shows how" in explain("shape", POOL).problem
