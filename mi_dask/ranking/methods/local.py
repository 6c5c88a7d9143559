"""Local ranking: each test pair gets its own RankSVM, from its most analogous training pairs."""

from collections.abc import Callable

import numpy as np

from mi_dask.numeric import Array, compiled, spans_of, squared_distances
from mi_dask.ranking.methods.pairs import Judgements
from mi_dask.ranking.methods.ranksvm import fit_dual

Points = Callable[[Array], Array]  # fetches some rows, so that the others need not be in memory

_DISTANCES_PER_BATCH = 1 << 22
_SHARED_PRODUCTS = 1 << 22


class Analogies:
    """Search the training pairs, under the metric `factor` or else the Euclidean one."""

    def __init__(self, points: Points, pairs: Judgements, factor: Array | None, count: int) -> None:
        rows = pairs.rows
        own, self._points = pairs.renumbered(rows), points(rows).astype(np.float64)
        self._ordered, self._similar = (
            np.ascontiguousarray(kind, np.uint32) for kind in (own.ordered, own.similar)
        )
        self._factor, self._count = factor, min(count, len(own.ordered))
        self._mean = self._points.mean(axis=0)
        self._embedded = self._embed(self._points)
        # A query may be a training image. Its partner must then still tell pairs apart.
        self._floor = 1e-9 * (self._embedded.var(axis=0).sum() or 1)

    def find(self, lefts: Array, rights: Array) -> tuple[Array, Array]:
        """Return the indices of each query's most analogous ordered and similar pairs.

        `lefts` and `rights` are (n, width). Both results are (n, count), with the best first and -1
        in empty places. A similar pair must be more analogous than the last ordered one.
        """
        ordered, similar = np.full((2, len(lefts), self._count), -1)
        for batch in self._batches(len(lefts)):
            left, right = (
                squared_distances(self._embed(side[batch]), self._embedded) + self._floor
                for side in (lefts, rights)
            )
            radius = np.full(len(left), np.inf)
            _nearest_pairs(left, right, self._ordered, radius, ordered[batch])
            _nearest_pairs(left, right, self._similar, radius, similar[batch])
        return ordered, similar

    def margins(self, lefts: Array, rights: Array, cost: float, tie_weight: float) -> Array:
        """Return the (n,) margins of local rankers between `lefts` and `rights` (n, width).

        They are positive where the left has more. Swapping the sides changes only the sign.
        """
        margins, points = np.empty(len(lefts)), self._points - self._mean
        # One product of all training rows serves every query, unless they are many.
        is_shared = len(points) ** 2 <= min(_SHARED_PRODUCTS, len(lefts) * self._count**2)
        products = points @ points.T if is_shared else None
        for batch in self._batches(len(lefts)):
            scores = (lefts[batch].astype(np.float64) - rights[batch]) @ points.T
            found = zip(*map(np.sort, self.find(lefts[batch], rights[batch])), scores, strict=True)
            for query, (ordered, similar, own) in enumerate(found, batch.start):
                pairs = np.concatenate(
                    [self._ordered[ordered], self._similar[similar[similar >= 0]]]
                )
                more, less = pairs.T
                gram = (
                    _gram_of(products, pairs)
                    if products is not None
                    else (differences := points[more] - points[less]) @ differences.T
                )
                dual_coef = fit_dual(gram, len(ordered), cost, tie_weight)
                margins[query] = dual_coef @ (own[more] - own[less])
        return margins

    def _batches(self, count: int) -> list[slice]:
        return spans_of(count, max(1, _DISTANCES_PER_BATCH // max(len(self._points), self._count)))

    def _embed(self, points: Array) -> Array:
        centred = points - self._mean
        return np.asarray(centred if self._factor is None else centred @ self._factor)


@compiled
def _gram_of(products: Array, pairs: Array) -> Array:
    """Return the Gram matrix of the pairs' differences, from the `products` of their rows."""
    gram = np.empty((len(pairs), len(pairs)))
    for i in range(len(pairs)):
        more, less = products[pairs[i, 0]], products[pairs[i, 1]]
        for j in range(i + 1):
            a, b = pairs[j, 0], pairs[j, 1]
            gram[i, j] = gram[j, i] = (more[a] - less[a]) - (more[b] - less[b])
    return gram


@compiled
def _nearest_pairs(left: Array, right: Array, pairs: Array, radius: Array, found: Array) -> None:
    """Write each query's nearest pairs to `found`.

    Two pairs are as far apart as the product of their sides' distances, in whichever orientation
    gives less. Only pairs within a query's `radius` are found, and it shrinks to the last place's
    distance.
    """
    last = found.shape[1] - 1
    for query in range(len(found)):
        best = np.full(last + 1, radius[query])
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
        radius[query] = best[last]
