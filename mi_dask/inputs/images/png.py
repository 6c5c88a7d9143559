"""Reading and writing what libvips loses of a PNG: animation, gamma, and text beyond ASCII."""

import struct
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import pyvips

from mi_dask.inputs.images.page import Content, opened

COLOUR_CODES = "png-colour-codes"  # a field of a libvips image

Chunk = tuple[bytes, bytes]  # its kind and its content

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_KEPT = (b"tEXt", b"zTXt", b"iTXt", b"gAMA", b"cHRM", b"sRGB", b"cICP", b"tIME")
_WRITTEN_BY_VIPS = (b"XML:com.adobe.xmp", b"Raw profile type")
_UNSTATED = 2  # in ITU-T H.273, whose codes these are
_SRGB_PRIMARIES, _SRGB_TRANSFERS = 1, (1, _UNSTATED, 6, 13)


def is_animated(content: Content) -> bool:
    with opened(content) as file:
        return next((k for k, _ in _chunks(file) if k in (b"acTL", b"IDAT")), None) == b"acTL"


def set_colour_codes(image: Any, primaries: int, transfer: int) -> None:
    """Note on a libvips image a colour space that is named by codes, unless it is sRGB."""
    if primaries not in (_SRGB_PRIMARIES, _UNSTATED) or transfer not in _SRGB_TRANSFERS:
        image.set_type(pyvips.GValue.blob_type, COLOUR_CODES, bytes([primaries, transfer, 0, 1]))


def kept_chunks(original: Path) -> list[Chunk]:
    """Return the text and colour chunks that libvips does not write."""
    with original.open("rb") as file:
        found = [(kind, file.read(size)) for kind, size in _chunks(file) if kind in _KEPT]
    return [(kind, body) for kind, body in found if not body.startswith(_WRITTEN_BY_VIPS)]


def assemble(
    path: Path, frames: Sequence[Path], chunks: Sequence[Chunk], delays: Sequence[int], loop: int
) -> None:
    """Write the PNG files as one, with more chunks. Several make an animation.

    Each frame shows for its delay in milliseconds, and all play `loop` times, or 0 for ever.
    """
    numbers = iter(range(2**31))  # an animation's chunks carry one sequence
    with path.open("wb") as output:
        output.write(_SIGNATURE)
        for place, frame in enumerate(frames):
            is_announced = len(frames) == 1
            with frame.open("rb") as file:
                for kind, size in _chunks(file):
                    body = file.read(size)
                    if kind == b"IHDR":
                        sides = body[:8]
                    if kind == b"IDAT" and not is_announced:
                        is_announced = True
                        control = next(numbers).to_bytes(4) + sides + _timing(delays[place])
                        _write(output, b"fcTL", control)
                    if place == 0:
                        _write(output, kind, body)
                    elif kind == b"IDAT":
                        _write(output, b"fdAT", next(numbers).to_bytes(4) + body)
                    if place == 0 and kind == b"IHDR":
                        animation = [(b"acTL", struct.pack(">II", len(frames), loop))]
                        for chunk in [*chunks, *(animation if frames[1:] else [])]:
                            _write(output, *chunk)
        _write(output, b"IEND", b"")


def _timing(delay: int) -> bytes:
    """Return the rest of the control chunk of a frame that replaces the whole picture."""
    fraction = (delay, 1000) if delay < 2**16 else (min(delay // 1000, 2**16 - 1), 1)
    return struct.pack(">8xHH2x", *fraction)


def _write(file: BinaryIO, kind: bytes, body: bytes) -> None:
    file.write(len(body).to_bytes(4) + kind + body + zlib.crc32(kind + body).to_bytes(4))


def _chunks(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """Yield each chunk's kind and size, with the file positioned at its content."""
    place = file.seek(len(_SIGNATURE))
    while len(header := file.read(8)) == 8 and header[4:] != b"IEND":
        yield header[4:], (size := int.from_bytes(header[:4]))
        place = file.seek(place + size + 12)
