"""Telling an image's format by its first bytes, since names often lie."""

import re

START_BYTES = 64

_SIGNATURES = {
    "jpeg": rb"\xff\xd8",
    "png": rb"\x89PNG",
    "tiff": rb"II[*+]\x00|MM\x00[*+]",
    "webp": rb"RIFF....WEBP",
    "gif": rb"GIF8[79]a",
    "bmp": rb"BM.{13}\x00\x00\x00",
    "avif": rb"....ftyp(....)*avi[fs]",
    "heic": rb"....ftyp(....)*(he[iv][cxms]|m[is]f1)",
    "jpeg2000": rb"\x00\x00\x00\x0cjP  |\xff\x4f\xff\x51",
}


def format_of(start: bytes) -> str | None:
    """Return the format of the file that starts so, if it is one that can be read."""
    return next((name for name, sign in _SIGNATURES.items() if re.match(sign, start, re.S)), None)
