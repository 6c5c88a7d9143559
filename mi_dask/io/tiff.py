"""Writing enlarged TIFFs strip by strip. Their pages may differ in every way."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import tifffile

from mi_dask.errors import UnreadableError
from mi_dask.io.images import Page, pages_of
from mi_dask.io.tiff_tags import tags_of
from mi_dask.numeric import Array

# The enlargement of a page, given with its number, from the top down.
Strips = Callable[[int, Page], Iterator[Array]]

_STRIP_BYTES = 1 << 18
_CLASSIC_BYTES = 2**32 - 2**26


def write_tiff(path: Path, original: Path, scale: int, strips: Strips) -> None:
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
            try:
                tags = tags_of(page, source, scale)
            except (ValueError, TypeError) as error:
                raise UnreadableError(f"its tags are damaged ({error})") from error
            extras = [0] * (page.channels - page.bands.colours)
            extras[len(extras) - page.bands.has_alpha :] = [2] * page.bands.has_alpha
            pieces = _regrouped(strips(number, page), rows)
            writer.write(
                (zlib.compress(piece.data, 1) if deflate else piece.tobytes() for piece in pieces),
                shape=(height, width, page.channels)[: 2 if page.channels == 1 else 3],
                dtype=page.dtype,
                photometric="rgb" if page.bands.colours == 3 else "minisblack",
                planarconfig="contig" if page.channels > 1 else None,
                extrasamples=extras or None,
                rowsperstrip=rows,
                compression="zlib" if deflate else None,
                metadata=None,
                **tags,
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
