"""Counting the patches that the training images hold, and fitting the features' PCA."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from upath import UPath

from mi_dask.errors import InputError
from mi_dask.io.rows import load, save
from mi_dask.numeric import Array
from mi_dask.runtime.identity import random_stream
from mi_dask.runtime.run import Facts, Run, Stage
from mi_dask.runtime.tasks import batches
from mi_dask.stages.lumas import Plane
from mi_dask.superres.patches import WINDOW, fit_projection
from mi_dask.superres.quality import Region
from mi_dask.superres.sampling import ORIENTATIONS, SIZES, View, positions_in, view_shape

_TILE_SIDE = 640
# A large collection is surveyed only until it has shown this many patches to draw from.
_PLENTY, _PLENTY_FOR_EACH = 500_000_000, 20


class ViewSpec(NamedTuple):
    """A tile of a training image at one of its sizes."""

    plane: Plane
    region: Region
    size: int
    positions: int

    def open(self, scale: int) -> View:
        return View(load(self.plane.path, self.region), self.size, scale)


@dataclass(frozen=True)
class Survey:
    stage: Stage
    scale: int
    views: list[ViewSpec]  # in random order
    capacities: Array
    projection: Array


def survey_images(run: Run, planes: Sequence[Plane], scale: int, wanted: int) -> Survey:
    planes = sorted({plane.identity: plane for plane in planes}.values(), key=lambda p: p.identity)
    views = [view for plane in planes for view in _views_of(plane, scale)]
    views = [views[i] for i in random_stream(run.seed, "views").permutation(len(views))]
    reach = np.cumsum([view.positions * ORIENTATIONS for view in views], dtype=np.int64)
    most = int(reach[-1]) if views else 0
    plenty = min(max(_PLENTY, _PLENTY_FOR_EACH * wanted), most)

    def build(folder: UPath) -> Facts:
        capacities: list[int] = []
        gram = np.zeros((WINDOW**2,) * 2)
        while len(capacities) < len(views) and sum(capacities) < plenty:
            done = reach[len(capacities) - 1] if capacities else 0
            more = views[len(capacities) : np.searchsorted(reach, done + plenty) + 1]
            look = partial(_look, scale)
            counts, share = run.tasks.fold("counting patches", look, batches(more), _joined)
            capacities, gram = capacities + counts, gram + share
        save(folder / "capacities", np.array(capacities, np.int64))
        save(folder / "projection", fit_projection(gram, scale))
        return {}

    stage = run.stage("survey", 1, [[p.identity for p in planes], scale, plenty, run.seed], build)
    capacities = load(stage.folder / "capacities")
    if (held := int(capacities.sum())) < wanted:
        raise InputError(
            f"the training images hold {held:,} patches at x{scale}, not counting flat ones, and "
            f"--patches asks for {wanted:,}. Ask for fewer, or add images."
        )
    projection = load(stage.folder / "projection")
    return Survey(stage, scale, views[: len(capacities)], capacities, projection)


def _views_of(plane: Plane, scale: int) -> list[ViewSpec]:
    def even_spans(length: int) -> list[slice]:
        cuts = np.linspace(0, length, -(-length // _TILE_SIDE) + 1).round().astype(int).tolist()
        return [slice(*ends) for ends in itertools.pairwise(cuts)]

    views = []
    for rows in even_spans(plane.shape[0]):
        for columns in even_spans(plane.shape[1]):
            shape = rows.stop - rows.start, columns.stop - columns.start
            for size in range(SIZES):
                # A small tile can keep its shape through a step, and would repeat its patches.
                repeats = size and view_shape(shape, size) == view_shape(shape, size - 1)
                if (positions := positions_in(view_shape(shape, size), scale)) and not repeats:
                    views.append(ViewSpec(plane, (rows, columns), size, positions))
    return views


def _look(scale: int, specs: Sequence[ViewSpec]) -> tuple[list[int], Array]:
    capacities, gram = [], np.zeros((WINDOW**2,) * 2)
    for spec in specs:
        view = spec.open(scale)
        capacities.append(view.capacity)
        gram += view.window_gram()
    return capacities, gram


def _joined(a: tuple[list[int], Array], b: tuple[list[int], Array]) -> tuple[list[int], Array]:
    return a[0] + b[0], a[1] + b[1]
