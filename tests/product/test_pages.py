"""Every kind of page, in a real browser."""

import os
import shutil

import pytest
from PIL import Image
from untidy import MARKUP

from mi_dask import read_report
from mi_dask.inputs.listing import list_images
from mi_dask.report.tables import score_table
from mi_dask.retrieval import sheet
from mi_dask.retrieval.sheet import Thumb, check_sheet, write_sheet

pytestmark = pytest.mark.browser

REPORTS = ["sr", "features", "imitate", "evaluate", "rank", "graph"]
PICTURED = {"sr", "imitate", "evaluate", "rank", "search.html", "group.html"}
ODD = [
    "<script>alert(1)<!--.png",
    "\"a\" 'b' &amp; #1?%41.png",
    " back\\slash .png",
    "caf\u00e9 \U0001f408.png",
]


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
    assert bool(page.locator("script").count()) == (name not in REPORTS)
    if name in REPORTS:
        cells = page.locator("table").first.locator("td").all_inner_texts()
        expected = score_table(read_report(toured.root / name).results).rows
        assert cells == [cell for row in expected for cell in row]


def thumbs_of(folder, names):
    for name in names:
        Image.new("RGB", (800, 600), "teal").save(folder / name)
    return [Thumb(name, str(folder / name)) for name in names]


@pytest.fixture
def open_sheet(browser, tmp_path):
    """Opens a sheet of some strips, in which no script may fail and nothing may use the network."""
    page, faults = browser.new_page(offline=True, viewport={"width": 1000, "height": 700}), []
    page.set_default_timeout(10_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
    page.on("request", lambda one: one.url.startswith(("data:", "file:///")) or faults.append(one))

    def opened(strips):
        write_sheet(check_sheet(str(tmp_path / "sheet.html")), "Groups", strips, len(strips))
        page.goto((tmp_path / "sheet.html").as_uri())
        return page

    yield opened
    page.close()
    assert not faults


def saved(page, folder):
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(folder / "lists/ticked.txt")
    return folder / "lists/ticked.txt"


def test_a_saved_list_reads_back_as_the_ticked_images(open_sheet, tmp_path):
    odd, plain = thumbs_of(tmp_path, ODD), thumbs_of(tmp_path, [f"{n}.png" for n in range(6)])
    plain[5] = plain[5]._replace(ticked=True)
    page = open_sheet({"</script><script>alert(1)</script>": odd, "plain": [*plain, odd[0]]})
    assert page.locator("figcaption").all_text_contents()[:4] == ODD
    assert page.inner_text("#count") == "1 ticked"

    page.get_by_label("Tick all 4").check()
    boxes = page.locator("section").last.locator("figure input")
    assert boxes.last.is_checked()  # the same file as in the first strip
    boxes.nth(1).click()
    boxes.nth(3).click(modifiers=["Shift"])
    assert page.inner_text("#count") == "8 ticked"
    listed = list_images(str(saved(page, tmp_path))).files
    assert [str(file) for file in listed] == [one.path for one in (*odd, *plain[1:4], plain[5])]

    page.click("#clear")
    assert not page.locator(":checked").count()
    assert page.is_disabled("#save")


def test_names_that_are_no_lines_of_text_are_saved_honestly(open_sheet, tmp_path):
    thumbs = thumbs_of(tmp_path, [os.fsdecode(b"\xff.png"), "two\nlines.png"])
    page = open_sheet({"odd": thumbs})
    page.get_by_label(r"Enlarge \xff.png").click()
    page.get_by_text("the original file").wait_for()
    page.keyboard.press("Escape")
    page.get_by_label("Tick all 2").check()
    lines = saved(page, tmp_path).read_bytes().splitlines()
    assert lines == [os.fsencode(thumbs[0].path), f"# {tmp_path}/two%0Alines.png".encode()]
    assert "line break" in page.inner_text("#unlisted")


def test_keys_alone_move_enlarge_and_tick(open_sheet, tmp_path):
    thumbs = thumbs_of(tmp_path, ["a.png", "b.png", "c.png"])
    page = open_sheet({"first": thumbs[:2], "empty": [], "second": thumbs[2:]})
    for key in ("Tab", "Tab", "Space", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    assert page.inner_text("#position") == "2 of 2 · first"
    for key in ("ArrowRight", "ArrowRight", "Space", "Escape"):
        page.keyboard.press(key)
    page.locator("input:focus[aria-label='c.png']").wait_for()
    assert page.is_hidden("dialog")
    assert saved(page, tmp_path).read_text().split() == [thumbs[0].path, thumbs[2].path]


def test_the_original_is_shown_while_it_is_there(open_sheet, tmp_path):
    page = open_sheet({"all": thumbs_of(tmp_path, ["gone.png", ODD[1]])})
    (tmp_path / "gone.png").unlink()
    with page.expect_event("requestfailed"):
        page.locator("figure button").first.click()
    assert page.locator("#large img").evaluate("image => image.naturalWidth") == 512
    assert "small copy" in page.inner_text("#origin")
    page.click("#next")
    page.get_by_text("the original file, 800").wait_for()
    assert page.locator("#large img").evaluate("image => image.naturalWidth") == 800


def test_a_group_opens_whole_beyond_its_embedded_pictures(open_sheet, tmp_path, monkeypatch):
    monkeypatch.setattr(sheet, "MOST_PICTURES", 2)
    absent = [Thumb(str(n), f"{tmp_path}/{n}.tif") for n in range(1098)]
    page = open_sheet(
        {"all": thumbs_of(tmp_path, ["a.png"]) + absent + thumbs_of(tmp_path, ["z.png"])}
    )
    assert "pictures for 2 of its 1,100 images" in page.inner_text("body")
    assert "--collection FOLDER" in page.inner_text("body")
    blanks = page.locator(".blank").all_inner_texts()
    assert blanks == ["Cannot be read: it does not exist", *["No picture in this page"] * 22]
    page.get_by_label("Tick all 1,100").check()
    assert len(saved(page, tmp_path).read_text().splitlines()) == 1100

    page.get_by_text("Show all 1,100").click()
    for shown in (480, 960):
        page.locator("figure").nth(shown - 1).scroll_into_view_if_needed()
    page.get_by_label("Enlarge z.png").scroll_into_view_if_needed()
    page.locator("figure img").last.evaluate("image => image.decode()")
    assert page.locator("figure img").last.evaluate("image => image.naturalWidth") == 800
    assert page.locator("figure :checked").count() == 1100
    page.get_by_text("Show fewer").click()
    assert page.locator("figure").count() == 24


def test_further_strips_appear_on_scrolling(open_sheet):
    page = open_sheet({f"query {n}": [Thumb("0.5", None, f"row {n}")] for n in range(70)})
    assert page.locator("section").count() == 50
    page.locator("section").last.scroll_into_view_if_needed()
    assert page.locator("figcaption").nth(69).inner_text() == "row 69\n0.5"


def test_no_other_script_runs(open_sheet):
    page = open_sheet({})
    page.evaluate("""document.body.append(Object.assign(
        document.createElement("script"), {textContent: "document.title = 'ran'"}))""")
    assert page.title() == "mi-dask groups"
