"""Interpreting the samples of a TIFF's pages as colours, data, labels, opacity or a mask.

An `ifd` (image file directory) is tifffile's page, as opposed to this package's `Page`.
"""

import logging
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import cache
from typing import Any

import imagecodecs
import numpy as np
import pyvips
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from mi_dask.errors import UnreadableError
from mi_dask.inputs.images.page import (
    ICC,
    XMP,
    Content,
    Page,
    check_pages,
    check_size,
    image_of,
    opened,
    read_content,
    upright_rgb,
    with_metadata,
)
from mi_dask.inputs.images.tiff_samples import StoredSamples, no_data_of
from mi_dask.numeric import Array, white_level
from mi_dask.pixels.bands import Bands

_ORIENTATION, _XMP = 274, 700
_MOST_CHANNELS_LAST = 12
_JPEG = (6, 7, 33007, 34892)  # compressions, which tifffile decodes to RGB
_COLOURS = {PHOTOMETRIC.RGB: 3, PHOTOMETRIC.YCBCR: 3, PHOTOMETRIC.CIELAB: 3}
_COLOURS |= {PHOTOMETRIC.SEPARATED: 4}
_SPACES = {PHOTOMETRIC.SEPARATED: "cmyk", PHOTOMETRIC.CIELAB: "lab"}
_DOTS_PER_MILLIMETRE = {2: 1 / 25.4, 3: 1 / 10}
_GENTLE_STEP = 32  # between neighbouring colours of a table that displays measurements

# It logs what it finds odd in files that are read well here.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def tiff_pages(content: Content) -> Iterator[Page]:
    """Yield the pages, each with any mask of its own as its last channel."""
    with opened(content) as file, tifffile.TiffFile(file) as tiff:
        check_pages(len(tiff.pages))
        ifds, masks = _with_masks(_main_pages(tiff))
        shifts = [plane * ifds[0].nbytes for plane in range(check_pages(_plane_count(tiff)))]
        check_size(len(shifts) * sum(ifd.imagewidth * ifd.imagelength for ifd in ifds))
        for ifd, mask in zip(ifds, masks, strict=True):
            for shift in shifts:
                page = _page(content, ifd, mask, shift)
                is_reduced = ifd.is_reduced and ifd.imagewidth < ifds[0].imagewidth
                yield replace(page, is_overview=True) if is_reduced else page


def has_associated_alpha(page: Page) -> bool:
    """Return whether the file stores the page's colours multiplied by their opacity."""
    is_stored = page.format == "tiff" and page.bands.has_alpha and not page.mask
    return is_stored and EXTRASAMPLE.ASSOCALPHA in page.tiff.extrasamples


def _main_pages(tiff: Any) -> list[Any]:
    first = tiff.pages.first
    if first.is_reduced and first.subifds:  # a thumbnail, with the picture below it
        below = [page.aspage() for page in first.pages]
        if pictures := [page for page in below if not page.is_reduced]:
            return pictures
    # tifffile saves (rows, columns, channels) as a page for each row, unless they could be RGB.
    count = len(tiff.pages)
    is_sliver = first.imagewidth <= _MOST_CHANNELS_LAST < min(first.imagelength, count) // 2
    if is_sliver and tiff.is_shaped and (series := tiff.series[0]).axes == "QYX":
        if series.dataoffset is None:
            raise UnreadableError(
                f"its pages are {first.imagewidth} pixels wide. If those are channels, save it "
                'with planarconfig="contig"'
            )
        first = copy(first)
        first.shaped, first.planarconfig = (1, 1, *series.shape), 1
        first.imagelength, first.imagewidth, first.samplesperpixel = series.shape
        return [first]
    return [page.aspage() for page in tiff.pages]


def _with_masks(pages: list[Any]) -> tuple[list[Any], list[Any]]:
    """Return the pictures, and the mask of each. It follows its picture, but not always at once."""
    ifds: list[Any] = []
    masks: list[Any] = []
    for page in pages:
        owners = reversed(range(len(ifds) if page.is_mask else 0))
        owner = next((n for n in owners if not masks[n] and _size(ifds[n]) == _size(page)), None)
        if owner is None:
            ifds.append(page)
            masks.append(None)
        else:
            masks[owner] = page
    return ifds, masks


def _size(ifd: Any) -> tuple[int, int]:
    return ifd.imagelength, ifd.imagewidth


