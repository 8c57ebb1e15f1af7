"""The line of the user's own code, beneath a framework that calls it."""

import pytest

FILES = {
    "shop/__init__.py": "",
    "shop/stock.py": """
        import torch

        def load():
            rows = [5]
            torch.old_fashioned(torch.fill)(rows)
            return rows

        def share(rows):
            return 10 // (1 - rows[0])
        """,
    "shop/main.py": """
        from . import stock

        def main():
            print(stock.share(stock.load()))

        main()
        """,
    "shop/exiting.py": """
        import torch
        from . import stock

        def main():
            rows = stock.load()
            print(stock.share(rows))
            print("done")

        torch.as_click_does(main)
        """,
    "test_stock.py": """
        import unittest
        from shop import stock

        class Test(unittest.TestCase):
            def test_share(self):
                self.assertEqual(stock.share(stock.load()), 10)
        """,
    "check_stock.py": """
        import pytest
        from shop import stock

        @pytest.fixture
        def rows():
            return stock.load()

        def test_other():
            assert stock.share([0]) == 10

        def test_rows(rows):
            assert sum(rows) == 0
        """,
}


@pytest.mark.parametrize(
    "command",
    ["python -m shop.main", "python -m unittest", "pytest test_stock.py", "pytest check_stock.py"],
)
def test_the_line_where_the_sides_part_is_named_and_not_the_one_that_fails(explain, command):
    found = explain.command("exception", command, FILES)
    assert (found.file, found.line) == ("shop/stock.py", 5)
    assert found.code == "torch.old_fashioned(torch.fill)(rows)"
    assert found.warning == "2.0.0: FutureWarning: on its way out"
    assert [suspect.function for suspect in found.suspects] == ["fill"]


def test_with_no_proof_a_frameworks_own_exit_is_not_where_the_sides_part(explain):
    found = explain.command("exception", "python -m shop.exiting", FILES, flaky=True)
    assert (found.file, found.line) == ("shop/stock.py", 5)


def test_a_missing_name_in_a_module_of_the_project(explain):
    files = {"shop/__init__.py": "", "shop/new.py": "import torch\n\nprint(torch.novel())"}
    found = explain.command("missing-api", "python -m shop.new", files)
    assert (found.file, found.line, found.code) == ("shop/new.py", 3, "print(torch.novel())")
