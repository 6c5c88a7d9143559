"""Indexes that learn nothing, the ways to query one, and its export."""

import shutil

import numpy as np
import pytest
import zarr
from PIL import Image
from scipy.spatial.distance import cdist
from support import computed, two_views, write_textures

import mi_dask
from mi_dask import ImageIndex, InputError

CHEAP = {"target": "lbp,colour", "source": "gist", "method": "mi", "scaling": "weighted"}


def imitate(client, **options):
    return mi_dask.imitate(mi_dask.ImitateSettings(**options), client)


def points_by_name(run):
    index = ImageIndex(run)
    return dict(zip(index.names, index.points_of(range(len(index))), strict=True))


def largest_change(before, run):
    after = points_by_name(run)
    if any(after[name].shape != point.shape for name, point in before.items()):
        return np.inf
    return max(np.abs(after[name] - point).max() for name, point in before.items())


@pytest.fixture(scope="module")
def learned(client, tmp_path_factory):
    root = tmp_path_factory.mktemp("learned")
    imitate(client, images=write_textures(root / "images", range(36)), out=root / "run", **CHEAP)
    return root


def test_added_images_leave_the_others_until_the_user_asks_to_learn(client, learned, tmp_path):
    images = shutil.copytree(learned / "images", tmp_path / "images")
    options = {"images": images, "out": tmp_path / "run", **CHEAP}
    first = imitate(client, **options)
    before = points_by_name(tmp_path / "run")
    write_textures(images, range(36, 48))
    report = imitate(client, **options)
    assert (report.details["extracted"], report.details["index"]["images"]) == (12, 48)
    assert report.details["metric"] == first.details["metric"]
    assert "--relearn" in report.notes[0]
    assert largest_change(before, tmp_path / "run") < 1e-6

    settings = mi_dask.ImitateSettings(**options)
    plan = [(stage.name, action) for stage, action in mi_dask.imitate.plan(settings).stages]
    assert plan == [(stage["name"], "reuse") for stage in report.stages]
    assert computed(imitate(client, **options)) == []

    options["images"] = images.rename(tmp_path / "moved")
    imitate(client, **options)
    assert largest_change(before, tmp_path / "run") < 1e-6
    assert imitate(client, **options, relearn=True).details["sample"] == 48
    assert largest_change(before, tmp_path / "run") > 0.01


def test_another_runs_model_indexes_without_a_source(client, learned, tmp_path):
    model = shutil.copytree(learned / "run/model", tmp_path / "model")
    images = write_textures(tmp_path / "others", range(50, 56))
    report = imitate(client, images=images, model=model, out=tmp_path / "run")
    assert computed(report) == ["features", "target", "points", "index"]
    assert not list(tmp_path.glob("run/stages/features/gist*"))
    assert {row["dataset"] for row in report.results} == {"images"}
    shutil.rmtree(model)
    found = points_by_name(tmp_path / "run")
    expected = ImageIndex(learned / "run").embed_images([images / name for name in found])
    np.testing.assert_allclose(list(found.values()), expected, atol=1e-5)


def test_a_model_takes_no_options_to_learn_and_replaces_no_other(client, learned, tmp_path):
    options = {"images": learned / "images", "model": learned / "run", "out": tmp_path / "run"}
    with pytest.raises(InputError, match="leave out --sample"):
        imitate(None, **options, sample=10)
    with pytest.raises(InputError, match="the model's target is lbp,colour"):
        imitate(None, **options, target="phog")
    imitate(client, **options | {"model": None}, target="lbp", source="none")
    with pytest.raises(InputError, match="a metric other than"):
        imitate(None, **options)


def test_a_model_of_arrays_is_learned_again_unless_it_is_named(client, tmp_path):
    target, source, _ = two_views(120)
    sides = {"target": tmp_path / "cheap.npy", "out": tmp_path / "run"}
    for count in (60, 90):
        np.save(tmp_path / "cheap.npy", target[:count])
        np.save(tmp_path / "dear.npy", source[:count])
        report = imitate(client, **sides, source=tmp_path / "dear.npy", method="mi")
        assert report.details["sample"] == count
    before = points_by_name(tmp_path / "run")
    np.save(tmp_path / "cheap.npy", target)
    assert imitate(client, **sides, model=tmp_path / "run").details["index"]["images"] == 120
    assert largest_change(before, tmp_path / "run") < 1e-6
    with pytest.raises(InputError, match="came as an array"):
        imitate(None, images=tmp_path, model=tmp_path / "run")


