"""The tags of an enlarged TIFF page, which still place it on its slide or its map."""

import json
import re
import struct
from contextlib import suppress
from typing import Any

import numpy as np
import tifffile
from PIL import Image

from mi_dask.io.images import Page

_Tag = tuple[int, int, int, Any, bool]

_TEXT, _DOUBLE = 2, 12
_DESCRIPTION, _ORIENTATION, _SOFTWARE, _XMP, _IMAGEJ = 270, 274, 305, 700, 50839
_PIXEL_SIZE, _TIE_POINTS, _TRANSFORM, _GEO_KEYS, _GEO_NUMBERS = 33550, 33922, 34264, 34735, 34736
_EXIF_TEXTS = (271, 272, 305, 306, 315, 33432)  # make, model, software, date, artist, copyright
_OME_SIZE = re.compile(r'\b(Physical)?Size[XY]="([^"]+)"')


def tags_of(page: Page, source: Any, scale: int) -> dict[str, Any]:
    """Arguments for tifffile. `source` is the page as tifffile sees it, if it is a TIFF's."""

    def field(name: str) -> Any:
        return page.image.get(name) if page.image.get_typeof(name) else None

    tags: list[_Tag] = []
    if source:
        texts = page.texts
        is_turned = source.tags.valueof(_ORIENTATION, 1) > 4
        resolution, unit = source.resolution[:: -1 if is_turned else 1], source.resolutionunit
        tags += _on_the_map(source, scale) + _for_imagej(source)
    else:
        texts = _exif(field("exif-data") or b"")
        resolution, unit = (page.image.xres * 25.4, page.image.yres * 25.4), "INCH"
    texts = {code: text for code, text in texts.items() if isinstance(text, str) and text}
    description = _rescaled(texts.pop(_DESCRIPTION, ""), page.shape, scale)
    software = texts.pop(_SOFTWARE, "").encode() or False
    tags += [(code, _TEXT, 0, text.encode(), False) for code, text in texts.items()]
    if xmp := field("xmp-data"):
        tags.append((_XMP, 1, len(xmp), upright_xmp(xmp), False))
    return {
        "description": description.encode() or None,
        "software": software,
        "iccprofile": field("icc-profile-data"),
        "resolution": tuple(min(dots * scale, 2**32 - 1) for dots in resolution),
        "resolutionunit": unit,
        "subfiletype": source.subfiletype & 3 if source else None,
        "extratags": tags,
    }


def exif_of(page: Page) -> bytes | None:
    """A TIFF's texts that EXIF has a place for."""
    (exif := Image.Exif()).update({c: page.texts[c] for c in _EXIF_TEXTS if c in page.texts})
    return exif.tobytes() if exif else None


def upright_xmp(xmp: bytes) -> bytes:
    return re.sub(rb"""(tiff:Orientation(?:=["']|>))[2-8]""", rb"\g<1>1", xmp)


def _exif(content: bytes) -> dict[int, Any]:
    with suppress(SyntaxError, struct.error):  # like a viewer, ignore what cannot be read
        (exif := Image.Exif()).load(content)
        return dict(exif)
    return {}


def _rescaled(description: str, shape: tuple[int, int], scale: int) -> str:
    """Descriptions by tifffile and OME state sizes, which readers believe."""

    def ome_size(found: re.Match[str]) -> str:
        value = float(found[2]) / scale if found[1] else int(found[2]) * scale
        return found[0].replace(found[2], str(value))

    if description.rstrip().endswith("OME>"):
        return _OME_SIZE.sub(ome_size, description)
    if not description.startswith("{") or '"shape": [' not in description:
        return description
    stated = json.loads(description)
    sides = stated["shape"]
    for at in (len(sides) - 2, len(sides) - 3):
        if tuple(sides[at : at + 2]) == shape:
            sides[at : at + 2] = (side * scale for side in shape)
            return json.dumps(stated)
    return json.dumps({key: value for key, value in stated.items() if key != "shape"})


def _for_imagej(source: Any) -> list[_Tag]:
    """Without regions and overlays, whose coordinates would be wrong."""
    stored = source.tags.valueof(_IMAGEJ) or {}
    kept = {key: stored[key] for key in ("Info", "Labels", "Ranges", "LUTs") if key in stored}
    return list(tifffile.imagej_metadata_tag(kept, "<"))


def _on_the_map(source: Any, scale: int) -> list[_Tag]:
    """GeoTIFF's tags, for smaller pixels on the same ground."""
    found = {
        code: np.array(source.tags.valueof(code), float).ravel()
        for code in (_PIXEL_SIZE, _TIE_POINTS, _TRANSFORM, _GEO_NUMBERS)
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
    tags = [(code, _DOUBLE, len(values), values.tolist(), False) for code, values in found.items()]
    if keys := source.tags.get(_GEO_KEYS):
        tags.append((_GEO_KEYS, keys.dtype, keys.count, keys.value, False))
    return tags
