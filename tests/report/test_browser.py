import shutil

import pytest

from report.examples import ALL, BATCH, CHANGED, HOSTILE, RANGE, filled
from torchbisect.report import to_html, to_overview

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "These tests need Chromium on PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page from disk, and checks afterwards that it asked for nothing else."""
    path = tmp_path / "report.html"
    page = browser.new_page(offline=True)
    events = []
    page.on("request", lambda request: events.append(request.url))
    page.on("console", lambda message: events.append(message.text))
    page.on("dialog", lambda dialog: (events.append("dialog"), dialog.dismiss()))

    def show(html, width=1280):
        path.write_text(html, "utf-8")
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(path.as_uri())
        return page

    yield show
    page.close()
    assert set(events) == {path.as_uri()}


def test_no_page_is_wider_than_a_phone(show):
    pages = {name: to_html(result) for name, result in ALL.items()}
    pages |= {"overview": to_overview(BATCH), "long": to_html(filled(ALL["time"], "x" * 300))}
    pages["long cause"] = to_html(filled(CHANGED, "x" * 300))
    for name, html in pages.items():
        page = show(html, width=360)
        page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, name


@pytest.mark.parametrize("name", ["changed", "nightly", "range"])
def test_the_first_screen_has_the_answer_the_strip_both_sides_and_the_cause(show, name):
    page = show(to_html(ALL[name]))
    assert page.inner_text("h1") == ALL[name].summary
    assert page.locator(".strip .chip").count() == len(ALL[name].releases)
    for selector in ("h1", ".strip", ".sides", ".cause"):
        box = page.locator(selector).bounding_box()
        assert box["y"] + box["height"] <= 800, selector
    before, after = (
        cell.bounding_box() for cell in page.locator(".sides tr:nth-child(2) code").all()
    )
    assert before["y"] == after["y"] and before["x"] < after["x"]


def test_states_differ_by_more_than_colour(show):
    look = """e => { const s = getComputedStyle(e);
        return [s.backgroundColor == 'rgba(0, 0, 0, 0)', s.backgroundImage == 'none',
                s.borderStyle].join() }"""
    page = show(to_html(RANGE))
    states = ("run", "inferred", "skipped")
    looks = {page.locator(f".strip .{state}").first.evaluate(look) for state in states}
    assert "".join(page.locator(".strip .chip").all_inner_texts()) == "AAA××BBB"
    looks.add(show(to_html(ALL["unchanged"])).locator(".strip .unknown").first.evaluate(look))
    assert len(looks) == 4


def test_the_page_follows_the_colour_scheme(show):
    page = show(to_html(CHANGED))
    colours = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(colours) == 2


def test_injected_markup_stays_text(show):
    page = show(to_html(filled(CHANGED, HOSTILE)))
    assert page.locator("script, img").count() == 0
    for selector in ("h1", ".cause", ".diff", "#script", "#runs"):
        assert "<script>alert(1)</script>" in page.inner_text(selector)
