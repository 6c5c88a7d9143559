import io
import json
import struct
import zlib

import numpy as np
import pytest
import pyvips
from PIL import Image
from support import scene

from mi_dask.errors import UnreadableError
from mi_dask.inputs.images.readers import pages_of
from mi_dask.inputs.images.viewing import lumas_of, picture_of


def encoded(image, kind, **options):
    content = io.BytesIO()
    image.save(content, kind, **options)
    return content.getvalue()


def lumas(content, rule="type"):
    return [luma.read(slice(0, luma.shape[0])) for luma in lumas_of(content, rule)]


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "BMP"])
def test_luma_follows_the_protocol(kind):
    colours = np.array([[[0, 0, 0], [255, 255, 255], [255, 0, 0], [0, 255, 0]]], np.uint8)
    colour, grey = (encoded(Image.fromarray(a), kind) for a in (colours, colours[..., 0]))
    np.testing.assert_allclose(lumas(colour)[0] * 255, [[16, 235, 81, 145]], atol=1e-4)
    np.testing.assert_allclose(lumas(grey)[0], [[0, 1, 1, 0]])


def test_deep_images_keep_their_precision_and_range():
    dark = np.array([[1, 2, 3000]], np.uint16)
    np.testing.assert_allclose(lumas(encoded(Image.fromarray(dark), "PNG"))[0], dark / 65535)
    colour = pyvips.Image.new_from_array(np.dstack([dark] * 3), interpretation="rgb16")
    expected = (16 + 219 * (dark / 65535)) / 255
    np.testing.assert_allclose(lumas(colour.pngsave_buffer())[0], expected, atol=1e-5)
    bright = np.array([[-0.25, 1.5]], np.float32)
    np.testing.assert_array_equal(lumas(encoded(Image.fromarray(bright), "TIFF"))[0], bright)


def test_orientation_is_applied_once():
    exif = Image.Exif()
    exif[0x0112] = 6
    content = encoded(Image.fromarray(np.rot90(scene(0))), "JPEG", exif=exif, quality=98)
    np.testing.assert_allclose(lumas(content)[0], scene(0) / 255, atol=0.05)


def test_hidden_colour_has_no_effect():
    pixels = np.array([[[0, 0], [99, 0], [0, 255]]], np.uint8)
    np.testing.assert_array_equal(lumas(encoded(Image.fromarray(pixels), "PNG"))[0], [[1, 1, 0]])


def test_every_page_is_read():
    pages = [Image.new("L", (4, 2 + number), 51 * number) for number in range(3)]
    read = lumas(encoded(pages[0], "TIFF", save_all=True, append_images=pages[1:]))
    assert [(len(page), round(float(page.mean()), 3)) for page in read] == [
        (2, 0),
        (3, 0.2),
        (4, 0.4),
    ]


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "BMP", "WEBP", "AVIF", "JPEG2000"])
def test_a_truncated_file_is_unreadable(kind):
    content = encoded(Image.fromarray(scene(0)), kind)
    with pytest.raises(UnreadableError):
        lumas(content[: len(content) * 2 // 3])


def test_too_many_pixels_are_refused_from_the_header():
    content = encoded(Image.new("L", (1, 1)), "PNG")
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + content[24:29]
    forged = content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]
    with pytest.raises(UnreadableError, match="3,600,000,000 pixels, and the limit"):
        next(pages_of(forged))


def test_images_in_the_forms_that_users_have(data):
    for name, expected in json.loads((data / "awkward/expected.json").read_bytes()).items():
        pages = lumas((data / "awkward/good" / name).read_bytes())
        assert len(pages) == expected.get("pages", 1), name
        assert pages[0].shape == (expected["height"], expected["width"]), name
        assert 0 < pages[0].mean() < expected.get("max_value", 1), name


def test_pictures_are_in_srgb():
    srgb = pyvips.Image.new_from_array(
        np.full((8, 8, 3), (200, 40, 40), np.uint8), interpretation="srgb"
    )
    wide = srgb.icc_transform("p3", input_profile="srgb")
    assert np.abs(wide.numpy()[0, 0] - (200.0, 40, 40)).max() > 10
    np.testing.assert_allclose(
        picture_of(wide.pngsave_buffer())[0][0, 0] * 255, (200, 40, 40), atol=2
    )


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize(("size", "reduced"), [((2100, 1400), (341, 512)), ((3000, 1), (1, 512))])
def test_large_pictures_are_reduced(kind, size, reduced):
    pixels, shape, _ = picture_of(encoded(Image.new("L", size, 102), kind))
    assert (shape, pixels.shape) == (size[::-1], (*reduced, 1))
    np.testing.assert_allclose(pixels, 0.4, atol=0.01)
