"""What the samples of a TIFF's pages mean: colours, data, labels, opacity or a mask."""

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
    upright_rgb,
    whole,
    with_metadata,
)
from mi_dask.inputs.images.tiff_samples import StoredSamples, no_data_of
from mi_dask.numeric import Array, white_of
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
        heads, masks = _with_masks(_main_pages(tiff))
        shifts = [plane * heads[0].nbytes for plane in range(check_pages(_plane_count(tiff)))]
        check_size(len(shifts) * sum(head.imagewidth * head.imagelength for head in heads))
        for head, mask in zip(heads, masks, strict=True):
            for shift in shifts:
                page = _page(content, head, mask, shift)
                is_reduced = head.is_reduced and head.imagewidth < heads[0].imagewidth
                yield replace(page, is_overview=True) if is_reduced else page


def has_associated_alpha(page: Page) -> bool:
    """Whether the file stores the page's colours multiplied by their opacity."""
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
    heads: list[Any] = []
    masks: list[Any] = []
    for page in pages:
        owners = reversed(range(len(heads) if page.is_mask else 0))
        owner = next((n for n in owners if not masks[n] and _size(heads[n]) == _size(page)), None)
        if owner is None:
            heads.append(page)
            masks.append(None)
        else:
            masks[owner] = page
    return heads, masks


def _size(head: Any) -> tuple[int, int]:
    return head.imagelength, head.imagewidth


