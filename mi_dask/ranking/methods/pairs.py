"""One attribute's judgements, in an order that does not depend on how they were listed."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mi_dask.numeric import Array

MORE, SIMILAR, LESS = 1, 0, -1


@dataclass(frozen=True)
class Judgements:
    """Judgements list the ordered and the similar pairs of one attribute, as indices of rows."""

    ordered: Array  # (pairs, 2) rows, the one with more of the attribute first
    similar: Array  # (pairs, 2)

    @classmethod
    def of(cls, pairs: Array, relations: Array) -> Self:
        """Sort `pairs` (n, 2) by their `relations` (n,), each of which is MORE, SIMILAR or LESS.

        Repeats and contradictions stay, as votes. A row compared with itself says nothing, and is
        dropped.
        """
        distinct = pairs[:, 0] != pairs[:, 1]
        ordered = np.where((relations == LESS)[:, None], pairs[:, ::-1], pairs)
        similar = np.sort(pairs[distinct & (relations == SIMILAR)], axis=1)
        return cls(_sorted(ordered[distinct & (relations != SIMILAR)]), _sorted(similar))

    @property
    def rows(self) -> Array:
        """Return the sorted indices of the rows that occur in any pair."""
        return np.union1d(self.ordered, self.similar)

    def renumbered(self, rows: Array) -> "Judgements":
        """Return the pairs with each index replaced by its position in the sorted `rows`."""
        return Judgements(np.searchsorted(rows, self.ordered), np.searchsorted(rows, self.similar))

    def among(self, rows: Array) -> "Judgements":
        """Return only the pairs with both sides among `rows`."""
        return Judgements(*(p[np.isin(p, rows).all(axis=1)] for p in (self.ordered, self.similar)))

    def unseen_in(self, training: "Judgements") -> "Judgements":
        """Return only the ordered pairs that `training` has not judged, in either direction."""
        return Judgements(self.ordered[~training.includes(self.ordered)], self.similar[:0])

    def includes(self, pairs: Array) -> Array:
        """Return which of `pairs` (n, 2) are judged here, in either direction."""
        return np.isin(_codes(pairs), _codes(np.vstack([self.ordered, self.similar])))


def _sorted(pairs: Array) -> Array:
    return np.asarray(pairs[np.lexsort(pairs.T[::-1])], np.int64)


def _codes(pairs: Array) -> Array:
    return np.asarray(pairs.min(axis=1) << 32 | pairs.max(axis=1))
