"""Search by nearest-neighbour descent (Dong, Moses and Li 2011), through pynndescent."""

import threading
import warnings

import numpy as np

from mi_dask.neighbors.lists import Neighbors, measure
from mi_dask.numeric import Array

# Numba's fallback threading layer aborts the process when two threads enter parallel code.
_ONE_AT_A_TIME = threading.Lock()

# Trees, rounds, and the lists' length as a multiple of k.
_EFFORTS = ((5, 5, 1.0), (8, 8, 1.4), (12, 12, 3.0))
_SHORTEST_LIST = 30  # shorter lists leave the descent too few paths


def descent_graph(rows: Array, k: int, effort: int, rng: np.random.Generator) -> Neighbors:
    trees, rounds, spare = _EFFORTS[effort]
    with _ONE_AT_A_TIME, warnings.catch_warnings():
        from pynndescent import NNDescent  # takes seconds to import

        warnings.filterwarnings("ignore", "Failed to correctly find")  # the caller fills gaps
        index = NNDescent(
            rows,
            n_neighbors=min(int(max(k, _SHORTEST_LIST) * spare), len(rows) - 2) + 1,
            n_trees=trees,
            n_iters=rounds,
            random_state=int(rng.integers(2**31)),
            n_jobs=1,  # its result depends on the number of threads
        )
    return measure(rows, index.neighbor_graph[0], k)
