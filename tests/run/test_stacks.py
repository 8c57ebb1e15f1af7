"""Which lines of a traceback are its frames."""

from torchbisect.model.stacks import all_frames, last_frame

COMPILED = """Traceback (most recent call last):
  File "repro.py", line 9, in <module>
    torch.compile(fn, fullgraph=True)(x)
  File "site-packages/torch/_dynamo/exc.py", line 190, in unimplemented
    raise Unsupported(msg)
torch._dynamo.exc.Unsupported: call_function 'foo' in skip_files

from user code:
   File "repro.py", line 5, in fn
    return foo(x)
"""
GROUP = """  + Exception Group Traceback (most recent call last):
  |   File "repro.py", line 2, in <module>
  | ExceptionGroup: both (1 sub-exception)
  +-+---------------- 1 ----------------
    | Traceback (most recent call last):
    |   File "site-packages/pkg/a.py", line 7, in f
    | ValueError: no
"""
COLLECTED = """test_a.py:3: in <module>
    import pkg
E     File "site-packages/pkg/a.py", line 3
E   SyntaxError: '(' was never closed
"""


def test_a_frame_that_a_message_quotes_is_not_part_of_the_stack():
    assert [frame.line for frame in all_frames(COMPILED)] == [9, 190]
    assert "skip_files" in last_frame(COMPILED)[1]


def test_frames_behind_the_marks_of_a_group_or_of_pytest_are_read():
    assert [frame.file for frame in all_frames(GROUP)] == ["repro.py", "pkg/a.py"]
    assert last_frame(COLLECTED) == ("", "E   SyntaxError: '(' was never closed\n")
