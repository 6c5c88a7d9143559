"""`sr` with the methods that train in layers, and with degradations and recorded pairs."""

import io
import shutil

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage
from support import computed, psnr, quality_of, scene, write_scenes

from mi_dask import InputError, RunError, SrSettings, Upscaler, sr
from mi_dask.inputs.listing import list_images
from mi_dask.store.rows import load, save
from mi_dask.store.storage import locate
from mi_dask.superres.dataset.lumas import read_lumas
from mi_dask.superres.dataset.pairs import join_pairs, read_pair
from mi_dask.superres.methods.resize import enlarge_bicubic, shrink

LAYERS = [f"layer-{number}" for number in range(1, 6)]


def recorded(seed):
    """As a camera with a soft lens and square pixels would."""
    soft = ndimage.gaussian_filter(scene(seed).astype(float), 1.5)
    return soft.reshape(28, 3, 32, 3).mean(axis=(1, 3))


def write_recorded(folder, seeds, change=lambda small: small):
    folder.mkdir(exist_ok=True)
    for seed in seeds:
        small = np.round(change(recorded(seed))).astype(np.uint8)
        Image.fromarray(small).save(folder / f"{seed}x3.tif")
    return folder


def test_each_method_beats_the_one_before(cascade):
    methods = ("bicubic", "anchored", "cascade", "ensemble")
    scores = [cascade.report.value("shapes", method, "psnr") for method in methods]
    assert (np.diff(scores) > [2, 0.3, 0.1]).all(), scores
    assert [stage["name"] for stage in cascade.report.stages][2:7] == LAYERS


def test_layers_are_shared_and_a_damaged_one_is_rebuilt(cascade, client, tmp_path):
    shutil.copytree(cascade.report.folder, tmp_path / "run")
    again = SrSettings(**cascade.options | {"method": "anchored"}, out=tmp_path / "run")
    assert computed(sr(again, client)) == []
    assert Upscaler(tmp_path / "run", quality="best").method == "ensemble"

    next(tmp_path.glob("run/model/layer-5-*/weights/c.*")).unlink()
    report = sr(SrSettings(**cascade.options, out=tmp_path / "run"), client)
    assert computed(report) == ["layer-5"]
    assert quality_of(report) == quality_of(cascade.report)


def test_a_model_whose_taps_leave_the_image_is_refused(cascade, tmp_path):
    shutil.copytree(f"{cascade.report.folder}/model", tmp_path / "model")
    taps = locate(str(next(tmp_path.glob("model/layer-2-*/router/taps"))))
    save(taps, load(taps) * [1000, 1, 1])
    with pytest.raises(RunError, match="damaged"):
        Upscaler(tmp_path / "model")


@pytest.mark.parametrize("method", ["anchored", "jor"])
def test_a_model_of_jpeg_input_wins_on_jpeg_files(cascade, client, tmp_path, method):
    options = {"method": method, "jpeg": "30-50", "patches": 20_000}
    sr(SrSettings(**cascade.options | options, out=tmp_path), client)
    truth, file = scene(7), io.BytesIO()
    Image.fromarray(shrink(truth, 3).round().clip(0, 255).astype(np.uint8)).save(
        file, "JPEG", quality=40
    )
    small = np.asarray(Image.open(file))
    rivals = enlarge_bicubic(small, 3), Upscaler(cascade.report.folder, "anchored").enlarge(small)
    own = psnr(Upscaler(tmp_path).enlarge(small), truth)
    assert own > max(psnr(rival, truth) for rival in rivals) + 0.2


def test_blur_and_noise_are_as_strong_as_stated(cascade, client, tmp_path):
    options = {"method": "bicubic,anchored", "blur": 0.5, "noise": 4, "patches": 160_000}
    report = sr(SrSettings(**cascade.options | options, out=tmp_path), client)
    rng, expected = np.random.default_rng(0), []
    for truth in map(scene, (6, 7)):
        small = shrink(ndimage.gaussian_filter(truth.astype(float), 1.5), 3)
        expected.append(psnr(enlarge_bicubic(small + rng.normal(0, 4, small.shape), 3), truth))
    bicubic = report.value("shapes", "bicubic", "psnr")
    assert bicubic == pytest.approx(np.mean(expected), abs=0.15)
    assert report.value("shapes", "anchored", "psnr") > bicubic + 2


