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
    """This holds a page's samples. A temporary file that stores them lives as long as it does."""

    def __init__(self, content: Content, ifd: Any, shift: int = 0) -> None:
        """Prepare to read the samples that begin `shift` bytes after those of tifffile's page."""
        self._content, self._ifd, self._shift = content, ifd, shift
        self._dtype = np.dtype(_WIDER.get(ifd.dtype.str[1:], ifd.dtype.str[1:]))
        self._fill = ifd.nodata if (stated := no_data_of(ifd)) is None else stated
        # tifffile takes a JPEG's colours from these, and would convert bands of data.
        ifd = copy(ifd)
        if ifd.planarconfig == 2:
            ifd.photometric = PHOTOMETRIC.MINISBLACK
        elif ifd.photometric == PHOTOMETRIC.MINISBLACK and ifd.samplesperpixel == 3:
            ifd.photometric, ifd.extrasamples = PHOTOMETRIC.RGB, ()
        self._decode = ifd.decode  # now, since making it may read the open file
        self._spool: IO[bytes] | None = None

    def image(self) -> Any:
        """Return the samples as a libvips image."""
        planes, _, height, width, channels = self._ifd.shaped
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
        ifd = self._ifd
        with opened(self._content) as file:
            if ifd.is_contiguous and ifd.predictor == 1 and ifd.fillorder == 1:
                yield from self._plain_rows(file)
            else:
                yield from self._segment_rows(file)

    def _plain_rows(self, file: IO[bytes]) -> Iterator[tuple[int, int, Array]]:
        """Yield the rows of an uncompressed page in pieces, since it is often one huge strip."""
        planes, _, height, width, channels = self._ifd.shaped
        dtype = self._ifd.dtype.newbyteorder(self._ifd.parent.byteorder)
        row_bytes = width * channels * dtype.itemsize
        file.seek(self._ifd.dataoffsets[0] + self._shift)
        for plane in range(planes):
            for span in spans_of(height, max(_READ_BYTES // row_bytes, 1)):
                count = span.stop - span.start
                rows = np.frombuffer(_read(file, count * row_bytes), dtype)
                yield plane, span.start, rows.reshape(count, width, channels)

    def _segment_rows(self, file: IO[bytes]) -> Iterator[tuple[int, int, Array]]:
        ifd, (_, _, height, width, channels) = self._ifd, self._ifd.shaped
        options = {"jpegtables": ifd.jpegtables, "jpegheader": ifd.jpegheader}
        for number in range(int(np.prod(ifd.chunked))):
            offset, size = ifd.dataoffsets[number], ifd.databytecounts[number]
            file.seek(offset)
            encoded = _read(file, size) if offset and size else None  # GDAL leaves empty ones out
            is_lerc = encoded and ifd.compression == COMPRESSION.LERC
            segment, place, shape = self._decode(None if is_lerc else encoded, number, **options)
            segment = _lerc_segment(encoded, shape) if encoded and is_lerc else segment
            plane, _, top, left, _ = place
            if not left:
                rows = np.empty((min(shape[1], height - top), width, channels), ifd.dtype)
            own = rows[:, left : left + shape[2]]
            if segment is None:
                own[:] = np.array(self._fill).astype(own.dtype)
            else:
                own[:] = segment[0, : len(own), : own.shape[1]]
            if left + shape[2] >= width:
                yield plane, top, rows


def no_data_of(ifd: Any) -> float | None:
    """Return the value that GDAL's tag says marks a hole."""
    stated = str(ifd.tags.valueof(_NO_DATA, "")).strip().replace(",", ".")
    try:
        return float(stated) if stated else None
    except ValueError:  # such as Windows's -1.#QNAN
        return np.nan


def _lerc_segment(encoded: bytes, shape: tuple[int, ...]) -> Array:
    """Decode a LERC segment with its mask of NaN or binary alpha, which tifffile ignores."""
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
