"""Tables of the features, manifolds and graph backends that options can name.

To add one, write its function in a new file and give it a line here. Each is imported when it is
used, so that a command imports only what it needs.
"""

import pkgutil
from collections.abc import Callable, Mapping
from typing import Any

# Each maps a Picture to a histogram. Stored models compute their queries' features by these names,
# so a changed feature needs a new name.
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

# Each maps a block's Edges to (rows, k) weights that sum to 1 for each row.
MANIFOLDS = {
    "lap": "mi_dask.metric.manifolds:heat_weights",
    "lle": "mi_dask.metric.manifolds:reconstruction_weights",
}

# Each maps (rows, k, thoroughness, rng) to approximate Neighbors. The thoroughness is a float on
# the scale of an attempt's effort: 0 is the usual search, and more is slower but finds more.
BACKENDS = {
    "nndescent": "mi_dask.neighbors.nndescent:descent_graph",
    "cells": "mi_dask.neighbors.cell_graph:cells_graph",
}


def find(table: Mapping[str, str], name: str) -> Callable[..., Any]:
    """Import and return the function that `table` lists under `name`."""
    function: Callable[..., Any] = pkgutil.resolve_name(table[name])
    return function
