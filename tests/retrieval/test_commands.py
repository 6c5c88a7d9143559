import shutil
import subprocess
import sys

import numpy as np
import pytest
import zarr
from distributed import Client
from PIL import Image
from scipy.spatial.distance import cdist
from support import computed, manifold, two_views, write_textures

import mi_dask
from mi_dask import InputError
from mi_dask.inputs.listing import ImageFile
from mi_dask.retrieval import indexing
from mi_dask.retrieval.methods.scores import purity

CHEAP = {"target": "lbp,colour", "source": "gist"}


def imitate(client, **options):
    return mi_dask.imitate(mi_dask.ImitateSettings(**options), client)


def search(run, *images, **options):
    return mi_dask.search(mi_dask.SearchSettings(run=run, images=images, **options))


def group(run, groups, **options):
    return mi_dask.group(mi_dask.GroupSettings(run=run, groups=groups, **options))


@pytest.fixture(scope="module")
def indexed(client, tmp_path_factory):
    root = tmp_path_factory.mktemp("collection")
    images = write_textures(root / "images", range(90))
    shutil.copy(images / "kind0/000.png", images / "kind0/=<b>copy.png")
    return (
        images,
        root / "run",
        imitate(client, images=images, out=root / "run", sample=60, **CHEAP),
    )


@pytest.fixture
def arrays(tmp_path):
    target, source, labels = two_views(500)
    np.save(tmp_path / "cheap.npy", target)
    np.savez(tmp_path / "dear.npz", source)
    (tmp_path / "labels.csv").write_text(
        "image,label\n" + "".join(f"{499 - n},{c}\n" for n, c in enumerate(labels))
    )
    return {"target": str(tmp_path / "cheap.npy"), "source": str(tmp_path / "dear.npz")}


def test_the_metric_keeps_more_neighbours_than_the_target(indexed):
    report = indexed[2]
    assert report.value("images", "mi", "kept") > report.value("images", "target", "kept") + 0.05
    assert report.value("images", "source", "seconds") > 0
    assert (report.details["sample"], report.details["extracted"]) == (60, 91)


def test_new_images_find_their_kind_from_a_copied_model(indexed, tmp_path):
    model = shutil.copytree(indexed[1] / "model", tmp_path / "model")
    queries = write_textures(tmp_path / "queries", range(100, 106))
    (queries / "broken.png").touch()
    answer = search(model, queries, top=5)
    assert len(answer.rows) == 30
    assert all(query[:5] == image[:5] for query, _, image, _ in answer.rows)
    assert list(answer.skipped) == [str(queries / "broken.png")]


@pytest.mark.parametrize("name", ["kind0/000.png", "kind0/=<b>copy.png"])
@pytest.mark.parametrize(("top", "count"), [(1, 1), (500, 91), ("5M", 91)])
def test_an_image_finds_itself_first_even_among_copies(indexed, name, top, count):
    rows = search(indexed[1], indexed[0] / name, top=top).rows
    assert rows[0][1:] == (1, name, 0)
    assert len({row[2] for row in rows}) == len(rows) == count
    assert [row[3] for row in rows] == sorted(row[3] for row in rows)


def test_groups_are_the_kinds_and_sheets_keep_names_as_text(indexed, tmp_path):
    rows = group(indexed[1], 3, html=tmp_path / "sheet.html").rows
    assert purity([number for _, number in rows], [name[:5] for name, _ in rows]) == 1
    search(indexed[1], indexed[0] / "kind0/000.png", html=tmp_path / "sheet.html")
    page = (tmp_path / "sheet.html").read_text()
    assert page.count("data:image/jpeg") == 10  # the query's is shared with its first result
    assert (r"\u003cb\u003ecopy" in page, "<b>" in page) == (True, False)
    with pytest.raises(InputError, match="not a contact sheet"):
        group(indexed[1], 3, html=indexed[1] / "report.html")
    with pytest.raises(InputError, match="92 groups of 91 images"):
        group(indexed[1], 92)


