"""Text that was only traced is quoted if the repro's source or output has it."""

import pytest

from torchbisect.model import blobs
from torchbisect.model.records import Output, Run
from torchbisect.model.study_messages import Summary
from torchbisect.system.disclosure import Disclosure


@pytest.fixture
def disclosure():
    printed, nothing = blobs.put([b"beyond the excerpt\n"]), blobs.put([])
    output = Output(printed, nothing, nothing, nothing)
    run = Run(status="ok", stdout="it's printed", warnings=["UserWarning: shown"], output=output)
    return Disclosure([run], "pad(mode='circular', end='a\\tb')")


@pytest.mark.parametrize(
    "text",
    ["'circular'", "' circular '", "'a\\tb'", '"it\'s printed"', "b'the excerpt'", "''", "[1, 2]"],
)
def test_what_the_source_or_the_output_has_is_quoted(disclosure, text):
    assert disclosure.value(text) == text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("'Ada Lovelace'", "<str of 12 characters>"),
        ("['circular', b'\\x00Ada', 3]", "['circular', <bytes of 4 bytes>, 3]"),
        ('"O\'Hara"', "<str of 6 characters>"),
        ("'Ada Love… #1f3a", "<str of over 8 characters>"),
    ],
)
def test_other_text_is_described(disclosure, text, shown):
    assert disclosure.value(text) == shown


def test_a_message_that_was_caught_is_described(disclosure):
    assert disclosure.message("KeyError: 'Ada'") == "KeyError: <message of 5 characters>"
    assert disclosure.message("UserWarning: shown") == "UserWarning: shown"
    assert disclosure.message("UserWarning: shown\nto Ada") == "UserWarning: shown"


def test_keys_are_described_too(disclosure):
    items = {"'Ada'": Summary("plain", "'Bob'"), "'Eve'": Summary("plain", "1")}
    shown = disclosure.summary(Summary("dict", items=items, size=2))
    assert len(shown.items) == 2
    assert not any(name in repr(shown) for name in ("Ada", "Bob", "Eve"))
