"""Decoding images, upright and at their own precision."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyvips
import tifffile
from PIL import Image

from mi_dask.errors import UnreadableError
from mi_dask.features.picture import LARGEST_SIDE
from mi_dask.numeric import Array, white_of
from mi_dask.superres.luma import BLACK, LUMA, SPAN

MOST_PIXELS = 1 << 30  # of a file, over all its pages
MOST_PAGES = 10_000

LARGEST_FLOAT = 1e6

Content = bytes | Path

_SAMPLES = {"uchar": "u1", "ushort": "u2", "uint": "u4", "char": "i1", "short": "i2", "int": "i4"}
_SAMPLES |= {"float": "f4", "double": "f8"}
_FORMATS = ("jpeg", "png", "tiff", "webp")

pyvips.cache_set_max(0)  # each image is decoded once, so the cache would only hold memory


@dataclass(frozen=True)
class Page:
    """One picture of a file, grey or RGB, with or without alpha. It decodes as it is read."""

    image: Any
    format: str
    has_alpha: bool  # an even number of channels ends with that, or else with a band of data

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
        if self.dtype.kind == "f" and not np.abs(strip).max() < LARGEST_FLOAT:
            raise UnreadableError("it holds NaN, infinity or values far from the range 0 to 1")
        return np.asarray(strip.reshape(-1, self.shape[1], self.channels))

    def pixels(self, rows: slice) -> Array:
        """Values from 0 to 1 as (rows, columns, 1 or 3), with white behind any transparency."""
        values: Array = self.samples(rows) / white_of(self.dtype)
        if self.has_alpha:
            return 1 - (1 - values[..., :-1]) * values[..., -1:]
        return values[..., : 3 if self.is_colour else 1]

    def luma(self, rows: slice) -> Array:
        """BT.601 luma on the studio range, rounded to the file's levels. Grey stays as it is."""
        values = self.pixels(rows)
        luma = values[..., 0] if values.shape[2] == 1 else values @ (SPAN * LUMA) + BLACK
        if self.levels:
            luma = np.floor(luma * self.levels + 0.5) / self.levels
        return luma.astype(np.float32)


def pages_of(content: Content) -> Iterator[Page]:
    """The pages of a TIFF, the frames of a WebP, or the one picture of another file."""
    with _reader(content) as file:
        if not (start := file.read(2)):
            raise UnreadableError("the file is empty")
    with _decoding():
        if start == b"BM":
            yield _page(_open_bmp(content), "bmp")
            return
        first = _open(content)
        name = next(known for known in _FORMATS if first.get("vips-loader").startswith(known))
        paged = first.get_typeof("n-pages") and name in ("tiff", "webp")
        count = first.get("n-pages") if paged else 1
        if count > MOST_PAGES:
            raise UnreadableError(f"it has {count:,} pages, and the limit is {MOST_PAGES:,}")
        _check_size(first.width * first.height * count)
        spare = name == "tiff" and first.bands % 2 == 0 and _has_spare_band(content)
        for number in range(count):
            yield _page(_open(content, page=number) if number else first, name, spare)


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
        if page.has_alpha:
            white, alpha = white_of(page.dtype), image[-1]
            image = (white - (white - image[:-1]) * alpha / white).cast(image.format)
        if (excess := max(image.width, image.height) / LARGEST_SIDE) > 1:
            factors = (min(excess, image.width), min(excess, image.height))
            image = image.reduce(*factors, kernel="linear", gap=2)
    pixels = Page(image, page.format, False).pixels(slice(0, image.height))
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


def _has_spare_band(content: Content) -> bool:
    """Whether a TIFF says that its last channel is no alpha, but data such as infrared."""
    with _reader(content) as file, tifffile.TiffFile(file) as tiff:
        return tiff.pages.first.extrasamples == (tifffile.EXTRASAMPLE.UNSPECIFIED,)


def _open_bmp(content: Content) -> Any:
    with _reader(content) as file, Image.open(file, formats=["BMP"]) as image:
        mode = "L" if image.mode in ("1", "L") else "RGBA" if image.mode == "RGBA" else "RGB"
        across, down = ((dots or 96) / 25.4 for dots in image.info.get("dpi", (0, 0)))
        pixels = np.asarray(image.convert(mode))
    return pyvips.Image.new_from_array(pixels).copy(xres=across, yres=down)


def _page(image: Any, name: str, has_spare_band: bool = False) -> Page:
    _check_size(image.width * image.height)
    if image.interpretation in ("cmyk", "lab", "labs", "labq"):
        image = image.colourspace("rgb16" if image.format == "ushort" else "srgb")
    if image.bands > 4 or "complex" in image.format:
        raise UnreadableError(f"it has {image.bands} {image.format} channels, not grey or RGB")
    return Page(image.autorot(), name, image.bands % 2 == 0 and not has_spare_band)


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
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise UnreadableError(f"it cannot be decoded ({error})") from error
