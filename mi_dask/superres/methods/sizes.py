"""The size of an enlargement, and the passes of models that reach it."""

from collections.abc import Collection
from fractions import Fraction
from itertools import combinations_with_replacement
from math import floor, prod
from typing import NamedTuple

import numpy as np

from mi_dask.numeric import Array
from mi_dask.superres.methods.tiles import Region, Shape


class Size(NamedTuple):
    """A size is asked for in one of three ways: as a factor, a width or a height."""

    scale: float | None = None
    width: int | None = None
    height: int | None = None

    def factor(self, shape: Shape) -> Fraction:
        """Return the factor for an image of `shape`, which is 1 if it is already large enough."""
        if self.scale:
            return Fraction(self.scale).limit_denominator(10**6)  # 1.1 as typed, not as stored
        wanted = (
            Fraction(self.width, shape[1]) if self.width else Fraction(self.height or 1, shape[0])
        )
        return max(wanted, Fraction(1))

    def passes(self, shape: Shape, scales: Collection[int]) -> tuple[int, ...]:
        """Return the scales of the models to apply in turn, given those on offer.

        They are the fewest that reach the factor, and of those the ones that overshoot least. The
        largest comes last, since a pass costs by the pixels that it is given.
        """
        factor, ascending = self.factor(shape), sorted(scales)
        if factor == 1 and not self.scale:
            return ()
        for count in range(1, floor(factor).bit_length() + 1):
            chains = combinations_with_replacement(ascending, count)
            if enough := [chain for chain in chains if prod(chain) >= factor]:
                return min(enough, key=prod)
        raise ValueError(f"no passes of {ascending} reach x{factor}")


class Stretch(NamedTuple):
    """A stretch maps an image onto a finer grid of pixels with the same outer edges."""

    small: Shape
    large: Shape

    @classmethod
    def of(cls, shape: Shape, factor: Fraction | int) -> "Stretch":
        """Return the stretch by a `factor`, with each side rounded to the nearest pixel."""
        height, width = (floor(int(side) * factor + Fraction(1, 2)) for side in shape)
        return cls(shape, (height, width))

    @property
    def x(self) -> float:
        """Return the true factor of the width."""
        return self.large[1] / self.small[1]

    @property
    def y(self) -> float:
        """Return the true factor of the height."""
        return self.large[0] / self.small[0]

    def rows(self, span: slice) -> Region:
        """Return the region of some whole rows of the large image."""
        return span, slice(0, self.large[1])

    def nearest(self, region: Region) -> tuple[Array, Array]:
        """Return the small row and column under the middle of each of a large region's."""
        rows, columns = (
            (2 * np.arange(span.start, span.stop) + 1) * small // (2 * large)
            for span, small, large in zip(region, self.small, self.large, strict=True)
        )
        return rows, columns