@pytest.mark.parametrize(("distance", "peer"), [("unit", "cosine"), ("euclidean", "sqeuclidean")])
def test_without_a_source_the_distances_are_the_targets(client, tmp_path, distance, peer):
    np.save(tmp_path / "rows.npy", rows := two_views(50)[0] + 3)
    options = {"target": tmp_path / "rows.npy", "source": "None", "distance": distance}
    imitate(client, **options, out=tmp_path / "run")
    points = np.array(list(points_by_name(tmp_path / "run").values()))
    expected = cdist(rows, rows, peer) * (2 if distance == "unit" else 1)
    np.testing.assert_allclose(cdist(points, points) ** 2, expected, rtol=1e-3, atol=1e-6)


def test_one_image_without_a_source_is_an_index(client, tmp_path):
    Image.new("L", (1, 1)).save(image := tmp_path / "one.png")
    imitate(client, images=image, target="rich", source="none", out=tmp_path / "run")
    assert ImageIndex(tmp_path / "run").search(image)[0].tolist() == [[0]]


def test_a_whole_sample_is_indexed_by_the_sources_own_rows(client, tmp_path):
    rng = np.random.default_rng(0)
    source = rng.normal(size=(8, 20))[np.arange(160) % 8] + rng.normal(size=(160, 20))
    np.save(tmp_path / "dear.npy", source)
    np.save(
        tmp_path / "cheap.npy",
        source @ rng.normal(size=(20, 260)) / 9 + rng.normal(size=(160, 260)),
    )
    sides = {"target": tmp_path / "cheap.npy", "source": tmp_path / "dear.npy"}
    source /= np.linalg.norm(source, axis=1, keepdims=True)
    for sample, is_exact in ((5000, True), (120, False)):
        report = imitate(client, **sides, sample=sample, out=(run := tmp_path / str(sample)))
        own = np.array(list(points_by_name(run).values()))[:, :20]
        gaps = np.diag(cdist(own, source - source.mean(axis=0), "cosine"))
        assert (gaps.max() < 1e-5) == is_exact == ("own embedding in its point" in page_of(run))
        assert f"mean cosine of {report.value('cheap', 'mi-kernel', 'cosine'):.2f}" in page_of(run)


def page_of(run):
    return (run / "report.html").read_text()


def test_paths_pixels_and_pillow_images_are_one_query(learned):
    index, path = ImageIndex(learned / "run"), learned / "images/kind1/004.png"
    pixels = np.asarray(image := Image.open(path).convert("RGB"))
    opaque = np.dstack([pixels, np.full(pixels.shape[:2], 255, np.uint8)])
    for query in (
        path,
        str(path),
        image,
        pixels,
        pixels / 255,
        pixels[None],
        opaque,
        [path, image],
    ):
        rows, distances = index.search(query, top=1)
        assert {index.names[row] for row in rows[:, 0]} == {"kind1/004.png"}
        assert distances.max() < 0.02
    for query in (
        pixels[..., 0],
        pixels[..., 0] / 255,
        np.array([str(path)]),
        image.convert("HSV"),
    ):
        assert index.search(query)[0].shape == (1, 10)
    assert len(index.search(path.parent.glob("*.png"))[0]) == 12
    for query, message in [
        (learned, "is a folder"),
        (learned / "no.png", "no.png: it does not exist"),
        (pixels.transpose(2, 0, 1), "up to 4 channels"),
    ]:
        with pytest.raises(InputError, match=message):
            index.search(query)
    with pytest.raises(InputError, match="--source siglip"):
        index.search(text="a crab")


