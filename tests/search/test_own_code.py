import pytest

from torchbisect.model.result import Raised
from torchbisect.search.tracebacks import own_code


@pytest.mark.parametrize("script", ["repro.py", "src/jinja2.py", "src\\app.py"])
def test_a_package_s_line_with_the_same_number_is_not_the_user_s(script):
    traceback = (
        "Traceback (most recent call last):\n"
        f'  File "{script}", line 1, in <module>\n    import jinja2\n'
        '  File "site-packages/jinja2.py", line 1, in <module>\n    from markupsafe import gone\n'
        "ImportError: cannot import name 'gone'"
    )
    assert own_code(Raised(type="ImportError", message="", traceback=traceback)) == "import jinja2"
