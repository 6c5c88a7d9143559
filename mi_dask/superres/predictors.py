"""Two ways to get a patch's residual from its nearest training patches."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from mi_dask.numeric import Array
from mi_dask.superres import jor


class Predictor(Protocol):
    neighbors: ClassVar[int]

    def memorise(self, features: Array, residuals: Array) -> Array:
        """What to keep of each training patch."""

    def predict(self, features: Array, memories: Array) -> Array:
        """Residuals, given what was kept of each patch's neighbours: (patches, neighbours, ...)."""


@dataclass(frozen=True)
class Averaging:
    """The mean of the neighbours' residuals."""

    neighbors: ClassVar[int] = 8

    def memorise(self, features: Array, residuals: Array) -> Array:
        return np.hstack([features, residuals])

    def predict(self, features: Array, memories: Array) -> Array:
        width = features.shape[1]
        # A patch and its negative are one point to the search, so a neighbour may be inverted.
        agree = np.einsum("pf,pnf->pn", features, memories[:, :, :width]) >= 0
        weights = np.where(agree, 1, -1).astype(np.float32) / memories.shape[1]
        residuals: Array = np.einsum("pn,pnr->pr", weights, memories[:, :, width:])
        return residuals


@dataclass(frozen=True)
class Voting:
    """JOR: the regressor with the least error on the neighbours."""

    regressors: Array
    neighbors: ClassVar[int] = 16

    def memorise(self, features: Array, residuals: Array) -> Array:
        errors = jor.errors_of(self.regressors, features, residuals)
        return np.minimum(errors, np.finfo(np.float16).max).astype(np.float16)

    def predict(self, features: Array, memories: Array) -> Array:
        return jor.apply(self.regressors, features, jor.vote(memories.astype(np.float32)))


def predictor_for(regressors: Array | None) -> Predictor:
    return Averaging() if regressors is None else Voting(regressors)