def _plane_count(tiff: Any) -> int:
    """Return the planes per page: ImageJ and MetaMorph may store a stack behind the first page."""
    may_be = tiff.is_imagej or tiff.is_stk or '"truncated"' in tiff.pages.first.description
    if len(tiff.pages) > 1 or not may_be:
        return 1
    series, ifd = tiff.series[0], tiff.pages.first
    return int(series.size // ifd.size) if series.is_truncated and ifd.is_final else 1


def _page(content: Content, ifd: Any, mask: Any, shift: int) -> Page:
    if ifd.dtype is None or ifd.dtype.kind == "c":
        kind = "complex" if ifd.dtype else f"{ifd.bitspersample}-bit"
        raise UnreadableError(f"its samples are {kind} numbers. Save them as integers or floats")
    if ifd.imagedepth > 1:
        raise UnreadableError("it holds a volume in one page. Save each plane as a page")
    decoder = _Decoder(content, ifd, mask, shift)
    table, colours = decoder.table, decoder.colours
    extras = ifd.samplesperpixel - colours
    shown = 3 if colours > 1 or (table is not None and not _is_grey(table)) else 1
    if decoder.keeps_indices:
        shown = 1
    channels, alpha = shown + extras + bool(mask), decoder.alpha
    alpha = channels - 1 if mask else None if alpha is None else alpha - colours + shown

    # On a map, a few bits hold classes. They keep their values, which are stretched only to show.
    no_data, bits = no_data_of(ifd), ifd.bitspersample
    is_placed = ifd.is_geotiff or no_data is not None
    step = 255 // (2**bits - 1) if is_placed and table is None and bits in range(1, 8) else 1
    legend = table if decoder.keeps_indices else None
    if ifd.photometric == PHOTOMETRIC.MINISBLACK and ifd.is_geotiff:
        legend = _table_of(ifd)
    are_classes = step > 1 or (legend is not None and not _is_ramp(legend))
    opaque = None if mask else decoder.opaque
    bands = Bands(shown, alpha, no_data and no_data * step, are_classes, opaque=opaque)
    height, width = _size(ifd)
    shape = (width, height) if ifd.tags.valueof(_ORIENTATION) in range(5, 9) else (height, width)
    dtype = decoder.dtype
    return Page(
        "tiff",
        shape,
        channels,
        dtype,
        bands,
        decoder.decode,
        # Programs call any three planes RGB. A photograph in more than 8 bits has a profile.
        holds_data=_is_stack_of_planes(ifd) or (dtype != np.uint8 and not decoder.is_profiled),
        is_inverted=ifd.photometric == PHOTOMETRIC.MINISWHITE and ifd.bitspersample >= 8,
        table=table if decoder.keeps_indices else None,
        tiff=ifd,
        mask=mask,
        step=step,
        unread=("its sub-images",) * bool(ifd.subifds) + ("its CMYK inks",) * (colours == 4),
    )


class _Decoder:
    """Convert a page's stored samples into grey, RGB or data."""

    def __init__(self, content: Content, ifd: Any, mask: Any, shift: int) -> None:
        self._content, self._ifd = content, ifd
        self._stored = StoredSamples(content, ifd, shift)
        self._mask = mask and StoredSamples(content, mask)
        self._samples = cache(self._stored.image)
        wanted = _COLOURS.get(ifd.photometric, 1)
        self.colours = wanted if ifd.samplesperpixel >= wanted else 1
        self._space = _SPACES.get(ifd.photometric) if self.colours > 1 else None

        self.table = _table_of(ifd) if ifd.photometric == PHOTOMETRIC.PALETTE else None
        is_labelled = ifd.is_geotiff or ifd.parent.is_imagej or no_data_of(ifd) is not None
        self.keeps_indices = self.table is not None and (is_labelled or _is_ramp(self.table))
        self.is_profiled = bool(self._space or ifd.iccprofile)
        is_expanded = self.table is not None and not self.keeps_indices
        is_8_bit = ifd.dtype.kind == "b" or is_expanded or self._space == "lab"
        is_8_bit |= bool(self._space and ifd.dtype.kind == "f")
        self.dtype = np.dtype(np.uint8 if is_8_bit else ifd.dtype.char)
        self.alpha, self.opaque = self._find_alpha()

        # Tags are read now, while the file is open.
        xmp = ifd.tags.valueof(_XMP)
        self._metadata = {ICC: ifd.iccprofile, XMP: xmp.encode() if isinstance(xmp, str) else xmp}
        unit = _DOTS_PER_MILLIMETRE.get(ifd.resolutionunit, 1 / 25.4)
        self._resolution = [min(float(dots) * unit, 1e6) or 1 for dots in ifd.resolution]
        self._orientation = int(ifd.tags.valueof(_ORIENTATION, 1))

    def decode(self) -> Any:
        ifd, image = self._ifd, self._colour_samples()
        if self.alpha is not None and EXTRASAMPLE.ASSOCALPHA in ifd.extrasamples:
            image = _unassociated(image, image.bands - ifd.samplesperpixel + self.alpha, self.dtype)
        if self._mask:
            opacity = (self._mask.image()[0] > 0) / 255 * white_level(self.dtype)
            image = image.bandjoin(opacity.cast(image.format))
        image = with_metadata(image, self._metadata, self._space)
        image = image.copy(xres=self._resolution[0], yres=self._resolution[1])
        image.set_type(pyvips.GValue.gint_type, "orientation", self._orientation)
        return upright_rgb(image)

    def _colour_samples(self) -> Any:
        ifd, bits = self._ifd, self._ifd.bitspersample
        if ifd.photometric == PHOTOMETRIC.YCBCR and (
            ifd.compression not in _JPEG or ifd.planarconfig == 2
        ):  # tifffile leaves such colours as they are, and libtiff converts them
            rgba = imagecodecs.tiff_decode(read_content(self._content), index=ifd.index, asrgb=True)
            flipped = [(), (1,), (0, 1), (0,)][(self._orientation - 1) % 4]  # it never transposes
            return image_of(np.flip(rgba[..., :3], flipped))
        image = self._samples()
        if self.table is not None and not self.keeps_indices:
            first = looked_up(image[0], self.table)
            return first.bandjoin(image[1:].cast("uchar")) if image.bands > 1 else first
        if self._space == "lab":
            white, signed = white_level(ifd.dtype), "char" if bits == 8 else "short"
            chroma = (image[1:3] >= (white + 1) // 2).ifthenelse(image[1:3] - white - 1, image[1:3])
            lab = (image[0] * (100 / white)).bandjoin(chroma.cast(signed) * (256 / (white + 1)))
            return lab.bandjoin(image[3:] * (255 / white)) if image.bands > 3 else lab
        if self._space and ifd.dtype.kind == "f":
            return (image * 255 + 0.5).cast("uchar")
        if bits in range(1, 8) and self.table is None:
            image = (image * (255 // (2**bits - 1))).cast("uchar")
            return image.invert() if ifd.photometric == PHOTOMETRIC.MINISWHITE else image
        return image

    def _find_alpha(self) -> tuple[int | None, float | None]:
        """Return the stored channel that is opacity, and its full value if that is not white."""
        ifd = self._ifd
        roles = ifd.extrasamples or [2] * (ifd.samplesperpixel == self.colours + 1 == 4)
        channel = next((place for place, role in enumerate(roles, self.colours) if role), None)
        if channel is None or channel >= ifd.samplesperpixel:
            return None, None
        # tifffile calls any fourth channel alpha.
        is_guess = ifd.parent.is_shaped and EXTRASAMPLE.ASSOCALPHA not in roles
        if is_guess and (_is_stack_of_planes(ifd) or ifd.dtype.kind == "f"):
            return None, None
        if ifd.bitspersample <= 8 and not is_guess:
            return channel, None
        check_size(ifd.imagewidth * ifd.imagelength)
        white, highest = white_level(ifd.dtype), self._samples()[channel].max()
        if is_guess:
            return channel if highest == white else None, None
        if highest in (255, 1023, 4095, 16_383):
            return channel, highest
        return channel if highest <= white or EXTRASAMPLE.ASSOCALPHA in roles else None, None


def looked_up(indices: Any, table: Array) -> Any:
    """Return the colours of a libvips image of indices, in grey if they all are."""
    colours = table[:, :1] if _is_grey(table) else table
    return indices.maplut(pyvips.Image.new_from_array(colours[None]))


def _unassociated(image: Any, alpha: int, dtype: np.dtype[Any]) -> Any:
    opacity = image[alpha]
    colours = (opacity > 0).ifthenelse(image[:alpha] * white_level(dtype) / opacity, 0)
    return (colours + 0.5 * (dtype.kind != "f")).cast(image.format).bandjoin(image[alpha:])


def _is_stack_of_planes(ifd: Any) -> bool:
    """Return whether tifffile saved an array of a few planes, of any meaning, as one picture."""
    return bool(ifd.planarconfig == 2 and (ifd.parent.is_shaped or ifd.parent.is_ome))


def _table_of(ifd: Any) -> Array | None:
    if ifd.colormap is None:
        return None
    table = np.asarray(ifd.colormap).T
    return np.ascontiguousarray(table >> 8 if table.max() > 255 else table, np.uint8)


def _is_grey(table: Array) -> bool:
    return bool((table == table[:, :1]).all())


def _is_ramp(table: Array) -> bool:
    """Return whether close values have close colours. The two ends may flag saturation."""
    steps = np.abs(np.diff(table[1:-1].astype(int), axis=0)).max(axis=1, initial=0)
    return bool(np.count_nonzero(steps) >= 32 and steps.max() <= _GENTLE_STEP)
