"""What libvips loses of a PNG: its animation, its gamma, and text that is not ASCII."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_SIGNATURE, _HEADER = 8, 25  # bytes
_KEPT = (b"tEXt", b"zTXt", b"iTXt", b"gAMA", b"cHRM", b"sRGB", b"cICP", b"tIME")
_WRITTEN_BY_VIPS = (b"XML:com.adobe.xmp", b"Raw profile type")


def is_animated(path: Path) -> bool:
    with path.open("rb") as file:
        return any(kind == b"acTL" for kind, _ in _chunks(file))


def copy_chunks(original: Path, bare: Path, path: Path) -> None:
    """Write the PNG `bare` to `path`, with the original's text and colour chunks."""
    with original.open("rb") as source, bare.open("rb") as image, path.open("wb") as output:
        output.write(image.read(_SIGNATURE + _HEADER))
        for kind, size in _chunks(source):
            if kind in _KEPT and not (rest := source.read(size + 4)).startswith(_WRITTEN_BY_VIPS):
                output.write(size.to_bytes(4) + kind + rest)
        shutil.copyfileobj(image, output)


def _chunks(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """Each one's kind and size, with the file at its content."""
    place = file.seek(_SIGNATURE)
    while len(head := file.read(8)) == 8 and head[4:] != b"IEND":
        yield head[4:], (size := int.from_bytes(head[:4]))
        place = file.seek(place + size + 12)
