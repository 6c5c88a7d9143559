"""The tags of an enlarged TIFF page, which still place it on its slide or its map."""

import json
import re
from fractions import Fraction
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC, TIFF

from mi_dask.inputs.images.page import EXIF, ICC, XMP, Page
from mi_dask.superres.methods.sizes import Stretch
from mi_dask.superres.output import exif

_Tag = tuple[int, int, int, Any]

_BYTE, _TEXT, _DOUBLE = 1, 2, 12
_DESCRIPTION, _ORIENTATION, _SOFTWARE, _COLORMAP, _XMP, _IMAGEJ = 270, 274, 305, 320, 700, 50839
_PIXEL_SIZE, _TIE_POINTS, _TRANSFORM, _RPC = 33550, 33922, 34264, 50844
_PLACEMENT = (_PIXEL_SIZE, _TIE_POINTS, _TRANSFORM, _RPC)
# These say how the samples are stored, or are written from what was read.
_STRUCTURAL = {*TIFF.TAG_FILTERED, 254, 255, 263, 274, 282, 283, 288, 289, 292, 293, 296, 332, 334}
_STRUCTURAL |= {336, 347, *range(512, 533), _XMP, 34675, 50674, 50838, _IMAGEJ, _SOFTWARE}
# Any other private tag may hold offsets in the file, or sizes that would now be wrong.
_HARMLESS = {301, _COLORMAP, 33723, 34735, 34736, 34737, *_PLACEMENT}
_FIRST_PRIVATE, _GDAL_METADATA = 32768, 42112
_IMAGEJ_KEPT = ("Info", "Labels", "Ranges", "LUTs", "Properties")

_OME_PIXELS = re.compile(r"<(\w+:)?Pixels\b[^>]*>")
_OME_SIZE = re.compile(r"""\b((Physical)?Size([XY])=["'])([^"']+)""")
_OME_SHAPE = re.compile(r"<(\w+:)?ROI\b.*?</(\w+:)?ROI>", re.S)
_OME_COORDINATES = re.compile(r'\s([XY][12]?|Width|Height|Radius[XY]|Points|A[01]2)="[^"]*"')
_NUMBER = re.compile(r"(?<![\w.])[\d.]+([eE][-+]?\d+)?")
_IMAGEJ_ORIGIN = re.compile(r"^([xy])origin=.*", re.M)
_DOWNWARD = ("Y", "Y1", "Y2", "Height", "RadiusY", "A12", "y")
_MICRONS_PER_PIXEL = re.compile(r"(\|MPP = )([.\d]+)")


def tags_of(page: Page, factor: Fraction, *, is_repeat: bool = False) -> dict[str, Any]:
    """Return arguments for tifffile. A repeat shares its tags with the plane before it."""
    source, stretch = page.tiff, Stretch.of(page.shape, factor)
    if page.format == "tiff":
        is_turned = source.tags.valueof(_ORIENTATION, 1) > 4
        resolution, unit = source.resolution[:: -1 if is_turned else 1], source.resolutionunit
        software = source.software
    else:
        resolution, unit = (page.image.xres * 25.4, page.image.yres * 25.4), "INCH"
        software = ""
    tags: list[_Tag] = []
    if source and not is_repeat:
        tags += [_rescaled(tag, page, factor) for tag in copied_tags(page)] + _for_imagej(source)
    if not source:
        texts = exif.texts_in(page.field(EXIF) or b"")
        software = texts.pop(_SOFTWARE, "")
        tags += [(code, _TEXT, 0, text.encode()) for code, text in texts.items() if text]
    if xmp := page.field(XMP):
        xmp = exif.rescaled_xmp(xmp, stretch)
        tags.append((_XMP, _BYTE, len(xmp), xmp))
    densities = resolution[0] * stretch.x, resolution[1] * stretch.y
    return {
        "software": software.encode() or False,
        "iccprofile": page.field(ICC),
        "resolution": tuple(min(dots, 2**32 - 1) for dots in densities),
        "resolutionunit": unit,
        "subfiletype": source.subfiletype & 3 if source else None,
        "extratags": tags,
    }


def copied_tags(page: Page) -> list[Any]:
    """Return those tags of the page that an enlarged TIFF holds too."""
    shows_grey = page.format == "tiff" and page.tiff.photometric < 2  # it may have a display table
    left_out = _STRUCTURAL if shows_grey else {*_STRUCTURAL, _COLORMAP}
    if page.format == "tiff" and page.tiff.photometric == PHOTOMETRIC.SEPARATED:
        left_out = {*left_out, _GDAL_METADATA, *([_DESCRIPTION] * page.tiff.parent.is_shaped)}
    tags = page.tiff.tags if page.tiff else ()
    return [tag for tag in tags if tag.code not in left_out and _is_safe(tag)]


def dropped_tags(page: Page) -> list[str]:
    """Return the names of the page's tags that an enlarged TIFF cannot hold."""
    tags = page.tiff.tags if page.tiff else ()
    names = [tag.name for tag in tags if tag.code not in _STRUCTURAL and not _is_safe(tag)]
    stored = (page.tiff and page.tiff.tags.valueof(_IMAGEJ)) or {}
    return names + [f"ImageJ {key}" for key in stored if key not in _IMAGEJ_KEPT]


