"""Decoding images, upright and at their own precision."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyvips
import tifffile
from PIL import Image

from mi_dask.errors import UnreadableError
from mi_dask.features.picture import LARGEST_SIDE
from mi_dask.numeric import Array, white_of
from mi_dask.superres.bands import Bands
from mi_dask.superres.luma import BLACK, LUMA, SPAN

MOST_PIXELS = 1 << 30  # of a file, over all its pages
MOST_PAGES = 10_000

MOST_BANDS = 64
WILD = "it holds NaN, infinity or values far from the range 0 to 1"

Content = bytes | Path

_LARGEST_FLOAT = 1e6
_NO_DATA = 42113  # GDAL's tag
_SAMPLES = {"uchar": "u1", "ushort": "u2", "uint": "u4", "char": "i1", "short": "i2", "int": "i4"}
_SAMPLES |= {"float": "f4", "double": "f8"}
_FORMATS = ("jpeg", "png", "tiff", "webp")
_MALFORMED = (OSError, ValueError, TypeError, LookupError, ArithmeticError, struct.error)

pyvips.cache_set_max(0)  # each image is decoded once, so the cache would only hold memory


@dataclass(frozen=True)
class Page:
    """One picture of a file. It decodes as it is read."""

    image: Any
    format: str
    bands: Bands
    texts: dict[int, str] = field(default_factory=dict)  # a TIFF's, by tag

    @property
    def channels(self) -> int:
        return int(self.image.bands)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(_SAMPLES[self.image.format])

    @property
    def shape(self) -> tuple[int, int]:
        return self.image.height, self.image.width

    @property
    def levels(self) -> int | None:
        """The steps between black and white, if samples are unsigned integers."""
        return white_of(self.dtype) if self.dtype.kind == "u" else None

    @property
    def is_colour(self) -> bool:
        return self.channels > 2

    def samples(self, rows: slice) -> Array:
        """As they are stored: (rows, columns, channels)."""
        with _decoding():
            strip = self.image.crop(0, rows.start, self.image.width, rows.stop - rows.start).numpy()
        if not is_tame(
            np.where(self.bands.holes_in(strip), 0, strip) if self.bands.has_holes else strip
        ):
            raise UnreadableError(WILD)
        return np.asarray(strip.reshape(-1, self.shape[1], self.channels))

    def pixels(self, rows: slice) -> Array:
        """Values from 0 to 1 as (rows, columns, 1 or 3), with white behind any transparency."""
        values: Array = self.samples(rows) / white_of(self.dtype)
        if self.bands.has_holes and not is_tame(values):
            raise UnreadableError(WILD)
        if self.bands.has_alpha:
            return np.asarray(1 - (1 - values[..., :-1]) * values[..., -1:])
        return values[..., : 3 if self.is_colour else 1]

    def luma(self, rows: slice) -> Array:
        """BT.601 luma on the studio range, rounded to the file's levels. Grey stays as it is."""
        values = self.pixels(rows)
        luma = values[..., 0] if values.shape[2] == 1 else values @ (SPAN * LUMA) + BLACK
        if self.levels:
            luma = np.floor(luma * self.levels + 0.5) / self.levels
        return luma.astype(np.float32)


def is_tame(samples: Array) -> bool:
    return samples.dtype.kind != "f" or float(np.abs(samples).max()) < _LARGEST_FLOAT


def pages_of(content: Content) -> Iterator[Page]:
    """The pages of a TIFF, the frames of a WebP, or the one picture of another file."""
    with _reader(content) as file:
        if not (start := file.read(2)):
            raise UnreadableError("the file is empty")
    with _decoding():
        if start == b"BM":
            yield _page(_open_bmp(content), "bmp")
            return
        if start in (b"II", b"MM"):
            yield from _tiff_pages(content)
            return
        first = _open(content)
        name = next(known for known in _FORMATS if first.get("vips-loader").startswith(known))
        count = _check_pages(
            first.get("n-pages") if name == "webp" and first.get_typeof("n-pages") else 1
        )
        _check_size(first.width * first.height * count)
        for number in range(count):
            yield _page(_open(content, page=number) if number else first, name)


