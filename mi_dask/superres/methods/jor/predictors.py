"""Two ways to get a patch's residual from its nearest training patches."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from mi_dask.numeric import Array
from mi_dask.superres.methods.jor import regressors as jor


class Predictor(Protocol):
    """Predict a patch's residual from so many `neighbors`."""

    neighbors: ClassVar[int]

    def payload_of(self, features: Array, residuals: Array) -> Array:
        """Return the (n, values) to store for training patches.

        `features` is (n, width), and `residuals` is (n, pixels).
        """

    def predict(self, features: Array, payload: Array) -> Array:
        """Return the (n, pixels) residuals of patches with these `features` (n, width).

        `payload` (n, neighbors, values) is what was stored for each one's neighbours.
        """


@dataclass(frozen=True)
class Averaging:
    """Predict a residual as the mean of the neighbours' residuals."""

    neighbors: ClassVar[int] = 8

    def payload_of(self, features: Array, residuals: Array) -> Array:
        return np.hstack([features, residuals])

    def predict(self, features: Array, payload: Array) -> Array:
        width = features.shape[1]
        # A patch and its negative are one point to the search, so a neighbour may be inverted.
        agree = np.einsum("pf,pnf->pn", features, payload[:, :, :width]) >= 0
        weights = np.where(agree, 1, -1).astype(np.float32) / payload.shape[1]
        residuals: Array = np.einsum("pn,pnr->pr", weights, payload[:, :, width:])
        return residuals


@dataclass(frozen=True)
class Voting:
    """Predict as JOR does, by applying the regressor with the least error on the neighbours."""

    regressors: Array
    neighbors: ClassVar[int] = 16

    def payload_of(self, features: Array, residuals: Array) -> Array:
        errors = jor.errors_of(self.regressors, features, residuals)
        return np.minimum(errors, np.finfo(np.float16).max).astype(np.float16)

    def predict(self, features: Array, payload: Array) -> Array:
        return jor.apply(self.regressors, features, jor.vote(payload.astype(np.float32)))


def predictor_for(regressors: Array | None) -> Predictor:
    """Return JOR's predictor for `regressors` (count, width, pixels), or else averaging."""
    return Averaging() if regressors is None else Voting(regressors)
