from support.waiting import eventually
from torchbisect.cli import progress


def test_a_pipe_is_told_what_is_under_way_after_a_silence(monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0.05)
    with progress.display() as display, display.during("torch 1.4.0: installing"):
        assert eventually(lambda: "s] torch 1.4.0: installing\n" in capsys.readouterr().err)
