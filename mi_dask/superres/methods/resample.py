"""Resampling part of an image by any factor, to the same bits as when the whole is resampled."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mi_dask.numeric import Array
from mi_dask.superres.methods.resize import keys_cubic
from mi_dask.superres.methods.tiles import Region, Shape


class Filter(NamedTuple):
    """A filter weighs pixels by their distance, up to its `radius` in the coarser grid's pixels."""

    radius: int
    weigh: Callable[[Array], Array]

    def source(self, before: Shape, after: Shape, region: Region) -> Region:
        """Return the region of an image of shape `before` that decides this `region` of `after`."""
        places = (self._taps(*axis)[0] for axis in zip(before, after, region, strict=True))
        rows, columns = (slice(int(one.min()), int(one.max()) + 1) for one in places)
        return rows, columns

    def resample(
        self, values: Array, held: Region, before: Shape, after: Shape, region: Region
    ) -> Array:
        """Return a `region` of the resampled image, given its `held` region before.

        `values` and the result are float32 of shape (rows, columns, channels).
        """
        from scipy.sparse import csr_array  # slow to import

        for axis in (0, 1):
            places, weights = self._taps(before[axis], after[axis], region[axis])
            starts = np.arange(0, places.size + 1, places.shape[1])
            # Unlike BLAS, a sparse product adds in one order, wherever the tile starts.
            entries = weights.ravel(), places.ravel() - held[axis].start, starts
            matrix = csr_array(entries, (len(places), len(values)))
            product = matrix @ values.reshape(len(values), -1)
            values = product.reshape(-1, *values.shape[1:]).swapaxes(0, 1)
        return values

    def _taps(self, before: int, after: int, span: slice) -> tuple[Array, Array]:
        """Return the places and weights, (pixels, taps), of a span. The ends are mirrored."""
        width = max(before / after, 1)  # widening the filter is what prevents aliasing
        middles = (np.arange(span.start, span.stop)[:, None] + 0.5) * before / after - 0.5
        count = int(np.ceil(2 * self.radius * width))
        places = np.floor(middles - self.radius * width).astype(np.int64) + 1 + np.arange(count)
        gaps = np.abs(places - middles) / width
        weights = np.where(gaps < self.radius, self.weigh(gaps), 0)
        places %= 2 * before
        weights /= weights.sum(axis=1, keepdims=True)
        return np.minimum(places, 2 * before - 1 - places), weights.astype(np.float32)


def _lanczos(gaps: Array) -> Array:
    return np.sinc(gaps) * np.sinc(gaps / 3)


CUBIC, LANCZOS = Filter(2, keys_cubic), Filter(3, _lanczos)
