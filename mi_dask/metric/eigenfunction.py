"""The eigenfunction solver (Fergus, Weiss and Torralba 2009), which needs no graph.

It takes the source's principal axes as independent. The graph Laplacian's smoothest
eigenvectors are then functions of one axis each, which a histogram of that axis determines.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import linalg

from mi_dask.numeric import Array, Total, gram

_FUNCTIONS = 64
_BINS = 50
_DEVIATIONS = 4.0  # half a histogram's range; rows beyond it count at its ends
_DENSITY_FLOOR = 1e-3  # of the mean density; an empty bin would make the problem singular
_NEGLIGIBLE = 1e-10


@dataclass(frozen=True)
class Eigenfunctions:
    """These are the smoothest eigenfunctions of the Laplacian, each along one principal axis."""

    mean: Array  # (width,)
    axes: Array  # (width, axes) principal axes, each divided by its deviation
    axis_of: Array  # (functions,)
    values: Array  # (functions, bins) at the bins' centres
    roughness: Array  # (functions,) the Laplacian's eigenvalues, ascending

    def at(self, source: Array) -> Array:
        """Return U (n, functions), the value of every function at the rows `source` (n, width)."""
        coordinates = self.axes.T @ (source - self.mean).T
        columns = np.empty((len(self.values), len(source)))
        for column, axis, values in zip(columns, self.axis_of, self.values, strict=True):
            column[:] = np.interp(coordinates[axis], _bin_centres(), values)
        return columns.T

    def partial_sum(self, source: Array, target: Array) -> Array:
        """Return a block's partial sum of the Gram matrix of [U Y].

        `source` is (n, source width) and `target` (n, target width). The result is square, with a
        side of functions + target width.
        """
        return gram(np.hstack([self.at(source), target]))

    def scatter(self, sums: Array) -> Array:
        """Return the (2, target width, target width) scatter, from the summed Gram matrix of [U Y].

        It takes W ≈ U diag(1 - roughness) Uᵀ, with U made orthonormal.
        """
        count = len(self.roughness)
        own, cross, whole = sums[:count, :count], sums[:count, count:], sums[count:, count:]
        # Gram-Schmidt from the smoothest on, so that each function keeps its eigenvalue.
        jitter = _NEGLIGIBLE * max(np.trace(own), 1) * np.eye(count)
        loadings = np.linalg.solve(np.linalg.cholesky(own + jitter), cross)
        explained = 1 - np.clip(self.roughness, 0, 1) ** 2
        return np.stack([whole - loadings.T @ (explained[:, None] * loadings), whole])


def fit_eigenfunctions(total: Total) -> Eigenfunctions:
    """Fit the smoothest eigenfunctions of a source, in three passes over its blocks."""
    sums = total(_count_and_sum)
    mean = sums[1:] / sums[0]
    variances, axes = np.linalg.eigh(total(partial(_centred_gram, mean)) / sums[0])
    leading = np.flatnonzero(variances > _NEGLIGIBLE * variances[-1])[::-1][:_FUNCTIONS]
    deviations = np.sqrt(variances[leading])
    axes = axes[:, leading] / deviations

    roughness = np.empty((len(leading), _BINS - 1))
    values = np.empty((len(leading), _BINS - 1, _BINS))
    for axis, counts in enumerate(total(partial(_histograms, mean, axes))):
        roughness[axis], values[axis] = _solve_axis(counts, deviations[0] / 3 / deviations[axis])
    kept = np.argsort(roughness, axis=None, kind="stable")[:_FUNCTIONS]
    return Eigenfunctions(
        mean, axes, kept // (_BINS - 1), values.reshape(-1, _BINS)[kept], roughness.ravel()[kept]
    )


def _solve_axis(counts: Array, width: float) -> tuple[Array, Array]:
    """Solve equation 2 of Fergus et al. for one axis, and drop its constant solution."""
    density = counts / counts.sum() + _DENSITY_FLOOR / _BINS
    affinity = np.exp(-0.5 * (np.subtract.outer(_bin_centres(), _bin_centres()) / width) ** 2)
    weighted = density[:, None] * affinity * density
    laplacian = np.diag(weighted.sum(axis=0)) - weighted
    roughness, functions = linalg.eigh(laplacian, np.diag(density * (density @ affinity)))
    functions /= np.sqrt(density @ functions**2)
    return roughness[1:], functions[:, 1:].T


def _bin_centres() -> Array:
    outermost = _DEVIATIONS * (1 - 1 / _BINS)
    return np.linspace(-outermost, outermost, _BINS)


def _count_and_sum(source: Array) -> Array:
    return np.append(len(source), source.sum(axis=0, dtype=np.float64))


def _centred_gram(mean: Array, source: Array) -> Array:
    return gram(source - mean)


def _histograms(mean: Array, axes: Array, source: Array) -> Array:
    positions = (axes.T @ (source - mean).T / _DEVIATIONS + 1) / 2 * _BINS
    bins = np.clip(positions, 0, _BINS - 1).astype(np.intp)
    return np.array([np.bincount(axis, minlength=_BINS) for axis in bins]).reshape(-1, _BINS)