def test_a_moved_collection_is_pointed_at(learned, tmp_path):
    moved = shutil.copytree(learned / "images", tmp_path / "moved")
    assert ImageIndex(learned / "run", moved).path_of(0) == str(moved / "kind0/000.png")
    with pytest.raises(InputError, match=r"does not hold the indexed images, such as kind0/"):
        ImageIndex(learned / "run", tmp_path)


def read_export(path):
    if path.suffix == ".parquet":
        table = pytest.importorskip("pyarrow.parquet").read_table(path).to_pydict()
        return table["image"], np.array(table["embedding"])
    if path.suffix == ".zarr":
        return zarr.open_group(path)["image"][:], zarr.open_group(path)["embedding"][:]
    lines = path.with_suffix(".names.csv").read_text().splitlines()[1:]
    return [line.split(",")[0] for line in lines], np.load(path)


@pytest.mark.parametrize("suffix", ["npy", "parquet", "zarr"])
def test_an_export_holds_each_images_point_and_replaces_nothing_unasked(learned, tmp_path, suffix):
    options = {"run": learned / "run", "file": tmp_path / f"new/out.{suffix}"}
    mi_dask.export(mi_dask.ExportSettings(**options))
    with pytest.raises(InputError, match="give --overwrite"):
        mi_dask.export(mi_dask.ExportSettings(**options))
    written = mi_dask.export(mi_dask.ExportSettings(**options, overwrite=True)).rows
    assert sorted(map(str, tmp_path.glob("new/*"))) == sorted(row[0] for row in written)
    (names, points), expected = read_export(options["file"]), points_by_name(learned / "run")
    assert list(names) == list(expected)
    np.testing.assert_array_equal(points, list(expected.values()))


def test_an_export_never_replaces_a_folder_of_other_files(learned, tmp_path):
    zarr.create_group(tmp_path / "mine.zarr")
    for name, message in (("mine.zarr", "other files"), ("out.csv", "must end in")):
        options = {"run": learned / "run", "file": tmp_path / name, "overwrite": True}
        with pytest.raises(InputError, match=message):
            mi_dask.export(mi_dask.ExportSettings(**options))


def test_dropping_a_few_images_keeps_the_metric_and_replacing_most_does_not(
    client, learned, tmp_path
):
    images = shutil.copytree(learned / "images", tmp_path / "images")
    options = {"images": images, "out": tmp_path / "run", "overwrite": True, **CHEAP}
    imitate(client, **options)
    before = points_by_name(tmp_path / "run")
    (images / "kind0/000.png").unlink()
    del before["kind0/000.png"]
    imitate(client, **options)
    assert largest_change(before, tmp_path / "run") < 1e-6
    other = write_textures(tmp_path / "other", range(60, 65))
    report = imitate(client, **options | {"images": other})
    assert report.details["sample"] == 5


def test_images_that_the_source_saw_are_not_crowded_out_by_predicted_ones(client, tmp_path):
    rng = np.random.default_rng(0)
    shown = rng.normal(size=(6, 20))[np.arange(400) % 6] + 0.3 * rng.normal(size=(400, 20))
    np.save(tmp_path / "dear.npy", shown + rng.normal(size=shown.shape))
    target = shown @ rng.normal(size=(20, 260)) / 4 + rng.normal(size=(400, 260))
    np.save(tmp_path / "cheap.npy", target)
    sides = {"target": tmp_path / "cheap.npy", "source": tmp_path / "dear.npy"}
    imitate(client, **sides, sample=200, out=tmp_path / "run")
    index = ImageIndex(tmp_path / "run")
    seen, points = index._model.seen.indices, index.points_of(range(400))
    unseen = np.setdiff1d(np.arange(400), seen)
    rows, distances = index.search(points[unseen], top=11)
    plain = np.argsort(cdist(points[unseen], points), axis=1)[:, 1:11]
    assert len(seen) == 200
    assert np.isin(plain, seen).mean() + 0.15 < np.isin(rows[:, 1:], seen).mean() < 0.7
    assert (rows[:, 0] == unseen).all()
    np.testing.assert_allclose(index.search(points[unseen], 1000)[1][:, :11], distances, atol=1e-3)
