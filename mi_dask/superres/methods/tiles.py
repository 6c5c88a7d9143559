"""Overlapping tiles, which let the pieces of an image be processed independently."""

from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple

from mi_dask.numeric import spans_of

Shape = tuple[int, int]
Region = tuple[slice, slice]

# Small pixels. Larger tiles fetch each regressor for more patches, but leave the cache.
SIDE = 400
_NARROWEST = 64


class Tile(NamedTuple):
    """A tile gives a region of an image, and the same region with a margin of context."""

    outer: Region  # with enough surroundings to treat `inner` as in the whole image
    inner: Region

    @classmethod
    def around(cls, inner: Region, shape: Shape, margin: int) -> "Tile":
        """Return the tile of `inner`, with its margin clipped to an image of `shape`."""
        rows, columns = (
            slice(max(span.start - margin, 0), min(span.stop + margin, length))
            for span, length in zip(inner, shape, strict=True)
        )
        return cls((rows, columns), inner)

    @property
    def inner_of_outer(self) -> Region:
        """Return the inner region in the coordinates of the outer one."""
        rows, columns = (
            slice(inner.start - outer.start, inner.stop - outer.start)
            for outer, inner in zip(self.outer, self.inner, strict=True)
        )
        return rows, columns


def tiles_of(shape: Shape, side: int, margin: int) -> Iterator[Tile]:
    """Yield the tiles that start at multiples of `side`."""
    for inner in product(spans_of(shape[0], side), spans_of(shape[1], side)):
        yield Tile.around(inner, shape, margin)


def even_tiles(shape: Shape, rows: slice, margin: int, least: int) -> list[Tile]:
    """Cover some `rows` with tiles of about equal size, at `least` so many if that pays."""
    downs = even_spans(rows, SIDE)
    side = max(min(SIDE, -(-shape[1] // -(-least // len(downs)))), min(SIDE, _NARROWEST))
    acrosses = even_spans(slice(0, shape[1]), side)
    return [Tile.around((down, across), shape, margin) for down in downs for across in acrosses]


def even_spans(span: slice, longest: int) -> list[slice]:
    """Split `span` into the fewest slices of about equal length, none longer than `longest`."""
    length = span.stop - span.start
    count = -(-length // longest)
    cuts = (span.start + round(length * number / count) for number in range(count + 1))
    return [slice(*ends) for ends in pairwise(cuts)]
