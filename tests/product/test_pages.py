"""Every kind of page, in a real browser."""

import shutil

import pytest
from untidy import MARKUP

from mi_dask import read_report
from mi_dask.report.tables import score_table

pytestmark = pytest.mark.browser

REPORTS = ["sr", "features", "imitate", "evaluate", "rank", "graph"]
PICTURED = {"sr", "imitate", "evaluate", "rank", "search.html", "group.html"}


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.mark.parametrize("width", [1200, 400])
@pytest.mark.parametrize("name", [*REPORTS, "search.html", "group.html"])
def test_it_shows_its_results_offline_and_names_stay_text(browser, toured, name, width, tmp_path):
    original = toured.root / name / "report.html" if name in REPORTS else toured.root / name
    alone = shutil.copy(original, tmp_path / "page.html")
    page, events = browser.new_page(offline=True, viewport={"width": width, "height": 800}), []
    for kind in ("console", "pageerror", "dialog", "request"):
        page.on(kind, lambda event: events.append(getattr(event, "url", event)))
    page.goto(alone.as_uri())

    assert [event for event in events if not str(event).startswith("data:")] == [alone.as_uri()]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    drawn = page.evaluate("[...document.images].map(image => image.naturalWidth > 0)")
    assert all(drawn)
    assert bool(drawn) == (name in PICTURED)
    if name in ("rank", "search.html", "group.html"):
        assert MARKUP in page.inner_text("body")
    if name in REPORTS:
        cells = page.locator("table").first.locator("td").all_inner_texts()
        expected = score_table(read_report(toured.root / name).results).rows
        assert cells == [cell for row in expected for cell in row]
