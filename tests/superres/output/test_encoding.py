"""What an enlarged file keeps of its original, as other libraries read it."""

import json

import numpy as np
import pytest
import pyvips
import tifffile
from PIL import Image, ImageCms
from PIL.PngImagePlugin import PngInfo
from support import scene

from mi_dask import Upscaler
from mi_dask.inputs.images.readers import pages_of
from mi_dask.numeric import white_level

RGB = np.dstack([scene(seed, (24, 16)) for seed in range(3)])


def on_white(page):
    values = np.concatenate(list(page.strips())) / white_level(page.dtype)
    return 1 - (1 - values[..., :-1]) * values[..., -1:] if page.bands.has_alpha else values


def test_the_awkward_samples_keep_their_form(data, enlarge, tmp_path):
    answer = enlarge(data / "awkward", quality="fast")
    assert len(answer.skipped) == 3
    for name, expected in json.loads((data / "awkward/expected.json").read_bytes()).items():
        before, after = (
            list(pages_of(root / "good" / name)) for root in (data / "awkward", tmp_path / "out")
        )
        for small, large in zip(before, after, strict=True):
            assert large.shape == (3 * expected["height"], 3 * expected["width"]), name
            assert (large.dtype, large.channels) == (expected["dtype"], expected["channels"]), name
            assert large.format == small.format
            assert bool(large.image.get_typeof("icc-profile-data")) == expected["icc"], name
            assert np.abs(on_white(large)[1::3, 1::3] - on_white(small)).mean() < 0.08, name


