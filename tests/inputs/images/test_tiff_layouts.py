"""TIFFs that GDAL and libtiff wrote, as those same libraries read them."""

import itertools

import numpy as np
import pytest
import pyvips
import rasterio
import tifffile
from PIL import Image
from skimage.color import lab2rgb
from support import scene

from mi_dask.errors import UnreadableError
from mi_dask.inputs.images import tiff_samples
from mi_dask.inputs.images.readers import pages_of
from mi_dask.inputs.images.viewing import picture_of

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

BANDS = np.stack([scene(seed, (41, 37)) for seed in range(5)])
RGB = np.dstack(BANDS[:3])
TILES = {"tiled": True, "blockxsize": 16, "blockysize": 32}
LAYOUTS = [
    {"interleave": interleave, **blocks}
    for interleave in ("pixel", "band")
    for blocks in ({"blockysize": 5}, {"blockysize": 37}, TILES)
]


def samples(path):
    (page,) = pages_of(path)
    found = page.samples(slice(0, page.shape[0]))
    assert (page.image.height, page.image.width, page.image.bands) == found.shape
    assert (page.shape, page.channels) == (found.shape[:2], found.shape[2])
    return found


def check_against_gdal(path, values, tolerance=0, **options):
    count, height, width = values.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, count, dtype=values.dtype, **options
    ) as f:
        f.write(values)
    with rasterio.open(path) as file:
        expected = np.moveaxis(file.read(), 0, -1)
    assert (found := samples(path)).dtype == expected.dtype, options
    assert np.abs(found - expected.astype(float)).mean() <= tolerance, options


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "i8", "f4", "f8"])
@pytest.mark.parametrize("held_bytes", [0, 1 << 20])
def test_every_layout_type_and_compression(tmp_path, monkeypatch, dtype, held_bytes):
    monkeypatch.setattr(tiff_samples, "_HELD_BYTES", held_bytes)
    monkeypatch.setattr(tiff_samples, "_READ_BYTES", 1000)
    values = (BANDS * 1.37 ** np.dtype(dtype).itemsize / 3 - 9 * (dtype[0] != "u")).astype(dtype)
    codecs = [{"compress": name} for name in ("none", "lzw", "packbits", "zstd", "lzma")]
    codecs += [{"compress": "deflate", "predictor": 3 if dtype[0] == "f" else 2}]
    codecs += [{"compress": "lerc"}] * (dtype != "i8")
    others = itertools.cycle(
        [(1, "little", "no"), (3, "big", "no"), (2, "big", "yes"), (5, "little", "yes")]
    )
    for layout, codec in itertools.product(LAYOUTS, codecs):
        count, order, big = next(others)
        order = "little" if codec["compress"] == "lerc" else order
        options = {"endianness": order, "bigtiff": big, **layout, **codec}
        check_against_gdal(tmp_path / "a.tif", values[:count], **options)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_packed_lossy_and_sparse_samples(tmp_path, layout):
    path, blocks = tmp_path / "a.tif", layout if "tiled" in layout else layout | {"blockysize": 16}
    for bits in (10, 12, 14):
        check_against_gdal(path, BANDS[:2].astype("u2") << bits - 8, nbits=bits, **layout)
    for photometric in ("rgb", "minisblack"):
        check_against_gdal(path, BANDS[:3], 0.5, compress="jpeg", photometric=photometric, **blocks)
    check_against_gdal(
        path, np.r_[BANDS[:3], 255 * np.uint8(BANDS[:1] > 99)], compress="lerc", **layout
    )
    sparse = np.where(np.arange(37)[:, None] < 35, -7, BANDS[:2].astype("i2"))
    check_against_gdal(path, sparse, sparse_ok=True, nodata=-7, **layout)
    if layout["interleave"] == "pixel":
        # Decoders spread its halved chroma in different ways.
        check_against_gdal(path, BANDS[:3], 4, compress="jpeg", photometric="ycbcr", **blocks)
        np.testing.assert_array_equal(samples(path), pyvips.Image.new_from_file(path).numpy())
        check_against_gdal(path, BANDS[:3], compress="webp", webp_lossless=True, **layout)


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        *(("1", name) for name in (None, "group3", "group4", "tiff_ccitt")),
        *((mode, "tiff_lzw") for mode in ("P", "LA", "RGBA", "YCbCr", "CMYK", "LAB")),
        ("YCbCr", "jpeg"),
    ],
)
@pytest.mark.parametrize("orientation", [1, 3, 6, 7])
def test_colours_are_those_that_other_libraries_give(tmp_path, mode, compression, orientation):
    image = Image.fromarray(RGB).convert(mode)
    image.save(tmp_path / "a.tif", compression=compression, tiffinfo={274: orientation})
    if mode == "LAB":
        lightness, *chromas = np.moveaxis(np.asarray(image), 2, 0)
        expected = 255 * lab2rgb(np.dstack([lightness / 2.55, *np.array(chromas).view("i1")]))
    elif mode == "YCbCr" and compression != "jpeg":
        expected = np.asarray(image.convert("RGB"))
    else:
        loaded = pyvips.Image.new_from_file(tmp_path / "a.tif")
        expected = (loaded.colourspace("srgb") if mode == "CMYK" else loaded).numpy()
    upright = {1: expected, 3: np.rot90(expected, 2), 6: np.rot90(expected, -1)}
    upright[7] = upright[3].swapaxes(0, 1)
    found = samples(tmp_path / "a.tif")
    np.testing.assert_allclose(found, np.atleast_3d(upright[orientation]), atol=3)


@pytest.mark.parametrize("compression", ["jpeg2000", "png", "jpegxl"])
def test_codecs_of_microscopes(tmp_path, compression):
    values, options = BANDS[0].astype("u2") * 9, {"compression": compression, "tile": (16, 16)}
    tifffile.imwrite(tmp_path / "a.tif", values, **options)
    np.testing.assert_array_equal(samples(tmp_path / "a.tif")[..., 0], values)


@pytest.mark.parametrize("dtype", ["u1", "u2", "f2", "f4"])
def test_a_page_on_which_zero_is_white_looks_the_same(tmp_path, enlarge, dtype):
    white = 1 if dtype[0] == "f" else np.iinfo(dtype).max
    stored = ((1 - BANDS[0] / 255) * white).astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="miniswhite")
    enlarge(tmp_path / "a.tif", quality="fast")
    outputs = [tmp_path / "out/a.tif"]
    if dtype[0] == "u":
        enlarge(tmp_path / "a.tif", quality="fast", format="png")
        outputs.append(tmp_path / "out/a.png")
    seen = picture_of((tmp_path / "a.tif").read_bytes()).pixels[..., 0]
    np.testing.assert_allclose(seen, BANDS[0] / 255, atol=0.005)
    for path in outputs:
        large = picture_of(path.read_bytes(), "usual").pixels[1::3, 1::3, 0]
        assert np.abs(large - seen).mean() < 0.03
    assert tifffile.imread(outputs[0]).dtype == dtype


@pytest.mark.parametrize(
    ("values", "options", "reason"),
    [
        (BANDS[0].astype("c8"), {}, "complex numbers"),
        (np.zeros((16, 16, 16), "u1"), {"volumetric": True}, "volume in one page"),
    ],
)
def test_what_is_valid_and_not_read_is_not_called_damaged(tmp_path, values, options, reason):
    tifffile.imwrite(tmp_path / "a.tif", values, **options)
    with pytest.raises(UnreadableError, match=reason):
        samples(tmp_path / "a.tif")
