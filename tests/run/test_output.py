"""All of both streams is kept, and what the workload did not write itself is kept apart."""

from torchbisect.model import output


def lines(run, stream):
    return list(output.blob_lines(getattr(run.output, stream)))


def test_the_middle_of_a_long_output_is_kept(run):
    ran = run("for step in range(50_000): print('step', step)")
    assert "step 25000\n" not in ran.stdout
    assert lines(ran, "stdout") == [f"step {step}" for step in range(50_000)]
    assert not ran.cut


def test_paths_are_shortened_before_the_excerpt_is_cut(bench):
    source = "import torch\nfor step in range(3000): print(step, torch.__file__)"
    ran = bench.run("2.0.0", source)
    whole = "".join(f"{line}\n" for line in lines(ran, "stdout"))
    head, _, tail = ran.stdout.partition("[... ")
    assert whole.startswith("0 site-packages") and whole.startswith(head)
    assert len(head) > 23_900 and int(tail.split()[0]) < len(whole)


def test_a_path_that_arrives_in_two_pieces_is_shortened():
    shorten = output.Shortener({"/cache/env": "<venv>"})
    pieces = [b"in /cac", b"he/env/lib\r", b"\nand /cache", b"/env"]
    assert b"".join(shorten.all(pieces)) == b"in <venv>/lib\nand <venv>"


def test_output_past_the_limit_is_said_to_be_cut(run, monkeypatch):
    monkeypatch.setattr(output, "MOST_BYTES", 1000)
    assert run("print('x' * 2000)").cut == ["stdout"]


def test_warnings_imports_and_the_traceback_are_chatter(bench, run):
    (bench.folder / "sibling.py").write_text("import os\nos.write(2, b'mine, on import\\n')")
    ran = run("""
        import logging, warnings, torch, sibling
        logging.basicConfig(format="%(name)s | %(message)s")
        warnings.warn("careful")
        logging.getLogger("train").error("accuracy 0.9")
        exec(compile("logging.error('a package logs')", torch.__file__, "exec"))
        raise ValueError("the end")
    """)
    assert lines(ran, "stderr") == ["mine, on import", "train | accuracy 0.9"]
    for text in ("on import", "careful", "a package logs", "ValueError: the end"):
        assert text in "\n".join(lines(ran, "chatter")) and text in ran.stderr
    assert "\x1e" not in ran.stderr


def test_a_long_last_expression_is_kept_whole(run):
    ran = run("[str(n) for n in range(5000)]")
    assert ran.value.endswith("…") and lines(ran, "value")[0].endswith("'4999']")
