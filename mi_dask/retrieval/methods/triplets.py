"""Large-margin metric learners, on constraints drawn from the source's neighbours.

A row should be nearer to each of its first source neighbours than to any row that is not among
its neighbours at all. The libraries that have these learners take class labels instead.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import optimize, sparse

from mi_dask.metric.solve import square_root
from mi_dask.metric.teacher import Teacher
from mi_dask.neighbors.exact import nearest
from mi_dask.numeric import Array, principal_axes

_WIDEST = 256
_NEAR, _FAR = 5, 16
_STEPS = 60


@dataclass(frozen=True)
class Triplets:
    """Triplets require each point to be nearer to its `near` rows than to its `far` ones."""

    points: Array
    near: Array  # (rows, a few)
    far: Array  # (rows, a few more)

    def loss(self, factor: Array, pull: float) -> tuple[float, Array]:
        """Return the loss under the metric M = factor factorᵀ, and its gradient in M.

        The loss is the mean hinge, plus `pull` times the mean squared distance to the near rows.
        """
        embedded = self.points @ factor.astype(np.float32)
        others = np.hstack([self.near, self.far])
        gaps = embedded[others] - embedded[:, None]
        near, far = np.split(np.einsum("ijk,ijk->ij", gaps, gaps), [self.near.shape[1]], axis=1)
        hinges = np.maximum(1 + near[:, :, None] - far[:, None, :], 0)
        active = (hinges > 0) / hinges.size
        weights = np.hstack([active.sum(axis=2) + pull / near.size, -active.sum(axis=1)])
        starts = np.arange(0, others.size + 1, others.shape[1])
        links = sparse.csr_array((weights.ravel(), others.ravel(), starts), (len(others),) * 2)
        degrees = links.sum(axis=0) + links.sum(axis=1)
        cross = self.points.T @ (links @ self.points)
        gradient = (self.points.T * degrees) @ self.points - cross - cross.T
        return float(hinges.mean(dtype=float) + pull * near.mean(dtype=float)), gradient


def lmnn(target: Array, teacher: Teacher) -> Iterator[tuple[Hashable, Array]]:
    """Yield LMNN (Weinberger and Saul 2009), fitted by L-BFGS on the factor.

    Stopping early is its regulariser.
    """
    triplets, basis = _constraints(target, teacher, hard_fraction=0.5)
    width = basis.shape[1]

    def objective(flat: Array, pull: float) -> tuple[float, Array]:
        factor = flat.reshape(width, width)
        value, gradient = triplets.loss(factor, pull)
        return value, (2 * gradient @ factor).ravel()

    for pull in (0.1, 0.01):
        flat = np.eye(width).ravel()
        for steps in (5, 10, 25):
            options = {"maxiter": steps}
            flat = optimize.minimize(objective, flat, (pull,), "L-BFGS-B", True, options=options).x
            yield (pull, steps), basis @ flat.reshape(width, width)


def mlr(target: Array, teacher: Teacher) -> Iterator[tuple[Hashable, Array]]:
    """Yield MLR (McFee and Lanckriet 2010) with the AUC loss, by projected gradient steps.

    For that loss the worst ranking splits into a hinge for each near and far pair, and the
    regulariser is the metric's trace.
    """
    triplets, basis = _constraints(target, teacher, hard_fraction=0.25)
    identity = np.eye(basis.shape[1])
    for penalty in (1e-3, 1e-4, 1e-5):
        factor = identity
        for step in range(_STEPS):
            gradient = triplets.loss(factor, 0)[1] + penalty * identity
            length = 0.5 * np.linalg.norm(factor @ factor.T) / np.sqrt(1 + step)
            factor = square_root(factor @ factor.T - length * gradient / np.linalg.norm(gradient))
        yield penalty, basis @ factor


def _constraints(target: Array, teacher: Teacher, hard_fraction: float) -> tuple[Triplets, Array]:
    """Return the triplets, and the basis in which their points lie.

    Far rows are partly random, and partly impostors: near in the target, but not in the source.
    """
    axes = principal_axes(target, _WIDEST)
    # Whitening halfway conditions the descent, and the scale puts distances near the margin.
    basis = axes / np.sqrt(np.maximum((target @ axes).std(axis=0), 1e-12))
    basis *= 2 / (np.sqrt((target @ basis).var(axis=0).sum()) or 1)
    points = (target @ basis).astype(np.float32)

    count, rng = len(points), np.random.default_rng(0)
    close = teacher.graph.indices[:, : max(1, count // 4)]
    impostors = nearest(points, points, 100, own_indices=np.arange(count)).indices
    random_rows = (np.arange(count)[:, None] + rng.integers(1, count, (count, 4 * _FAR))) % count
    hard = round(_FAR * hard_fraction)
    far = []
    for pool, wanted in ((rng.permuted(impostors, axis=1), hard), (random_rows, _FAR - hard)):
        listed = (pool[:, :, None] == close[:, None, :]).any(axis=2)
        unlisted_first = np.argsort(listed, axis=1, kind="stable")
        far.append(np.take_along_axis(pool, unlisted_first, 1)[:, :wanted])
    return Triplets(points, close[:, :_NEAR], np.hstack(far)), basis