@pytest.mark.parametrize("source", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("target", ["jpg", "png", "webp", "tif"])
def test_profile_and_tags_stay_and_the_turn_is_made_once(enlarge, tmp_path, source, target):
    profile, exif = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "Example Optics"
    options = {"icc_profile": profile, "exif": exif} | ({} if source == "tif" else {"quality": 98})
    Image.fromarray(np.rot90(RGB)).save(tmp_path / f"a.{source}", **options)
    enlarge(tmp_path / f"a.{source}", format=target, quality="fast")
    with Image.open(tmp_path / f"out/a.{target}") as found:
        assert found.info["icc_profile"] == profile
        assert found.getexif().get(0x0112, 1) == 1
        assert found.getexif()[0x010F] == "Example Optics"
        assert np.abs(np.asarray(found)[1::3, 1::3] - RGB.astype(float)).mean() < 15


@pytest.mark.parametrize("kind", ["jpg", "png", "bmp", "tif"])
def test_the_size_on_paper_stays(enlarge, tmp_path, kind):
    Image.fromarray(RGB).save(tmp_path / f"a.{kind}", dpi=(100, 100))
    enlarge(tmp_path / f"a.{kind}", quality="fast")
    assert Image.open(tmp_path / f"out/a.{kind}").info["dpi"] == pytest.approx((300, 300), abs=0.1)


def test_text_and_frames_stay(enlarge, tmp_path):
    (text := PngInfo()).add_text("Title", "Präparat 日本")
    text.add(b"gAMA", (100_000).to_bytes(4))
    frames = [Image.fromarray(np.roll(RGB, shift, axis=2)) for shift in range(3)]
    frames[0].save(tmp_path / "a.png", pnginfo=text)
    frames[0].save(tmp_path / "b.webp", save_all=True, append_images=frames[1:], duration=70)
    enlarge(tmp_path, quality="fast")
    assert Image.open(tmp_path / "out/a.png").text["Title"] == "Präparat 日本"
    assert Image.open(tmp_path / "out/a.png").info["gamma"] == 1
    with Image.open(tmp_path / "out/b.webp") as found:
        found.load()
        assert (found.n_frames, found.size, found.info["duration"]) == (3, (72, 48), 70)


def test_pages_may_differ_and_floats_are_not_clipped(cascade, enlarge, tmp_path):
    pages = [
        RGB,
        scene(0, (9, 30)) / np.float32(50) - 1,
        RGB[..., 0].astype(np.int16) - 99,
        RGB / 255,
    ]
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        for page in pages:
            writer.write(page, compression="zlib", photometric=page.ndim - 1)
    enlarge(tmp_path / "a.tif")
    with tifffile.TiffFile(tmp_path / "out/a.tif") as file:
        found = [page.asarray() for page in file.pages]
    for small, large in zip(pages, found, strict=True):
        expected = Upscaler(cascade.report.folder).enlarge(small)
        np.testing.assert_array_equal(large, expected, strict=True)
    assert found[1].max() > 2


def test_a_microscopes_stack_keeps_its_axes_and_calibration(enlarge, tmp_path):
    stack = np.stack([RGB.transpose(2, 0, 1)] * 2).astype(np.uint16)
    sizes = {"axes": "ZCYX", "PhysicalSizeX": 0.6}
    tifffile.imwrite(tmp_path / "a.ome.tif", stack, photometric="minisblack", metadata=sizes)
    tifffile.imwrite(
        tmp_path / "b.tif", stack, imagej=True, metadata={"axes": "ZCYX", "Info": "oil"}
    )
    tifffile.imwrite(tmp_path / "c.tif", stack, photometric="minisblack")
    tifffile.imwrite(tmp_path / "d.tif", stack, imagej=True, truncate=True)
    tifffile.imwrite(tmp_path / "e.tif", stack, photometric="minisblack", truncate=True)
    enlarge(tmp_path, quality="fast")
    with tifffile.TiffFile(tmp_path / "out/b.tif") as file:
        assert file.imagej_metadata["Info"] == "oil"
    first = tifffile.imread(tmp_path / "out/a.ome.tif")
    assert first.shape == (2, 3, 48, 72)
    for name in "bcde":
        np.testing.assert_array_equal(tifffile.imread(tmp_path / f"out/{name}.tif"), first)
    with tifffile.TiffFile(tmp_path / "out/a.ome.tif") as file:
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
    assert pixels["PhysicalSizeX"] == pytest.approx(0.2)


def test_a_satellites_bands_keep_their_ground(cascade, enlarge, tmp_path):
    bands = np.dstack([RGB, RGB[..., 0] * (RGB[..., 0] > 120)])
    tags = [
        (33550, 12, 3, (30, 30, 0)),
        (33922, 12, 6, (2, 1, 0, 500, 900, 0)),
        (34735, 3, 8, (1, 1, 0, 1, 1025, 0, 1, 1)),
    ]
    tifffile.imwrite(tmp_path / "a.tif", bands, photometric="rgb", extrasamples=[0], extratags=tags)
    enlarge(tmp_path / "a.tif")
    with tifffile.TiffFile(tmp_path / "out/a.tif") as file:
        found, place = file.asarray(), file.geotiff_metadata
    assert place["ModelPixelScale"] == [10, 10, 0]
    assert place["ModelTiepoint"] == [6, 3, 0, 500, 900, 0]
    upscaler = Upscaler(cascade.report.folder)
    expected = np.dstack([upscaler.enlarge(RGB), upscaler.enlarge(bands[..., 3])])
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(("dtype", "hole"), [("i2", -9999), ("f4", np.nan), ("u1", 0)])
def test_bands_of_data_stay_apart_and_holes_stay_holes(enlarge, tmp_path, dtype, hole):
    bands = np.full((16, 24, 5), [10, 20, 30, 40, 50], dtype)
    bands[4:9, 6:, 3] = hole
    options = {"photometric": "minisblack", "planarconfig": "contig"}
    tifffile.imwrite(tmp_path / "a.tif", bands, extratags=[(42113, 2, 0, str(hole))], **options)
    enlarge(tmp_path / "a.tif")
    expected = bands.repeat(3, axis=0).repeat(3, axis=1)
    np.testing.assert_allclose(tifffile.imread(tmp_path / "out/a.tif"), expected, atol=0.01)


def test_odd_tags_and_names_stop_no_other_file(enlarge, tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.jpg", exif=b"Exif\0\0garbage")
    Image.fromarray(RGB).save(tmp_path / f"{'b' * 251}.png")
    tags = [(33550, 4, 3, (30, 30, 0))]
    tifffile.imwrite(tmp_path / "c.tif", RGB, resolution=(4e9, 4e9), extratags=tags)
    answer = enlarge(tmp_path, format="tiff", quality="fast")
    assert [row[1] for row in answer.rows] == ["a.tiff", "c.tif"]
    assert "cannot be named" in answer.skipped.popitem()[1]


@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
def test_cmyk_becomes_rgb_without_its_profile(enlarge, tmp_path, name):
    image = pyvips.Image.new_from_array(RGB, interpretation="srgb").icc_transform("cmyk")
    image.write_to_file(str(tmp_path / name))
    enlarge(tmp_path / name, quality="fast")
    with Image.open(tmp_path / "out" / name) as found:
        assert found.mode == "RGB"
        assert b"CMYK" not in found.info.get("icc_profile", b"")[:20]


@pytest.mark.parametrize(
    ("name", "image", "wanted", "message"),
    [
        ("a.png", RGB[..., 0].astype(np.uint16), "jpg", "cannot hold uint16 samples"),
        ("a.png", RGB[..., :2], "jpg", "cannot hold transparency"),
        ("a.tif", RGB[..., 0].astype(np.float32), "png", "cannot hold float32 samples"),
        ("a.png", np.zeros((1, 6000), np.uint8), "webp", "the limit is 16,383 a side"),
        ("pages.tif", RGB, "png", "cannot hold its pages"),
        ("pages.png", RGB, "jpg", "cannot hold its pages"),
    ],
)
def test_nothing_is_dropped_silently(enlarge, tmp_path, name, image, wanted, message):
    more = {"save_all": True, "append_images": [Image.fromarray(image[::-1])]}
    Image.fromarray(image).save(tmp_path / name, **more if name.startswith("pages") else {})
    answer = enlarge(tmp_path / name, format=wanted)
    assert answer.rows == []
    assert message in answer.skipped[str(tmp_path / name)]
