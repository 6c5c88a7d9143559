"""Searching an index in which the source saw some images, and the others' embeddings are predicted.

Predictions are smoother than the source's own rows, so they lie nearer to every query, and would
crowd the seen images out of its answer. `with_uncertainty` puts that right.
"""

from dataclasses import dataclass

import numpy as np

from mi_dask.metric.embedding import with_uncertainty
from mi_dask.neighbors.exact import nearest
from mi_dask.neighbors.lists import Neighbors
from mi_dask.numeric import Array


@dataclass(frozen=True)
class SeenPoints:
    """These are the points that the source saw. They are few, and are searched exactly."""

    indices: Array  # among all stored points
    points: Array
    uncertainty: float  # of all the others

    def corrected(self, indices: Array, squared: Array) -> Array:
        """Return the `squared` distances of the points at `indices`, as they are ranked."""
        is_seen = np.isin(indices, self.indices)
        return np.where(is_seen, squared, with_uncertainty(squared, self.uncertainty))

    def merged(self, found: Neighbors, queries: Array) -> Neighbors:
        """Return the nearest by corrected distance, given those `found` by the plain one."""
        seen = nearest(queries, self.points, found.indices.shape[1])
        others = with_uncertainty(found.squared, self.uncertainty)
        others[np.isin(found.indices, self.indices)] = np.inf  # they are in the other list
        indices = np.hstack([self.indices[seen.indices], found.indices])
        squared = np.hstack([seen.squared, others])
        order = np.argsort(squared, axis=1, kind="stable")[:, : found.indices.shape[1]]
        return Neighbors(*(np.take_along_axis(part, order, 1) for part in (indices, squared)))
