"""Comparing two versions of a file, definition by definition."""

import ast
import gc

from torchbisect.diagnose.cause.definitions import outline
from torchbisect.diagnose.cause.edits import FilePair


def test_a_file_that_is_not_python_is_swapped_whole():
    file = FilePair("a.py", "a.py", "x = 1", "def broken(:")
    assert outline(file.donor_text) is None
    assert file.definitions == [file.whole]


def test_an_empty_file_is_not_a_missing_one():
    assert [edit.name for edit in FilePair("a.py", "a.py", "", "x = 1").definitions] == ["x"]


def test_each_name_of_a_line_is_a_definition():
    members = outline("import a, b as c\nclass Outer:\n    class Inner: u = 1; v = 2\n").members
    inner = members["Outer", 0].body.members["Inner", 0].body.members
    assert ast.unparse(members["c", 0].node) == "import b as c"
    assert ast.unparse(inner["v", 0].node) == "v = 2"


def test_only_the_syntax_of_changed_definitions_is_kept():
    old = "".join(f"def kept_{number}():\n    return 1\n" for number in range(20))
    file = FilePair("a.py", "a.py", old, old.replace("kept_7():", "kept_7(x):"))
    assert [edit.name for edit in file.definitions] == ["kept_7"]
    outline.cache_clear()
    gc.collect()
    alive = {node.name for node in gc.get_objects() if type(node) is ast.FunctionDef}
    assert {name for name in alive if name.startswith("kept_")} == {"kept_7"}


def test_a_whole_file_uses_the_names_in_its_code_and_not_those_in_its_prose():
    source = """if mark == "#": helper()  # commented
QUOTES = '\"\"\"'
import needed
def f():
    \"\"\"Isn't documented.\"\"\"
"""
    uses = FilePair("a.py", "a.py", None, source).whole.uses
    assert {"helper", "needed"} <= uses
    assert not {"commented", "documented"} & uses
