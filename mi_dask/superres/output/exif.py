"""Rewriting EXIF and XMP for an enlarged picture, since their sizes and positions count pixels."""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import cycle
from typing import IO, Any

from PIL import Image
from PIL.ExifTags import IFD, Base
from PIL.TiffImagePlugin import ImageFileDirectory_v2

from mi_dask.superres.methods.sizes import Stretch

PREFIX = b"Exif\0\0"
SUBDIRECTORIES = (IFD.Exif, IFD.GPSInfo)

_SHORT, _LONG, _RATIONAL = 3, 4, 5
TEXTS = (Base.Make, Base.Model, Base.Software, Base.DateTime, Base.Artist, Base.Copyright)
_SIDES: dict[int, int] = {Base.ImageLength: 0, Base.ExifImageHeight: 0}
_SIDES |= {Base.ImageWidth: 1, Base.ExifImageWidth: 1}
_DENSITIES: dict[int, int] = {Base.FocalPlaneYResolution: 0, Base.FocalPlaneXResolution: 1}
_POSITIONS = (0x9214, 0xA214)  # the subject's area and location
_MALFORMED = (SyntaxError, struct.error, ValueError, TypeError, LookupError, OSError)

_VALUE = rb"""(?:=["']|>)\s*)(-?[\d.]+)"""
_XMP_SIDES = (
    rb"(?:tiff:ImageLength|exif:PixelYDimension)",
    rb"(?:tiff:ImageWidth|exif:PixelXDimension)",
)
_XMP_PIXELS = rb"(?:GPano:\w+(?:Pixels|Rect\w+)|drone-dji:Calibrated\w+)"
_XMP_DOWNWARD = re.compile(rb"Height|Top|CenterY")
# These tell where other media lie after the picture's own bytes.
_XMP_APPENDED = re.compile(
    rb"<(G?Container:Directory)>.*?</\1>|\s(?:G?Camera:(?:MotionPhoto|MicroVideo)\w*|hdrgm:Version)"
    rb"""=(["']).*?\2""",
    re.S,
)


def rescaled_exif(exif: bytes, stretch: Stretch) -> bytes:
    """Return the EXIF of an enlargement. Nothing moves, as makers' notes require."""
    data = bytearray(exif.removeprefix(PREFIX))
    order = "<" if data.startswith(b"II") else ">"

    def read(layout: str, place: int) -> tuple[Any, ...]:
        return struct.unpack_from(order + layout, data, place)

    def entries(pointer: int) -> Iterator[tuple[int, ...]]:
        (start,) = read("I", pointer)
        for place in range(start + 2, start + 2 + 12 * read("H", start)[0], 12):
            yield place, *read("HHII", place)

    with suppress(struct.error):  # like a viewer, leave what cannot be read
        found = list(entries(4))
        found += [one for at, code, *_ in found if code == IFD.Exif for one in entries(at + 8)]
        for place, code, kind, count, pointer in found:
            if code in _SIDES:
                side = stretch.large[_SIDES[code]]
                struct.pack_into(order + "HII", data, place + 2, _LONG, 1, side)
            elif code in _DENSITIES and kind == _RATIONAL:
                small, large = (shape[_DENSITIES[code]] for shape in stretch)
                dots, length = read("II", pointer)
                ratio = _rational(dots, length, Fraction(large, small))
                struct.pack_into(order + "II", data, pointer, *ratio)
            elif code in _POSITIONS and kind == _SHORT:
                at, layout = place + 8 if count <= 2 else pointer, f"{count}H"
                pairs = zip(read(layout, at), cycle((stretch.x, stretch.y)))
                scaled = (min(round(value * factor), 2**16 - 1) for value, factor in pairs)
                struct.pack_into(order + layout, data, at, *scaled)
    return PREFIX + data


def _rational(numerator: int, denominator: int, factor: Fraction) -> tuple[int, int]:
    """Return the product as two numbers of 32 bits."""
    above, below = numerator * factor.numerator, denominator * factor.denominator
    excess = max(above, below) // 2**32 + 1
    return above // excess, below // excess


def rescaled_xmp(xmp: bytes, stretch: Stretch) -> bytes:
    """Return the XMP of an upright enlargement."""

    def multiplied(found: re.Match[bytes]) -> bytes:
        value = float(found[2]) * (stretch.y if _XMP_DOWNWARD.search(found[1]) else stretch.x)
        return found[1] + b"%.12g" % (round(value) if found[1].startswith(b"GPano") else value)

    for name, side in zip(_XMP_SIDES, stretch.large, strict=True):
        xmp = re.sub(b"(" + name + _VALUE, rb"\g<1>%d" % side, xmp)
    xmp = re.sub(rb"(tiff:Orientation" + _VALUE, rb"\g<1>1", xmp)
    return _XMP_APPENDED.sub(b"", re.sub(b"(" + _XMP_PIXELS + _VALUE, multiplied, xmp))


def texts_in(exif: bytes) -> dict[int, str]:
    """Return the texts of the main directory, which are tags in a TIFF."""
    with suppress(*_MALFORMED):
        (parsed := Image.Exif()).load(exif)
        return {code: text for code, text in parsed.items() if isinstance(text, str)}
    return {}


def subdirectories_in(file: IO[bytes], start: int | None = None) -> dict[int, Any]:
    """Return the Exif and GPS directories of a TIFF's page at `start`, by default the first."""
    with suppress(*_MALFORMED):
        file.seek(0)
        header = file.read(16)
        header = header if b"+" in header[2:4] else header[:8]

        def directory(place: int) -> Any:
            file.seek(place)
            (found := ImageFileDirectory_v2(header)).load(file)
            return found

        main = directory(start or ImageFileDirectory_v2(header).next)
        return {code: directory(main[code]) for code in SUBDIRECTORIES if code in main}
    return {}


def directory_bytes(directory: Any, header: bytes, place: int) -> bytes:
    """Return a directory as it is stored at `place` in a TIFF with that `header`."""
    copy = ImageFileDirectory_v2(header)
    for code in directory.keys() - {IFD.Interop}:
        copy.tagtype[code] = directory.tagtype[code]
        copy[code] = directory[code]
    return bytes(copy.tobytes(place))


def exif_of(texts: dict[int, str], directories: dict[int, Any]) -> bytes | None:
    """Return EXIF that holds a TIFF page's texts and subdirectories."""
    header, main = b"II*\0\x08\0\0\0", ImageFileDirectory_v2()
    for code in texts:
        main[code] = texts[code]
    if not (main or directories):
        return None
    for code in directories:
        main.tagtype[code], main[code] = _LONG, 0
    start, rest = len(header) + len(main.tobytes(len(header))), b""
    for code, directory in directories.items():
        main[code] = start + len(rest)
        rest += directory_bytes(directory, header, main[code])
    return PREFIX + header + main.tobytes(len(header)) + rest
