"""What a contact sheet holds and says. `product/test_pages.py` works in one, in a browser."""

import json
import re
import shutil

import numpy as np
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from PIL import Image
from support import write_textures

from mi_dask import GroupSettings, ImageIndex, group
from mi_dask.report import thumbnails
from mi_dask.report.pictures import thumbnail
from mi_dask.retrieval import sheet
from mi_dask.retrieval.sheet import Thumb, check_sheet, write_sheet


def data_of(page):
    return json.loads(re.search(r'id="data">(.*?)</script>', page)[1])


@pytest.fixture
def write(tmp_path):
    def written(strips, total=0):
        path = check_sheet(str(tmp_path / "sheet.html"))
        return write_sheet(path, "Groups", strips, total or len(strips)), path.read_text()

    return written


@pytest.fixture
def thumbs(tmp_path):
    paths = sorted(write_textures(tmp_path / "images", range(20)).rglob("*.png"))
    return [Thumb(path.name, str(path)) for path in paths]


def test_each_file_is_read_once(write, thumbs, monkeypatch):
    read, files = thumbnails.read_picture, []
    monkeypatch.setattr(thumbnails, "read_picture", lambda one: files.append(one) or read(one))
    notes, page = write({"a": thumbs, "b": thumbs[::-1]})
    assert (notes, len(files), page.count("data:image/jpeg")) == ([], 20, 20)


def test_strips_share_the_pictures_and_keep_all_their_names(write, thumbs, monkeypatch):
    monkeypatch.setattr(sheet, "MOST_PICTURES", 14)
    notes, page = write({"a": thumbs[:12], "b": thumbs[12:]})
    assert list(map(int, (data := data_of(page))["pictures"])) == [*range(7), *range(12, 19)]
    assert [data["folder"] + name for name in data["files"]] == [one.path for one in thumbs]
    assert "pictures for 14 of its 20 images" in notes[0]


def test_strips_are_left_out_whole_and_counted(write, thumbs, monkeypatch):
    monkeypatch.setattr(sheet, "MOST_NAMES", 8)
    notes, page = write({str(n): thumbs[n : n + 5] for n in range(0, 20, 5)}, total=9)
    assert [len(entries) for _, entries in data_of(page)["strips"]] == [5, 5]
    assert notes == ["the sheet holds only the first 2 of 9 rows."]


def test_unreadable_pictures_are_counted_and_one_is_named(write, thumbs, tmp_path):
    (tmp_path / "empty.png").touch()
    broken = [Thumb("", str(tmp_path / name)) for name in ("empty.png", "images", "gone.png")]
    (note,), page = write({"a": [*thumbs[:3], *broken[:2]]})
    assert note == (
        f"2 of the sheet's 5 pictures could not be read, such as {broken[0].path}: "
        "the file is empty."
    )
    assert data_of(page)["unreadable"] == {"3": "the file is empty", "4": "Is a directory"}
    (note,), page = write({"a": broken})
    assert re.search(r"^3 of .*gone\.png: it does not exist\. .*--collection FOLDER", note)
    assert note.replace("'", "&#39;") in page
    assert thumbnail("0.5", broken[2].path).caption == "0.5 (no picture: it does not exist)"


def test_a_store_that_fails_is_given_up_and_its_password_stays_out(write, monkeypatch):
    tries = []

    def refuse(_, path):
        tries.append(path)
        raise PermissionError("denied at memory://me:hunter2@store")

    monkeypatch.setattr(MemoryFileSystem, "cat_file", refuse)
    urls = [f"memory://me:hunter2@store/{n}.png?signature=hunter2" for n in range(400)]
    (note,), page = write({urls[0]: [Thumb(url, url, url) for url in urls]})
    assert note.startswith("400 of the sheet's 400 pictures could not be read")
    assert "hunter2" not in page + note
    assert 0 < len(tries) < 400


def test_originals_that_a_browser_would_show_black_are_not_used(write, thumbs, tmp_path):
    assert ".png" in data_of(write({"a": thumbs[:1]})[1])["suffixes"]
    Image.fromarray(np.arange(4096, dtype=np.uint16).reshape(64, 64)).save(tmp_path / "counts.png")
    suffixes = data_of(write({"a": [Thumb("", str(tmp_path / "counts.png"))]})[1])["suffixes"]
    assert (".png" in suffixes, ".jpg" in suffixes) == (False, True)


def test_group_says_what_it_chose_and_shows_typical_images_first(toured, tmp_path):
    run, html = toured.root / "imitate", tmp_path / "sheet.html"
    answer, index = group(GroupSettings(run=run, html=html)), ImageIndex(run)
    data = data_of(html.read_text())
    assert answer.notes == [
        f"chose {len(data['strips'])} groups. For another number, give --groups COUNT."
    ]
    for number, (_, entries) in enumerate(data["strips"], start=1):
        names = [data["files"][entry] for entry in entries]
        assert sorted(names) == sorted(name for name, own in answer.rows if own == number)
        points = index.points_of([index.names.index(name) for name in names])
        assert (np.diff(np.linalg.norm(points - points.mean(axis=0), axis=1)) > -1e-5).all()


def test_group_passes_on_the_sheets_notes(toured, tmp_path):
    moved = shutil.copytree(toured.root / "images/a", tmp_path / "moved/a").parent
    options = {"groups": 2, "collection": moved, "html": tmp_path / "sheet.html"}
    (note,) = group(GroupSettings(run=toured.root / "imitate", **options)).notes
    assert note.startswith(f"{len(toured.names) - 8} of the sheet's {len(toured.names)} pictures")
