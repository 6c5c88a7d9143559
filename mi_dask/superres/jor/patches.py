"""Drawing training patches, stored so that those with like residuals lie together."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from upath import UPath

from mi_dask.blockwise.sort import write_by_cell
from mi_dask.errors import RunError
from mi_dask.neighbors.kmeans import ROWS_PER_CENTRE, assign, chain, kmeans
from mi_dask.numeric import Array, unit_rows
from mi_dask.runtime.identity import random_stream
from mi_dask.runtime.pipeline import RUN, Estimate, Step, block_bytes
from mi_dask.runtime.run import SCRATCH, Facts, Run, Stage
from mi_dask.store.rows import Layout, Rows, UnitRows
from mi_dask.superres.jor.patch_counts import PatchCounts, Viewer, ViewSpec
from mi_dask.superres.methods.patches import PATCH, FeatureMap

USUAL_FEATURES = 30  # of a patch, for estimates

_ONE_HELD_OUT_IN = 5  # images
_PILOT_VIEWS = 128


@dataclass(frozen=True)
class PatchSet:
    """A patch set stores the columns of `Patches`, and whether each patch's image is held out.

    Held-out images are the ones that choices are judged on.
    """

    stage: Stage
    feature_map: FeatureMap
    features: Rows
    residuals: Rows
    lengths: Rows
    held_out: Rows

    @property
    def source(self) -> Rows:
        return UnitRows(**vars(self.residuals))


class _Draw(NamedTuple):
    """A draw stands for a view's patches, or those of them that fall in one block."""

    view: ViewSpec
    number: int
    total: int
    kept: slice
    held_out: bool


_Drawer = Callable[[list[_Draw]], list[Array]]


def patches_step(counts: Step[PatchCounts], count: int, scale: int) -> Step[PatchSet]:
    """Return the step that draws `count` patches. Its shape is that of their residuals."""
    shape = count, (PATCH * scale) ** 2
    disk = 4 * count * (shape[1] + USUAL_FEATURES + 1)
    stage = Estimate("patches", disk, disk, block_bytes(count, shape[1] + USUAL_FEATURES))
    return Step(_sample_patches, RUN, counts, count, stages=[stage], shape=shape)


def _sample_patches(run: Run, patch_counts: PatchCounts, count: int) -> PatchSet:
    scale = patch_counts.viewer.degradation.scale
    width, pixels = patch_counts.projection.shape[1], (PATCH * scale) ** 2
    columns = {
        "features": ((count, width), np.float32),
        "residuals": ((count, pixels), np.float32),
        "lengths": ((count,), np.float32),
        "held_out": ((count,), np.bool_),
    }

    def build(folder: UPath) -> Facts:
        layout = Layout.of(count, 4 * pixels)
        outputs = [Rows.create(folder / name, *spec, layout) for name, spec in columns.items()]
        draw = partial(_draw, patch_counts.viewer, patch_counts.projection)
        cells = max(1, int(np.sqrt(count) / 8))
        pilot = _plan(patch_counts, min(count, cells * ROWS_PER_CENTRE), _PILOT_VIEWS)(
            slice(0, count)
        )
        fit = partial(_fit_cells, draw, pilot, cells, run.seed)
        centres = run.tasks.call("choosing cells for patches", fit)

        draws_in = _plan(patch_counts, count, len(patch_counts.views))
        work = [draws_in(block) for block in outputs[0].blocks()]
        produce = partial(_produce, draw, centres)
        write_by_cell(
            run.tasks, "drawing patches", produce, work, len(centres), outputs, folder / SCRATCH
        )
        return {}

    stage = run.stage("patches", [patch_counts.stage.identity, count], build)
    stored = {name: Rows.open(stage.folder / name) for name in columns}
    feature_map = FeatureMap(scale, patch_counts.projection, patch_counts.viewer.flat)
    return PatchSet(stage, feature_map, **stored)


def _plan(patch_counts: PatchCounts, count: int, views: int) -> Callable[[slice], list[_Draw]]:
    """Share `count` patches among the first `views` views that hold any, by what each holds."""
    numbers = np.flatnonzero(patch_counts.capacities)[:views]
    reach = np.cumsum([0, *patch_counts.capacities[numbers]]).astype(object)  # products pass 2**63
    bounds = (reach * min(count, reach[-1]) // reach[-1]).astype(np.int64)
    images = list(dict.fromkeys(patch_counts.views[number].plane.digest for number in numbers))
    held_out = set(images[1::_ONE_HELD_OUT_IN])  # views, and so images, come in random order

    def draws_in(block: slice) -> list[_Draw]:
        draws = []
        for place in np.flatnonzero((bounds[1:] > block.start) & (bounds[:-1] < block.stop)):
            start, stop = bounds[place : place + 2].tolist()
            if stop > start:
                view = patch_counts.views[numbers[place]]
                kept = slice(max(block.start - start, 0), min(block.stop, stop) - start)
                is_held = view.plane.digest in held_out
                draws.append(_Draw(view, int(numbers[place]), stop - start, kept, is_held))
        return draws

    return draws_in


def _draw(viewer: Viewer, projection: Array, draws: list[_Draw]) -> list[Array]:
    pieces = []
    for draw in draws:
        rng = random_stream(viewer.seed, "patches", draw.number)
        patches = viewer.open(draw.view).draw(draw.total, projection, rng)
        if len(patches.lengths) < draw.total:
            raise RunError("workers round differently and disagree on flat patches. Ask for fewer.")
        columns = [*patches, np.full(draw.total, draw.held_out)]
        pieces.append([column[draw.kept] for column in columns])
    return [np.concatenate(column) for column in zip(*pieces, strict=True)]


def _fit_cells(draw: _Drawer, draws: list[_Draw], cells: int, seed: int) -> Array:
    return chain(kmeans(unit_rows(draw(draws)[1]), cells, random_stream(seed, "patch cells")))


def _produce(draw: _Drawer, centres: Array, draws: list[_Draw]) -> tuple[Array, list[Array]]:
    columns = draw(draws)
    return assign(unit_rows(columns[1]), centres), columns