def _plane_count(tiff: Any) -> int:
    """ImageJ and MetaMorph may store a whole stack behind its first page."""
    may_be = tiff.is_imagej or tiff.is_stk or '"truncated"' in tiff.pages.first.description
    if len(tiff.pages) > 1 or not may_be:
        return 1
    series, head = tiff.series[0], tiff.pages.first
    return int(series.size // head.size) if series.is_truncated and head.is_final else 1


def _page(content: Content, head: Any, mask: Any, shift: int) -> Page:
    if head.dtype is None or head.dtype.kind == "c":
        kind = "complex" if head.dtype else f"{head.bitspersample}-bit"
        raise UnreadableError(f"its samples are {kind} numbers. Save them as integers or floats")
    if head.imagedepth > 1:
        raise UnreadableError("it holds a volume in one page. Save each plane as a page")
    decoder = _Decoder(content, head, mask, shift)
    table, colours = decoder.table, decoder.colours
    extras = head.samplesperpixel - colours
    shown = 3 if colours > 1 or (table is not None and not _is_grey(table)) else 1
    if decoder.keeps_indices:
        shown = 1
    channels, alpha = shown + extras + bool(mask), decoder.alpha
    alpha = channels - 1 if mask else None if alpha is None else alpha - colours + shown

    # On a map, a few bits hold classes. They keep their values, which are stretched only to show.
    no_data, bits = no_data_of(head), head.bitspersample
    is_placed = head.is_geotiff or no_data is not None
    step = 255 // (2**bits - 1) if is_placed and table is None and bits in range(1, 8) else 1
    legend = table if decoder.keeps_indices else None
    if head.photometric == PHOTOMETRIC.MINISBLACK and head.is_geotiff:
        legend = _table_of(head)
    are_classes = step > 1 or (legend is not None and not _is_ramp(legend))
    opaque = None if mask else decoder.opaque
    bands = Bands(shown, alpha, no_data and no_data * step, are_classes, opaque=opaque)
    height, width = _size(head)
    shape = (width, height) if head.tags.valueof(_ORIENTATION) in range(5, 9) else (height, width)
    dtype = decoder.dtype
    return Page(
        "tiff",
        shape,
        channels,
        dtype,
        bands,
        decoder.decode,
        # Programs call any three planes RGB. A photograph in more than 8 bits has a profile.
        holds_data=_is_stack_of_planes(head) or (dtype != np.uint8 and not decoder.is_profiled),
        is_inverted=head.photometric == PHOTOMETRIC.MINISWHITE and head.bitspersample >= 8,
        table=table if decoder.keeps_indices else None,
        tiff=head,
        mask=mask,
        step=step,
        unread=("its sub-images",) * bool(head.subifds) + ("its CMYK inks",) * (colours == 4),
    )


class _Decoder:
    """Turns a page's stored samples into grey, RGB or data."""

    def __init__(self, content: Content, head: Any, mask: Any, shift: int) -> None:
        self._content, self._head = content, head
        self._stored = StoredSamples(content, head, shift)
        self._mask = mask and StoredSamples(content, mask)
        self._samples = cache(self._stored.image)
        wanted = _COLOURS.get(head.photometric, 1)
        self.colours = wanted if head.samplesperpixel >= wanted else 1
        self._space = _SPACES.get(head.photometric) if self.colours > 1 else None

        self.table = _table_of(head) if head.photometric == PHOTOMETRIC.PALETTE else None
        is_labelled = head.is_geotiff or head.parent.is_imagej or no_data_of(head) is not None
        self.keeps_indices = self.table is not None and (is_labelled or _is_ramp(self.table))
        self.is_profiled = bool(self._space or head.iccprofile)
        is_expanded = self.table is not None and not self.keeps_indices
        is_8_bit = head.dtype.kind == "b" or is_expanded or self._space == "lab"
        is_8_bit |= bool(self._space and head.dtype.kind == "f")
        self.dtype = np.dtype(np.uint8 if is_8_bit else head.dtype.char)
        self.alpha, self.opaque = self._find_alpha()

        # Tags are read now, while the file is open.
        xmp = head.tags.valueof(_XMP)
        self._metadata = {ICC: head.iccprofile, XMP: xmp.encode() if isinstance(xmp, str) else xmp}
        unit = _DOTS_PER_MILLIMETRE.get(head.resolutionunit, 1 / 25.4)
        self._resolution = [min(float(dots) * unit, 1e6) or 1 for dots in head.resolution]
        self._orientation = int(head.tags.valueof(_ORIENTATION, 1))

    def decode(self) -> Any:
        head, image = self._head, self._colour_samples()
        if self.alpha is not None and EXTRASAMPLE.ASSOCALPHA in head.extrasamples:
            image = _unassociated(
                image, image.bands - head.samplesperpixel + self.alpha, self.dtype
            )
        if self._mask:
            opacity = (self._mask.image()[0] > 0) / 255 * white_of(self.dtype)
            image = image.bandjoin(opacity.cast(image.format))
        image = with_metadata(image, self._metadata, self._space)
        image = image.copy(xres=self._resolution[0], yres=self._resolution[1])
        image.set_type(pyvips.GValue.gint_type, "orientation", self._orientation)
        return upright_rgb(image)

    def _colour_samples(self) -> Any:
        head, bits = self._head, self._head.bitspersample
        if head.photometric == PHOTOMETRIC.YCBCR and (
            head.compression not in _JPEG or head.planarconfig == 2
        ):  # tifffile leaves such colours as they are, and libtiff converts them
            rgba = imagecodecs.tiff_decode(whole(self._content), index=head.index, asrgb=True)
            flipped = [(), (1,), (0, 1), (0,)][(self._orientation - 1) % 4]  # it never transposes
            return image_of(np.flip(rgba[..., :3], flipped))
        image = self._samples()
        if self.table is not None and not self.keeps_indices:
            first = looked_up(image[0], self.table)
            return first.bandjoin(image[1:].cast("uchar")) if image.bands > 1 else first
        if self._space == "lab":
            white, signed = white_of(head.dtype), "char" if bits == 8 else "short"
            chroma = (image[1:3] >= (white + 1) // 2).ifthenelse(image[1:3] - white - 1, image[1:3])
            lab = (image[0] * (100 / white)).bandjoin(chroma.cast(signed) * (256 / (white + 1)))
            return lab.bandjoin(image[3:] * (255 / white)) if image.bands > 3 else lab
        if self._space and head.dtype.kind == "f":
            return (image * 255 + 0.5).cast("uchar")
        if bits in range(1, 8) and self.table is None:
            image = (image * (255 // (2**bits - 1))).cast("uchar")
            return image.invert() if head.photometric == PHOTOMETRIC.MINISWHITE else image
        return image

    def _find_alpha(self) -> tuple[int | None, float | None]:
        """Return the stored channel that is opacity, and its full value if that is not white."""
        head = self._head
        roles = head.extrasamples or [2] * (head.samplesperpixel == self.colours + 1 == 4)
        channel = next((place for place, role in enumerate(roles, self.colours) if role), None)
        if channel is None or channel >= head.samplesperpixel:
            return None, None
        # tifffile calls any fourth channel alpha.
        is_guess = head.parent.is_shaped and EXTRASAMPLE.ASSOCALPHA not in roles
        if is_guess and (_is_stack_of_planes(head) or head.dtype.kind == "f"):
            return None, None
        if head.bitspersample <= 8 and not is_guess:
            return channel, None
        check_size(head.imagewidth * head.imagelength)
        white, highest = white_of(head.dtype), self._samples()[channel].max()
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
    colours = (opacity > 0).ifthenelse(image[:alpha] * white_of(dtype) / opacity, 0)
    return (colours + 0.5 * (dtype.kind != "f")).cast(image.format).bandjoin(image[alpha:])


def _is_stack_of_planes(head: Any) -> bool:
    """Whether tifffile saved an array of a few planes, whatever they hold, as one picture."""
    return bool(head.planarconfig == 2 and (head.parent.is_shaped or head.parent.is_ome))


def _table_of(head: Any) -> Array | None:
    if head.colormap is None:
        return None
    table = np.asarray(head.colormap).T
    return np.ascontiguousarray(table >> 8 if table.max() > 255 else table, np.uint8)


def _is_grey(table: Array) -> bool:
    return bool((table == table[:, :1]).all())


def _is_ramp(table: Array) -> bool:
    """Whether like values have like colours. The two ends may flag saturation."""
    steps = np.abs(np.diff(table[1:-1].astype(int), axis=0)).max(axis=1, initial=0)
    return bool(np.count_nonzero(steps) >= 32 and steps.max() <= _GENTLE_STEP)
