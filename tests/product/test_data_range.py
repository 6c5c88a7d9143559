"""Every command treats data in any unit as it does the same pictures in 8 bits."""

import functools
import http.server
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image
from support import scene, write_scenes
from upath import UPath

import mi_dask
from mi_dask.features.catalogue import Recipe
from mi_dask.features.picture import Picture
from mi_dask.inputs.listing import ImageFile
from mi_dask.inputs.pictures import extract
from mi_dask.report.pictures import thumbnail


def write_counts(folder, seeds, white=4095, dtype="u2"):
    folder.mkdir(exist_ok=True)
    for seed in seeds:
        tifffile.imwrite(
            folder / f"{seed}.tif", (scene(seed) * (white / 255)).round().astype(dtype)
        )
    return folder


@pytest.mark.parametrize("unit", [(4095, "u2"), (10_000, "f4")])
def test_scores_and_noise_follow_the_range(scenes, client, tmp_path, unit):
    counts, scores = write_counts(tmp_path / "shapes", (6, 7), *unit), []
    for number, test in enumerate([scenes[1], counts]):
        options = {"method": "bicubic", "noise": 10, "out": tmp_path / f"run{number}"}
        report = mi_dask.sr(mi_dask.SrSettings(test=test, **options), client)
        scores.append([report.value("shapes", "bicubic", name) for name in ("psnr", "ssim")])
    assert (np.abs(np.subtract(*scores)) < (0.3, 0.04)).all()  # each file draws its own noise
    assert f"found from the samples: 0 to {unit[0]}." in report.notes[0]


def test_features_and_thumbnails_follow_the_range(scenes, client, tmp_path):
    counts, rows = write_counts(tmp_path / "counts", range(6)), []
    (counts / "6.CR2").touch()
    for images in (scenes[0], counts, counts):
        out = tmp_path / f"{images.name}-run"
        options = {"images": images, "features": "ltp177", "out": out}
        report = mi_dask.extract_features(mi_dask.FeaturesSettings(**options), client)
        rows.append(zarr.open_array(out / "features.zarr/ltp177")[:])
    np.testing.assert_allclose(rows[1], rows[0], atol=0.002)
    assert report.details["extracted"] == 0
    assert "6.CR2" in report.notes[0]
    assert "0 to 4095" in report.notes[1]
    plain, deep = (thumbnail("", str(path)).url for path in (scenes[0] / "0.png", counts / "0.tif"))
    assert plain == deep


def test_dark_images_stay_dark_in_any_unit_and_another_unit_shows_too(client, tmp_path):
    (folder := tmp_path / "images").mkdir()
    pictures = [scene(seed) * (light / 255) for seed, light in enumerate([1, 0.5, 0.2, 1])]
    pictures[0][:5, :5], pictures[3][:5, :5] = 1, 1
    for number, (picture, white) in enumerate(zip(pictures, [5000, 5000, 5000, 3], strict=True)):
        tifffile.imwrite(folder / f"{number}.tif", np.float32(picture * white))
    options = {"images": folder, "features": "colour", "out": tmp_path / "run"}
    mi_dask.extract_features(mi_dask.FeaturesSettings(**options), client)
    expected = Recipe("colour").extract([Picture(np.float32(one)[..., None]) for one in pictures])
    found = zarr.open_array(tmp_path / "run/features.zarr/colour")[:]
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_an_index_keeps_the_range_that_it_was_given(client, tmp_path):
    dark = write_counts(tmp_path / "dark", range(12), white=1000)
    options = {"target": "colour", "source": "lbp", "method": "mi", "out": tmp_path / "run"}
    mi_dask.imitate(mi_dask.ImitateSettings(images=dark, data_range=4095, **options), client)
    (tmp_path / "queries").mkdir()
    shutil.copy(dark / "3.tif", tmp_path / "queries")
    Image.fromarray((scene(5) * (1000 / 4095)).round().astype("u1")).save(
        tmp_path / "queries/5.png"
    )
    (tmp_path / "queries/gone").symlink_to("nowhere")
    found = mi_dask.search(
        mi_dask.SearchSettings(run=options["out"], images=tmp_path / "queries", top=1)
    )
    assert [row[2] for row in found.rows] == ["3.tif", "5.tif"]
    assert found.rows[0][3] < 1e-3
    assert "lead nowhere" in found.notes[0]


def test_an_enlarger_keeps_the_range_that_it_was_given(enlarge, client, tmp_path):
    dark, run = write_counts(tmp_path / "dark", range(3), white=1000), tmp_path / "run"
    options = {"train": dark, "method": "anchored", "patches": 2000, "out": run}
    mi_dask.sr(mi_dask.SrSettings(**options, data_range=4095), client)
    assert enlarge(dark, model=run).notes == ["the data range is 0 to 4095, from --data-range."]
    small, upscaler = tifffile.imread(dark / "0.tif"), mi_dask.Upscaler(run)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out/0.tif"), upscaler.enlarge(small))
    np.testing.assert_array_equal(upscaler.enlarge(small), upscaler.enlarge(small, data_range=4095))
    assert {row[2] for row in enlarge(dark, model=run, data_range=1000).rows} == {"written"}
    with pytest.raises(mi_dask.InputError, match="a model with --data-range=0:4095"):
        mi_dask.sr(mi_dask.SrSettings(**options), client)


def test_models_of_format_1_take_white_from_the_type(enlarge, tmp_path):
    counts = write_counts(tmp_path / "counts", [0])
    samples = tifffile.imread(counts / "0.tif")
    files = [ImageFile("0.tif", UPath(counts / "0.tif"))]
    old, new = extract([Recipe("colour"), Recipe("colour", edition=2)], files).rows
    for rows, white in [(old, 65535), (new, 4095)]:
        expected = Recipe("colour").extract([Picture(np.float32(samples / white)[..., None])])
        np.testing.assert_allclose(rows, expected, atol=1e-4)

    archive = Path(__file__).parents[1] / "formats/layers-1.tar.xz"
    shutil.unpack_archive(archive, tmp_path, filter="data")
    assert "the sample type's" in enlarge(counts, model=tmp_path / "sr").notes[0]
    expected = mi_dask.Upscaler(tmp_path / "sr").enlarge(samples, data_range=65535)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out/0.tif"), expected)


@pytest.mark.servers
def test_an_image_on_a_web_server_has_another_version_once_it_changes(tmp_path):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        file, versions = (
            ImageFile("0.png", UPath(f"http://127.0.0.1:{server.server_port}/0.png")),
            [],
        )
        for size in [(20, 20), (20, 20), (20, 21)]:
            write_scenes(tmp_path, [0], size)
            versions.append(file.version())
        server.shutdown()
    assert versions[0] == versions[1] != versions[2]
