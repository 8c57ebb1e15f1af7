import json
from dataclasses import replace

import pytest

from torchbisect.explain import explain

POOL = "print(torch.pool(torch.Tensor(5), 2).shape)"


def test_a_million_calls_leave_a_small_trace(edge):
    sides = edge.sides(f"for i in range(1_000_000):\n    abs(i)\n{POOL}")
    run = sides[0].run({"backend": "off", "trace": {"numbers": True, "seconds": 3}}, 120)
    assert sides[0].shows(run)
    assert len(json.dumps(run.study)) < 50_000


def test_a_divergence_late_in_a_loop_gets_a_second_look(edge):
    found = edge(
        "shape",
        "shapes = set()\nfor i in range(3000):\n"
        "    shapes.add(torch.pool(torch.Tensor(5 if i == 2000 else 4), 2).shape)\n"
        "print(len(shapes))",
    )
    assert (found.operation, found.line, len(edge.studies)) == ("_C.pool", 4, 4)


def test_the_rewritten_script_does_what_the_plain_one_does(edge):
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
    side = edge.sides(source)[0]
    run = side.run({"backend": "off", "trace": {"numbers": True, "seconds": 3}}, 60)
    assert (run.exit_code, run.stdout, run.stderr) == (3, side.seen.stdout, "")


def test_a_script_that_notices_the_tracer_is_left_unexplained(edge):
    found = edge("exception", "import sys\nif not sys.gettrace():\n    torch.load(1)")
    assert found.problem == "Under the tracer, 2.0.0 behaved differently."
    assert (found.line, found.calls, found.suspects) == (4, ["load"], [])


def test_a_traced_run_that_times_out(edge):
    before, after = edge.sides(POOL)
    slow = replace(after, run=lambda *_: replace(after.seen, status="timeout"))
    found = explain("torch", edge.script, "shape", before, slow)
    assert found.problem == "The traced run of 2.0.0 ran out of time."


@pytest.mark.parametrize(
    "findings", [7, "text", [1], {"nodes": 3}, {"sketches": [], "nodes": [{"site": 9}]}]
)
def test_findings_may_be_anything(edge, findings):
    before, after = edge.sides(POOL)
    odd = replace(after, run=lambda *_: replace(after.seen, study=findings))
    assert "could not be read" in explain("torch", edge.script, "shape", before, odd).problem
