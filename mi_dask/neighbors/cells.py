"""Search by matrix products against the nearest k-means cells."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mi_dask.neighbors.exact import nearest
from mi_dask.neighbors.kmeans import group
from mi_dask.neighbors.lists import Neighbors
from mi_dask.numeric import Array


@dataclass(frozen=True)
class CellIndex:
    """Rows stored cell after cell, wherever `read` finds them."""

    centres: Array  # (cells, width)
    bounds: Array  # (cells + 1,) the first row of each cell
    read: Callable[[int, int], Array]
    sign_invariant: bool = False

    def search(self, queries: Array, k: int, probes: int) -> Neighbors:
        """The nearest `k` rows in each query's `probes` nearest cells.

        Cells are read in their order, once each. An answer does not depend on the other queries.
        """
        found = Neighbors.empty(len(queries), min(k, self.bounds[-1]))
        self.probe(found, queries, self.route(queries, probes))
        gaps = found.gaps()
        if len(gaps) and probes < len(self.centres):  # their cells were nearly empty
            found.merge(self.search(queries[gaps], k, 4 * probes), gaps)
        return found

    def probes_for(self, queries: Array, cells: Array, share: float) -> int:
        """How many probes reach that share of the `cells` where the queries' neighbours lie."""
        ranks = np.argsort(self.route(queries, len(self.centres)), axis=1)
        return (
            int(np.quantile(np.take_along_axis(ranks, cells, axis=1), share, method="higher")) + 1
        )

    def route(self, queries: Array, probes: int) -> Array:
        return nearest(queries, self.centres, probes, sign_invariant=self.sign_invariant).indices

    def probe(self, found: Neighbors, queries: Array, cells: Array) -> None:
        """Offer each query the rows of its `cells`."""
        if not cells.size:
            return
        order, runs = group(cells.ravel(), len(self.centres))
        visitors = order // cells.shape[1]
        for cell in np.flatnonzero((np.diff(runs) > 0) & (np.diff(self.bounds) > 0)):
            start, stop = self.bounds[cell : cell + 2]
            found.scan(
                queries,
                self.read(start, stop),
                start,
                among=visitors[runs[cell] : runs[cell + 1]],
                sign_invariant=self.sign_invariant,
            )


def cell_count(rows: int) -> int:
    """Balances the cost of choosing cells against that of scanning them."""
    return max(1, min(int(2 * np.sqrt(rows)), rows // 256))
