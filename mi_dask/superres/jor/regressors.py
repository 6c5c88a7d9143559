"""Fitting JOR's regressors, each round of EM a sum over the blocks of patches."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from upath import UPath

from mi_dask.blockwise.samples import Fetched, fetch
from mi_dask.neighbors.kmeans import kmeans
from mi_dask.numeric import Array
from mi_dask.runtime.identity import random_stream
from mi_dask.runtime.pipeline import RUN, Estimate, Step
from mi_dask.runtime.run import SCRATCH, Facts, Run, Stage
from mi_dask.runtime.tasks import block_readers
from mi_dask.store.rows import load, save
from mi_dask.superres.jor.patches import PatchSet
from mi_dask.superres.methods.jor import regressors as jor

_START_PATCHES, _START_ROUNDS = 50_000, 20
_JOURNAL_BYTES = 160  # for each patch, in the sums of all rounds


@dataclass(frozen=True)
class Regressors:
    stage: Stage
    weights: Array


def regressors_step(patches: Step[PatchSet]) -> Step[Regressors]:
    memory = patches.stages[0].memory
    stage = Estimate("regressors", 0, _JOURNAL_BYTES * patches.shape[0], memory)
    return Step(_fit_regressors, RUN, patches, stages=[stage])


def _fit_regressors(run: Run, patches: PatchSet) -> Regressors:
    def build(folder: UPath) -> Facts:
        drawn = patches.features.sample_indices(_START_PATCHES, random_stream(run.seed, "start"))
        sample = fetch(run.tasks, [patches.features], drawn, folder / SCRATCH / "sample")
        centres = run.tasks.call("clustering patches", partial(_starting_centres, sample, run.seed))
        energy = run.tasks.total("weighing patches", block_readers(patches.lengths), 1)(_energy)
        columns = block_readers(patches.features, patches.residuals, patches.lengths)
        total = run.tasks.total("fitting regressors", columns, jor.ROUNDS + 1)
        weights = jor.fit_regressors(total, centres, float(energy) / len(patches.lengths))
        save(folder / "regressors", weights)
        return {}

    stage = run.stage("regressors", patches.stage.identity, build)
    return Regressors(stage, load(stage.folder / "regressors"))


def _starting_centres(sample: Fetched, seed: int) -> Array:
    rng = random_stream(seed, "regressors")
    return kmeans(sample()[0], jor.REGRESSORS, rng, rounds=_START_ROUNDS, sign_invariant=True)


def _energy(lengths: Array) -> Array:
    return np.asarray(np.sum(lengths.astype(np.float64) ** 2))
