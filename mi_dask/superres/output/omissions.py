"""Naming what an enlarged file cannot hold of its original."""

from collections.abc import Iterator
from pathlib import Path

from mi_dask.inputs.images import jpeg, png
from mi_dask.inputs.images.page import EXIF, ICC, XMP, Page
from mi_dask.superres.output import exif
from mi_dask.superres.output.tiff_tags import copied_tags, dropped_tags

_MOTION = (b"MotionPhoto", b"MicroVideo")


def omissions(original: Path, page: Page, name: str) -> Iterator[str]:
    """Yield what the format of that `name` lacks of a page that has been decoded."""
    yield from page.unread
    tags = dropped_tags(page)
    if name != "tiff":
        tags += [tag.name for tag in copied_tags(page) if _is_telling(tag.code, tag.value)]
    if tags:
        yield f"its tags {', '.join(dict.fromkeys(tags))}"
    if name in ("bmp", "zarr") and any(map(page.field, (ICC, EXIF, XMP))):
        yield "its colour profile, EXIF and XMP"
    if name != "jpeg" and page.field("iptc-data"):
        yield "its IPTC captions"
    if name != "png" and page.field(png.COLOUR_CODES):
        yield "the name of its colour space"
    if name == "zarr" and (page.table is not None or page.is_inverted or page.bands.has_alpha):
        yield "how its channels are shown"
    if name in ("tiff", "zarr") and len(page.field("delay") or ()) > (
        page.format in ("gif", "webp")
    ):
        yield "the timing of its frames"
    if any(mark in (page.field(XMP) or b"") for mark in _MOTION):
        yield "its video"
    if page.format == "png" != name and png.kept_chunks(original):
        yield "its PNG text and gamma"
    if page.field("gif-comment"):
        yield "its comments"
    if page.format == "jpeg":
        if name != "jpeg" and jpeg.comments_of(original):
            yield "its comments"
        if jpeg.has_gdal_mask(original):
            yield "its mask"
        auxiliary = jpeg.extra_pictures(original).auxiliary
        if auxiliary and auxiliary > (name == "jpeg" and jpeg.gain_map_of(original) is not None):
            yield "its depth or gain maps"


def _is_telling(code: int, value: object) -> bool:
    """Return whether leaving out this tag loses information.

    EXIF holds some texts too, and tifffile's description gives only the shape.
    """
    return code not in exif.TEXTS and not str(value).startswith('{"shape"')
