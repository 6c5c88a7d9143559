"""Reading JPEG 2000, in which archives keep scans and satellites their bands."""

import struct
from collections.abc import Iterator
from dataclasses import replace
from io import BytesIO

import imagecodecs
import numpy as np
import tifffile

from mi_dask.inputs.images.page import (
    ICC,
    XMP,
    Content,
    Page,
    image_of,
    read_content,
    upright_rgb,
    with_metadata,
)
from mi_dask.pixels.bands import Bands

_CODESTREAM = b"\xff\x4f\xff\x51"
_GEOTIFF = bytes.fromhex("b14bf8bd083d4b43a5ae8cd7d5a6ce03")
_XMP = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
_GREY, _CMYK = b"\0\0\0\x11", b"\0\0\0\x0c"


def jpeg2000_pages(content: Content) -> Iterator[Page]:
    """Yield the file's one picture, which is decoded whole."""
    data = read_content(content)
    boxes = (
        {b"jp2c": memoryview(data)} if data.startswith(_CODESTREAM) else _boxes(memoryview(data))
    )
    right, bottom, left, top = struct.unpack_from(">4I", boxes[b"jp2c"], 8)
    channels, depth = struct.unpack_from(">HB", boxes[b"jp2c"], 40)
    if palette := boxes.get(b"pclr"):
        channels, depth = palette[2], palette[3]
    is_signed, bits = depth >> 7, (depth & 127) + 1
    dtype = np.dtype(f"{'i' if is_signed else 'u'}{1 if bits <= 8 else 2 if bits <= 16 else 4}")

    colour = bytes(boxes.get(b"colr", b""))
    metadata = {ICC: colour[3:] if colour[:1] == b"\2" else None, XMP: bytes(boxes.get(_XMP, b""))}
    roles = struct.iter_unpack(">3H", boxes[b"cdef"][2:]) if b"cdef" in boxes else ()
    alpha = next((channel for channel, role, _ in roles if role in (1, 2) and channel), None)
    bands = Bands(3 if channels > 2 and colour[3:] != _GREY else 1, alpha)

    is_cmyk = channels > 3 and (colour[3:] == _CMYK or colour[19:23] == b"CMYK")
    if is_cmyk:
        channels, bands = channels - 1, Bands(3, alpha and alpha - 1)

    step = 255 // (2**bits - 1) if bits < 8 and not is_signed else 1

    def decode() -> object:
        samples = imagecodecs.jpeg2k_decode(data, planar=False).astype(dtype, copy=False)
        samples = samples * np.uint8(step) if step > 1 else samples
        if is_cmyk:
            return upright_rgb(with_metadata(image_of(samples), metadata, "cmyk"))
        return image_of(samples, metadata)

    # GeoJP2 places the picture by the tags of an embedded TIFF.
    placed = tifffile.TiffFile(BytesIO(boxes[_GEOTIFF])).pages.first if _GEOTIFF in boxes else None
    unread = ("its GML",) * (b"asoc" in boxes) + ("its CMYK inks",) * is_cmyk
    shape, holds_data = (bottom - top, right - left), bits > 8
    page = Page(
        "jpeg2000", shape, channels, dtype, bands, decode, holds_data, tiff=placed, unread=unread
    )
    if placed and step > 1:  # on a map, a few bits hold classes
        page = replace(page, bands=bands._replace(are_classes=True), step=step)
    yield page


def _boxes(data: memoryview) -> dict[bytes, memoryview]:
    """Return the first box of each kind or UUID, with those inside the header."""
    boxes: dict[bytes, memoryview] = {}
    while len(data) >= 8:
        size, kind = struct.unpack_from(">I4s", data)
        start, size = (16, int.from_bytes(data[8:16])) if size == 1 else (8, size or len(data))
        body, data = data[start:size], data[max(size, start) :]
        if kind == b"uuid":
            kind, body = bytes(body[:16]), body[16:]
        boxes = (_boxes(body) if kind == b"jp2h" else {kind: body}) | boxes
    return boxes
