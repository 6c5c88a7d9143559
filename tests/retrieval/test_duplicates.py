"""The command `duplicates`, from an index of files to its table."""

import csv
import io
import shutil
from collections import defaultdict
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image, ImageOps
from support import computed, manifold, scene

import mi_dask
from mi_dask import DuplicatesSettings, ImitateSettings, InputError
from mi_dask.cli.main import main

CLONES = [f"clone-{number}.png" for number in range(8)]


def picture(seed):
    return ImageOps.colorize(Image.fromarray(scene(seed, (160, 120))), "navy", "yellow")


def index(client, images, out, **options):
    options = {"target": "phog", "source": "lbp", "method": "mi"} | options
    return mi_dask.imitate(ImitateSettings(images=images, out=out, **options), client).folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def groups_in(answer):
    groups = defaultdict(list)
    for group, image, keep, *_ in answer.rows:
        assert (keep == "yes") == (not groups[group])
        groups[group].append(image)
    return list(groups.values())


@pytest.fixture(scope="module")
def photos(client, tmp_path_factory):
    root = tmp_path_factory.mktemp("duplicates")
    (folder := root / "photos").mkdir()
    for seed in range(10):
        picture(seed).save(folder / f"{seed}.png")
    picture(0).reduce(2).save(folder / "0-small.jpg")
    picture(0).convert("L").save(folder / "0-grey.png")
    ImageOps.mirror(picture(1).crop((50, 0, 150, 120))).save(folder / "1-crop.png")
    for name in CLONES:
        picture(20).save(folder / name)
    picture(20).reduce(2).save(folder / "clone-small.png")
    plain = {"white": (40, "white"), "white-too": (40, "white"), "black": (40, "black")}
    for name, (side, colour) in (plain | {"dot": (1, "red"), "other-dot": (1, "blue")}).items():
        Image.new("RGB", (side, side), colour).save(folder / f"{name}.png")
    return SimpleNamespace(root=root, folder=folder, run=index(client, folder, root / "index"))


@pytest.fixture
def find(photos, client, tmp_path):
    def run(**options):
        options = {"run": photos.run, "out": tmp_path / "out"} | options
        return mi_dask.duplicates(DuplicatesSettings(**options), client)

    return run


def test_it_groups_the_copies_and_changes_neither_images_nor_index(photos, find, tmp_path):
    before = contents(photos.root)
    answer = find(neighbors=3, html=tmp_path / "copies.html")
    assert answer.header == ("group", "image", "keep", "width", "height", "bytes", "path")
    assert groups_in(answer) == [
        [*CLONES, "clone-small.png"],
        ["0.png", "0-grey.png", "0-small.jpg"],
        ["1.png", "1-crop.png"],
        ["white-too.png", "white.png"],
    ]
    small = photos.folder / "0-small.jpg"
    assert (2, small.name, "no", 80, 60, small.stat().st_size, str(small)) in answer.rows
    assert "1-crop.png" in (tmp_path / "copies.html").read_text()
    assert contents(photos.root) == before

    assert find(neighbors=3).rows == answer.rows
    assert not computed(mi_dask.read_report(tmp_path / "out"))


def test_against_lists_only_groups_of_both_sets(photos, find, tmp_path):
    (other := tmp_path / "other").mkdir()
    picture(3).rotate(90, expand=True).resize((90, 120)).save(other / "3.png")
    shutil.copy(photos.folder / "4.png", other / "same.png")
    (other / "link.png").symlink_to(photos.folder / "5.png")
    for name in ("new.png", "new-too.png"):
        picture(30).save(other / name)
    (other / "broken.png").write_bytes(b"not an image")
    answer = find(against=other)
    assert [(row[0], row[1], row[2], row[-1]) for row in answer.rows] == [
        (1, "3.png", "yes", "run"),
        (1, str(other / "3.png"), "no", "against"),
        (2, "4.png", "yes", "run"),
        (2, str(other / "same.png"), "no", "against"),
        (3, "5.png", "yes", "both"),
    ]
    assert list(answer.skipped) == [str(other / "broken.png")]
    assert groups_in(find(against=photos.folder / "1-crop.png")) == [["1.png", "1-crop.png"]]


def test_a_moved_collection_is_finished_without_its_lost_files(photos, client, tmp_path):
    moved = shutil.copytree(photos.folder, tmp_path / "moved")
    (moved / "0.png").unlink()
    (moved / "1.png").write_bytes(b"overwritten")
    words = ["duplicates", photos.run, f"--collection={moved}", f"--out={tmp_path / 'out'}"]
    result = CliRunner().invoke(main, [*words, f"--scheduler={client.scheduler.address}"])
    assert result.exit_code == 1
    assert f"skipped {moved / '0.png'}: it does not exist" in result.stderr
    assert f"skipped {moved / '1.png'}" in result.stderr
    rows = list(csv.DictReader(io.StringIO(result.stdout)))
    assert [row["image"] for row in rows if row["image"][0].isdigit()] == [
        "0-grey.png",
        "0-small.jpg",
    ]
    assert (tmp_path / "out" / "duplicates.csv").read_text() == result.stdout


@pytest.mark.parametrize(("seeds", "groups"), [((0, 0), [["a.png", "b.png"]]), ((0, 1), [])])
def test_two_images_are_enough(client, find, tmp_path, seeds, groups):
    (folder := tmp_path / "two").mkdir()
    for name, seed in zip("ab", seeds, strict=True):
        picture(seed).save(folder / f"{name}.png")
    run = index(client, folder, tmp_path / "index")
    assert groups_in(find(run=run)) == groups
    folder.rename(tmp_path / "elsewhere")
    with pytest.raises(InputError, match=r"are gone.*--collection"):
        find(run=run)


@pytest.mark.parametrize("place", ["", "/model", "/stages/copies"])
def test_the_index_is_refused_as_the_folder(photos, find, place):
    with pytest.raises(InputError, match="belongs to the index"):
        find(out=photos.run + place)


def test_an_index_of_arrays_is_refused(photos, client, find, tmp_path):
    np.save(rows := tmp_path / "rows.npy", manifold(len(list(photos.folder.iterdir()))))
    arrays = {"target": str(rows), "source": str(rows)}
    with pytest.raises(InputError, match="made from arrays alone"):
        find(run=index(client, None, tmp_path / "alone", **arrays))
    (listed := tmp_path / "list.txt").write_text("\n".join(map(str, photos.folder.iterdir())))
    with pytest.raises(InputError, match="cannot be computed for --against"):
        find(run=index(client, listed, tmp_path / "named", **arrays), against=photos.folder)
