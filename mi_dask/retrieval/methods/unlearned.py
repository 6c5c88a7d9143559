"""The unlearned distances that features are usually compared by: χ² and Euclidean."""

from collections.abc import Sequence

import numpy as np

from mi_dask.metric.embedding import is_histogram
from mi_dask.numeric import Array, compiled, squared_distances, unit_sum

_CALIBRATION_ROWS = 500


def usual_distances(known: Sequence[Array], features: Sequence[Array]) -> Array:
    """Return the (n, n) distances between rows, summed over some (n, width) `features`.

    Histograms take χ², and the rest the squared Euclidean distance. Each is divided by its mean on
    that feature's `known` rows.
    """
    total = np.zeros((len(features[0]),) * 2, np.float32)
    for seen, rows in zip(known, features, strict=True):
        measure = _chi_squared if is_histogram(seen) and (rows >= 0).all() else euclidean
        total += measure(rows) / (measure(seen[:: -(-len(seen) // _CALIBRATION_ROWS)]).mean() or 1)
    return total


def euclidean(rows: Array) -> Array:
    """Return the (n, n) squared Euclidean distances between `rows` (n, width)."""
    centred = rows - rows.mean(axis=0)
    return squared_distances(centred, centred)


def _chi_squared(rows: Array) -> Array:
    return _all_chi_squared(np.ascontiguousarray(unit_sum(rows), np.float32))


@compiled
def _all_chi_squared(rows: Array) -> Array:
    distances = np.zeros((len(rows), len(rows)), np.float32)
    for i in range(len(rows)):
        for j in range(i):
            total = np.float32(0)
            for axis in range(rows.shape[1]):
                gap = rows[i, axis] - rows[j, axis]
                total += gap * gap / (rows[i, axis] + rows[j, axis] + np.float32(1e-30))
            distances[i, j] = distances[j, i] = total
    return distances
