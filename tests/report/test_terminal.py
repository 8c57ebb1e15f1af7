from dataclasses import replace

import pytest

from report.examples import ADVISED, ALL, DEPS, HOSTILE, SUPPORT, UNCHANGED, filled
from torchbisect.cli.terminal import show_result, show_table


@pytest.fixture
def shown(capsys):
    def shown(result):
        show_result(result, [])
        return capsys.readouterr().out

    return shown


def test_a_change_has_its_grounds_then_what_to_do_then_the_commands(shown):
    assert shown(ADVISED).splitlines() == [
        ADVISED.summary,
        "",
        "1.4.0 → 1.5.0",
        "  Cause: _pad_circular is given twice the padding, and returns 34×34 instead of 30×30.",
        "  Line 6: out = net(torch.zeros(1, 10, 26, 26))",
        "  Suspect: Conv2d._conv_forward in torch/nn/modules/conv.py",
        "  Both sides gave the same result twice.",
        "  Both ran on Python 3.8.18.",
        "  Tensor: out (last tensor assigned)",
        "",
        "  Likely commit, ranked and not proved:",
        "  - 4ff3872a20 Pad both sides alike by Ada (PR 31784)",
        "      It has `circular` in its title.",
        "",
        "  A small repro:",
        "    import torch",
        "    print(torch.nn.Conv2d(1, 1, 5)(torch.ones(1, 9, 9)).shape)",
        "",
        "  What to do now:",
        "  - To keep the old behaviour, pin `torch<1.5`.",
        "  - It was announced: 1.4.0 warns on line 6 of repro.py.",
        "      FutureWarning: the padding will double",
        "Note: 1.5.1 was not run.",
        "",
        "Run every release:",
        "  torchbisect repro.py --all",
    ]


def test_an_upgrade_starts_with_its_culprits_and_ends_with_the_remedy(shown):
    text = shown(DEPS)
    assert text.splitlines()[2:4] == [
        "Culprit  Old    New    With it",
        "torch    1.4.0  1.6.0  moves torchvision too, which is harmless",
    ]
    assert text.endswith("To get going:\n  pip install 'torch<1.5'\n")
    assert "old + torch" not in text


def test_releases_with_the_same_failures_share_a_column(shown):
    assert "The whole run  passes  fails\n" in shown(SUPPORT)


def test_without_a_change_both_ends_are_listed(shown):
    assert shown(replace(UNCHANGED, notes=[], commands=[])).splitlines()[1:] == [
        "  1.5.0 on cpu: shape [1, 10, 30, 30]",
        "  1.13.1 on cpu: shape [1, 10, 30, 30]",
    ]


def test_a_table_aligns_wide_characters_and_keeps_each_row_whole(capsys):
    long = "a word " * 60 + "[bold]:smile:"
    show_table(["Test", "Result"], [["测试卷积", long], ["pad", ""]])
    assert capsys.readouterr().out.splitlines() == ["Test      Result", f"测试卷积  {long}", "pad"]


@pytest.mark.parametrize("name", ALL)
def test_no_control_character_reaches_the_terminal(shown, name):
    text = shown(filled(ALL[name], HOSTILE))
    assert "\\x07" in text
    assert not set("\x00\x1b\x07\u202e\r") & set(text)
