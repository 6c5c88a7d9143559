"""The `nndescent` backend: NN-descent (Dong, Moses and Li 2011), through pynndescent.

It starts from the graph of the `cells` backend. Its own start, from random projection trees, takes
five rounds to reach what this reaches in one.
"""

import threading
import warnings

import numpy as np

from mi_dask.neighbors.cell_graph import cells_graph
from mi_dask.neighbors.lists import Neighbors
from mi_dask.numeric import Array

# Numba's fallback threading layer aborts the process when two threads enter parallel code.
_ONE_AT_A_TIME = threading.Lock()

_SHORTEST_LIST = 20  # shorter lists leave the descent too few paths


def descent_graph(rows: Array, k: int, thoroughness: float, rng: np.random.Generator) -> Neighbors:
    """Return the approximate (n, k) neighbours of `rows` (n, width) among themselves.

    Each 1 more of `thoroughness` triples the rounds of descent, and also improves their start.
    """
    found = cells_graph(rows, max(k, _SHORTEST_LIST), thoroughness, rng)
    with _ONE_AT_A_TIME, warnings.catch_warnings():
        from pynndescent import NNDescent  # takes seconds to import

        warnings.filterwarnings("ignore", "Failed to correctly find")  # the caller fills gaps
        index = NNDescent(
            rows,
            metric="sqeuclidean",
            n_neighbors=found.indices.shape[1],
            init_graph=found.indices,
            init_dist=found.squared.astype(np.float32, copy=False),
            n_iters=max(int(3**thoroughness), 1),
            random_state=int(rng.integers(2**31)),
            n_jobs=1,  # its result depends on the number of threads
        )
    found.offer(rows, np.arange(len(rows)), index.neighbor_graph[0])
    return Neighbors(*(np.ascontiguousarray(column[:, :k]) for column in found))