def test_recorded_pairs_teach_their_own_optics(cascade, client, tmp_path):
    pairs = {
        "train_small": write_recorded(tmp_path / "a", range(6), lambda small: 0.7 * small + 9),
        "test_small": write_recorded(tmp_path / "b", [6, 7]),
        "method": "anchored,jor",
        "patches": 8000,
    }
    report = sr(SrSettings(**cascade.options | pairs, out=tmp_path / "run"), client)
    assert report.notes == ["matched the brightness of 6 large images to their small ones."]
    plain = Upscaler(cascade.report.folder, "anchored")
    rival = np.mean([psnr(plain.enlarge(recorded(n) / 255) * 255, scene(n)) for n in (6, 7)])
    for method in ("anchored", "jor"):
        assert report.value("shapes", method, "psnr") > rival + 1.5


def test_pairs_out_of_line_by_less_than_a_pixel_are_lined_up(scenes, run, tmp_path):
    shifts = [(0.5, 0.5)] * 4 + [(1.4, 0.5), (-0.4, 1.5)]  # in large pixels
    for seed, shift in enumerate(shifts):
        small = shrink(ndimage.shift(scene(seed) / 255, shift, mode="nearest"), 3)
        tifffile.imwrite(tmp_path / f"{seed}.tif", ndimage.gaussian_filter(small, 0.5))
    sides = (read_lumas(run, "images", list_images(str(f))) for f in (scenes[0], tmp_path))
    planes = join_pairs(run, list(zip(*sides, strict=True)), 3)
    np.testing.assert_allclose([p.shift for p in planes], np.array(shifts) - 0.5, atol=0.1)
    large, _ = read_pair(planes[5], np.s_[12:60, 12:60], 3)
    expected = ndimage.shift(scene(5) / 255, (-0.9, 1))[12:60, 12:60]
    assert np.abs(large - expected).mean() < 0.003


@pytest.mark.parametrize(
    ("change", "seeds", "message"),
    [
        (lambda small: np.roll(small, 2, axis=1), range(6), "shifted by 2 across and 0 down"),
        (lambda small: small[::-1], range(6), "show different things"),
        (lambda small: small[:21, :24], range(6), "Give --scale 4"),
        (lambda small: small, range(5), "none of the same name in small: 5.png"),
    ],
)
def test_pairs_that_do_not_line_up_are_refused(scenes, client, tmp_path, change, seeds, message):
    small = write_recorded(tmp_path / "small", seeds, change)
    with pytest.raises(InputError, match=message):
        sr(SrSettings(train=scenes[0], train_small=small, out=tmp_path / "run"), client)


@pytest.mark.parametrize("method", ["anchored", "jor"])
@pytest.mark.parametrize("dim", [np.uint16, lambda image: image / np.float32(65535)])
def test_detail_below_one_level_of_8_bits_is_learned(client, tmp_path, dim, method):
    for seed in range(6):
        tifffile.imwrite(tmp_path / f"{seed}.tif", dim(scene(seed)))
    settings = {"method": ["bicubic", method], "patches": 8000, "out": tmp_path / "run"}
    report = sr(SrSettings(train=tmp_path, **settings), client)
    assert (
        report.value("held-out", method, "psnr") > report.value("held-out", "bicubic", "psnr") + 2
    )


@pytest.mark.parametrize(("side", "message"), [(60, "are blank"), (30, "under 36 pixels")])
def test_images_with_nothing_to_teach_are_refused(client, tmp_path, side, message):
    Image.new("L", (side, side), 77).save(tmp_path / "plain.png")
    test = write_scenes(tmp_path / "test", [0])
    settings = {"method": "anchored", "patches": 1000, "out": tmp_path / "run"}
    with pytest.raises(InputError, match=message):
        sr(SrSettings(train=tmp_path / "plain.png", test=test, **settings), client)
