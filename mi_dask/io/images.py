"""Decoding images, upright and at their own precision."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyvips
from PIL import Image

from mi_dask.errors import UnreadableError
from mi_dask.features.picture import LARGEST_SIDE
from mi_dask.numeric import Array

MOST_PIXELS = 1 << 30  # of a file, over all its pages
MOST_PAGES = 10_000

_BT601 = np.array([65.481, 128.553, 24.966]) / 255
_LARGEST_FLOAT = 1e6
# The sample type alone gives the value of white.
_WHITE = {"uchar": 2**8 - 1, "ushort": 2**16 - 1, "uint": 2**32 - 1}
_WHITE |= {"char": 2**7 - 1, "short": 2**15 - 1, "int": 2**31 - 1}
_FORMATS = ("jpeg", "png", "tiff", "webp")

pyvips.cache_set_max(0)  # each image is decoded once, so the cache would only hold memory


@dataclass(frozen=True)
class Page:
    """One picture of a file, grey or RGB, with or without alpha. It decodes as it is read."""

    image: Any

    @property
    def shape(self) -> tuple[int, int]:
        return self.image.height, self.image.width

    @property
    def levels(self) -> int | None:
        """The steps between black and white, if samples are unsigned integers."""
        return _WHITE[self.image.format] if self.image.format.startswith("u") else None

    @property
    def is_colour(self) -> bool:
        return bool(self.image.bands > 2)

    def pixels(self, rows: slice) -> Array:
        """Values from 0 to 1 as (rows, columns, 1 or 3), with white behind any transparency."""
        with _decoding():
            strip = self.image.crop(0, rows.start, self.image.width, rows.stop - rows.start).numpy()
        values: Array = np.atleast_3d(strip) / _WHITE.get(self.image.format, 1)
        if not (np.abs(values) < _LARGEST_FLOAT).all():
            raise UnreadableError("it holds NaN, infinity or values far from the range 0 to 1")
        if values.shape[2] in (2, 4):
            values = 1 - (1 - values[..., :-1]) * values[..., -1:]
        return values

    def luma(self, rows: slice) -> Array:
        """BT.601 luma on the studio range, rounded to the file's levels. Grey stays as it is."""
        values = self.pixels(rows)
        luma = values[..., 0] if values.shape[2] == 1 else values @ _BT601 + 16 / 255
        if self.levels:
            luma = np.floor(luma * self.levels + 0.5) / self.levels
        return luma.astype(np.float32)


def pages_of(content: bytes) -> Iterator[Page]:
    if not content:
        raise UnreadableError("the file is empty")
    with _decoding():
        first = _open_bmp(content) if content.startswith(b"BM") else _open(content)
        paged = first.get_typeof("n-pages") and first.get("vips-loader").startswith("tiff")
        count = first.get("n-pages") if paged else 1
        if count > MOST_PAGES:
            raise UnreadableError(f"it has {count:,} pages, and the limit is {MOST_PAGES:,}")
        _check_size(first.width * first.height * count)
        for number in range(count):
            yield _page(_open(content, page=number) if number else first)


def picture_of(content: bytes) -> tuple[Array, tuple[int, int]]:
    """The first page in sRGB, no larger than features need, and its shape before reducing."""
    page = next(pages_of(content))
    image, shape = page.image, page.shape
    with _decoding():
        if content.startswith(b"\xff\xd8") and max(shape) >= 2 * LARGEST_SIDE:
            # A JPEG decodes several times faster at a fraction of its size.
            fraction = min(1 << (max(shape) // LARGEST_SIDE).bit_length() - 1, 8, min(shape))
            image = _page(_open(content, shrink=1 << fraction.bit_length() - 1)).image
        if image.get_typeof("icc-profile-data") and image.format in ("uchar", "ushort"):
            depth = 8 if image.format == "uchar" else 16
            with suppress(pyvips.Error):  # like a browser, ignore a profile that does not fit
                image = image.icc_transform("srgb", embedded=True, depth=depth)
        if image.bands in (2, 4):
            white, alpha = _WHITE.get(image.format, 1), image[-1]
            image = (white - (white - image[:-1]) * alpha / white).cast(image.format)
        if (excess := max(image.width, image.height) / LARGEST_SIDE) > 1:
            factors = (min(excess, image.width), min(excess, image.height))
            image = image.reduce(*factors, kernel="linear", gap=2)
    pixels = Page(image).pixels(slice(0, image.height))
    return np.clip(pixels, 0, None).astype(np.float32), shape


def _open(content: bytes, **options: int) -> Any:
    # libvips has loaders for many more formats, some not meant for files from anywhere.
    loader = pyvips.vips_lib.vips_foreign_find_load_buffer(content, len(content))
    name = pyvips.ffi.string(loader).decode().lower() if loader else ""
    if not any(known in name for known in _FORMATS):
        raise UnreadableError("it is not a JPEG, PNG, TIFF, WebP or BMP image")
    return pyvips.Image.new_from_buffer(content, "", fail_on="error", **options)


def _open_bmp(content: bytes) -> Any:
    with Image.open(io.BytesIO(content), formats=["BMP"]) as image:
        mode = "L" if image.mode in ("1", "L") else "RGBA" if image.mode == "RGBA" else "RGB"
        return pyvips.Image.new_from_array(np.asarray(image.convert(mode)))


def _page(image: Any) -> Page:
    _check_size(image.width * image.height)
    if image.interpretation in ("cmyk", "lab", "labs", "labq"):
        image = image.colourspace("rgb16" if image.format == "ushort" else "srgb")
    if image.bands > 4 or "complex" in image.format:
        raise UnreadableError(f"it has {image.bands} {image.format} channels, not grey or RGB")
    return Page(image.autorot())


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
