"""Writing an enlarged image strip by strip, with the original's depth, pages and metadata."""

import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyvips
from PIL import Image

from mi_dask.errors import UnreadableError
from mi_dask.io import png
from mi_dask.io.images import Page, pages_of
from mi_dask.io.tiff import Strips, write_tiff
from mi_dask.io.tiff_tags import exif_of, upright_xmp

_METADATA = (
    "icc-profile-data",
    "exif-",
    "xmp-data",
    "iptc-data",
    "delay",
    "loop",
    "resolution-unit",
)


class Format(NamedTuple):
    title: str
    suffixes: tuple[str, ...]
    sample_types: tuple[str, ...] | None  # None for any
    has_alpha: bool
    longest_side: int
    most_pixels: float = np.inf  # for encoders that hold the whole image


FORMATS = {
    "png": Format("PNG", (".png",), ("uint8", "uint16"), True, 1_000_000),
    "tiff": Format("TIFF", (".tif", ".tiff"), None, True, 1_000_000),
    "jpeg": Format("JPEG", (".jpg", ".jpeg", ".jpe", ".jfif"), ("uint8",), False, 65_500),
    "webp": Format("WebP", (".webp",), ("uint8",), True, 16_383, 64_000_000),
    "bmp": Format("BMP", (".bmp",), ("uint8",), False, 1_000_000, 178_000_000),
}


def format_named(name: str) -> str:
    """jpg is jpeg, and tif is tiff."""
    return next(key for key, known in FORMATS.items() if f".{name}" in known.suffixes)


def check_fits(original: Path, wanted: str | None, scale: int) -> tuple[str, int]:
    """The output's format and the input's pixels, from the header. Nothing may be dropped."""
    pixels = 0
    for number, page in enumerate(pages_of(original)):
        name = wanted or page.format
        known, (height, width) = FORMATS[name], np.multiply(page.shape, scale).tolist()
        pixels += height * width
        faults = {
            f"{page.dtype} samples": known.sample_types and page.dtype not in known.sample_types,
            "transparency": page.bands.has_alpha and not known.has_alpha,
            f"{page.channels} bands of data": name != "tiff" and page.channels > page.bands.shown,
            "its pages": number and name != "tiff" and not name == page.format == "webp",
            f"{width:,} x {height:,} pixels: the limit is {known.longest_side:,} a side": (
                max(height, width) > known.longest_side
            ),
            f"{pixels:,} pixels: the limit is {known.most_pixels:,}": pixels > known.most_pixels,
        }
        if fault := next((text for text, found in faults.items() if found), None):
            remedy = "" if name == "tiff" else ". Give --format tiff"
            raise UnreadableError(f"a {known.title} output cannot hold {fault}{remedy}")
    if page.format == "png" and png.is_animated(original):
        raise UnreadableError("it is an animated PNG. Save it as WebP, or as a TIFF with pages")
    return name, pixels // scale**2


def write_enlarged(path: Path, name: str, original: Path, scale: int, strips: Strips) -> None:
    """In the format of that `name`. Temporary files go beside `path`."""
    if name == "tiff":
        write_tiff(path, original, scale, strips)
        return
    # libvips pulls pixels and the enlarger pushes them, so they meet in a file.
    with tempfile.NamedTemporaryFile(dir=path.parent) as raw:
        height = 0
        for number, page in enumerate(pages_of(original)):
            height += page.shape[0] * scale
            for strip in strips(number, page):
                raw.write(strip.data)
        raw.flush()
        source, width = page.image, page.shape[1] * scale
        try:
            image = pyvips.Image.rawload(
                raw.name, width, height, source.bands, format=source.format
            )
            _encode(_described_as(image, page, scale), path, name)
        except pyvips.Error as error:
            raise OSError((error.detail or error.message).strip()) from error
    if name == page.format == "png":
        png.copy_chunks(original, path.rename(path.with_suffix(".bare")), path)


def _described_as(image: Any, page: Page, scale: int) -> Any:
    """The resolution grows with the image, which so keeps its size on paper or on a slide."""
    source = page.image
    spaces = ("b-w", "srgb") if source.format == "uchar" else ("grey16", "rgb16")
    image = image.copy(
        interpretation=spaces[source.bands > 2], xres=source.xres * scale, yres=source.yres * scale
    )
    for field in source.get_fields():
        if field.startswith(_METADATA):
            image.set_type(source.get_typeof(field), field, source.get(field))
    if exif := exif_of(page):
        image.set_type(pyvips.GValue.blob_type, "exif-data", exif)
    if image.get_typeof("xmp-data"):
        image.set("xmp-data", upright_xmp(image.get("xmp-data")))
    image.set_type(pyvips.GValue.gint_type, "orientation", 1)  # or EXIF would turn it again
    image.set_type(pyvips.GValue.gint_type, "page-height", source.height * scale)
    return image


def _encode(image: Any, path: Path, name: str) -> None:
    if name == "bmp":
        Image.fromarray(image.numpy()).save(path, "BMP", dpi=(image.xres * 25.4, image.yres * 25.4))
        return
    options: dict[str, dict[str, Any]] = {
        "png": {"compression": 4, "filter": "paeth"},
        "jpeg": {"Q": 95},
        "webp": {"lossless": True, "effort": 1},
    }
    getattr(image, f"{name}save")(str(path), **options[name])
