"""The formats of phones, the web and archives, as other libraries write and read them."""

import re

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import pyvips
import tifffile
from PIL import Image, ImageOps, ImageSequence
from support import scene

from mi_dask import Upscaler
from mi_dask.inputs.images.viewing import picture_of
from mi_dask.inputs.listing import list_images

RGB = np.dstack([scene(seed, (70, 66)) for seed in range(3)])
RGBA = np.dstack([RGB, 255 * (scene(3, (70, 66)) > 100).astype("u1")])
FRAMES = [Image.fromarray(np.roll(RGB, shift, axis=2)) for shift in range(3)]


def save_heic(path, pixels, **options):
    mode = {3: "RGB", 4: "RGBA"}[pixels.shape[2]] + ";16" * (pixels.dtype == np.uint16)
    pillow_heif.from_bytes(mode, pixels.shape[1::-1], pixels.tobytes()).save(path, **options)


def read(path):
    return pyvips.Image.new_from_file(path).numpy()


@pytest.mark.parametrize("pixels", [RGB, RGBA], ids=["opaque", "alpha"])
@pytest.mark.parametrize(
    ("name", "output"),
    [("a.heic", "a.png"), ("a.avif", "a.png"), ("a.gif", "a.png"), ("a.jp2", "a.tif")],
)
def test_what_cannot_be_written_takes_a_format_that_loses_nothing(
    cascade, enlarge, tmp_path, pixels, name, output
):
    if name == "a.heic":
        save_heic(tmp_path / name, pixels)
        seen = pillow_heif.open_heif(tmp_path / name).to_pillow()
    else:
        Image.fromarray(pixels).save(tmp_path / name, subsampling="4:4:4")
        seen = Image.open(tmp_path / name).convert("RGBA"[: pixels.shape[2]])
    assert enlarge(tmp_path, quality="fast").rows == [(name, output, "written")]
    upscaler = Upscaler(cascade.report.folder, quality="fast")
    expected = upscaler.enlarge(np.asarray(seen), alpha=pixels is RGBA)
    misses = np.abs(read(tmp_path / "out" / output) - expected.astype(float))
    assert misses.mean() <= (1 if name == "a.avif" else 0)  # its decoders round differently


