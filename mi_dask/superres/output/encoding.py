"""Writing an enlarged image strip by strip, with the original's depth, pages and metadata."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyvips
from PIL import Image

from mi_dask.errors import UnreadableError
from mi_dask.inputs.images import jpeg, png
from mi_dask.inputs.images.page import EXIF, ICC, MOST_PIXELS, XMP, Page, with_metadata
from mi_dask.inputs.images.readers import pages_of, pictures_in
from mi_dask.numeric import Array
from mi_dask.settings.upscale import LONGEST_SIDE
from mi_dask.superres.methods.sizes import Stretch
from mi_dask.superres.output import exif
from mi_dask.superres.output.ome_zarr.pages import write_ome_zarr
from mi_dask.superres.output.tiff import Strips, exif_in, write_tiff

_COPIED = ("iptc-data", "resolution-unit")
_OPTIONS: dict[str, dict[str, Any]] = {
    "png": {"compression": 4, "filter": "paeth"},
    "jpeg": {"Q": 95},
    "webp": {"lossless": True, "effort": 1},
}
_SLIDE_DELAY = 1000  # milliseconds, for the pictures of a burst
_OF_DATA = ("tiff", "zarr")  # these hold any samples as they are
_MOST_OUTPUT_PIXELS = 16 * MOST_PIXELS
_ANIMATED = {"png", "webp", "gif", "avif", "heic"}


class Format(NamedTuple):
    """This describes an output format, and the limits of what it can hold."""

    title: str
    suffixes: tuple[str, ...]
    sample_types: tuple[str, ...] | None  # None for any
    has_alpha: bool
    longest_side: int
    most_pixels: int = _MOST_OUTPUT_PIXELS  # fewer for encoders that hold the whole image


FORMATS = {
    "png": Format("PNG", (".png", ".apng"), ("uint8", "uint16"), True, LONGEST_SIDE),
    "tiff": Format(
        "TIFF",
        (".tif", ".tiff", ".btf", ".geotiff", ".gtiff", ".ptif", ".tf8"),
        None,
        True,
        LONGEST_SIDE,
    ),
    "jpeg": Format(
        "JPEG", (".jpg", ".jpeg", ".jpe", ".jfif", ".jif", ".mpo"), ("uint8",), False, 65_500
    ),
    "webp": Format("WebP", (".webp",), ("uint8",), True, 16_383, 64_000_000),
    "zarr": Format("OME-Zarr", (".zarr",), None, True, LONGEST_SIDE),
    "bmp": Format("BMP", (".bmp",), ("uint8",), False, LONGEST_SIDE, 178_000_000),
}
# The suffixes of formats that are read but not written, and those that lose nothing of them.
SUBSTITUTES = dict.fromkeys((".avif", ".gif", ".heic", ".heif", ".hif"), "png")
SUBSTITUTES |= dict.fromkeys((".j2c", ".j2k", ".jp2", ".jpf", ".jpx"), "tif")


def format_named(name: str) -> str:
    """Return the format for a suffix without its dot, such as "jpeg" for "jpg", or else "tiff"."""
    return next((key for key, known in FORMATS.items() if f".{name}" in known.suffixes), "tiff")


def check_fits(
    original: Path, output: str, wanted: str | None, factor: Fraction
) -> tuple[str, int]:
    """Return the output's format and its pixels, from the header. Nothing may be dropped.

    Unless a format is `wanted`, it is the input's or else that of the `output`'s suffix.
    """
    pixels, first, suffix = 0, None, Path(output).suffix[1:].lower()
    for number, page in enumerate(pages_of(original)):
        name = wanted or (page.format if page.format in FORMATS else format_named(suffix))
        if page.is_overview and name != "tiff":
            continue
        known, (height, width) = FORMATS[name], Stretch.of(page.shape, factor).large
        pixels += height * width
        dtype = page.dtype if page.table is None or name in _OF_DATA else np.dtype(np.uint8)
        shown = page.bands.colours + page.bands.has_alpha
        form = page.shape, page.channels, page.dtype
        first = first if number else form
        is_frame = (name == "zarr" or {name, page.format} <= _ANIMATED) and form == first
        faults = {
            f"{dtype} samples": known.sample_types and dtype not in known.sample_types,
            "transparency": page.bands.has_alpha and not known.has_alpha,
            f"{page.channels} bands of data": name not in _OF_DATA and page.channels > shown,
            "its pages": number and not (name in ("tiff", page.format) or is_frame),
            f"{width:,} x {height:,} pixels: the limit is {known.longest_side:,} a side": (
                max(height, width) > known.longest_side
            ),
            f"{pixels:,} pixels: the limit is {known.most_pixels:,}": pixels > known.most_pixels,
        }
        if fault := next((text for text, found in faults.items() if found), None):
            tiff = FORMATS["tiff"]
            would_fit = max(height, width) <= tiff.longest_side and pixels <= tiff.most_pixels
            remedy = ". Give --format tiff" if would_fit else ""
            article = "an" if name == "zarr" else "a"
            raise UnreadableError(f"{article} {known.title} output cannot hold {fault}{remedy}")
    return name, pixels


def write_enlarged(path: Path, name: str, original: Path, factor: Fraction, strips: Strips) -> None:
    """Write the format of that `name`. Temporary files go beside `path`."""
    if name in _OF_DATA:
        (write_tiff if name == "tiff" else write_ome_zarr)(path, original, factor, strips)
        return
    frames: list[Any] = []
    delays: list[int] = []
    try:
        for number, page in pictures_in(original):
            raw = path.with_suffix(f".{number}.raw")
            image = _described_as(_spooled(raw, page, strips(number, page)), page, original)
            delays.append(_delay(page, number))
            if name == "webp":  # its encoder takes all frames at once
                frames.append(image)
                continue
            if name == page.format == "jpeg" and not number:
                jpeg.copy_gain_map(original, image)
            _encode(image, raw.with_suffix(".frame"), name)
            frames.append(raw.with_suffix(".frame"))
            raw.unlink()
        if name == "webp":
            _encode(_animated(frames, delays, page.field("loop") or 0), path, name)
    except pyvips.Error as error:
        raise OSError((error.detail or error.message).strip()) from error
    if name == "png":
        chunks = png.kept_chunks(original) if page.format == "png" else []
        chunks += [(b"cICP", codes) for codes in [page.field(png.COLOUR_CODES)] if codes]
        png.assemble(path, frames, chunks, delays, page.field("loop") or 0)
    elif name == "jpeg":
        jpeg.assemble(path, frames, jpeg.comments_of(original) if page.format == "jpeg" else [])
    elif name == "bmp":
        frames[0].rename(path)


def _delay(page: Page, number: int) -> int:
    """Return the milliseconds for which a frame shows. libvips lists those of all frames."""
    delays = page.field("delay")
    return int(delays[min(number, len(delays) - 1)]) if delays else _SLIDE_DELAY


def _spooled(raw: Path, page: Page, strips: Iterator[Array]) -> Any:
    """Write the strips to the file `raw`, and return it as a libvips image.

    A file is needed because libvips pulls pixels, while the enlarger pushes them.
    """
    height = 0
    with raw.open("wb") as file:
        for strip in strips:
            file.write((shown := _as_shown(strip, page)).data)
            height += len(strip)
    kind = "uchar" if shown.dtype == np.uint8 else "ushort"
    return pyvips.Image.rawload(str(raw), shown.shape[1], height, shown.shape[2], format=kind)


def _as_shown(samples: Array, page: Page) -> Array:
    """Apply the page's inversion or colour table, which only a TIFF could store."""
    if page.table is not None:
        colours = page.table.take(samples[..., 0], axis=0, mode="clip")
        return np.dstack([colours, samples[..., 1:].astype(np.uint8)])
    return np.dstack([~samples[..., 0], samples[..., 1:]]) if page.is_inverted else samples


