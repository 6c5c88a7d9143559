"""Searching and grouping the collection of an `imitate` run, without a cluster."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from os import PathLike, fspath

import numpy as np
from numpy.typing import ArrayLike

from mi_dask.errors import InputError
from mi_dask.imitation.space import StoredSpace, checked_rows
from mi_dask.inputs.collection import paths_under
from mi_dask.neighbors.cells import CellIndex
from mi_dask.numeric import Array
from mi_dask.retrieval.model import POINTS, ROWS, CollectionModel
from mi_dask.store.models import open_manifest
from mi_dask.store.records import load_record, reporting_damage

_SORTED_FROM = 1000  # longer answers come from sorting all distances


class ImageIndex(StoredSpace):
    """Find nearest neighbours in the index of an `imitate` run, with no need for a cluster.

    It is an inverted file: the points are divided into k-means cells. Each cell is read when first
    needed and then kept in memory. `len(index)` is the number of images.

    Parameters
    ----------
    run : str or path
        The folder or URL of the run, or of a copy of its `model` folder.
    collection : str or path, optional
        The folder that holds the indexed images now, if they have moved.

    Attributes
    ----------
    names : list of str
        The name of each row's image.
    paths : list of str or None
        The location of each row's image, or None if the model was made from arrays alone.
    width : int
        The number of columns of the raw target features together.
    recipes : tuple
        How each target feature is computed, or None for one that came as an array.

    Raises
    ------
    InputError
        If `run` holds no model of `imitate` that this release can read.
    RunError
        If the model is damaged.
    """

    def __init__(
        self, run: str | PathLike[str], collection: str | PathLike[str] | None = None
    ) -> None:
        model, manifest, hold = open_manifest(fspath(run), "imitate")
        with reporting_damage(model):
            folder = model / manifest["folder"]
            self._model = load_record(folder, CollectionModel)
            self._points, self._rows = hold.rows(folder, POINTS), hold.rows(folder, ROWS)[:]
            reader = self._points.caching_reader()
            self._cells = CellIndex(self._model.centres, self._model.bounds, reader)
            super().__init__(folder, self._model.recipes, self._model.embedding, self._points)
        if collection is not None:
            self.paths = paths_under(fspath(collection), self.names)

    def preload(self) -> None:
        """Read every cell now, so that no query waits for the store."""
        for start, stop in pairwise(self._model.bounds):
            self._cells.read(start, stop)

    def points_of(self, rows: Sequence[int] | Array) -> Array:
        """Return the stored points of some of the collection's images.

        Parameters
        ----------
        rows : array of int of shape (n_rows,)
            Row numbers, in any order.

        Returns
        -------
        array of shape (n_rows, n_dimensions)
            Their points.
        """
        return self._points.at(self._positions[np.asarray(rows, int)])

    def search(self, points: ArrayLike, top: int = 10) -> tuple[Array, Array]:
        """Find the nearest images to each point.

        The search is approximate, and probes more cells for a larger `top`. From a `top` of 1,000
        it is exact.

        Parameters
        ----------
        points : array of shape (n_queries, n_dimensions) or (n_dimensions,)
            Points from `embed` or `points_of`.
        top : int
            The number of images to find for each. No more than all of them are returned.

        Returns
        -------
        rows : array of int of shape (n_queries, top)
            The images' row numbers, nearest first.
        distances : array of shape (n_queries, top)
            Their Euclidean distances from the point.
        """
        points = checked_rows(points, self._points.shape[1])
        if top < 1:
            raise InputError(f"top must be at least 1, not {top}.")
        if top >= _SORTED_FROM:
            return self._search_all(points, top)
        probes = self._model.probes * int(np.ceil(np.sqrt(top / 10)))
        found = self._cells.search(points, top, probes)
        return self._rows[found.indices], np.sqrt(found.squared)

    def group(self, groups: int | None = None, seed: int = 0) -> Array:
        """Divide the images into groups by spectral clustering.

        Parameters
        ----------
        groups : int, optional
            The number of groups. By default, as many as the images fall into most clearly.
        seed : int
            Decides every random choice.

        Returns
        -------
        array of int of shape (n_images,)
            Each row's group, numbered from 0 for the largest.

        Raises
        ------
        InputError
            If there are fewer images than groups, or the groups exceed the limit.
        """
        from mi_dask.retrieval.methods.spectral import MOST_GROUPS, cluster_points  # slow to import

        if groups is not None and not 1 <= groups <= min(len(self), MOST_GROUPS):
            raise InputError(
                f"cannot make {groups:,} groups of {len(self):,} images. "
                f"Ask for at most {min(len(self), MOST_GROUPS):,}."
            )
        rng = np.random.default_rng(seed)
        blocks = (self._points[block] for block in self._points.blocks())
        labels = cluster_points(lambda count: self._points.sample(count, rng), blocks, groups, seed)
        return np.asarray(labels[self._positions])

    @cached_property
    def _positions(self) -> Array:
        return np.argsort(self._rows)

    def _search_all(self, points: Array, top: int) -> tuple[Array, Array]:
        shape = len(points), min(top, len(self))
        rows, distances = np.empty(shape, np.int32), np.empty(shape, np.float32)
        cells = list(pairwise(self._model.bounds))
        for number, point in enumerate(points):
            every = np.concatenate(
                [np.linalg.norm(self._cells.read(*c) - point, axis=1) for c in cells]
            )
            order = np.argsort(every, kind="stable")[:top]
            rows[number], distances[number] = self._rows[order], every[order]
        return rows, distances
