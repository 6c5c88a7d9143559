"""Counting the patches that the training images hold, and fitting the features' PCA."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from upath import UPath

from mi_dask.errors import InputError
from mi_dask.numeric import Array
from mi_dask.runtime.identity import random_stream
from mi_dask.runtime.run import Facts, Run, Stage
from mi_dask.runtime.tasks import batches
from mi_dask.store.rows import load, save
from mi_dask.superres.dataset.lumas import Plane
from mi_dask.superres.dataset.pairs import read_pair
from mi_dask.superres.methods.degradation import Degradation
from mi_dask.superres.methods.jor.sampling import SIZES, View, positions_in, view_shape
from mi_dask.superres.methods.orientations import ORIENTATIONS
from mi_dask.superres.methods.patches import WINDOW, fit_projection
from mi_dask.superres.methods.resize import crop_to_multiple, resize
from mi_dask.superres.methods.tiles import Region, even_spans

_TILE_SIDE = 640
_FINEST = 2**16 - 1  # levels that floats count as having
# A large collection is counted only until it has shown this many patches to draw from.
_PLENTY, _PLENTY_FOR_EACH = 500_000_000, 20


class ViewSpec(NamedTuple):
    """This specifies a tile of a training image at one of its sizes."""

    plane: Plane
    region: Region
    size: int
    positions: int


class Viewer(NamedTuple):
    """Open views, each the same every time."""

    degradation: Degradation
    flat: float
    seed: int

    def open(self, spec: ViewSpec) -> View:
        plane, (rows, columns), size, _ = spec
        if plane.small:
            return View(*read_pair(plane, spec.region, self.degradation.scale), self.flat)
        image = load(plane.path, spec.region)
        large = resize(image, *view_shape(image.shape, size))
        large = crop_to_multiple(large, self.degradation.scale)
        rng = random_stream(self.seed, plane.identity, rows.start, columns.start, size)
        return View(large, self.degradation.apply(large, plane.is_colour, rng), self.flat)


@dataclass(frozen=True)
class PatchCounts:
    stage: Stage
    viewer: Viewer
    views: list[ViewSpec]  # in random order
    capacities: Array
    projection: Array


def count_patches(
    run: Run, planes: Sequence[Plane], degradation: Degradation, wanted: int
) -> PatchCounts:
    scale, levels = degradation.scale, max(plane.levels or _FINEST for plane in planes)
    viewer = Viewer(degradation, 1 / min(levels, _FINEST), run.seed)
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
            look = partial(_look, viewer)
            counts, share = run.tasks.fold("counting patches", look, batches(more), _joined)
            capacities, gram = capacities + counts, gram + share
        save(folder / "capacities", np.array(capacities, np.int64))
        save(folder / "projection", fit_projection(gram, scale))
        return {}

    inputs = [[plane.identity for plane in planes], astuple(degradation), plenty, run.seed]
    stage = run.stage("patch-counts", inputs, build)
    capacities = load(stage.folder / "capacities")
    if (held := int(capacities.sum())) < wanted:
        raise InputError(
            f"the training images hold {held:,} patches at x{scale}, not counting flat ones, and "
            f"--patches asks for {wanted:,}. Ask for fewer, or add images."
        )
    projection = load(stage.folder / "projection")
    return PatchCounts(stage, viewer, views[: len(capacities)], capacities, projection)


def _views_of(plane: Plane, scale: int) -> list[ViewSpec]:
    unit = scale if plane.small else 1

    def spans(length: int) -> list[slice]:
        found = even_spans(slice(0, length // unit), _TILE_SIDE // unit)
        return [slice(span.start * unit, span.stop * unit) for span in found]

    views = []
    for rows in spans(plane.shape[0]):
        for columns in spans(plane.shape[1]):
            shape = rows.stop - rows.start, columns.stop - columns.start
            for size in range(1 if plane.small else SIZES):
                # A small tile can keep its shape through a step, and would repeat its patches.
                repeats = size and view_shape(shape, size) == view_shape(shape, size - 1)
                if (positions := positions_in(view_shape(shape, size), scale)) and not repeats:
                    views.append(ViewSpec(plane, (rows, columns), size, positions))
    return views


def _look(viewer: Viewer, specs: Sequence[ViewSpec]) -> tuple[list[int], Array]:
    capacities, gram = [], np.zeros((WINDOW**2,) * 2)
    for spec in specs:
        view = viewer.open(spec)
        capacities.append(view.capacity)
        gram += view.window_gram()
    return capacities, gram


def _joined(a: tuple[list[int], Array], b: tuple[list[int], Array]) -> tuple[list[int], Array]:
    return a[0] + b[0], a[1] + b[1]
