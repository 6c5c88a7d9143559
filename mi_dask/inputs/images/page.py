"""One picture of an image file, and the limits that every reader keeps."""

import errno
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from io import BufferedReader, BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pyvips
from PIL import Image

from mi_dask.errors import UnreadableError
from mi_dask.numeric import Array, spans_of
from mi_dask.pixels.bands import Bands

MOST_PIXELS = 1 << 30  # of a file, over all its pages
MOST_PAGES = 10_000
MOST_BANDS = 64

ICC, EXIF, XMP = "icc-profile-data", "exif-data", "xmp-data"  # libvips's names

Content = bytes | Path

_STRIP_BYTES = 16 << 20
_MALFORMED = (OSError, ValueError, TypeError, LookupError, ArithmeticError, EOFError, SyntaxError)

pyvips.cache_set_max(0)  # each image is decoded once, so the cache would only hold memory


@dataclass(frozen=True)
class Page:
    """A page is an upright picture in its file's unit. Its pixels are decoded when first used."""

    format: str
    shape: tuple[int, int]
    channels: int
    dtype: np.dtype[Any]
    bands: Bands
    decode: Callable[[], Any]
    holds_data: bool = False  # whether its red, green and blue are separate measurements
    is_inverted: bool = False  # whether low values show as white
    table: Array | None = None  # the 8-bit colour that each value shows as
    tiff: Any = None  # the tifffile page whose tags describe it
    mask: Any = None  # the tifffile page of the mask that stands as its last channel
    is_overview: bool = False  # whether it is a reduced copy of an earlier page
    step: int = 1  # what 1 became when samples of under 8 bits were stretched
    unread: tuple[str, ...] = ()  # what else the file holds of it

    def __post_init__(self) -> None:
        check_size(self.shape[0] * self.shape[1])
        if not 0 < self.channels <= MOST_BANDS:
            raise UnreadableError(f"it has {self.channels} channels, and the limit is {MOST_BANDS}")
        if min(self.shape) < 1:
            raise UnreadableError("it has no pixels")

    @cached_property
    def image(self) -> Any:
        """Return the pixels and their metadata, as a libvips image."""
        with decoding():
            return self.decode()

    @property
    def has_own_range(self) -> bool:
        """Return whether white is the sample type's largest value, whatever the samples are."""
        is_legend = self.bands.are_classes and self.table is not None
        return self.dtype == np.uint8 or is_legend or self.format in ("heic", "avif")

    def field(self, name: str) -> Any:
        """Return an item of metadata, or None."""
        return self.image.get(name) if self.image.get_typeof(name) else None

    def samples(self, rows: slice) -> Array:
        """Return some rows as they are stored: (rows, columns, channels)."""
        with decoding():
            strip = self.image.crop(0, rows.start, self.shape[1], rows.stop - rows.start).numpy()
        return np.asarray(strip.reshape(-1, self.shape[1], self.channels), self.dtype)

    def strips(self) -> Iterator[Array]:
        """Yield all the samples, from the top down."""
        row_bytes = self.shape[1] * self.channels * self.dtype.itemsize
        return map(self.samples, spans_of(self.shape[0], max(_STRIP_BYTES // row_bytes, 1)))


def image_of(samples: Array, metadata: dict[str, bytes | None] | None = None) -> Any:
    """Return a libvips image of grey or RGB samples, with or without alpha."""
    return with_metadata(pyvips.Image.new_from_array(samples), metadata or {})


def with_metadata(image: Any, metadata: dict[str, bytes | None], space: str | None = None) -> Any:
    """Return the image in a colour `space`, by default grey or RGB, with these blobs."""
    spaces = ("grey16", "rgb16") if image.format == "ushort" else ("b-w", "srgb")
    image = image.copy(interpretation=space or spaces[image.bands > 2])
    for name, blob in metadata.items():
        if blob:
            image.set_type(pyvips.GValue.blob_type, name, blob)
    return image


def upright_rgb(image: Any) -> Any:
    """Apply the orientation, and convert CMYK and Lab to RGB."""
    if image.interpretation in ("cmyk", "lab", "labs", "labq"):
        image = image.colourspace("rgb16" if image.format == "ushort" else "srgb").copy()
        image.remove(ICC)
    return image.autorot()


def opened(content: Content) -> BufferedReader | BytesIO:
    return content.open("rb") if isinstance(content, Path) else BytesIO(content)


def read_content(content: Content) -> bytes:
    return content.read_bytes() if isinstance(content, Path) else content


def check_pages(count: int) -> int:
    if not 0 < count <= MOST_PAGES:
        raise UnreadableError(f"it has {count:,} pages, and the limit is {MOST_PAGES:,}")
    return count


def check_size(pixels: int) -> None:
    if pixels > MOST_PIXELS:
        raise UnreadableError(f"it has {pixels:,} pixels, and the limit is {MOST_PIXELS:,}")


@contextmanager
def decoding() -> Iterator[None]:
    """Turn a decoder's failure into the reason why the file cannot be read."""
    try:
        yield
    except pyvips.Error as error:
        # Threads share libvips's details, so another may have taken them.
        reasons = "".join(f" ({line})" for line in error.detail.strip().splitlines()[:1])
        raise UnreadableError(f"it is damaged{reasons}") from error
    except (*_MALFORMED, struct.error, RuntimeError, Image.DecompressionBombError) as error:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise  # a temporary file's disk is full, and the image is not at fault
        raise UnreadableError(f"it cannot be decoded ({str(error).strip()})") from error
