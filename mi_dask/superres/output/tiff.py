"""Writing enlarged TIFFs strip by strip. Their pages may differ in every way."""

import os
import struct
import tempfile
import zlib
from collections.abc import Callable, Iterator
from fractions import Fraction
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, FILETYPE

from mi_dask.errors import UnreadableError
from mi_dask.inputs.images.page import EXIF, Page
from mi_dask.inputs.images.readers import pages_of
from mi_dask.inputs.images.tiff_pages import has_associated_alpha
from mi_dask.numeric import Array, spans_of, white_level
from mi_dask.superres.methods.sizes import Stretch
from mi_dask.superres.output import exif
from mi_dask.superres.output.tiff_tags import tags_of

# The enlargement of a page, given with its number, from the top down.
Strips = Callable[[int, Page], Iterator[Array]]

_STRIP_BYTES = 1 << 18
_MASK_SAMPLES = 1 << 24
_CLASSIC_BYTES = 2**32 - 2**26
_LONG, _LONG8 = 4, 16


def write_tiff(path: Path, original: Path, factor: Fraction, strips: Strips) -> None:
    """Write the enlarged pages as a TIFF. Uncompressed pages stay so, and others are deflated."""
    size = sum(
        np.prod(Stretch.of(page.shape, factor).large) * page.channels * page.dtype.itemsize
        for page in pages_of(original)
    )
    is_big, directories = bool(size > _CLASSIC_BYTES), []
    with tifffile.TiffWriter(path, bigtiff=is_big, byteorder="<", ome=False) as writer:
        previous = None
        for number, page in enumerate(pages_of(original)):
            stretch = Stretch.of(page.shape, factor)
            try:
                tags = tags_of(page, factor, is_repeat=page.tiff is previous is not None)
            except (ValueError, TypeError) as error:
                raise UnreadableError(f"its tags are damaged ({error})") from error
            directories.append(own := _subdirectories(page, original, stretch))
            # tifffile writes no pointers to directories, so the tags before them stand in.
            tags["extratags"] += [(code - 1, _LONG8 if is_big else _LONG, 1, 0) for code in own]
            _write_page(writer, page, stretch, strips(number, page), tags)
            if page.mask:
                _write_mask(writer, page, stretch)
                directories.append({})
            previous = page.tiff
    if any(directories):
        _append_directories(path, directories)