def _described_as(image: Any, page: Page, original: Path) -> Any:
    """Return the enlarged image with the page's metadata.

    The resolution grows with the image, so that its size on paper or on a slide is unchanged.
    """
    source, stretch = page.image, Stretch(page.shape, (image.height, image.width))
    tags, xmp = exif_in(page, original), page.field(XMP)
    metadata = {
        ICC: page.field(ICC),
        EXIF: tags and exif.rescaled_exif(tags, stretch),
        XMP: xmp and exif.rescaled_xmp(xmp, stretch),
    }
    image = with_metadata(image, metadata)
    image = image.copy(xres=source.xres * stretch.x, yres=source.yres * stretch.y)
    for field in filter(source.get_typeof, _COPIED):
        image.set_type(source.get_typeof(field), field, source.get(field))
    image.set_type(pyvips.GValue.gint_type, "orientation", 1)  # or EXIF would turn it again
    return image


def _animated(frames: list[Any], delays: list[int], loop: int) -> Any:
    if len(frames) == 1:
        return frames[0]
    image = pyvips.Image.arrayjoin(frames, across=1).copy()
    image.set_type(pyvips.GValue.gint_type, "page-height", frames[0].height)
    image.set_type(pyvips.GValue.array_int_type, "delay", delays)
    image.set_type(pyvips.GValue.gint_type, "loop", loop)
    return image


def _encode(image: Any, path: Path, name: str) -> None:
    if name == "bmp":
        Image.fromarray(image.numpy()).save(path, "BMP", dpi=(image.xres * 25.4, image.yres * 25.4))
    else:
        getattr(image, f"{name}save")(str(path), **_OPTIONS[name])
