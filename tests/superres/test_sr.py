import shutil

import numpy as np
import pytest
from PIL import Image
from support import computed, quality_of, scene, write_scenes

from mi_dask import InputError, SrSettings, Upscaler, read_report, sr
from mi_dask.store.rows import Rows
from mi_dask.store.storage import locate
from mi_dask.superres import scores
from mi_dask.superres.methods import tiles
from mi_dask.superres.methods.resize import shrink

METHODS = ["bicubic", "neighbors", "neighbors-mi", "jor", "jor-mi"]


@pytest.fixture(scope="module")
def trained(client, scenes, tmp_path_factory):
    out = tmp_path_factory.mktemp("sr") / "run"
    options = {"train": scenes[0], "test": scenes[1], "patches": 6000, "method": METHODS}
    return options, out, sr(SrSettings(**options, out=out), client)


@pytest.fixture
def again(trained, client, tmp_path):
    """Runs once more, with some settings changed, in a copy of the trained run."""
    shutil.copytree(trained[1], tmp_path / "copy")
    return lambda **changes: sr(SrSettings(**trained[0] | changes, out=tmp_path / "copy"), client)


def test_every_method_beats_bicubic(trained):
    report = trained[2]
    for method in METHODS[1:]:
        for metric, gain in {"psnr": 1, "ssim": 0.01}.items():
            assert (
                report.value("shapes", method, metric)
                > report.value("shapes", "bicubic", metric) + gain
            )
    assert read_report(trained[1]) == report


def test_it_draws_exactly_as_many_different_patches_as_asked(trained):
    features = Rows.open(locate(str(next(trained[1].glob("stages/patches-*/features")))))[0:6000]
    assert len(np.unique(features, axis=0)) == 6000
    lengths = np.quantile(np.linalg.norm(features, axis=1), [0.01, 1])  # PCA leaves a few flat
    np.testing.assert_allclose(lengths, 1, atol=1e-5)


def test_the_model_works_by_itself_and_gives_the_reported_score(trained, tmp_path):
    upscaler = Upscaler(shutil.copytree(trained[1] / "model", tmp_path / "moved"))
    truth = scene(6)
    enlarged = np.round(np.clip(upscaler.enlarge(shrink(truth / 255, 3)), 0, 1) * 255)
    psnr = 10 * np.log10(255**2 / np.mean((enlarged - truth)[3:-3, 3:-3] ** 2))
    wanted = {"method": "jor-mi", "metric": "psnr", "image": "6.png"}
    (row,) = (row for row in trained[2].results if wanted.items() <= row.items())
    assert psnr == pytest.approx(row["value"], abs=1e-3)
    for shape in [(1, 1), (2, 30), (3, 3)]:
        flat = upscaler.enlarge(np.full(shape, 0.2))
        np.testing.assert_allclose(flat, np.full((3 * shape[0], 3 * shape[1]), 0.2), atol=1e-6)


def test_changes_redo_just_what_depends_on_them(trained, again, tmp_path):
    same = again()
    assert computed(same) == []
    assert same.results == trained[2].results

    changed = again(method="jor,jor-mi", solver="eigenfunction")
    assert computed(changed) == ["metric", "metric-jor-mi", "index-jor-mi", "score-jor-mi"]
    assert len(list(tmp_path.glob("copy/model/index-jor-mi-*"))) == 1

    others = write_scenes(tmp_path / "others", [9])
    assert computed(again(method="jor", test=others)) == ["test-images", "score-jor"]


def test_fewer_methods_lose_nothing_and_other_patches_replace_all(again, tmp_path):
    for method in ("bicubic", "jor"):
        again(method=method)
    assert computed(again()) == []
    again(method="jor", patches=1000, overwrite=True)
    assert [path.name[:-17] for path in tmp_path.glob("copy/model/index-*")] == ["index-jor"]


