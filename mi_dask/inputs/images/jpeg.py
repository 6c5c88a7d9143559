"""Reading and writing what libvips loses of a JPEG: comments, and pictures after the first."""

import os
import shutil
import struct
from collections.abc import Iterator, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import pyvips
from PIL import Image

from mi_dask.inputs.images.page import Content, opened

_COMMENT, _APP2, _SCAN = 0xFE, 0xE2, 0xDA
_INDEX = b"MPF\0"
_INDEX_ENTRIES = 0xB002
_PREVIEW, _VIEW = 0x01, 0x02  # classes of picture in the index
_AUXILIARY = (b"hdr-gain-map", b"urn:iso:std:iso:ts:21496", b"apdi:AuxiliaryImageType")


class Extras(NamedTuple):
    frames: list[bytes]  # more views, as of a stereo camera
    auxiliary: int  # gain maps, depth maps and the like


def extra_pictures(content: Content) -> Extras:
    """Return what the file's multi-picture index lists, apart from previews."""
    frames, auxiliary = [], 0
    with opened(content) as file:
        found = (one for one in _segments(file) if one[0] == _APP2 and one[2].startswith(_INDEX))
        if not (index := next(found, None)):
            return Extras([], 0)
        _, start, body = index
        (directory := Image.Exif()).load(body[len(_INDEX) :])
        layout = f"{directory.endian}3I4x"
        entries = struct.iter_unpack(layout, directory.get(_INDEX_ENTRIES, b""))
        for flags, size, offset in list(entries)[1:]:
            file.seek(start + len(_INDEX) + offset)
            picture, kind = file.read(size), flags >> 16 & 0xFF
            # An editor may keep the index, and drop the pictures.
            if kind == _PREVIEW or not picture.startswith(b"\xff\xd8"):
                continue
            if kind == _VIEW or not _is_auxiliary(picture, content):
                frames.append(picture)
            else:
                auxiliary += 1
    return Extras(frames, auxiliary)


def is_deep(content: Content) -> bool:
    """Tell whether the file has more than 8 bits, or is of the lossless kind."""
    with opened(content) as file:
        frames = (one for one in _segments(file) if one[0] in (0xC0, 0xC1, 0xC2, 0xC3))
        marker, _, body = next(frames, (0, 0, b""))
    return marker == 0xC3 or body[:1] > b"\x08"


def has_gdal_mask(content: Content) -> bool:
    """Return whether GDAL has appended a mask to the picture, and then the picture's length."""
    with opened(content) as file:
        end = file.seek(-4, os.SEEK_END)
        length = int.from_bytes(file.read(4), "little")
        return 2 < length < end and file.seek(length - 2) > 0 and file.read(2) == b"\xff\xd9"


def comments_of(content: Content) -> list[bytes]:
    with opened(content) as file:
        return [body for marker, _, body in _segments(file) if marker == _COMMENT]


def gain_map_of(original: Path) -> Any:
    """Return a libvips image whose fields hold the file's gain map, or None if it has none."""
    found = pyvips.Image.new_from_source(pyvips.Source.new_from_file(bytes(original)), "")
    return found if found.get_typeof("gainmap-data") else None


def copy_gain_map(original: Path, image: Any) -> None:
    """Give the libvips image any gain map of the original, which fits a picture of any size."""
    if (found := gain_map_of(original)) is None:
        return
    for name in found.get_fields():
        if name.startswith("gainmap-"):
            image.set_type(found.get_typeof(name), name, found.get(name))
    if found.get_typeof("orientation") and (orientation := found.get("orientation")) > 1:
        gains = pyvips.Image.jpegload_buffer(found.get("gainmap-data")).copy()
        gains.set_type(pyvips.GValue.gint_type, "orientation", orientation)
        image.set("gainmap-data", gains.autorot().jpegsave_buffer(Q=95, keep="icc"))


def assemble(path: Path, frames: Sequence[Path], comments: Sequence[bytes]) -> None:
    """Write the JPEG files as one, with the comments, and an index if they are several."""
    with frames[0].open("rb") as first, path.open("wb") as output:
        # The segments of metadata stay first. Offsets in an index count from that index.
        leading = (one for one in _segments(first) if one[0] >> 4 != 0xE or _INDEX in one[2][:4])
        place = next(leading)[1] - 4
        first.seek(0)
        output.write(first.read(place))
        output.writelines(_segment(_COMMENT, comment) for comment in comments)
        if frames[1:]:
            sizes = [frame.stat().st_size for frame in frames]
            output.write(_index(output.tell(), sizes[0] - place, sizes[1:]))
        shutil.copyfileobj(first, output)
        for frame in frames[1:]:
            output.write(frame.read_bytes())


def _index(before: int, after: int, sizes: Sequence[int]) -> bytes:
    """Return the index that has so many bytes of the first picture `before` and `after` it."""
    count, directory_size = len(sizes) + 1, 50
    offset = directory_size + 16 * count + after
    entries = [struct.pack("<3I4x", 0x20030000, before + 8 + offset, 0)]
    for size in sizes:
        entries.append(struct.pack("<3I4x", 0x00020003, size, offset))
        offset += size
    directory = struct.pack("<4sIH", b"II*\0", 8, 3)
    directory += struct.pack("<HHI4s", 0xB000, 7, 4, b"0100")
    directory += struct.pack("<HHII", 0xB001, 4, 1, count)
    directory += struct.pack("<HHII4x", _INDEX_ENTRIES, 7, 16 * count, directory_size)
    return _segment(_APP2, _INDEX + directory + b"".join(entries))


def _is_auxiliary(picture: bytes, content: Content) -> bool:
    if any(mark in body for _, _, body in _segments(BytesIO(picture)) for mark in _AUXILIARY):
        return True
    with opened(content) as file:
        first = b"".join(_frame_header(file))
    return first != b"".join(_frame_header(BytesIO(picture)))


def _frame_header(file: BinaryIO) -> Iterator[bytes]:
    """Yield the bytes that give the picture's size and channels."""
    return (body[:6] for marker, _, body in _segments(file) if marker in (0xC0, 0xC1, 0xC2))


def _segment(marker: int, body: bytes) -> bytes:
    return bytes([0xFF, marker]) + (len(body) + 2).to_bytes(2) + body


def _segments(file: BinaryIO) -> Iterator[tuple[int, int, bytes]]:
    """Yield the marker, place and body of each segment before the pixels."""
    place = 2
    while file.seek(place) and len(header := file.read(4)) == 4 and header[1] != _SCAN:
        if header[0] != 0xFF or header[1] == 0xFF:  # padding
            place += 1
            continue
        size = max(int.from_bytes(header[2:]) - 2, 0)
        yield header[1], place + 4, file.read(size)
        place += 4 + size