def test_deep_samples_keep_their_depth(enlarge, tmp_path):
    deep = RGB.astype("u2") * 257
    save_heic(tmp_path / "a.heic", deep, quality=-1, chroma=444)
    (tmp_path / "b.avif").write_bytes(imagecodecs.avif_encode(deep >> 6, bitspersample=10))
    bands = np.dstack([RGB, RGB]).astype("u2") * 16
    (tmp_path / "c.j2k").write_bytes(imagecodecs.jpeg2k_encode(bands, codecformat="j2k"))
    (tmp_path / "d.png").write_bytes(imagecodecs.apng_encode(np.stack([deep, deep // 2 + 1])))
    (tmp_path / "e.avif").write_bytes(
        imagecodecs.avif_encode(np.stack([deep, deep // 2]) >> 6, bitspersample=10)
    )
    (tmp_path / "f.jpg").write_bytes(imagecodecs.jpeg8_encode(deep[..., 0] >> 4, bitspersample=12))
    assert (
        "cannot hold uint16" in enlarge(tmp_path, quality="fast").skipped[str(tmp_path / "f.jpg")]
    )
    enlarge(tmp_path / "f.jpg", quality="fast", format="png")
    frames, movie = (
        imagecodecs.apng_decode((tmp_path / f"out/{n}.png").read_bytes()) for n in "de"
    )
    pairs = [(read(tmp_path / f"out/{name}.png"), deep) for name in "ab"]
    pairs += [(tifffile.imread(tmp_path / "out/c.tif"), bands), (frames[1], deep // 2)]
    pairs += [(movie[1], deep // 2), (read(tmp_path / "out/f.png"), deep[..., 0] >> 4)]
    for found, expected in pairs:
        assert found.dtype == np.uint16
        assert np.abs(found[1::3, 1::3] - expected.astype(float)).mean() < 0.03 * expected.max()


@pytest.mark.parametrize("name", ["a.heic", "a.avif"])
def test_a_phones_photograph_is_turned_once(enlarge, tmp_path, name):
    (exif := Image.Exif()).update({0x0112: 6, 0x010F: "Example Optics"})
    stored = Image.fromarray(np.rot90(RGB))
    if name == "a.heic":
        save_heic(tmp_path / name, np.rot90(RGB), exif=exif.tobytes(), quality=95)
    else:
        stored.save(tmp_path / name, exif=exif, quality=95)
    enlarge(tmp_path, quality="fast")
    with Image.open(tmp_path / "out/a.png") as found:
        assert found.getexif()[0x010F] == "Example Optics"
        assert (
            np.abs(np.asarray(ImageOps.exif_transpose(found))[1::3, 1::3] - 1.0 * RGB).mean() < 12
        )


def test_a_burst_a_print_and_a_wide_gamut_keep_their_looks(enlarge, tmp_path):
    (burst := pillow_heif.from_pillow(FRAMES[0])).add_from_pillow(FRAMES[1])
    burst.save(tmp_path / "a.heic")
    FRAMES[0].convert("CMYK").save(tmp_path / "b.jp2")
    (tmp_path / "c.avif").write_bytes(imagecodecs.avif_encode(RGB, primaries=12, transfer=16))
    enlarge(tmp_path, quality="fast")
    assert Image.open(tmp_path / "out/a.png").n_frames == 2
    assert np.abs(tifffile.imread(tmp_path / "out/b.tif")[1::3, 1::3] - 1.0 * RGB).mean() < 30
    assert b"cICP\x0c\x10" in (tmp_path / "out/c.png").read_bytes()


def test_a_misnamed_file_takes_the_format_of_its_name(enlarge, tmp_path):
    save_heic(tmp_path / "a.jpg", RGB)
    FRAMES[0].save(tmp_path / "b.heic", "JPEG")
    enlarge(tmp_path, quality="fast")
    formats = [Image.open(tmp_path / "out" / name).format for name in ("a.jpg", "b.png")]
    assert formats == ["JPEG", "PNG"]


@pytest.mark.parametrize("source", ["png", "gif", "webp", "avif"])
@pytest.mark.parametrize("target", ["png", "webp"])
def test_an_animation_keeps_its_frames_and_timing(enlarge, tmp_path, source, target):
    options = {"append_images": FRAMES[1:], "duration": [40, 70, 1200], "loop": 0}
    FRAMES[0].save(tmp_path / f"a.{source}", save_all=True, **options)
    enlarge(tmp_path, quality="fast", format=target)
    with Image.open(tmp_path / f"out/a.{target}") as movie:
        found = [
            (np.array(f.convert("RGB")), f.info["duration"]) for f in ImageSequence.Iterator(movie)
        ]
        assert movie.info["loop"] == 0
    assert [delay for _, delay in found] == options["duration"]
    for (large, _), small in zip(found, FRAMES, strict=True):
        assert np.abs(large[1::3, 1::3] - np.asarray(small, float)).mean() < 12


def test_a_stereo_pair_and_comments_stay(enlarge, tmp_path):
    options = {"save_all": True, "comment": "left first", "quality": 95}
    FRAMES[0].save(tmp_path / "a.jpg", "MPO", append_images=FRAMES[1:], **options)
    FRAMES[0].save(tmp_path / "b.jpg", "MPO", append_images=[FRAMES[1].convert("L")], **options)
    notes = enlarge(tmp_path, quality="fast").notes
    with Image.open(tmp_path / "out/a.jpg") as found:
        assert found.info["comment"] == b"left first"
        for large, small in zip(ImageSequence.Iterator(found), FRAMES, strict=True):
            assert np.abs(np.asarray(large)[1::3, 1::3] - np.asarray(small, float)).mean() < 12
    assert notes == ["the output b.jpg cannot hold its depth or gain maps."]


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_gain_map_stays_on_its_picture(enlarge, tmp_path, orientation):
    light = np.dstack([np.where(np.arange(64) < 20, 6, 0.2) * np.ones((48, 1))] * 3)
    image = pyvips.Image.new_from_array(light.astype("f4"), interpretation="scrgb").copy()
    image.set_type(pyvips.GValue.gint_type, "orientation", orientation)
    image.uhdrsave(tmp_path / "a.jpg")
    enlarge(tmp_path, quality="fast")
    small = pyvips.Image.uhdrload(tmp_path / "a.jpg").uhdr2scRGB().autorot().numpy()
    large = pyvips.Image.uhdrload(tmp_path / "out/a.jpg").uhdr2scRGB().autorot().numpy()
    assert small.max() > 3
    assert np.abs(large[1::3, 1::3] - small).mean() < 0.2


def test_sizes_in_xmp_and_exif_are_those_of_the_output(enlarge, tmp_path):
    (exif := Image.Exif()).update({256: 70, 257: 66})
    xmp = b'<x GPano:FullPanoWidthPixels="140" exif:PixelYDimension="66"><tiff:ImageWidth>70</x>'
    FRAMES[0].save(tmp_path / "a.jpg", exif=exif, xmp=xmp)
    enlarge(tmp_path, quality="fast")
    with Image.open(tmp_path / "out/a.jpg") as found:
        assert (found.getexif()[256], found.getexif()[257]) == found.size
        assert re.findall(rb"\d+", found.info["xmp"]) == [b"420", b"198", b"210"]


@pytest.mark.parametrize("colour", [0, 128, 255])
def test_a_shape_of_any_colour_shows_on_transparency(tmp_path, colour):
    Image.fromarray(np.dstack([0 * RGB + colour, RGBA[..., 3]])).save(tmp_path / "a.png")
    pixels = picture_of((tmp_path / "a.png").read_bytes()).pixels[..., 0]
    behind = 0 if colour == 255 else 1
    np.testing.assert_allclose(pixels, np.where(RGBA[..., 3], colour / 255, behind), atol=0.005)


def test_what_looks_like_an_image_and_is_not_read_is_named(tmp_path):
    for name in ("a.png", "scan", "scan.flex", "b.jpg_large"):
        FRAMES[0].save(tmp_path / name, "PNG")
    for name in ("a.CR2", "slide.czi", "notes.txt", "README", "._a.CR2", "a.png.aux.xml"):
        (tmp_path / name).write_text("BMW and other words")
    (tmp_path / "unplugged").symlink_to(tmp_path / "nowhere")
    images = list_images(str(tmp_path))
    assert [file.name for file in images.files] == ["a.png"]
    named = [re.findall(rf"{tmp_path}/([\w.]+\w)", note) for note in images.notes]
    assert named == [["a.CR2", "b.jpg_large", "scan", "scan.flex", "slide.czi"], ["unplugged"]]
