"""Drawing random views of the training images, for the methods that store no patch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from mi_dask.errors import InputError
from mi_dask.numeric import Array
from mi_dask.runtime.identity import random_stream
from mi_dask.store.rows import load
from mi_dask.superres.dataset.lumas import Plane
from mi_dask.superres.dataset.pairs import read_pair
from mi_dask.superres.methods.degradation import Degradation
from mi_dask.superres.methods.orientations import ORIENTATIONS, orient
from mi_dask.superres.methods.tiles import even_spans
from mi_dask.superres.methods.warps import warp

_PIECE = 128  # small pixels a side, at most
_SMALLEST = 12  # small pixels a side, before warping
_PIECES_WANTED = 500  # few patches come from small crops, so that they still show many scenes
_PIECES_KEPT = 160
_PATCHES_PER_PIXEL = 4  # beyond this, warps of the same images teach little that is new


class Piece(NamedTuple):
    plane: Plane
    box: tuple[int, int, int, int]  # top, bottom, left and right, in small pixels

    @property
    def area(self) -> int:
        return (self.box[1] - self.box[0]) * (self.box[3] - self.box[2])


@dataclass(frozen=True)
class PatchSampler:
    """Draw so many `patches` from random views of the pieces."""

    pieces: Sequence[Piece]
    degradation: Degradation
    patches: int
    side: int  # of a view before warping, in small pixels
    stream: tuple[int, ...]  # the seed, and what tells this draw from others

    @classmethod
    def of(cls, planes: Sequence[Plane], degradation: Degradation, patches: int, seed: int) -> Self:
        pieces, scale = [], degradation.scale
        for _, plane in sorted({plane.identity: plane for plane in planes}.items()):
            if min(plane.shape) >= _SMALLEST * scale:
                downs, acrosses = (even_spans(slice(0, n // scale), _PIECE) for n in plane.shape)
                boxes = ((d.start, d.stop, a.start, a.stop) for d in downs for a in acrosses)
                pieces += [Piece(plane, box) for box in boxes]
        if not pieces:
            raise InputError(f"every training image is under {_SMALLEST * scale} pixels a side.")
        side = int(np.clip(np.sqrt(patches / _PIECES_WANTED), 32, _PIECE))
        return cls(pieces, degradation, patches, side, (seed,))

    @property
    def available(self) -> int:
        """How many different patches the images hold, roughly."""
        each = _PATCHES_PER_PIXEL * self.degradation.scale**2
        return sum(p.area * (ORIENTATIONS if p.plane.small else each) for p in self.pieces)

    def part(self, patches: int, *numbers: int) -> "PatchSampler":
        """Return another draw, which names only the pieces that it needs, to be cheap to send."""
        stream = (*self.stream, *numbers)
        order = random_stream(stream[0], "pieces", *stream[1:]).permutation(len(self.pieces))
        pieces = [self.pieces[place] for place in order[: -(-patches // _SMALLEST**2)]]
        side = min(self.side, int(max(np.sqrt(patches / _PIECES_WANTED), 48)))
        reach = np.cumsum([min(piece.area, side**2) for piece in pieces])
        needed = pieces[: np.searchsorted(reach, 3 * patches) + 1]
        return PatchSampler(needed, self.degradation, patches, side, stream)

    def views(self) -> Iterator[tuple[Array, Array]]:
        """Yield (large, small) pairs without end: warped and degraded, or else as recorded."""
        rng = random_stream(self.stream[0], "views", *self.stream[1:])
        scale = self.degradation.scale
        read = lru_cache(_PIECES_KEPT)(lambda place: _read(self.pieces[place], scale))
        # A small piece is passed over as often as it is smaller, so all pixels count alike.
        odds = np.array([piece.area / min(piece.area, self.side**2) for piece in self.pieces])
        while True:
            for place in np.flatnonzero(rng.random(len(odds)) < odds / odds.max()).tolist():
                plane, (large, small) = self.pieces[place].plane, read(place)
                corner = rng.integers(np.maximum(np.array(large.shape) // scale - self.side, 0) + 1)
                large = large[tuple(slice(at * scale, (at + self.side) * scale) for at in corner)]
                if small is not None:
                    small = small[tuple(slice(at, at + self.side) for at in corner)]
                    way = int(rng.integers(ORIENTATIONS))
                    yield orient(large, way), orient(small, way)
                    continue
                large = warp(large, scale, rng)
                small = self.degradation.apply(large, plane.is_colour, rng)
                # Real inputs come rounded, and a model that never saw that would amplify it.
                if plane.levels:
                    small = np.round(small * plane.levels) / plane.levels
                yield large, small


def _read(piece: Piece, scale: int) -> tuple[Array, Array | None]:
    top, bottom, left, right = (edge * scale for edge in piece.box)
    region = slice(top, bottom), slice(left, right)
    if piece.plane.small:
        return read_pair(piece.plane, region, scale)
    return load(piece.plane.path, region), None