def test_a_damaged_model_is_rebuilt(again, tmp_path):
    chunk = next(tmp_path.glob("copy/model/index-neighbors-mi-*/points/c.0.0"))
    chunk.write_bytes(chunk.read_bytes()[::-1])
    assert computed(again()) == ["index-neighbors-mi"]


def test_enlarging_by_tiles_leaves_no_seams(trained, monkeypatch):
    whole = Upscaler(trained[1]).enlarge(scene(6)[:30, :40] / 255)
    monkeypatch.setattr(tiles, "SIDE", 13)
    np.testing.assert_allclose(
        Upscaler(trained[1]).enlarge(scene(6)[:30, :40] / 255), whole, atol=1e-4
    )


def test_the_pages_of_a_single_file_train_and_test(client, tmp_path):
    pages = [Image.fromarray(scene(seed)) for seed in range(3)]
    pages[0].save(tmp_path / "stack.tif", save_all=True, append_images=pages[1:])
    options = {"patches": 500, "method": "neighbors", "out": tmp_path / "run"}
    report = sr(SrSettings(train=tmp_path / "stack.tif", **options), client)
    assert {row["image"][:-1] for row in report.results if "image" in row} == {"stack.tif#"}


def test_tiles_score_as_the_whole_image_does(trained, again, tmp_path, monkeypatch):
    shutil.rmtree(next(tmp_path.glob("copy/stages/score-jor-mi-*")))
    monkeypatch.setattr(scores, "_TILE", 15)
    tiled = again()
    assert computed(tiled) == ["score-jor-mi"]
    for metric in ("psnr", "ssim"):
        whole = trained[2].value("shapes", "jor-mi", metric)
        assert tiled.value("shapes", "jor-mi", metric) == pytest.approx(whole, rel=1e-5)


def test_too_many_patches_are_refused_and_the_old_model_stays(again, tmp_path):
    with pytest.raises(InputError, match=r"hold [\d,]+ patches .* asks for 5,000,000"):
        again(patches="5e6")
    assert Upscaler(tmp_path / "copy").enlarge(scene(0)[:9, :9]).shape == (27, 27)


def test_test_images_never_train(trained, again, scenes):
    report = again(train=scenes, method="jor")
    assert report.notes == ["left 2 test images out of training."]
    assert quality_of(report) == [row for row in quality_of(trained[2]) if row["method"] == "jor"]
    with pytest.raises(InputError, match="also a test image"):
        again(train=scenes[1], overwrite=True)


@pytest.mark.parametrize("scale", [2, 4])
def test_without_test_images_it_holds_some_out(client, scenes, tmp_path, scale):
    settings = SrSettings(
        train=scenes[0],
        scale=scale,
        patches=2000,
        method="bicubic,neighbors-mi",
        manifold="lle",
        out=tmp_path,
    )
    report = sr(settings, client)
    scored = {row["image"] for row in report.results if "image" in row}
    assert (len(scored), report.details["patches"]["images"]) == (2, 4)
    assert report.value("held-out", "neighbors-mi", "psnr") > report.value(
        "held-out", "bicubic", "psnr"
    )


def test_odd_files_are_survived_and_names_stay_text(client, tmp_path):
    folder = write_scenes(tmp_path / "<b>odd", [0])
    (folder / "0.png").rename(folder / '<img src=x>"\udcff.png')
    Image.new("L", (40, 40), 9).save(folder / "blank.png")
    Image.new("L", (1, 1)).save(folder / "dot.png")
    (folder / "broken.png").write_text("no image")

    report = sr(SrSettings(test=folder, method="bicubic", out=tmp_path / "run"), client)

    assert list(report.skipped) == [str(folder / "broken.png")]
    assert "dot.png" in report.notes[0]
    assert np.isfinite([row["value"] for row in report.results]).all()
    page = (tmp_path / "run/report.html").read_text()
    assert "&lt;img src=x&gt;" in page
    assert "<b>" not in page
