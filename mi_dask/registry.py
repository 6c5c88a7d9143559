"""The parts that options name. A new one is a function in a new file, and a line here.

They load when used, so that a command imports only what it needs.
"""

import pkgutil
from collections.abc import Callable, Mapping
from typing import Any

# A Picture to a histogram. Stored models compute queries by these names, so a changed feature
# needs a new one.
CHEAP_FEATURES = {
    "gist": "mi_dask.features.gist:gist",
    "gist320": "mi_dask.features.gist:gist320",
    "gist512": "mi_dask.features.gist:gist512",
    "phog": "mi_dask.features.gradients:phog",
    "phog168": "mi_dask.features.gradients:phog168",
    "hog": "mi_dask.features.gradients:square_hog",
    "hog-shoes": "mi_dask.features.gradients:shoe_hog",
    "lbp": "mi_dask.features.lbp:lbp",
    "lbp177": "mi_dask.features.lbp:lbp177",
    "ltp177": "mi_dask.features.lbp:ltp177",
    "colour": "mi_dask.features.colour:colour",
}

# A block's Edges to weights that sum to 1 for each row.
MANIFOLDS = {
    "lap": "mi_dask.metric.manifolds:heat_weights",
    "lle": "mi_dask.metric.manifolds:reconstruction_weights",
}

# Rows, k, effort and a random generator to approximate Neighbors.
BACKENDS = {
    "nndescent": "mi_dask.neighbors.nndescent:descent_graph",
    "cells": "mi_dask.neighbors.cell_graph:cells_graph",
}


def find(table: Mapping[str, str], name: str) -> Callable[..., Any]:
    function: Callable[..., Any] = pkgutil.resolve_name(table[name])
    return function
