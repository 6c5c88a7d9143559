"""The generalised eigenproblem of Metric Imitation, and the scaling that the paper leaves open."""

from dataclasses import dataclass

import numpy as np

from mi_dask.numeric import Array, unit_rows

SCALINGS = ("unit", "weighted")
UNLEARNED = "none"  # the target as it is, for when no scaling beats that
WHITENED = "whitened"  # for a network's features: all directions stay, and the noisy ones shrink

_NEGLIGIBLE = 1e-10
_SMALLEST_RIDGE = 1e-5  # of the total variance
_SMALLEST_EIGENVALUE = 1e-6  # caps the weight of a direction that neighbours predict perfectly


@dataclass(frozen=True)
class Metric:
    """A metric is the Euclidean distance between rows after a learned linear map embeds them."""

    components: Array  # (target width, embedded width)
    eigenvalues: Array  # ascending; small where source neighbours agree, near 1 for noise
    unit_length: bool

    def embed(self, target: Array) -> Array:
        """Map `target` (n, target width) to (n, embedded width)."""
        embedded: Array = target @ self.components.astype(target.dtype)
        return unit_rows(embedded) if self.unit_length else embedded


class Eigenproblem:
    """Solve RᵀR a = λ YᵀY a, within the subspace that the target spans.

    It takes a (2, width, width) scatter. Metrics of different scalings and ridges reuse its work.
    """

    def __init__(self, scatter: Array) -> None:
        energies, axes = np.linalg.eigh(scatter[1])
        spanned = energies > _NEGLIGIBLE * energies[-1]
        self._energies, self._axes = energies[spanned], axes[:, spanned]
        self._mean = energies.mean()
        self._residual_scatter = self._axes.T @ scatter[0] @ self._axes
        self._solutions: dict[float, tuple[Array, Array]] = {}

    def metric(self, scaling: str, ridge: float) -> Metric:
        """Return the metric with this scaling of the eigenvectors, and this ridge.

        The usual normalisation, AᵀYᵀYA = I, is plain whitening whatever the graph says. So `unit`
        gives every eigenvector length 1. `weighted` stretches each by sqrt(1/λ - 1), its signal
        over its noise, and puts embedded rows on the unit sphere.
        """
        if not len(self._energies):
            return Metric(np.eye(len(self._axes)), np.ones(1), unit_length=False)
        if ridge not in self._solutions:
            self._solutions[ridge] = self._solve(ridge)
        eigenvalues, vectors = self._solutions[ridge]
        if scaling == UNLEARNED:
            return Metric(np.eye(len(vectors)), eigenvalues, unit_length=False)
        weights = np.sqrt(np.maximum(1 / np.maximum(eigenvalues, _SMALLEST_EIGENVALUE) - 1, 0))
        signal = weights > 0
        if scaling == "unit" or not signal.any():
            return Metric(unit_rows(vectors.T).T, eigenvalues, unit_length=False)
        # A single coordinate of unit length would be only a sign.
        return Metric((vectors * weights)[:, signal], eigenvalues, bool(signal.sum() > 1))

    def _solve(self, ridge: float) -> tuple[Array, Array]:
        # On YᵀY alone, the ridge would make directions without any energy look like the best.
        added = ridge * self._mean
        whitening = 1 / np.sqrt(self._energies + added)
        regular = self._residual_scatter + added * np.eye(len(whitening))
        eigenvalues, rotation = np.linalg.eigh(whitening[:, None] * regular * whitening)
        vectors = (self._axes * whitening) @ rotation
        vectors *= np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(len(eigenvalues))])
        return eigenvalues, vectors


def solve(scatter: Array, scaling: str, ridge: float = 0.0) -> Metric:
    """Return the metric of a (2, width, width) scatter."""
    if scaling == WHITENED:
        return _whitened(scatter, ridge)
    return Eigenproblem(scatter).metric(scaling, ridge)


def _whitened(scatter: Array, ridge: float) -> Metric:
    """Return the eigenvectors scaled to whiten the residuals, also those that no row spans."""
    from scipy import linalg  # slow to import, and queries solve nothing

    width = scatter.shape[1]
    # The ridge bounds the condition number, so that float32 is enough, at twice the speed.
    regular = (scatter * width / (np.trace(scatter[1]) or 1)).astype(np.float32)
    regular += max(ridge, _SMALLEST_RIDGE * width) * np.eye(width, dtype=np.float32)
    eigenvalues, vectors = linalg.eigh(*regular)
    return Metric(vectors / np.sqrt(eigenvalues), eigenvalues, unit_length=width > 1)


def square_root(matrix: Array) -> Array:
    """Return F such that FFᵀ is the nearest positive semidefinite matrix to a symmetric one."""
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray(vectors * np.sqrt(np.maximum(values, 0)))
