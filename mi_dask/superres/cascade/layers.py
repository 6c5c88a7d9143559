"""Training the layers of a cascade by adding up normal equations. No patch is ever stored."""

from collections.abc import Collection, Sequence
from dataclasses import astuple, dataclass
from functools import partial

import numpy as np
from upath import UPath

from mi_dask.numeric import spans_of
from mi_dask.runtime.identity import random_stream
from mi_dask.runtime.run import SCRATCH, Facts, Run, Stage
from mi_dask.simd import padded
from mi_dask.store.rows import Layout, Rows
from mi_dask.superres.cascade.sampler import PatchSampler
from mi_dask.superres.methods.cascade import fitting
from mi_dask.superres.methods.cascade.canvas import block_size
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


@dataclass(frozen=True)
class _Work:
    """What a layer's tasks have in common."""

    folder: UPath
    earlier: Sequence[UPath]
    scale: int


def train_layers(run: Run, sampler: PatchSampler, count: int) -> list[Stage]:
    stages: list[Stage] = []
    images = sorted({piece.plane.identity for piece in sampler.pieces})
    inputs: object = [images, astuple(sampler.degradation), sampler.patches, run.seed]
    for depth in range(count):
        build = partial(_build, run, sampler, [stage.folder for stage in stages])
        stages.append(run.stage(f"layer-{depth + 1}", inputs, build, in_model=True))
        inputs = stages[-1].identity
    return stages


def layer_count(methods: Collection[str]) -> int:
    return fitting.LAYERS if {"cascade", "ensemble"} & {*methods} else int("anchored" in methods)


def methods_of(layers: list[Stage]) -> dict[str, list[Stage]]:
    """The layers of each method that these serve."""
    return {"anchored": layers[:1]} | (
        {"cascade": layers, "ensemble": layers} if layers[1:] else {}
    )


def share_count(patches: int) -> int:
    """Each share stores sums as large as the layer, so their number grows slowly."""
    return 2 * max(1, round(np.sqrt(patches) / 1200))


def _build(run: Run, sampler: PatchSampler, earlier: Sequence[UPath], folder: UPath) -> Facts:
    depth, scale = len(earlier), sampler.degradation.scale
    work, name = _Work(folder, earlier, scale), f"layer {depth + 1}"
    shape = fitting.design_of(depth).tree_shape(min(sampler.patches, sampler.available))
    pilot = sampler.part(min(sampler.patches, _PILOT_PATCHES), depth, _PILOT)
    run.tasks.call(f"{name}: growing its tree", partial(_grow, work, pilot, shape))

    router = load_router(folder)
    leaves, each = len(router.tree), router.tree.leaves_each
    group = each * -(-leaves // each // _SOLVING_TASKS)  # whole branches, in one chunk
    layout, shares = Layout(group, group), share_count(sampler.patches)
    sums = [
        Rows.create(
            folder / SCRATCH / f"sums-{share}",
            (leaves, *fitting.sums_shape(router, scale)),
            np.float32,
            layout,
        )
        for share in range(shares)
    ]
    sizes = np.diff(sampler.patches * np.arange(shares + 1) // shares).tolist()
    parts = [(sampler.part(size, depth, _SUMS, n), sums[n]) for n, size in enumerate(sizes)]
    run.tasks.map(f"{name}: {ADDING_UP}", partial(_add_up, work), parts)

    regressors = leaves, len(router.taps), padded(block_size(scale))
    weights = Rows.create(folder / WEIGHTS, regressors, np.float32, layout)
    solve = partial(_solve, sums, weights, each)
    run.tasks.map(f"{name}: solving", solve, spans_of(leaves, group))

    trial = sampler.part(min(sampler.patches, _STEP_PATCHES), depth, _STEP)
    save_step(folder, step := run.tasks.call(f"{name}: trying it", partial(_try, work, trial)))
    return {"leaves": leaves, "step": step}


def _grow(work: _Work, pilot: PatchSampler, shape: tuple[int, int]) -> None:
    training_batches = pilot.training_batches(load_cascade(work.scale, work.earlier))
    share = min(1, fitting.sample_size(shape) / pilot.patches)
    rng = random_stream(pilot.stream[0], "tree", len(work.earlier))
    design = fitting.design_of(len(work.earlier))
    save_router(work.folder, fitting.fit_router(training_batches, share, design, shape, rng))


def _add_up(work: _Work, part: tuple[PatchSampler, Rows]) -> None:
    sampler, sums = part
    training_batches = sampler.training_batches(load_cascade(work.scale, work.earlier))
    sums.write(0, fitting.normal_equations(training_batches, load_router(work.folder), work.scale))


def _solve(shares: Sequence[Rows], weights: Rows, leaves_each: int, span: slice) -> None:
    sums = np.zeros((span.stop - span.start, *shares[0].shape[1:]))
    for share in shares:
        sums += share[span]
    branches = sums.reshape(-1, leaves_each, *sums.shape[1:])
    weights.write(span.start, np.concatenate([fitting.solve_branch(one) for one in branches]))


def _try(work: _Work, trial: PatchSampler) -> float:
    training_batches = trial.training_batches(load_cascade(work.scale, work.earlier))
    return fitting.best_step(training_batches, load_layer(work.folder, work.scale, step=1))
