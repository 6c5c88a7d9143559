"""Which files `upscale` writes, where, and when it refuses."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from support import psnr, scene, write_scenes

from mi_dask import InputError, SrSettings, Upscaler, sr
from mi_dask.superres import built_in
from mi_dask.superres.methods.resize import enlarge_bicubic, shrink
from mi_dask.superres.output import enlarging


def states(answer):
    return {output: state for _, output, state in answer.rows}


@pytest.mark.parametrize(
    ("quality", "method"), [("fast", "anchored"), (None, "cascade"), ("best", "ensemble")]
)
def test_files_score_as_the_report_says(cascade, enlarge, tmp_path, quality, method):
    Image.fromarray(shrink(scene(6) / 255, 3)).save(tmp_path / "small.tif")
    enlarge(tmp_path / "small.tif", quality=quality)
    found = np.asarray(Image.open(tmp_path / "out/small.tif"))
    wanted = {"method": method, "metric": "psnr", "image": "6.png"}
    (row,) = (row for row in cascade.report.results if wanted.items() <= row.items())
    assert psnr(255 * found, scene(6)) == pytest.approx(row["value"], abs=0.005)


def test_folders_are_mirrored_and_only_changes_are_redone(enlarge, tmp_path):
    folder = write_scenes(tmp_path / "in/deep [1]", range(3), (20, 16)).parent
    (folder / "deep [1]/2.png").rename(folder / "\udcff[page=1].PNG")
    (folder / "broken.jpg").write_text("no image")
    first = enlarge(folder)
    names = ["deep [1]/0.png", "deep [1]/1.png", "\udcff[page=1].PNG"]
    assert states(first) == dict.fromkeys(names, "written")
    assert list(first.skipped) == [str(folder / "broken.jpg")]
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        ".mi-dask",
        "deep [1]",
        names[2],
    }

    Image.fromarray(scene(9, (20, 16))).save(folder / names[0])
    assert list(states(enlarge(folder)).values()) == ["written", "unchanged", "unchanged"]
    assert set(states(enlarge(folder, quality="fast")).values()) == {"written"}


def test_no_file_of_the_user_is_replaced(enlarge, tmp_path):
    folder = write_scenes(tmp_path / "in", range(2), (20, 16))
    with pytest.raises(InputError, match="replace the input"):
        enlarge(folder, out=folder)
    with pytest.raises(InputError, match=r"did not write and would replace: 1\.png"):
        enlarge(folder, out=write_scenes(tmp_path / "theirs", [1]))

    enlarge(folder)
    (tmp_path / "out/0.png").write_text("retouched")
    assert "changed since" in enlarge(folder, quality="fast").skipped[str(folder / "0.png")]
    assert (tmp_path / "out/0.png").read_text() == "retouched"

    other = write_scenes(tmp_path / "other", [1], (24, 16))
    assert "already the output of" in enlarge(other).skipped[str(other / "1.png")]
    with pytest.raises(InputError, match="are the outputs"):
        enlarge(tmp_path / "out/1.png")


def test_no_output_lands_outside(enlarge, tmp_path):
    write_scenes(tmp_path / "in/sub", [0], (20, 16))
    (tmp_path / "out").mkdir()
    (tmp_path / "out/sub").symlink_to(tmp_path)
    with pytest.raises(InputError, match="outside"):
        enlarge(tmp_path / "in")


def test_outputs_inside_the_input_folder_are_not_enlarged_again(enlarge, tmp_path):
    write_scenes(tmp_path, [0], (20, 16))
    enlarge(tmp_path)
    assert states(enlarge(tmp_path)) == {"0.png": "unchanged"}


def test_two_inputs_never_share_an_output(enlarge, tmp_path):
    for name in ("a.png", "a.jpg", "A.tif", "a.jpg.png", "b.bmp"):
        Image.fromarray(scene(0, (20, 16))).save(tmp_path / name)
    outputs = ["A.tif.png", "a.jpg.png.png", "a.jpg.png", "a.png", "b.png"]
    assert list(states(enlarge(tmp_path, format="png"))) == outputs


def test_a_failed_write_leaves_nothing(enlarge, tmp_path):
    whole = (write_scenes(tmp_path / "in", [0], (300, 500)) / "0.png").read_bytes()
    (tmp_path / "in/0.png").write_bytes(whole[:-200])
    assert enlarge(tmp_path / "in").skipped
    assert [path.name for path in (tmp_path / "out").iterdir()] == [".mi-dask"]
    assert not (tmp_path / "out/.mi-dask/scratch").exists()


@pytest.mark.parametrize("on_cluster", [False, True])
def test_slabs_equal_the_whole(cascade, enlarge, client, tmp_path, monkeypatch, on_cluster):
    picture = np.dstack([scene(seed, (40, 900)) for seed in range(4)])
    picture[..., 3] *= picture[..., 3] > 100
    for name in ("tall.png", "tall.tif"):
        Image.fromarray(picture).save(tmp_path / name)
    monkeypatch.setattr(enlarging, "_LARGE_ON_A_CLUSTER", 1000)
    for state in ("written", "unchanged"):
        assert set(states(enlarge(tmp_path, client if on_cluster else None)).values()) == {state}
    expected = Upscaler(cascade.report.folder).enlarge(picture, alpha=True)
    for name in ("tall.png", "tall.tif"):
        np.testing.assert_array_equal(Image.open(tmp_path / "out" / name), expected)


def test_any_run_serves_and_gives_the_scale(enlarge, scenes, client, tmp_path):
    options = {"scale": 2, "patches": 3000, "method": "neighbors,jor", "out": tmp_path / "run"}
    sr(SrSettings(train=scenes[0], **options), client)
    enlarge(scenes[1] / "6.png", model=tmp_path / "run")
    expected = Upscaler(tmp_path / "run", "jor").enlarge(scene(6))
    np.testing.assert_array_equal(Image.open(tmp_path / "out/6.png"), expected)


def test_the_built_in_model_is_trained_once(enlarge, client, tmp_path, monkeypatch):
    monkeypatch.setenv("MI_DASK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(built_in, "_PATCHES", 20_000)
    truth = scene(0)
    small = shrink(truth, 2).round().clip(0, 255).astype(np.uint8)
    Image.fromarray(small).save(tmp_path / "a.png")
    for age, name in enumerate(["photographs-new-x2", "photographs-1-x2", "photographs-1-x3"]):
        (other := tmp_path / "cache" / name).mkdir(parents=True)
        os.utime(other, (9 - age, 9 - age))
    enlarge(tmp_path / "a.png", client, model=None)
    assert not (tmp_path / "cache/photographs-1-x2").exists()
    assert len(list(tmp_path.glob("cache/*/"))) == 3
    found = np.asarray(Image.open(tmp_path / "out/a.png"))
    assert psnr(found, truth) > psnr(enlarge_bicubic(small, 2), truth) + 1

    shutil.rmtree(next(tmp_path.glob("cache/*/model/layer-5-*/router")))
    np.testing.assert_array_equal(Upscaler().enlarge(small), found)  # mended
    monkeypatch.setattr(built_in, "_train", None)
    assert Upscaler(quality="fast").scale == 2


def test_the_command_needs_no_cluster(cascade, scenes, tmp_path):
    arguments = [scenes[1], "--out", tmp_path, "--model", cascade.report.folder]
    command = [sys.executable, "-X", "importtime", "-m", "mi_dask", "upscale", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.split() == [
        "image,output,state",
        "6.png,6.png,written",
        "7.png,7.png,written",
    ]
    assert "distributed" not in done.stderr


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.zeros((20, 20, 8)), "give channel_axis"),
        (np.zeros((0, 5)), "give rows, columns"),
        (np.zeros((4, 4), complex), "integers or floats"),
    ],
)
def test_arrays_that_are_no_images_are_refused(cascade, image, message):
    with pytest.raises(InputError, match=message):
        Upscaler(cascade.report.folder).enlarge(image)
