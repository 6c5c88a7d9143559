"""Adaptive probing: how many k-means cells a query searches, and which.

A softmax over the distances gives each cell a probability, and a cell is probed if that is high
enough. So a query near many borders probes many cells. For the same recall, that scans about half
as many rows as a fixed number of probes (faiss's nprobe).
"""

from typing import NamedTuple, Self

import numpy as np

from mi_dask import simd
from mi_dask.neighbors.lists import MISSING
from mi_dask.numeric import Array, compiled

# Of a cell's mean squared radius, added to its distance: wide cells hold fewer near rows.
_RADIUS_WEIGHT = 0.4
_TEMPERATURE = 0.5  # times the mean excess of the true neighbours' cells
_NEAR = 1e4  # times a small bias; up to that squared distance from the origin, float32 suffices
_NEAR_IN_FLOAT64 = 1e12
_FAR, _TINY = np.float32(1e30), np.float32(1e-30)


class Probing(NamedTuple):
    """Choose a query's cells with a softmax.

    A cell's *excess* is its biased squared distance over that of the nearest cell, less 1. So the
    scale of the data does not matter.
    """

    centres: Array  # (cells, width)
    bias: Array  # (cells,) added to the squared distances
    temperature: float  # the excess at which the probability falls by a factor of e
    limit: float  # the largest negative log probability of a cell that is probed

    @classmethod
    def fit(
        cls, centres: Array, squared_radii: Array, pilot: Array, needed: Array, fraction: float
    ) -> Self:
        """Calibrate the temperature and the limit on a pilot sample.

        Parameters
        ----------
        centres : ndarray of shape (cells, width)
        squared_radii : ndarray of shape (cells,)
            The mean squared distance from each cell's rows to its centre.
        pilot : ndarray of shape (n, width)
        needed : ndarray of shape (n, k)
            The cells of the pilot's true neighbours.
        fraction : float
            How much of `needed` the probes must reach.
        """
        draft = cls(centres, _RADIUS_WEIGHT * squared_radii, 1, 0)
        distances = draft._distances(pilot)
        least = np.maximum(distances.min(axis=1, keepdims=True), _TINY)
        excess = np.take_along_axis(distances, needed, axis=1) / least - 1
        temperature = max(_TEMPERATURE * float(excess.clip(0, 2).mean()), 1e-3)
        _to_neg_log_prob(distances, np.float32(temperature))
        neg_log_prob = np.take_along_axis(distances, needed, axis=1)
        limit = float(np.quantile(neg_log_prob, fraction, method="higher"))
        return cls(centres, draft.bias, temperature, limit)

    def probes(self, queries: Array) -> Array:
        """Return the cells to probe for `queries` (n, width), as (n, most probes).

        Each query's likeliest cell comes first, then its others, then MISSING.
        """
        _to_neg_log_prob(neg_log_prob := self._distances(queries), np.float32(self.temperature))
        return _cells_within(neg_log_prob, np.float32(self.limit), len(self.centres))

    def _distances(self, queries: Array) -> Array:
        """Return the (n, padded cells) squared distances to the centres, plus the bias."""
        count, width = self.centres.shape
        origin = queries[len(queries) // 2]  # products around a near origin lose fewer digits
        queries, centres = queries - origin, self.centres - origin
        squared_extent, small_bias = np.vecdot(queries, queries).max(), np.quantile(self.bias, 0.1)
        if queries.dtype == np.float64 and squared_extent > _NEAR_IN_FLOAT64 * small_bias:
            from scipy.spatial.distance import cdist  # slow to import, and rarely needed

            distances = np.full((len(queries), simd.padded(count)), _FAR)
            distances[:, :count] = cdist(queries, centres, "sqeuclidean") + self.bias
            return distances
        is_near = squared_extent < _NEAR * small_bias
        left = np.ones((len(queries), width + 2), np.float32 if is_near else np.float64)
        right = np.zeros((simd.padded(count), width + 2), left.dtype)
        left[:, :width], right[:count, :width] = queries, centres
        for side, column in ((left, -2), (right, -1)):
            side[:, column] = np.vecdot(side[:, :width], side[:, :width])
        right[:, :width] *= -2
        right[:, -2], right[count:, -1] = 1, _FAR
        right[:count, -1] += self.bias
        return np.asarray(left @ right.T, np.float32)


@compiled
def _to_neg_log_prob(distances: Array, temperature: np.float32) -> None:
    """Replace the distances in place by the negative log softmax of their excess."""
    one, zero = np.float32(1), np.float32(0)
    for query in range(len(distances)):
        own, lows = distances[query], simd.splat(_FAR)
        for lane in range(0, len(own), simd.LANES):
            lows = simd.least(lows, simd.load(own, lane))
        least = -simd.largest(simd.splat(0) - lows)
        factor, total = one / (max(least, _TINY) * temperature), zero
        for cell in range(len(own)):
            own[cell] = min((own[cell] - least) * factor, _FAR)
            weight = max(one - own[cell] / np.float32(16), zero)  # its 16th power is nearly exp
            for _ in range(4):
                weight *= weight
                weight = weight if weight > np.float32(1e-6) else zero
            total += weight
        own += np.log(total)


@compiled
def _cells_within(neg_log_prob: Array, limit: np.float32, cells: int) -> Array:
    probes, most = np.full((len(neg_log_prob), cells), MISSING, np.int32), 1
    for query in range(len(neg_log_prob)):
        own, chosen, count = neg_log_prob[query], probes[query], 0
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
