"""A file is parsed in pieces, which must tell what its whole syntax tree would."""

import argparse
import ast
import inspect
import tracemalloc

import pytest

from torchbisect.diagnose.cause.definitions import outline
from torchbisect.diagnose.cause.edits import FilePair
from torchbisect.diagnose.cause.file_text import FileText

FILLER = "x = 1\n" * 299
AWKWARD = {
    "a string": f'{FILLER}text = """\n{FILLER * 3}"""\nlast = 2\n',
    "a decorator": f"{FILLER}@first\n@second\ndef f(): pass\n",
    "a bracket": f"{FILLER}table = [\none,\ntwo]\n",
    "an else": f"{FILLER}if x: pass\nelse: pass\ntry: pass\nfinally: pass\n",
    "a continued line": f"{FILLER}y = 1 + \\\nx\n",
    "real code": inspect.getsource(argparse),
}


@pytest.mark.parametrize("text", AWKWARD.values(), ids=AWKWARD)
def test_the_pieces_add_up_to_the_whole_tree(text):
    def dumped(statements):
        return [ast.dump(statement, include_attributes=True) for statement in statements]

    statements = [one for piece in FileText.of(text).pieces() for one in piece.tree.body]
    assert dumped(statements) == dumped(ast.parse(text).body)


def test_an_error_in_a_late_piece_makes_the_file_invalid():
    file = FileText.of(f"{FILLER * 3}def broken(:\n{FILLER}")
    assert not file.is_python
    assert outline(file) is None


def test_a_definition_finds_its_own_node_again():
    middle = "import a, b as c\nclass Outer:\n    class Inner: u = 1; v = 2\n"
    text = FILLER * 2 + middle + FILLER * 2
    members = outline(FileText.of(text)).members
    inner = members["Outer", 0].body.members["Inner", 0].body.members
    assert ast.unparse(members["c", 0].node) == "import b as c"
    assert ast.unparse(inner["v", 0].node) == "v = 2"


def test_comparing_large_files_keeps_no_syntax_trees():
    body = "    total = total + weight[index] * scale(index, 2)\n" * 20
    old = "".join(f"def f{number}():\n{body}" for number in range(300))
    new = old.replace("def f250():\n", "def f250():\n    return\n")
    tracemalloc.start()
    try:
        ast.parse(old)
        one_tree = tracemalloc.get_traced_memory()[1]
        tracemalloc.reset_peak()
        edits = FilePair("a.py", "a.py", FileText.of(old), FileText.of(new)).definitions
        assert tracemalloc.get_traced_memory()[1] < one_tree / 3
    finally:
        tracemalloc.stop()
    assert [edit.name for edit in edits] == ["f250"]


def test_a_whole_file_uses_the_names_in_its_code_and_not_those_in_its_prose():
    source = """if mark == "#": helper()  # commented
QUOTES = '\"\"\"'
import needed
def f():
    \"\"\"Isn't documented.\"\"\"
"""
    uses = FilePair("a.py", "a.py", None, FileText.of(source)).whole.uses
    assert {"helper", "needed"} <= uses
    assert not {"commented", "documented"} & uses
