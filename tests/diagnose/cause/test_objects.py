"""The cause names the call that changed an object or began to warn, not a later reader."""

import pytest

SKETCH = """
import warnings

class Canvas:
    def __init__(self):
        self.cells = bytearray(4)

    def lit(self):
        return sum(self.cells)

class Image(Canvas):
    def tobytes(self):
        return bytes(self.cells)

class Pen:
    def __init__(self, canvas):
        self.canvas = canvas

    def dot(self):
        self.canvas.cells[0] = 1

    def polygon(self):
        self.canvas.cells[1] = {value}

def parse():
    {warn}
"""


@pytest.fixture(scope="module", autouse=True)
def sketch(publish):
    warnings = "pass", "warnings.warn('legacy', FutureWarning)"
    publish("sketch", *(SKETCH.format(value=n, warn=warn) for n, warn in enumerate(warnings)))


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("Image", "changes `canvas` in one way in 1.0.0 and in another in 2.0.0."),
        ("Canvas", "runs the changed code on line 4, and the difference shows on line 6."),
    ],
)
def test_an_object_that_is_changed_through_another(explain, kind, words):
    lines = [f"canvas = sketch.{kind}()", "pen = sketch.Pen(canvas)", "pen.polygon()", "pen.dot()"]
    found = explain("output", "\n".join([*lines, "print(canvas.lit())"]), "sketch")
    assert (found.line, found.operation.rpartition(".")[2]) == (4, "polygon")
    assert words in found.summary
    assert found.proved and not found.problem


@pytest.mark.parametrize("shown", ["len(caught)", "[str(w.message) for w in caught]"])
def test_a_warning_that_is_recorded_and_printed(explain, shown):
    source = "import warnings\nwith warnings.catch_warnings(record=True) as caught:\n"
    found = explain("output", f"{source}    sketch.parse()\nprint({shown})", "sketch")
    assert (found.line, found.operation) == (4, "sketch.parse")