def _write_page(
    writer: Any, page: Page, stretch: Stretch, strips: Iterator[Array], tags: dict[str, Any]
) -> None:
    source = page.tiff if page.format == "tiff" else None
    height, width = stretch.large
    channels = page.channels - bool(page.mask)
    is_planar = bool(source and source.planarconfig == 2 and channels > 1)
    deflate = source is None or source.compression != COMPRESSION.NONE
    row_bytes = width * (1 if is_planar else channels) * page.dtype.itemsize
    rows = max(_STRIP_BYTES // row_bytes, 1)

    def encode(samples: Array) -> bytes:
        stored = np.ascontiguousarray(samples)
        return zlib.compress(stored.data, 1) if deflate else stored.tobytes()

    pieces = (piece[..., :channels] for piece in _regrouped(strips, rows))
    if page.step > 1:
        pieces = (piece // page.step for piece in pieces)
    if has_associated_alpha(page):
        pieces = (_associated(piece, page.bands.alpha or 0) for piece in pieces)
    shape = (height, width) if channels == 1 else (height, width, channels)
    writer.write(
        _by_plane(pieces, encode, writer.filehandle.dirname) if is_planar else map(encode, pieces),
        shape=(channels, height, width) if is_planar else shape,
        dtype=page.dtype,
        planarconfig="separate" if is_planar else "contig" if channels > 1 else None,
        rowsperstrip=rows,
        compression="zlib" if deflate else None,
        metadata=None,
        **_meaning(page, channels),
        **tags,
    )


def _meaning(page: Page, channels: int) -> dict[str, Any]:
    """Return the arguments that say what the page's channels are."""
    colours, alpha = page.bands.colours, None if page.mask else page.bands.alpha
    kind = EXTRASAMPLE.ASSOCALPHA if has_associated_alpha(page) else EXTRASAMPLE.UNASSALPHA
    extras = [kind if channel == alpha else 0 for channel in range(colours, channels)]
    stated = page.tiff.extrasamples if page.format == "tiff" else ()
    if stated and len(stated) == len(extras) and page.tiff.planarconfig == 1 and 1 not in stated:
        extras = list(stated)  # also where it was safer to treat an alpha as data
    if page.table is not None:
        colormap = np.zeros((3, 256**page.dtype.itemsize), np.uint16)
        colormap[:, : len(page.table)] = page.tiff.colormap
        return {"photometric": "palette", "colormap": colormap, "extrasamples": extras or None}
    photometric = "rgb" if colours == 3 else "miniswhite" if page.is_inverted else "minisblack"
    return {"photometric": photometric, "extrasamples": extras or None}


def _associated(samples: Array, alpha: int) -> Array:
    result = samples.copy()
    colours = samples[..., :alpha] * (samples[..., [alpha]] / white_level(samples.dtype))
    result[..., :alpha] = colours if samples.dtype.kind == "f" else np.rint(colours)
    return result


def _by_plane(
    pieces: Iterator[Array], encode: Callable[[Array], bytes], temp_dir: str
) -> Iterator[bytes]:
    """Yield all strips of one channel, and then the next's, which wait in a temporary file."""
    with tempfile.TemporaryFile(dir=temp_dir) as spool:
        places = [
            [(spool.tell(), spool.write(encode(plane))) for plane in np.moveaxis(piece, 2, 0)]
            for piece in pieces
        ]
        for strips in zip(*places, strict=True):
            for start, size in strips:
                spool.seek(start)
                yield spool.read(size)


def _write_mask(writer: Any, page: Page, stretch: Stretch) -> None:
    height, width = stretch.large
    rows = max(_STRIP_BYTES // width, 1)
    large = (np.packbits(strip[..., -1] > 0, axis=1) for strip in nearest_strips(page, stretch))
    writer.write(
        (zlib.compress(piece.data, 1) for piece in _regrouped(large, rows)),
        shape=(height, width),
        dtype=bool,
        photometric="mask",
        subfiletype=page.mask.subfiletype | FILETYPE.MASK,
        rowsperstrip=rows,
        compression="zlib",
        metadata=None,
        software=False,
    )


def nearest_strips(page: Page, stretch: Stretch) -> Iterator[Array]:
    """Yield the page enlarged by nearest neighbour, from the top down."""
    height, width = stretch.large
    for span in spans_of(height, max(_MASK_SAMPLES // (width * page.channels), 1)):
        rows, columns = stretch.nearest(stretch.rows(span))
        yield page.samples(slice(int(rows[0]), int(rows[-1]) + 1))[rows - rows[0]].take(columns, 1)


def _subdirectories(page: Page, original: Path, stretch: Stretch) -> dict[int, Any]:
    if not (blob := exif_in(page, original)):
        return {}
    rescaled = exif.rescaled_exif(blob, stretch).removeprefix(exif.PREFIX)
    return exif.subdirectories_in(BytesIO(rescaled))


def exif_in(page: Page, original: Path) -> bytes | None:
    """Return the page's EXIF. That of a TIFF lies among its tags."""
    if page.format != "tiff":
        return page.field(EXIF)  # type: ignore[no-any-return]
    directories = {}
    if any(code in page.tiff.tags for code in exif.SUBDIRECTORIES):
        with original.open("rb") as file:
            directories = exif.subdirectories_in(file, page.tiff.offset)
    tags = page.tiff.tags
    texts = {int(code): tags.valueof(code) for code in exif.TEXTS if code in tags}
    return exif.exif_of(texts, directories)


def _append_directories(path: Path, directories: list[dict[int, Any]]) -> None:
    with tifffile.TiffFile(path) as tiff:
        pointers = [
            (code, page.aspage().tags[code - 1], directory)
            for page, own in zip(tiff.pages, directories, strict=True)
            for code, directory in own.items()
        ]
        is_big = tiff.is_bigtiff
    with path.open("r+b") as file:
        header = file.read(16 if is_big else 8)
        for code, stand_in, directory in pointers:
            file.write(b"\0" * (file.seek(0, os.SEEK_END) % 2))
            file.write(exif.directory_bytes(directory, header, place := file.tell()))
            file.seek(stand_in.offset)
            layout = "<HHQQ" if is_big else "<HHII"
            file.write(struct.pack(layout, code, stand_in.dtype, 1, place))


def _regrouped(strips: Iterator[Array], rows: int) -> Iterator[Array]:
    """Yield the rows of the strips again, `rows` at a time."""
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
