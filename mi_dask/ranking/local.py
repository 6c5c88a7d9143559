"""A ranker for each pair to decide, learned from its most analogous training pairs."""

from collections.abc import Callable

import numpy as np

from mi_dask.numeric import Array, compiled, squared_distances
from mi_dask.ranking.ranksvm import fit_few

Points = Callable[[Array], Array]  # fetches some rows, so that the others need not be in memory

_DISTANCES_PER_BATCH = 1 << 22


class Analogies:
    """Ordered training pairs, searched under the metric `factor` or else the Euclidean one."""

    def __init__(self, points: Points, ordered: Array, factor: Array | None, count: int) -> None:
        rows, places = np.unique(ordered, return_inverse=True)
        self._points = points(rows).astype(np.float64)
        self._pairs = np.ascontiguousarray(places.reshape(-1, 2), np.uint32)
        self._factor, self._count = factor, min(count, len(ordered))
        self._mean = self._points.mean(axis=0)
        self._embedded = self._embed(self._points)
        # A query may be a training image. Its partner must then still tell pairs apart.
        self._floor = 1e-9 * (self._embedded.var(axis=0).sum() or 1)

    def find(self, lefts: Array, rights: Array) -> Array:
        """For each query, the numbers of the most analogous pairs, the best first."""
        found = np.empty((len(lefts), self._count), np.int64)
        step = max(1, _DISTANCES_PER_BATCH // len(self._points))
        for start in range(0, len(lefts), step):
            batch = slice(start, start + step)
            left, right = (
                squared_distances(self._embed(side[batch]), self._embedded) + self._floor
                for side in (lefts, rights)
            )
            _nearest_pairs(left, right, self._pairs, found[batch])
        return found

    def margins(self, lefts: Array, rights: Array, cost: float) -> Array:
        """Positive where the left has more. Swapping the sides changes only the sign."""
        margins = np.empty(len(lefts))
        for query, numbers in enumerate(self.find(lefts, rights)):
            more, less = self._pairs[np.sort(numbers)].T
            weights = fit_few(self._points[more] - self._points[less], cost)
            margins[query] = weights @ (lefts[query].astype(np.float64) - rights[query])
        return margins

    def _embed(self, points: Array) -> Array:
        centred = points - self._mean
        return np.asarray(centred if self._factor is None else centred @ self._factor)


@compiled
def _nearest_pairs(left: Array, right: Array, pairs: Array, found: Array) -> None:
    """By the product of the two sides' distances, in whichever orientation gives less."""
    last = found.shape[1] - 1
    for query in range(len(found)):
        best = np.full(last + 1, np.inf)
        for number in range(len(pairs)):
            more, less = pairs[number, 0], pairs[number, 1]
            distance = min(
                left[query, more] * right[query, less], left[query, less] * right[query, more]
            )
            if distance < best[last]:
                place = last
                while place > 0 and distance < best[place - 1]:
                    best[place], found[query, place] = best[place - 1], found[query, place - 1]
                    place -= 1
                best[place], found[query, place] = distance, number
