"""The one quick test that runs pynndescent. Its time goes to compiling, so it uses one dtype."""

import numpy as np
from support import checked_recall, manifold

from mi_dask.neighbors import nndescent
from mi_dask.neighbors.exact import nearest
from mi_dask.neighbors.graph import search_part
from mi_dask.neighbors.lists import Neighbors


def test_the_descent_finds_the_neighbours_that_its_start_lacks(monkeypatch):
    rows = manifold(1100)
    true = nearest(rows, rows, 40, own_indices=np.arange(len(rows)))
    half = Neighbors(*(np.ascontiguousarray(column[:, ::2]) for column in true))
    monkeypatch.setattr(nndescent, "cells_graph", lambda *_: half)
    found = search_part(rows, 20, "nndescent", 1, np.random.default_rng(0))
    assert checked_recall(rows, found.indices, np.sqrt(found.squared)) > 0.9