def test_searching_loads_neither_torch_nor_dask(indexed):
    code = (
        "import sys, mi_dask as m; m.search(m.SearchSettings(run=sys.argv[1], images=sys.argv[2]));"
        "sys.exit(bool({'torch', 'distributed'} & set(sys.modules)))"
    )
    subprocess.run(
        [sys.executable, "-c", code, indexed[1], indexed[0] / "kind1/001.png"], check=True
    )


def test_only_new_and_changed_images_are_extracted_again(client, tmp_path):
    images = write_textures(tmp_path / "images", range(12))
    options = {"images": images, "out": tmp_path / "run", "sample": 8, **CHEAP}
    assert "too few to judge" in imitate(client, **options).notes[0]
    assert computed(imitate(client, **options)) == []

    write_textures(images, range(12, 17))
    Image.new("L", (9, 9)).save(images / "kind0/000.png")
    (images / "kind1/broken.jpg").write_text("no image")
    report = imitate(client, **options)
    assert (
        report.details["extracted"],
        report.details["index"]["images"],
        len(report.skipped),
    ) == (6, 17, 1)


def test_a_features_run_is_joined_by_image(client, indexed, tmp_path):
    names = sorted(path.relative_to(indexed[0]).as_posix() for path in indexed[0].rglob("*.png"))
    (tmp_path / "list.txt").write_text("\n".join(str(indexed[0] / name) for name in names[::-1]))
    settings = mi_dask.FeaturesSettings(
        images=tmp_path / "list.txt", features="lbp,colour,gist", out=tmp_path / "f"
    )
    mi_dask.extract_features(settings, client)
    stored = zarr.open_group(tmp_path / "f/features.zarr", mode="r")
    assert (stored["image"][:].tolist(), stored["lbp"].shape) == (names[::-1], (91, 59))

    sides = {"target": f"{tmp_path}/f:lbp,{tmp_path}/f:colour", "source": f"{tmp_path}/f:gist"}
    report = imitate(client, images=indexed[0], sample=60, out=tmp_path / "run", **sides)
    assert report.details["extracted"] == 0
    query = write_textures(tmp_path / "query", [200])
    assert search(tmp_path / "run", query).rows == search(indexed[1], query).rows


def test_a_second_extraction_reads_no_untouched_image(tmp_path, monkeypatch):
    images = write_textures(tmp_path / "images", range(3))
    extraction = mi_dask.FeaturesSettings(images=images, features="lbp", out=tmp_path / "f")
    with Client(processes=False, n_workers=1, dashboard_address=None) as here:
        mi_dask.extract_features(extraction, here)
        monkeypatch.setattr(ImageFile, "read_bytes", None)
        assert mi_dask.extract_features(extraction, here).details["extracted"] == 0


def test_a_features_run_is_refused_for_an_image_that_was_edited_since(client, tmp_path):
    images = write_textures(tmp_path / "images", range(9))
    extraction = mi_dask.FeaturesSettings(images=images, features="lbp", out=tmp_path / "f")
    options = {"target": tmp_path / "f", "source": tmp_path / "f", "out": tmp_path / "run"}
    mi_dask.extract_features(extraction, client)
    shutil.copy(images / "kind1/001.png", images / "kind0/000.png")
    with pytest.raises(InputError, match=r"000\.png has changed since"):
        imitate(client, **options)
    assert mi_dask.extract_features(extraction, client).details["extracted"] == 1
    moved = images.rename(tmp_path / "moved")
    assert imitate(client, images=moved, **options).details["sample"] == 9
    shutil.copy(moved / "kind2/002.png", moved / "kind1/004.png")
    with pytest.raises(InputError, match=r"004\.png has changed since"):
        imitate(client, images=moved, **options)


