"""An inverted file (IVF) index: a query scans only the rows of its nearest k-means cells."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mi_dask.neighbors.exact import nearest
from mi_dask.neighbors.kmeans import group
from mi_dask.neighbors.lists import Neighbors
from mi_dask.numeric import Array


@dataclass(frozen=True)
class CellIndex:
    """This IVF index stores its rows cell after cell, and fetches them by ``read(start, stop)``."""

    centres: Array  # (cells, width)
    bounds: Array  # (cells + 1,) the first row of each cell
    read: Callable[[int, int], Array]
    sign_invariant: bool = False

    def search(self, queries: Array, k: int, probes: int) -> Neighbors:
        """Return the nearest `k` rows in the `probes` nearest cells of `queries` (n, width).

        Cells are read in their order, once each. An answer does not depend on the other queries.
        """
        found = Neighbors.empty(len(queries), min(k, self.bounds[-1]))
        self.probe(found, queries, self.route(queries, probes))
        unfilled = found.unfilled()
        if len(unfilled) and probes < len(self.centres):  # their cells were nearly empty
            found.merge(self.search(queries[unfilled], k, 4 * probes), unfilled)
        return found

    def probes_for(self, queries: Array, cells: Array, fraction: float) -> int:
        """Return how many probes reach a `fraction` of the cells that hold true neighbours.

        `queries` is (n, width), and `cells` (n, k) gives the cell of each of their true neighbours.
        """
        ranks = np.argsort(self.route(queries, len(self.centres)), axis=1)
        needed = np.take_along_axis(ranks, cells, axis=1)
        return int(np.quantile(needed, fraction, method="higher")) + 1

    def route(self, queries: Array, probes: int) -> Array:
        """Return the (n, probes) nearest cells of each query, as a coarse quantiser does."""
        return nearest(queries, self.centres, probes, sign_invariant=self.sign_invariant).indices

    def probe(self, found: Neighbors, queries: Array, cells: Array) -> None:
        """Scan each query's `cells` (n, probes), and update its list in `found`."""
        if not cells.size:
            return
        order, offsets = group(cells.ravel(), len(self.centres))
        query_indices = order // cells.shape[1]
        for cell in np.flatnonzero((np.diff(offsets) > 0) & (np.diff(self.bounds) > 0)):
            start, stop = self.bounds[cell : cell + 2]
            found.scan(
                queries,
                self.read(start, stop),
                start,
                among=query_indices[offsets[cell] : offsets[cell + 1]],
                sign_invariant=self.sign_invariant,
            )


def cell_count(rows: int) -> int:
    """Return the number of cells that balances the cost of choosing and of scanning them."""
    return max(1, min(int(2 * np.sqrt(rows)), rows // 256))
