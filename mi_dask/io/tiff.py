"""Writing enlarged TIFFs, whose pages may differ and whose tags place them on a slide or a map."""

import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image

from mi_dask.io.images import Page, pages_of
from mi_dask.numeric import Array

_Tag = tuple[int, int, int, Any, bool]

_STRIP_BYTES = 1 << 18
_CLASSIC_BYTES = 2**32 - 2**26
_TEXT, _DESCRIPTION, _SOFTWARE, _XMP = 2, 270, 305, 700
_PIXEL_SIZE, _TIE_POINTS, _TRANSFORM, _GEO_KEYS, _GEO_NUMBERS = 33550, 33922, 34264, 34735, 34736
_OME_SIZE = re.compile(r'\b(Physical)?Size[XY]="([^"]+)"')


def write_tiff(
    path: Path, original: Path, scale: int, strips: Callable[[int, Page], Iterator[Array]]
) -> None:
    """Uncompressed pages stay so, and the others are deflated."""
    size = sum(np.prod(p.shape) * p.channels * p.dtype.itemsize for p in pages_of(original))
    with ExitStack() as stack:
        big = bool(size * scale**2 > _CLASSIC_BYTES)
        writer = stack.enter_context(tifffile.TiffWriter(path, bigtiff=big, ome=False))
        is_tiff = next(pages_of(original)).format == "tiff"
        stored = stack.enter_context(tifffile.TiffFile(original)).pages if is_tiff else None
        for number, page in enumerate(pages_of(original)):
            source = stored[number].aspage() if stored else None
            height, width = page.shape[0] * scale, page.shape[1] * scale
            rows = max(_STRIP_BYTES // (width * page.channels * page.dtype.itemsize), 1)
            deflate = source is None or source.compression != tifffile.COMPRESSION.NONE
            pieces = _regrouped(strips(number, page), rows)
            writer.write(
                (zlib.compress(piece.data, 1) if deflate else piece.tobytes() for piece in pieces),
                shape=(height, width, page.channels)[: 2 if page.channels == 1 else 3],
                dtype=page.dtype,
                photometric="rgb" if page.is_colour else "minisblack",
                planarconfig="contig" if page.channels > 1 else None,
                extrasamples=None if page.channels % 2 else [2 if page.has_alpha else 0],
                rowsperstrip=rows,
                compression="zlib" if deflate else None,
                metadata=None,
                **_metadata(page, source, scale),
            )


def _regrouped(strips: Iterator[Array], rows: int) -> Iterator[Array]:
    """The same rows, so many at a time."""
    held = None
    for strip in strips:
        if held is not None:
            lacking = rows - len(held)
            held, strip = np.concatenate([held, strip[:lacking]]), strip[lacking:]
            if len(held) < rows:
                continue
            yield held
        whole = len(strip) - len(strip) % rows
        yield from (strip[top : top + rows] for top in range(0, whole, rows))
        held = strip[whole:].copy() if whole < len(strip) else None
    if held is not None:
        yield held


def _metadata(page: Page, source: Any, scale: int) -> dict[str, Any]:
    def field(name: str) -> Any:
        return page.image.get(name) if page.image.get_typeof(name) else None

    if source:
        texts = {tag.code: tag.value for tag in source.tags if tag.dtype == _TEXT}
        resolution, unit = source.resolution, source.resolutionunit
        resolution = resolution[::-1] if source.tags.valueof(274, 1) > 4 else resolution  # turned
    else:
        texts = _exif(field("exif-data") or b"")
        resolution, unit = (page.image.xres * 25.4, page.image.yres * 25.4), "INCH"
    texts = {code: text.encode() for code, text in texts.items() if isinstance(text, str) and text}
    description, software = texts.pop(_DESCRIPTION, b""), texts.pop(_SOFTWARE, False)
    tags: list[_Tag] = [(code, _TEXT, 0, text, False) for code, text in texts.items()]
    if xmp := field("xmp-data"):
        tags.append((_XMP, 1, len(xmp), xmp, False))
    return {
        "description": _described(description.decode(), scale).encode() or None,
        "software": software,
        "iccprofile": field("icc-profile-data"),
        "resolution": (resolution[0] * scale, resolution[1] * scale),
        "resolutionunit": unit,
        "extratags": tags + (_on_the_map(source, scale) if source else []),
    }


def _exif(content: bytes) -> dict[int, Any]:
    exif = Image.Exif()
    exif.load(content)
    return dict(exif)


def _described(text: str, scale: int) -> str:
    """Descriptions by tifffile and OME state sizes, which readers believe."""

    def rescaled(found: re.Match[str]) -> str:
        value = float(found[2]) / scale if found[1] else int(found[2]) * scale
        return found[0].replace(found[2], str(value))

    if text.startswith('{"shape"'):
        return ""
    return _OME_SIZE.sub(rescaled, text) if text.rstrip().endswith("OME>") else text


def _on_the_map(source: Any, scale: int) -> list[_Tag]:
    """GeoTIFF's tags, for smaller pixels on the same ground."""
    found = {
        code: np.array(source.tags.valueof(code)).ravel()
        for code in (_PIXEL_SIZE, _TIE_POINTS, _TRANSFORM, _GEO_KEYS, _GEO_NUMBERS)
        if code in source.tags
    }
    # Coordinates count from a pixel's corner, unless they are of its middle.
    is_point = found and (source.geotiff_tags or {}).get("GTRasterTypeGeoKey") == 2
    shift = (scale - 1) / 2 if is_point else 0
    if _PIXEL_SIZE in found:
        found[_PIXEL_SIZE][:2] /= scale
    if _TIE_POINTS in found:
        places = found[_TIE_POINTS].reshape(-1, 6)[:, :2]
        places[:] = places * scale + shift
    if _TRANSFORM in found:
        matrix = found[_TRANSFORM].reshape(4, 4)
        matrix[:, :2] /= scale
        matrix[:, 3] -= shift * matrix[:, :2].sum(axis=1)
    return [
        (code, source.tags[code].dtype, len(values), values.tolist(), False)
        for code, values in found.items()
    ]