def picture_of(content: bytes) -> tuple[Array, tuple[int, int]]:
    """The first page in sRGB, no larger than features need, and its shape before reducing."""
    page = next(pages_of(content))
    image, shape = page.image, page.shape
    with _decoding():
        if content.startswith(b"\xff\xd8") and max(shape) >= 2 * LARGEST_SIDE:
            # A JPEG decodes several times faster at a fraction of its size.
            fraction = min(1 << (max(shape) // LARGEST_SIDE).bit_length() - 1, 8, min(shape))
            image = _page(_open(content, shrink=1 << fraction.bit_length() - 1), "jpeg").image
        if image.get_typeof("icc-profile-data") and image.format in ("uchar", "ushort"):
            depth = 8 if image.format == "uchar" else 16
            with suppress(pyvips.Error):  # like a browser, ignore a profile that does not fit
                image = image.icc_transform("srgb", embedded=True, depth=depth)
        if page.bands.has_alpha:
            white, alpha = white_of(page.dtype), image[-1]
            image = (white - (white - image[:-1]) * alpha / white).cast(image.format)
        if (excess := max(image.width, image.height) / LARGEST_SIDE) > 1:
            factors = (min(excess, image.width), min(excess, image.height))
            image = image.reduce(*factors, kernel="linear", gap=2)
    pixels = Page(image, page.format, Bands(page.bands.colours)).pixels(slice(0, image.height))
    return np.clip(pixels, 0, None).astype(np.float32), shape


def _open(content: Content, **options: int) -> Any:
    # As bytes, because a name may not be text, and as a source, which reads no options from it.
    source = (
        pyvips.Source.new_from_file(bytes(content))
        if isinstance(content, Path)
        else pyvips.Source.new_from_memory(content)
    )
    # libvips has loaders for many more formats, some not meant for files from anywhere.
    loader = pyvips.vips_lib.vips_foreign_find_load_source(source.pointer)
    name = pyvips.ffi.string(loader).decode().lower() if loader else ""
    if not any(known in name for known in _FORMATS):
        raise UnreadableError("it is not a JPEG, PNG, TIFF, WebP or BMP image")
    return pyvips.Image.new_from_source(source, "", fail_on="error", **options)


def _reader(content: Content) -> BinaryIO:
    return content.open("rb") if isinstance(content, Path) else io.BytesIO(content)


def _tiff_pages(content: Content) -> Iterator[Page]:
    with _reader(content) as file, tifffile.TiffFile(file) as tiff:
        count = _check_pages(len(tiff.pages))
        heads = [page.aspage() for page in tiff.pages]
        _check_size(sum(head.imagewidth * head.imagelength for head in heads))
        if (tiff.imagej_metadata or {}).get("images", 1) > count:
            raise UnreadableError("ImageJ left its planes without pages. Export it as OME-TIFF")
        # libvips walks past all earlier pages to open one, so a stack is opened in one piece.
        is_stack = count > 2 and len({head.hash for head in heads}) == 1
        stack = cache(lambda: _open(content, n=-1))
        for number, head in enumerate(heads):
            if head.dtype == np.float64:  # libvips refuses these
                planes_first = "S" in head.axes[:1]
                image = pyvips.Image.new_from_array(np.moveaxis(head.asarray(), 0, -planes_first))
            elif is_stack and number:
                image = stack().crop(
                    0, number * head.imagelength, head.imagewidth, head.imagelength
                )
            else:
                image = _open(content, page=number)
            yield _tiff_page(_page(image, "tiff"), head)


def _tiff_page(page: Page, head: Any) -> Page:
    """A TIFF can say that channels are neither colour nor alpha, but data such as infrared."""
    is_grey = head.photometric in (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.MINISWHITE)
    colours = 1 if is_grey or page.channels < 3 else 3
    has_alpha = page.channels == colours + 1 and head.extrasamples != (0,)
    texts = {tag.code: tag.value for tag in head.tags if isinstance(tag.value, str)}
    no_data = float(texts[_NO_DATA]) if texts.get(_NO_DATA) else None
    return replace(page, bands=Bands(colours, has_alpha, no_data), texts=texts)


def _open_bmp(content: Content) -> Any:
    with _reader(content) as file, Image.open(file, formats=["BMP"]) as image:
        mode = "L" if image.mode in ("1", "L") else "RGBA" if image.mode == "RGBA" else "RGB"
        across, down = ((dots or 96) / 25.4 for dots in image.info.get("dpi", (0, 0)))
        pixels = np.asarray(image.convert(mode))
    return pyvips.Image.new_from_array(pixels).copy(xres=across, yres=down)


def _page(image: Any, name: str) -> Page:
    _check_size(image.width * image.height)
    if image.interpretation in ("cmyk", "lab", "labs", "labq"):
        image = image.colourspace("rgb16" if image.format == "ushort" else "srgb").copy()
        image.remove("icc-profile-data")
    if image.bands > MOST_BANDS or image.format not in _SAMPLES:
        raise UnreadableError(f"it has {image.bands} {image.format} channels, not grey or RGB")
    return Page(image.autorot(), name, Bands.usual(image.bands))


def _check_pages(count: int) -> int:
    if not 0 < count <= MOST_PAGES:
        raise UnreadableError(f"it has {count:,} pages, and the limit is {MOST_PAGES:,}")
    return count


def _check_size(pixels: int) -> None:
    if pixels > MOST_PIXELS:
        raise UnreadableError(f"it has {pixels:,} pixels, and the limit is {MOST_PIXELS:,}")


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except pyvips.Error as error:
        reason = (error.detail or error.message).strip().splitlines()[0]
        raise UnreadableError(f"it is damaged ({reason})") from error
    except (*_MALFORMED, tifffile.TiffFileError, Image.DecompressionBombError) as error:
        raise UnreadableError(f"it cannot be decoded ({error})") from error
