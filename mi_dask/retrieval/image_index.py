"""Searching and grouping the collection of an `imitate` run, without a cluster."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from os import PathLike, fspath
from typing import Any

import numpy as np

from mi_dask.errors import InputError
from mi_dask.imitation.queries import embed_images, is_images, listed
from mi_dask.imitation.space import StoredSpace, checked_rows
from mi_dask.inputs.collection import paths_under
from mi_dask.neighbors.cells import CellIndex
from mi_dask.neighbors.lists import Neighbors
from mi_dask.numeric import Array, unit_rows
from mi_dask.retrieval.methods.mixed_index import SeenPoints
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
    dimensions : int
        The number of coordinates of a point.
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
        self.dimensions = self._points.shape[1]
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

    def blocks(self) -> Iterator[tuple[Array, Array]]:
        """Read all the points once, a block at a time, without keeping them.

        Returns
        -------
        iterator of (array of int of shape (n_rows,), array of shape (n_rows, n_dimensions))
            Row numbers and their points. Beyond 50,000 images they come in the order of the cells.
        """
        return ((self._rows[block], self._points[block]) for block in self._points.blocks())

    def embed_images(self, images: Any) -> Array:
        """Map images to points, with the network and metric that the model holds.

        Parameters
        ----------
        images : path, array, PIL image, or a list of them
            An array is one image, of shape (height, width) or (height, width, channels) with grey,
            RGB or RGBA values. It is read as a file of that sample type would be. An array of four
            axes is a list of images.

        Returns
        -------
        array of shape (n_images, n_dimensions)
            Their points.

        Raises
        ------
        InputError
            If an image cannot be read, or the model's features came as an array.
        """
        return embed_images(self, images)

    def embed_text(self, text: str | Sequence[str]) -> Array:
        """Map words to points. This loads the run's source, and so needs the `deep` extra.

        Parameters
        ----------
        text : str or list of str
            One description of the images to find, or several.

        Returns
        -------
        array of shape (n_texts, n_dimensions)
            Their points. They lie far from every image's, so only the order of distances matters.

        Raises
        ------
        InputError
            If the run's source was not trained beside text.
        """
        if (source := self._model.text) is None:
            raise InputError(
                "this index cannot be searched by text. Make one that can with: "
                "mi-dask imitate IMAGES --source siglip"
            )
        if not (texts := [text] if isinstance(text, str) else list(text)):
            return np.empty((0, self.dimensions), np.float32)
        rows = unit_rows(source.completed().embed_text(texts))
        return np.pad(rows, [(0, 0), (0, self.dimensions - rows.shape[1])])

    def search(
        self, queries: Any = None, top: int = 10, *, text: str | Sequence[str] | None = None
    ) -> tuple[Array, Array]:
        """Find the nearest images to each query.

        The search is approximate, and probes more cells for a larger `top`. From a `top` of 1,000,
        and for text, it is exact.

        Parameters
        ----------
        queries : images, or array of shape (n_queries, n_dimensions) or (n_dimensions,)
            Whatever `embed_images` takes, or points. An array of two axes counts as points if
            it has `dimensions` columns of floats, and as a grey image if it has at least 16 rows
            and columns of anything else.
        top : int
            The number of images to find for each. No more than all of them are returned.
        text : str or list of str, optional
            Words to search for, in place of `queries`.

        Returns
        -------
        rows : array of int of shape (n_queries, top)
            The images' row numbers, nearest first.
        distances : array of shape (n_queries, top)
            Their Euclidean distances from the point. If the source saw only some of the images,
            those of the others are raised by the uncertainty of their predicted embeddings.
        """
        if (queries is None) == (text is None):
            raise InputError("give either queries or text.")
        if top < 1:
            raise InputError(f"top must be at least 1, not {top}.")
        if text is not None:
            queries = self.embed_text(text)
        elif is_images(queries := listed(queries), self.dimensions):
            queries = self.embed_images(queries)
        points = checked_rows(queries, self.dimensions)
        seen = self._model.seen if text is None else None
        if top >= _SORTED_FROM:
            return self._search_all(points, top, seen)
        if text is None:
            probes = self._model.probes * int(np.ceil(np.sqrt(top / 10)))
            found = self._cells.search(points, top, probes)
            found = seen.merged(found, points) if seen else found
        else:  # the cells near a text say little about where its images are
            found = Neighbors.empty(len(points), min(top, len(self)))
            for block in self._points.blocks():
                found.scan(points, self._points[block], block.start)
        return self._rows[found.indices], np.sqrt(found.squared)

    def group(self, groups: int | None = None, seed: int = 0) -> Array:
        """Divide the images into groups: by spectral clustering, or by Ward's without a number.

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
                f"Ask for 1 to {min(len(self), MOST_GROUPS):,}."
            )
        rng = np.random.default_rng(seed)
        blocks = (points for _, points in self.blocks())
        labels = cluster_points(lambda count: self._points.sample(count, rng), blocks, groups, seed)
        return np.asarray(labels[self._positions])

    @cached_property
    def _positions(self) -> Array:
        return np.argsort(self._rows)

    def _search_all(self, points: Array, top: int, seen: SeenPoints | None) -> tuple[Array, Array]:
        shape = len(points), min(top, len(self))
        rows, distances = np.empty(shape, np.int32), np.empty(shape, np.float32)
        cells = list(pairwise(self._model.bounds))
        for number, point in enumerate(points):
            every = np.concatenate(
                [np.linalg.norm(self._cells.read(*c) - point, axis=1) for c in cells]
            )
            if seen:
                every = np.sqrt(seen.corrected(np.arange(len(every)), every**2))
            order = np.argsort(every, kind="stable")[:top]
            rows[number], distances[number] = self._rows[order], every[order]
        return rows, distances
