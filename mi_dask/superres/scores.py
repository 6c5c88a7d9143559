"""Shrinking test images, enlarging them again with a stored model, and scoring the result."""

import time
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from upath import UPath

from mi_dask.numeric import Array
from mi_dask.runtime.identity import random_stream
from mi_dask.runtime.pipeline import RUN, Estimate, Step
from mi_dask.runtime.run import Facts, Run, Stage
from mi_dask.settings.sr import METHODS
from mi_dask.store.rows import load, save
from mi_dask.superres.dataset.lumas import Plane
from mi_dask.superres.dataset.pairs import pair_at
from mi_dask.superres.dataset.splits import Split
from mi_dask.superres.methods import quality
from mi_dask.superres.methods.cascade.canvas import MARGIN
from mi_dask.superres.methods.degradation import JPEG_BLOCK, Degradation
from mi_dask.superres.methods.patches import PATCH
from mi_dask.superres.methods.resize import enlarge_bicubic
from mi_dask.superres.methods.tiles import Region, Shape, Tile, tiles_of
from mi_dask.superres.model import StoredModel

_TILE = 256  # small pixels
_REACH = 2 + 3  # of interpolation and of SSIM's window, in small pixels
_CROP = 72
_IMAGES_SHOWN = 3


@dataclass(frozen=True)
class Scores:
    stage: Stage
    dataset: str
    method: str
    planes: Sequence[Plane]

    def by_image(self) -> dict[str, dict[str, float]]:
        return {plane.name: self.stage.facts[plane.identity] for plane in self.planes}

    def crops(self) -> dict[str, Array]:
        """Return, for a few images, a detailed crop of the ground truth and of the result."""
        return {p.name: load(self.stage.folder / p.identity) for p in _shown(self.planes)}


class _Work(NamedTuple):
    plane: Plane
    shape: Shape  # cropped to a multiple of the scale
    tile: Tile
    crop_path: UPath | None


def score_step(
    method: str,
    model: Sequence[Step[Stage]],
    split: Step[Split],
    number: int,
    degradation: Degradation,
) -> Step[Scores]:
    """Return the step that scores a method on the test set of that `number`.

    `model` is the stages that the method needs. A range of degradation scores at its middle.
    """
    stages = [Estimate(f"score-{method}")]
    return Step(_score, RUN, method, model, split, number, degradation, stages=stages)


def _score(
    run: Run,
    method: str,
    model: Sequence[Stage],
    split: Split,
    number: int,
    degradation: Degradation,
) -> Scores:
    name, planes = list(split.tests.items())[number]
    scale, degradation = degradation.scale, degradation.typical()
    stored = StoredModel(scale, method, tuple(stage.folder for stage in model))
    reach = stored.load().reach if METHODS[method].network else MARGIN * len(model)
    margin = degradation.reach + _REACH + reach
    margin += -margin % JPEG_BLOCK
    distinct = {plane.identity: plane for plane in sorted(planes, key=lambda p: p.identity)}
    shown = {plane.identity for plane in _shown(planes)}

    def build(folder: UPath) -> Facts:
        work = []
        for identity, plane in distinct.items():
            shape = plane.shape[0] // scale * scale, plane.shape[1] // scale * scale
            tiles = list(tiles_of(shape, _TILE * scale, margin * scale))
            pictured = max(tiles, key=partial(_middleness, shape)) if identity in shown else None
            work += [
                _Work(plane, shape, tile, folder / identity if tile is pictured else None)
                for tile in tiles
            ]
        score = partial(_score_tile, stored, degradation)
        sums = {identity: np.zeros(5) for identity in distinct}
        for item, partial_sum in zip(
            work, run.tasks.map(f"scoring {method}", score, work), strict=True
        ):
            sums[item.plane.identity] += partial_sum
        return {
            identity: {**quality.scores_of(total), "seconds": total[-1]}
            for identity, total in sums.items()
        }

    inputs = [[one.identity for one in model], astuple(degradation), list(distinct), sorted(shown)]
    return Scores(run.stage(f"score-{method}", inputs, build), name, method, planes)


def _shown(planes: Sequence[Plane]) -> Sequence[Plane]:
    return planes[:: -(-len(planes) // _IMAGES_SHOWN)]


def _middleness(shape: Shape, tile: Tile) -> bool:
    return all(
        s.start <= (side - 1) // 2 < s.stop for s, side in zip(tile.inner, shape, strict=True)
    )


def _score_tile(stored: StoredModel, degradation: Degradation, work: _Work) -> Array:
    """Return the tile's sums, followed by the seconds that enlarging took."""
    scale, (rows, columns) = degradation.scale, work.tile.outer
    rng = random_stream(0, work.plane.identity, rows.start, columns.start)  # alike for all methods
    ground_truth, small = pair_at(work.plane, work.tile.outer, degradation, rng)
    model = stored.load()
    model.enlarge(small[:PATCH, :PATCH] * 0)  # loads the compiled code
    started = time.perf_counter()
    enlarged = model.enlarge(small)
    seconds = time.perf_counter() - started
    result, ground_truth = (
        quality.quantise(image, work.plane.levels) for image in (enlarged, ground_truth)
    )
    if work.crop_path:
        region = _most_detailed(ground_truth - enlarge_bicubic(small, scale))
        save(work.crop_path, np.stack([ground_truth[region], result[region]]).astype(np.float32))
    return np.append(quality.tile_sums(result, ground_truth, work.tile, work.shape, scale), seconds)


def _most_detailed(detail: Array) -> Region:
    """Choose a crop by the ground truth alone, so that all methods show the same one."""
    height, width = (min(side, _CROP) for side in detail.shape)
    energy = ndimage.uniform_filter(
        detail**2, (height, width), origin=(-(height // 2), -(width // 2))
    )
    corners = energy[: len(detail) - height + 1, : detail.shape[1] - width + 1]
    top, left = np.unravel_index(corners.argmax(), corners.shape)
    return slice(top, top + height), slice(left, left + width)
