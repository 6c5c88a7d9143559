"""Searching and grouping the collection of an `imitate` run, without a cluster."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from os import PathLike, fspath

import numpy as np
from numpy.typing import ArrayLike

from mi_dask.errors import InputError
from mi_dask.imitation.space import StoredSpace, checked_rows
from mi_dask.neighbors.cells import CellIndex
from mi_dask.numeric import Array
from mi_dask.retrieval.model import POINTS, ROWS, CollectionModel
from mi_dask.store.models import checking, open_manifest
from mi_dask.store.records import load_record

_SORTED_FROM = 1000  # longer answers come from sorting all distances


class ImageIndex(StoredSpace):
    """The model in `run`. It reads each cell of points when first needed, and keeps it."""

    def __init__(self, run: str | PathLike[str]) -> None:
        model, manifest, hold = open_manifest(fspath(run), "imitate")
        with checking(model):
            folder = model / manifest["folder"]
            self._model = load_record(folder, CollectionModel)
            self._points, self._rows = hold.rows(folder, POINTS), hold.rows(folder, ROWS)[:]
            reader = self._points.keeping_reader()
            self._cells = CellIndex(self._model.centres, self._model.bounds, reader)
            super().__init__(folder, self._model.recipes, self._model.embedding, self._points)

    def preload(self) -> None:
        """Read every cell now, so that no query waits for the store."""
        for start, stop in zip(self._model.bounds, self._model.bounds[1:], strict=False):
            self._cells.read(start, stop)

    def points_of(self, rows: Sequence[int] | Array) -> Array:
        return self._points.at(self._positions[np.asarray(rows, int)])

    def search(self, points: ArrayLike, top: int = 10) -> tuple[Array, Array]:
        """The rows of each point's `top` nearest images, and their distances."""
        points = checked_rows(points, self._points.shape[1])
        if top < 1:
            raise InputError(f"top must be at least 1, not {top}.")
        if top >= _SORTED_FROM:
            return self._search_all(points, top)
        probes = self._model.probes * int(np.ceil(np.sqrt(top / 10)))
        found = self._cells.search(points, top, probes)
        return self._rows[found.indices], np.sqrt(found.squared)

    def group(self, groups: int, seed: int = 0) -> Array:
        """Each row's group, from 0 for the largest."""
        from mi_dask.retrieval.methods.spectral import MOST_GROUPS, cluster_points  # slow to import

        if not 1 <= groups <= min(len(self), MOST_GROUPS):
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