def _is_safe(tag: Any) -> bool:
    is_plain = tag.code < _FIRST_PRIVATE or tag.dtype == _TEXT
    return tag.code in _HARMLESS or (is_plain and tag.code not in TIFF.TAG_READERS)


def _rescaled(tag: Any, page: Page, factor: Fraction) -> _Tag:
    if tag.code == _DESCRIPTION and isinstance(tag.value, str):
        return tag.code, _TEXT, 0, _description(tag.value, page.shape, factor).encode()
    if tag.code in _PLACEMENT:
        stretch = Stretch.of(page.shape, factor)
        values = _placement(tag.code, np.array(tag.value, float).ravel(), page.tiff, stretch)
        return tag.code, _DOUBLE, len(values), values.tolist()
    code, kind, count, stored, _ = tag.astuple()
    if kind == _TEXT:
        return code, kind, 0, stored.rstrip(b"\0")
    size = np.dtype(TIFF.DATA_FORMATS[kind][-1]).itemsize
    numbers = np.frombuffer(stored, f"{tag.parent.byteorder}u{size}")
    return code, kind, count, numbers.astype(f"<u{size}").tobytes()


def _description(text: str, shape: tuple[int, int], factor: Fraction) -> str:
    """Return a page's description with its sizes scaled.

    Descriptions by tifffile, OME, ImageJ and Aperio state sizes, which readers rely on.
    """
    stretch = Stretch.of(shape, factor)
    if text.rstrip().endswith("OME>"):
        return rescaled_ome_xml(text, shape, factor)
    if text.startswith("ImageJ="):
        return _IMAGEJ_ORIGIN.sub(partial(_multiplied, stretch), text)
    if not (text.startswith("{") and text.endswith("}") and '"shape": [' in text):
        return _MICRONS_PER_PIXEL.sub(
            lambda found: f"{found[1]}{float(found[2]) / stretch.x:g}", text
        )
    stated = {key: value for key, value in json.loads(text).items() if key != "truncated"}
    sides = stated["shape"]
    for at in (len(sides) - 2, len(sides) - 3):
        if tuple(sides[at : at + 2]) == shape:
            sides[at : at + 2] = stretch.large
            return json.dumps(stated)
    return json.dumps({key: value for key, value in stated.items() if key != "shape"})


def rescaled_ome_xml(text: str, shape: tuple[int, int], factor: Fraction) -> str:
    """Return OME-XML with its sizes scaled, and its regions, which lie on a plane of `shape`."""
    multiplied = partial(_multiplied, Stretch.of(shape, factor))
    text = _OME_SHAPE.sub(lambda found: _OME_COORDINATES.sub(multiplied, found[0]), text)
    return _OME_PIXELS.sub(lambda found: _ome_pixels(found[0], factor), text)


def _multiplied(stretch: Stretch, found: re.Match[str]) -> str:
    """Scale the coordinate, or the list of points, whose name is the match's first group."""
    factors = cycle((stretch.y,) if found[1] in _DOWNWARD else (stretch.x, stretch.y))
    return _NUMBER.sub(lambda number: f"{float(number[0]) * next(factors):.12g}", found[0])


def _ome_pixels(element: str, factor: Fraction) -> str:
    """Rescale the element that gives one image's size, which rounds in its own way."""
    sides = {one[3]: int(one[4]) for one in _OME_SIZE.finditer(element) if not one[2]}
    stretch = Stretch.of((sides.get("Y") or 1, sides.get("X") or 1), factor)

    def rescaled(found: re.Match[str]) -> str:
        small, large = (shape["YX".index(found[3])] for shape in stretch)
        return found[1] + str(float(found[4]) / (large / small) if found[2] else large)

    return _OME_SIZE.sub(rescaled, element)


def _for_imagej(source: Any) -> list[_Tag]:
    """Return ImageJ's tags, without regions and overlays, whose coordinates would be wrong."""
    stored = source.tags.valueof(_IMAGEJ) or {}
    kept = {key: stored[key] for key in _IMAGEJ_KEPT if key in stored}
    return [tag[:4] for tag in tifffile.imagej_metadata_tag(kept, "<")]


def _placement(code: int, values: np.ndarray[Any, Any], source: Any, stretch: Stretch) -> Any:
    """Return one of GeoTIFF's tags, for smaller pixels on the same ground."""
    # Coordinates count from a pixel's corner, unless they are of its middle.
    is_point = code == _RPC or (source.geotiff_tags or {}).get("GTRasterTypeGeoKey") == 2
    factors = np.array([stretch.x, stretch.y])
    shifts = (factors - 1) / 2 * is_point
    if code == _PIXEL_SIZE:
        values[:2] /= factors
    elif code == _TIE_POINTS:
        places = values.reshape(-1, 6)[:, :2]
        places[:] = places * factors + shifts
    elif code == _TRANSFORM:
        matrix = values.reshape(4, 4)
        matrix[:, :2] /= factors
        matrix[:, 3] -= (matrix[:, :2] * shifts).sum(axis=1)
    else:  # a camera model, with the offsets and the scales of its rows and columns
        values[2:4] = values[2:4] * factors[::-1] + shifts[::-1]
        values[7:9] *= factors[::-1]
    return values
