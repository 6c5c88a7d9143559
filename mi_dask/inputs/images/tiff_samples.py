"""Decoding a TIFF page of any layout and compression, a strip or a tile at a time."""

import tempfile
from collections.abc import Iterator
from copy import copy
from typing import IO, Any

import imagecodecs
import numpy as np
import pyvips
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from mi_dask.inputs.images.page import Content, opened
from mi_dask.numeric import Array, spans_of

_HELD_BYTES = 64 << 20  # a larger page is decoded into a temporary file
_READ_BYTES = 8 << 20
_NO_DATA = 42113  # GDAL's tag
# libvips has no such samples, so it holds them in wider ones.
_WIDER = {"b1": "u1", "f2": "f4", "i8": "f8", "u8": "f8"}


class StoredSamples:
    """The samples of a page. A temporary file that holds them lives as long as this does."""

    def __init__(self, content: Content, head: Any, shift: int = 0) -> None:
        """`shift` is how many bytes after the page's own samples these begin."""
        self._content, self._head, self._shift = content, head, shift
        self._dtype = np.dtype(_WIDER.get(head.dtype.str[1:], head.dtype.str[1:]))
        self._fill = head.nodata if (stated := no_data_of(head)) is None else stated
        # tifffile takes a JPEG's colours from these, and would convert bands of data.
        head = copy(head)
        if head.planarconfig == 2:
            head.photometric = PHOTOMETRIC.MINISBLACK
        elif head.photometric == PHOTOMETRIC.MINISBLACK and head.samplesperpixel == 3:
            head.photometric, head.extrasamples = PHOTOMETRIC.RGB, ()
        self._decode = head.decode  # now, since making it may read the open file
        self._spool: IO[bytes] | None = None

    def image(self) -> Any:
        """Return them as a libvips image."""
        planes, _, height, width, channels = self._head.shaped
        row_bytes = width * channels * self._dtype.itemsize
        if planes * height * row_bytes <= _HELD_BYTES:
            samples = np.empty((height, width, planes, channels), self._dtype)
            for plane, top, rows in self._rows():
                samples[top : top + len(rows), :, plane] = rows
            return pyvips.Image.new_from_array(samples.reshape(height, width, -1))
        self._spool = spool = tempfile.NamedTemporaryFile(prefix="mi-dask-")  # noqa: SIM115
        for _, _, rows in self._rows():
            spool.write(np.ascontiguousarray(rows, self._dtype).data)
        spool.flush()
        kind = pyvips.Image.new_from_array(np.zeros((1, 1), self._dtype)).format
        first, *others = (
            pyvips.Image.rawload(spool.name, width, height, channels, format=kind, offset=start)
            for start in range(0, planes * height * row_bytes, height * row_bytes)
        )
        return first.bandjoin(others) if others else first

    def _rows(self) -> Iterator[tuple[int, int, Array]]:
        """Yield whole rows in order, with their plane and the number of the first."""
        head = self._head
        with opened(self._content) as file:
            if head.is_contiguous and head.predictor == 1 and head.fillorder == 1:
                yield from self._plain_rows(file)
            else:
                yield from self._segment_rows(file)

    def _plain_rows(self, file: IO[bytes]) -> Iterator[tuple[int, int, Array]]:
        """An uncompressed page is often one strip, however large."""
        planes, _, height, width, channels = self._head.shaped
        dtype = self._head.dtype.newbyteorder(self._head.parent.byteorder)
        row_bytes = width * channels * dtype.itemsize
        file.seek(self._head.dataoffsets[0] + self._shift)
        for plane in range(planes):
            for span in spans_of(height, max(_READ_BYTES // row_bytes, 1)):
                count = span.stop - span.start
                rows = np.frombuffer(_read(file, count * row_bytes), dtype)
                yield plane, span.start, rows.reshape(count, width, channels)

    def _segment_rows(self, file: IO[bytes]) -> Iterator[tuple[int, int, Array]]:
        head, (_, _, height, width, channels) = self._head, self._head.shaped
        options = {"jpegtables": head.jpegtables, "jpegheader": head.jpegheader}
        for number in range(int(np.prod(head.chunked))):
            offset, size = head.dataoffsets[number], head.databytecounts[number]
            file.seek(offset)
            encoded = _read(file, size) if offset and size else None  # GDAL leaves empty ones out
            is_lerc = encoded and head.compression == COMPRESSION.LERC
            segment, place, shape = self._decode(None if is_lerc else encoded, number, **options)
            segment = _lerc_segment(encoded, shape) if encoded and is_lerc else segment
            plane, _, top, left, _ = place
            if not left:
                rows = np.empty((min(shape[1], height - top), width, channels), head.dtype)
            own = rows[:, left : left + shape[2]]
            if segment is None:
                own[:] = np.array(self._fill).astype(own.dtype)
            else:
                own[:] = segment[0, : len(own), : own.shape[1]]
            if left + shape[2] >= width:
                yield plane, top, rows


def no_data_of(head: Any) -> float | None:
    """Return the value that GDAL's tag says marks a hole."""
    stated = str(head.tags.valueof(_NO_DATA, "")).strip().replace(",", ".")
    try:
        return float(stated) if stated else None
    except ValueError:  # such as Windows's -1.#QNAN
        return np.nan


def _lerc_segment(encoded: bytes, shape: tuple[int, ...]) -> Array:
    """LERC keeps NaN and all-or-nothing alpha in a mask, which tifffile ignores."""
    values, masks = imagecodecs.lerc_decode(encoded, masks=True)
    values = values.reshape(1, shape[1], shape[2], -1)
    known = np.ones(shape[1:3], bool) if masks is None else masks
    known = np.moveaxis(known.reshape(-1, *shape[1:3]), 0, -1)[None]
    if values.shape[3] < shape[3]:
        return np.concatenate([values, 255 * known.astype(values.dtype)], axis=3)
    return np.asarray(np.where(known, values, np.nan) if values.dtype.kind == "f" else values)


def _read(file: IO[bytes], size: int) -> bytes:
    start = file.tell()
    if file.seek(0, 2) < start + size:
        raise tifffile.TiffFileError("the file is cut short")
    file.seek(start)
    return file.read(size)
