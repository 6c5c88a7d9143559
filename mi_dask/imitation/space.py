"""The base of the models of `imitate` and `rank`: named points, and the embedding for new ones."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from upath import UPath

from mi_dask.errors import DamagedError, InputError
from mi_dask.features.catalogue import Recipe
from mi_dask.metric.embedding import Embedding
from mi_dask.numeric import Array
from mi_dask.store.models import load_names
from mi_dask.store.rows import Rows
from mi_dask.store.storage import redact


def checked_rows(values: ArrayLike, width: int, dtype: type = np.float32) -> Array:
    """Return the values as rows of `width` finite numbers, or raise InputError."""
    rows: Array = np.atleast_2d(np.asarray(values, dtype))
    if rows.ndim != 2 or rows.shape[1] != width or not np.isfinite(rows.astype(np.float32)).all():
        raise InputError(f"give rows of {width} finite values, not an array of {rows.shape}.")
    return rows


class StoredSpace(ABC):
    """A space holds a stored model's embedded images, and its embedding of features as points."""

    def __init__(
        self, folder: UPath, recipes: Sequence[Recipe | None], embedding: Embedding, points: Rows
    ) -> None:
        self.recipes, self._embedding = recipes, embedding
        self.names, self.paths = load_names(folder)
        self._ends = np.cumsum([len(scaler.mean) for scaler in embedding.scalers])
        self.width = int(self._ends[-1])  # of the raw features together
        # The compiled search checks no bounds.
        if points.shape != (len(self), self.embed(np.ones(self.width)).shape[1]):
            raise DamagedError(redact(folder))

    def __len__(self) -> int:
        return len(self.names)

    def path_of(self, row: int) -> str | None:
        """Return the location of one of the model's images.

        Parameters
        ----------
        row : int
            The image's row number.

        Returns
        -------
        str or None
            Its path or URL, or None if the model was made from arrays alone.
        """
        return self.paths[row] if self.paths else None

    def embed(self, features: ArrayLike) -> Array:
        """Map raw target features to points, whose Euclidean distances are the learned metric.

        Parameters
        ----------
        features : array of shape (n_rows, width) or (width,)
            The target features of each row, concatenated in the order that the run was given.

        Returns
        -------
        array of shape (n_rows, n_dimensions)
            The points.

        Raises
        ------
        InputError
            If the rows have another width, or values that are not finite.
        """
        is_single = np.can_cast(np.asarray(features).dtype, np.float32)
        rows = checked_rows(features, self.width, np.float32 if is_single else np.float64)
        return self._embedding(np.split(rows, self._ends[:-1], axis=1))

    @abstractmethod
    def points_of(self, rows: Sequence[int] | Array) -> Array:
        """Return the stored points of the model's own images at these row numbers."""
