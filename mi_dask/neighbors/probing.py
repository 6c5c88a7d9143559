"""Which k-means cells a row should search for its neighbours.

Each cell gets odds that fall with its distance, and is probed if its share of them is large enough.
So a row near many borders probes many cells. For one recall, that scans about half as many rows as
a fixed number of the nearest cells.
"""

from typing import NamedTuple, Self

import numpy as np

from mi_dask import simd
from mi_dask.neighbors.lists import MISSING
from mi_dask.numeric import Array, compiled

# Of a cell's mean squared radius, added to its distance: wide cells hold fewer near rows.
_SPREAD_WEIGHT = 0.4
_WARMTH = 0.5  # in mean lags of the true neighbours' cells
_NEAR = 1e4  # handicaps; up to that squared distance from the origin, float32 has digits enough
_NEAR_IN_FLOAT64 = 1e12
_FAR, _TINY = np.float32(1e30), np.float32(1e-30)


class Probing(NamedTuple):
    centres: Array
    handicaps: Array
    warmth: float  # the lag at which the odds fall by e
    limit: float  # of a probed cell's surprise, the negative logarithm of its share

    @classmethod
    def fit(cls, centres: Array, spreads: Array, pilot: Array, needed: Array, share: float) -> Self:
        """Reaches a `share` of the cells that each row of the `pilot` `needed`."""
        draft = cls(centres, _SPREAD_WEIGHT * spreads, 1, 0)
        distances = draft._distances(pilot)
        least = np.maximum(distances.min(axis=1, keepdims=True), _TINY)
        lags = np.take_along_axis(distances, needed, axis=1) / least - 1
        draft = draft._replace(warmth=max(_WARMTH * float(lags.clip(0, 2).mean()), 1e-3))
        _to_surprises(distances, np.float32(draft.warmth))
        surprises = np.take_along_axis(distances, needed, axis=1)
        return draft._replace(limit=float(np.quantile(surprises, share, method="higher")))

    def probes(self, queries: Array) -> Array:
        """Each query's likeliest cell, then its others, then MISSING."""
        _to_surprises(surprises := self._distances(queries), np.float32(self.warmth))
        return _within(surprises, np.float32(self.limit), len(self.centres))

    def _distances(self, queries: Array) -> Array:
        """Squared, with the handicaps, and padded."""
        count, width = self.centres.shape
        origin = queries[len(queries) // 2]  # products around a near origin lose fewer digits
        queries, centres = queries - origin, self.centres - origin
        reach, handicap = np.vecdot(queries, queries).max(), np.quantile(self.handicaps, 0.1)
        if queries.dtype == np.float64 and reach > _NEAR_IN_FLOAT64 * handicap:
            from scipy.spatial.distance import cdist  # slow to import, and rarely needed

            distances = np.full((len(queries), simd.padded(count)), _FAR)
            distances[:, :count] = cdist(queries, centres, "sqeuclidean") + self.handicaps
            return distances
        is_near = reach < _NEAR * handicap
        left = np.ones((len(queries), width + 2), np.float32 if is_near else np.float64)
        right = np.zeros((simd.padded(count), width + 2), left.dtype)
        left[:, :width], right[:count, :width] = queries, centres
        for side, column in ((left, -2), (right, -1)):
            side[:, column] = np.vecdot(side[:, :width], side[:, :width])
        right[:, :width] *= -2
        right[:, -2], right[count:, -1] = 1, _FAR
        right[:count, -1] += self.handicaps
        return np.asarray(left @ right.T, np.float32)


@compiled
def _to_surprises(distances: Array, warmth: np.float32) -> None:
    """A cell's lag is how much farther than the nearest it lies, as a share: no scale matters."""
    one, zero = np.float32(1), np.float32(0)
    for query in range(len(distances)):
        own, lows = distances[query], simd.splat(_FAR)
        for lane in range(0, len(own), simd.LANES):
            lows = simd.least(lows, simd.load(own, lane))
        least = -simd.largest(simd.splat(0) - lows)
        factor, total = one / (max(least, _TINY) * warmth), zero
        for cell in range(len(own)):
            own[cell] = min((own[cell] - least) * factor, _FAR)
            odds = max(one - own[cell] / np.float32(16), zero)  # its 16th power is nearly exp
            for _ in range(4):
                odds *= odds
                odds = odds if odds > np.float32(1e-6) else zero
            total += odds
        own += np.log(total)


@compiled
def _within(surprises: Array, limit: np.float32, cells: int) -> Array:
    probes, most = np.full((len(surprises), cells), MISSING, np.int32), 1
    for query in range(len(surprises)):
        own, chosen, count = surprises[query], probes[query], 0
        for lane in range(0, len(own), simd.LANES):
            passed = simd.at_least(simd.splat(limit), simd.load(own, lane))
            passed &= (1 << min(max(cells - lane, 0), simd.LANES)) - 1
            while passed:
                cell = lane + simd.lowest_bit(passed)
                passed &= passed - 1
                chosen[count] = cell
                if own[cell] < own[chosen[0]]:
                    chosen[0], chosen[count] = cell, chosen[0]
                count += 1
        if not count:
            chosen[0] = own[:cells].argmin()
        most = max(most, count)
    return probes[:, :most].copy()
