"""Training the layers of a cascade by adding up normal equations. No patch is ever stored."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import partial
from typing import TypeVar

import numpy as np
from upath import UPath

from mi_dask.numeric import spans_of
from mi_dask.runtime.identity import random_stream
from mi_dask.runtime.pipeline import RUN, Estimate, Step
from mi_dask.runtime.run import SCRATCH, Facts, Run, Stage
from mi_dask.settings.sr import METHODS
from mi_dask.simd import padded
from mi_dask.store.rows import Layout, Rows
from mi_dask.superres.dataset.lumas import Plane
from mi_dask.superres.dataset.sampler import PatchSampler
from mi_dask.superres.methods.cascade import fitting
from mi_dask.superres.methods.cascade.canvas import block_size
from mi_dask.superres.methods.cascade.layers import Cascade
from mi_dask.superres.methods.degradation import Degradation
from mi_dask.superres.model import (
    WEIGHTS,
    load_cascade,
    load_layer,
    load_router,
    save_router,
    save_step,
)

ADDING_UP = "adding up patches"

_PILOT, _SUMS, _STEP = range(3)
_PILOT_PATCHES, _STEP_PATCHES = 600_000, 200_000
_SOLVING_TASKS = 8
_BATCH_CELLS = 400_000
_BATCH_BYTES = 20e6  # for each large pixel of a small one

_Layer = TypeVar("_Layer")


@dataclass(frozen=True)
class _Work:
    """This holds what a layer's tasks have in common."""

    folder: UPath
    earlier: Sequence[UPath]
    scale: int


def layer_steps(
    planes: Step[list[Plane]], degradation: Degradation, patches: int, count: int, seed: int
) -> list[Step[Stage]]:
    """Return the steps that train the first `count` layers."""
    sampler, scale = Step(PatchSampler.of, planes, degradation, patches, seed), degradation.scale
    steps: list[Step[Stage]] = []
    for depth in range(count):
        config, outputs = fitting.layer_config(depth), padded(block_size(scale))
        leaves, taps = math.prod(config.tree_shape(patches)), len(fitting.taps_of(config, scale)[0])
        weights, sums = 4 * leaves * taps * outputs, 4 * leaves * taps * (taps + outputs)
        memory = depth * weights + 2 * sums + _BATCH_BYTES * scale**2
        stage = Estimate(f"layer-{depth + 1}", weights, _shard_count(patches) * sums, memory)
        steps.append(Step(_train_layer, RUN, sampler, steps[:], stages=[stage]))
    return steps


def layer_count(methods: Iterable[str]) -> int:
    return max(METHODS[method].layers for method in methods)


def served_by(layers: Sequence[_Layer]) -> dict[str, list[_Layer]]:
    """Return every method that needs nothing but some of these layers, with those that it needs."""
    return {
        name: list(layers[: method.layers])
        for name, method in METHODS.items()
        if method.layers <= len(layers) and not (method.searches or method.network)
    }


def _train_layer(run: Run, sampler: PatchSampler, earlier: list[Stage]) -> Stage:
    images = sorted({piece.plane.identity for piece in sampler.pieces})
    inputs = (
        earlier[-1].identity if earlier else [images, astuple(sampler.degradation), sampler.patches]
    )
    build = partial(_build, run, sampler, [stage.folder for stage in earlier])
    return run.stage(f"layer-{len(earlier) + 1}", inputs, build, in_model=True)


def _shard_count(patches: int) -> int:
    """Return the number of shards. It grows slowly, as each stores sums as large as the layer."""
    return 2 * max(1, round(np.sqrt(patches) / 1200))


def _build(run: Run, sampler: PatchSampler, earlier: Sequence[UPath], folder: UPath) -> Facts:
    depth, scale = len(earlier), sampler.degradation.scale
    work, name = _Work(folder, earlier, scale), f"layer {depth + 1}"
    shape = fitting.layer_config(depth).tree_shape(min(sampler.patches, sampler.available))
    pilot = sampler.part(min(sampler.patches, _PILOT_PATCHES), depth, _PILOT)
    run.tasks.call(f"{name}: growing its tree", partial(_grow, work, pilot, shape))

    router = load_router(folder)
    leaves, each = len(router.tree), router.tree.leaves_each
    group = each * -(-leaves // each // _SOLVING_TASKS)  # whole branches, in one chunk
    layout, shards = Layout(group, group), _shard_count(sampler.patches)
    equations = leaves, *fitting.sums_shape(router, scale)
    paths = [folder / SCRATCH / f"sums-{shard}" for shard in range(shards)]
    sums = [Rows.create(path, equations, np.float32, layout) for path in paths]
    sizes = np.diff(sampler.patches * np.arange(shards + 1) // shards).tolist()
    parts = [(sampler.part(size, depth, _SUMS, n), sums[n]) for n, size in enumerate(sizes)]
    run.tasks.map(f"{name}: {ADDING_UP}", partial(_add_up, work), parts)

    regressors = leaves, len(router.taps), padded(block_size(scale))
    weights = Rows.create(folder / WEIGHTS, regressors, np.float32, layout)
    solve = partial(_solve, sums, weights, each)
    run.tasks.map(f"{name}: solving", solve, spans_of(leaves, group))

    trial = sampler.part(min(sampler.patches, _STEP_PATCHES), depth, _STEP)
    save_step(folder, step := run.tasks.call(f"{name}: trying it", partial(_try, work, trial)))
    return {"leaves": leaves, "step": step}


def training_batches(sampler: PatchSampler, earlier: Cascade) -> Iterator[fitting.TrainingBatch]:
    """Yield the sampler's patches as the `earlier` layers leave them, some at a time."""
    views, left = sampler.views(), sampler.patches
    while left:
        pairs, held = [], 0
        while held < left and held < _BATCH_CELLS:
            pairs.append(next(views))
            held += pairs[-1][1].size
        larges, smalls = zip(*pairs, strict=True)
        canvas = earlier.canvas_of(smalls)
        residuals = canvas.with_enlargements(larges).cells
        residuals -= canvas.cells
        yield fitting.TrainingBatch(canvas, residuals, canvas.starts()[:left])
        left -= min(left, held)


def _grow(work: _Work, pilot: PatchSampler, shape: tuple[int, int]) -> None:
    batches = training_batches(pilot, load_cascade(work.scale, work.earlier))
    fraction = min(1, fitting.sample_size(shape) / pilot.patches)
    rng = random_stream(pilot.stream[0], "tree", len(work.earlier))
    config = fitting.layer_config(len(work.earlier))
    save_router(work.folder, fitting.fit_router(batches, fraction, config, shape, rng))


def _add_up(work: _Work, part: tuple[PatchSampler, Rows]) -> None:
    sampler, sums = part
    batches = training_batches(sampler, load_cascade(work.scale, work.earlier))
    sums.write(0, fitting.normal_equations(batches, load_router(work.folder), work.scale))


def _solve(shards: Sequence[Rows], weights: Rows, leaves_each: int, span: slice) -> None:
    sums = np.zeros((span.stop - span.start, *shards[0].shape[1:]))
    for shard in shards:
        sums += shard[span]
    branches = sums.reshape(-1, leaves_each, *sums.shape[1:])
    weights.write(span.start, np.concatenate([fitting.solve_branch(one) for one in branches]))


def _try(work: _Work, trial: PatchSampler) -> float:
    batches = training_batches(trial, load_cascade(work.scale, work.earlier))
    return fitting.best_step(batches, load_layer(work.folder, work.scale, step=1))
