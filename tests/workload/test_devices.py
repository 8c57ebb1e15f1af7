import pytest

from torchbisect.model.errors import InputError
from torchbisect.workload import as_saved, on_device
from torchbisect.workload.repairs import Repair, Repaired

HEAD = "import torch\n"


@pytest.mark.parametrize(
    ("code", "moved"),
    [
        ("x.cuda(0, non_blocking=True)  # why", "x.cpu()  # why"),
        ("x.to('cuda:1')", "x.to('cpu')"),
        ("x.to(0)", 'x.to("cpu")'),
        ('x.to(f"cuda:{rank}")', 'x.to("cpu")'),
        ('x.to("cuda:%d" % rank)', 'x.to("cpu")'),
        ('torch.ones(1, device="mps")', 'torch.ones(1, device="cpu")'),
        ('torch.device("cuda", 1)', 'torch.device("cpu")'),
        ('torch.device(type="cuda")', 'torch.device(type="cpu")'),
        ('D = "cuda"\nx.to(D)', 'D = "cpu"\nx.to(D)'),
        ('def f(d): x.to(d)\nf("cuda")', 'def f(d): x.to(d)\nf("cpu")'),
        ('for d in ["cpu", "mps"]: x.to(d)', 'for d in ["cpu", "cpu"]: x.to(d)'),
        ("torch.cuda.FloatTensor(2)", "torch.FloatTensor(2)"),
        ('x.type("torch.cuda.HalfTensor")', 'x.type("torch.HalfTensor")'),
        ("from torch import cuda\ncuda.synchronize()", "from torch import cuda\nNone"),
        ("print(torch.cuda.get_device_properties(0))", 'print("cpu")'),
        ("assert torch.cuda.is_available()", "assert True"),
        ("x.cuda(\n)\nprint('cuda')", "x.cpu(\n)\nprint('cuda')"),
    ],
)
def test_code_that_needs_an_accelerator_moves_to_the_cpu(given, code, moved):
    script = given(HEAD + code)
    assert script.device == ("mps" if "mps" in code else "cuda")
    result = on_device(script, "cpu")
    assert (result.source, result.device, result.path) == (HEAD + moved, "cpu", None)
    assert result.repairs == (Repair(Repaired.DEVICE, f"{script.device} to cpu"),)


@pytest.mark.parametrize(
    ("code", "needs"),
    [
        ('x.to("cuda" if torch.cuda.is_available() else "cpu")', "cpu"),
        ("gpu = torch.cuda.is_available()\nif gpu:\n x.cuda()", "cpu"),
        ('if torch.backends.mps.is_available():\n x.to("mps")\nprint(x + 1)', "cpu"),
        ('if torch.backends.mps.is_available():\n print(x.to("mps"))', "mps"),
        ("if torch.cuda.is_available():\n print(x.cuda())\nelse:\n print('no CUDA')", "cuda"),
        ("if torch.cuda.is_available():\n print(x.cuda())\nelse:\n print(x)", "cpu"),
        ('print("cuda", torch.cuda.is_available(), torch.version.cuda)', "cpu"),
        ("torch.cuda.manual_seed_all(0)", "cpu"),
        ("print(torch.cuda.is_available())\nx.cuda()", "cuda"),
        ("if not torch.cuda.is_available():\n raise SystemExit\nx.to(0)", "cuda"),
        ("if __name__ == '__main__':\n print(torch.cuda.is_available())", "cpu"),
    ],
)
def test_availability_checks(given, code, needs):
    script = given(HEAD + code)
    assert script.device == needs
    assert script.insists_on_device == (needs != "cpu" and code.startswith("if "))


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize(
    "source",
    [
        'import units\nprint(units.speed(3).to("mps"))',
        HEAD + 'unit = "mps"\nprint(torch.ones(1), unit, convert(3, unit))',
        HEAD + 'load = {"cpu": 1, "mps": 2}\nfor name in load: print(load[name], load["mps"])',
        HEAD + 'tags = ["cpu", "cuda"]\nassert parse(tags[1]) == "cuda"',
    ],
)
def test_a_mere_string_is_not_moved(given, source, device):
    script = given(source)
    assert on_device(script, device) is script
    assert not script.names_device


@pytest.mark.parametrize(
    "code",
    [
        'where = "cuda" if fast else "cpu"\nx.to(where)',
        'table = {"gpu": "cuda"}\nx.to(table[choice])',
        'Model(**{"device": "cuda"})',
        'x.to(os.environ.get("ON", "cuda"))',
        'def best(): return "cuda"\nx.to(best())',
        'class A:\n def __init__(self, on): x.to(on)\nA("cuda")',
        'for on in ["cpu", "cuda"]: out[on] = x.to(on)\nprint(out["cuda"])',
        'assert x.device.type == "cuda"',
        'where, dtype = "cuda", torch.half\ntorch.ones(1, device=where)',
        'parser.add_argument("--on", default="cuda")\nx.to(parser.parse_args().on)',
        'torch.load("a.pt", map_location="cuda")',
        'torch.set_default_device("cuda")',
    ],
)
def test_a_string_that_may_become_a_device_is_moved(given, code):
    source = on_device(given(HEAD + code), "cpu").source
    assert source.endswith(code.replace("cuda", "cpu"))


@pytest.mark.parametrize(
    ("code", "device", "moved"),
    [
        ("x.cuda().cpu()", "mps", 'x.to("mps").cpu()'),
        ("torch.cuda.synchronize(0)", "mps", "torch.mps.synchronize()"),
        ('x.to("cpu") - x.to("mps")', "cuda", 'x.to("cpu") - x.to("cuda")'),
        ('f(device="cpu").to("cpu").numpy()', "cuda", 'f(device="cuda").to("cpu").numpy()'),
    ],
)
def test_moving_to_an_accelerator(given, code, device, moved):
    assert on_device(given(HEAD + code), device).source == HEAD + moved


@pytest.mark.parametrize(("code", "names"), [("torch.ones(1)", False), ("x.cuda()", True)])
def test_a_script_with_nothing_to_move_is_kept(given, code, names):
    script = given(HEAD + code)
    assert on_device(script, "cuda") is script
    assert script.names_device == names


def test_a_script_is_moved_again_only_if_the_saved_one_was(given):
    workload = given(HEAD + 'x.to("cuda" if torch.cuda.is_available() else "cpu")')
    moved = on_device(workload, "cpu")
    assert as_saved(workload, moved.source, "cpu") == moved != workload
    assert as_saved(workload, workload.source, "cpu") is workload


def test_what_only_cuda_has_is_refused(given):
    with pytest.raises(InputError, match=r"line 2: `torch.cuda.Stream` can't be moved to cpu"):
        on_device(given(HEAD + "torch.cuda.Stream()"), "cpu")