@pytest.mark.parametrize("points", [np.ones((2, 3)), np.ones(999), [[np.nan]]])
def test_an_index_refuses_what_is_no_point(indexed, points):
    index = mi_dask.ImageIndex(indexed[1])
    assert index.search(index.points_of([7])[0], top=1)[0].tolist() == [[7]]
    with pytest.raises(InputError, match="finite values"):
        index.search(points)


@pytest.mark.parametrize(
    "options", [{"method": "mi-kernel"}, {"solver": "eigenfunction", "method": "mi"}]
)
def test_arrays_alone_are_searched_by_row_or_by_array(client, arrays, tmp_path, options):
    report = imitate(client, **arrays, **options, sample=300, out=tmp_path / "run")
    assert report.details["metric"]["method"] == options["method"]
    target, _, labels = two_views(500)
    np.save(tmp_path / "query.npy", target[7])
    by_row, by_array = (
        search(tmp_path / "run", query).rows for query in ("7", tmp_path / "query.npy")
    )
    assert [row[2] for row in by_row] == [row[2] for row in by_array]
    for seed in range(4):  # the graph is in pieces, and the eigensolver must find them all
        assert purity([row[1] for row in group(tmp_path / "run", 6, seed=seed).rows], labels) > 0.95


def test_a_large_index_is_searched_by_cells_at_the_reported_recall(client, tmp_path, monkeypatch):
    monkeypatch.setattr(indexing, "_EXACT_UP_TO", 1000)
    np.save(tmp_path / "rows.npy", manifold(8000))
    sides = dict.fromkeys(("target", "source"), str(tmp_path / "rows.npy"))
    report = imitate(client, **sides, sample=200, method="mi", out=tmp_path / "run")
    index = mi_dask.ImageIndex(tmp_path / "run")
    points = index.embed(manifold(8000))
    found, truth = index.search(points[:300])[0], np.argsort(cdist(points[:300], points))[:, :10]
    recall = np.mean([len(set(a) & set(b)) / 10 for a, b in zip(found, truth, strict=True)])
    assert recall > 0.9
    assert report.details["index"]["recall"] == pytest.approx(recall, abs=0.03)


def test_evaluation_ranks_the_target_below_imitation_below_the_source(client, arrays, tmp_path):
    options = {"labels": tmp_path / "labels.csv", "repeats": 2, "method": "target,mi,cca,source"}
    report = mi_dask.evaluate(
        mi_dask.EvaluateSettings(**arrays, **options, out=tmp_path / "run"), client
    )
    target, mi, source = (report.value(tmp_path.name, m, "map") for m in ("target", "mi", "source"))
    assert target + 0.3 < mi < source + 0.02
    rows = [row for row in report.results if (row["method"], row["metric"]) == ("target", "purity")]
    assert [row.get("split") for row in rows] == [None, 1, 2]
    assert rows[0]["deviation"] == pytest.approx(np.std([row["value"] for row in rows[1:]], ddof=1))


def test_sift_llc_teaches_without_a_download(client, tmp_path):
    images = write_textures(tmp_path / "images", range(16), kinds=4)
    options = {"labels": "folders", "protocol": "classes", "target": "colour", "source": "sift-llc"}
    settings = mi_dask.EvaluateSettings(
        images=images, **options, repeats=1, method="target,source", out=tmp_path / "run"
    )
    report = mi_dask.evaluate(settings, client)
    assert report.value("images", "source", "map") == 1 > report.value("images", "target", "map")


def test_mistakes_are_refused_before_any_work(arrays, indexed, tmp_path):
    for options, message in [
        ({"images": indexed[0], "target": arrays["target"]}, "500 rows, and images has 91"),
        ({"images": indexed[0], "target": "lpb"}, "Did you mean 'lbp'"),
        ({"target": arrays["target"]}, "dinov2-small is computed from images"),
        ({}, "IMAGES is required"),
    ]:
        with pytest.raises(InputError, match=message):
            imitate(None, **options, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
