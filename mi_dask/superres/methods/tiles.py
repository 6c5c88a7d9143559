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
        return within(self.inner, self.outer)


def whole(shape: Shape) -> Region:
    return slice(0, shape[0]), slice(0, shape[1])


def within(inner: Region, outer: Region) -> Region:
    """Return a region in the coordinates of one that holds it."""
    rows, columns = (
        slice(span.start - around.start, span.stop - around.start)
        for span, around in zip(inner, outer, strict=True)
    )
    return rows, columns


def tiles_of(shape: Shape, side: int, margin: int) -> Iterator[Tile]:
    """Yield the tiles that start at multiples of `side`."""
    for inner in product(spans_of(shape[0], side), spans_of(shape[1], side)):
        yield Tile.around(inner, shape, margin)


def even_tiles(shape: Shape, least: int) -> list[Region]:
    """Cover an image with regions of about equal size, at `least` so many if that pays."""
    downs = even_spans(slice(0, shape[0]), SIDE)
    side = max(min(SIDE, -(-shape[1] // -(-least // len(downs)))), min(SIDE, _NARROWEST))
    return list(product(downs, even_spans(slice(0, shape[1]), side)))


def even_spans(span: slice, longest: int) -> list[slice]:
    """Split `span` into the fewest slices of about equal length, none longer than `longest`."""
    length = span.stop - span.start
    count = -(-length // longest)
    cuts = (span.start + round(length * number / count) for number in range(count + 1))
    return [slice(*ends) for ends in pairwise(cuts)]
