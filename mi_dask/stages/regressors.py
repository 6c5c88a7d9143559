"""Fitting JOR's regressors, each round of EM a sum over the blocks of patches."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from upath import UPath

from mi_dask.io.rows import Rows, load, save
from mi_dask.neighbors.kmeans import kmeans
from mi_dask.numeric import Array
from mi_dask.runtime.identity import random_stream
from mi_dask.runtime.run import Facts, Run, Stage
from mi_dask.stages.patches import PatchSet
from mi_dask.superres import jor

_START_PATCHES, _START_ROUNDS = 50_000, 20


@dataclass(frozen=True)
class Regressors:
    stage: Stage
    weights: Array


def fit_regressors(run: Run, patches: PatchSet) -> Regressors:
    def build(folder: UPath) -> Facts:
        start = partial(_starting_centres, patches.features, run.seed)
        centres = run.tasks.call("clustering patches", start)
        energy = run.tasks.total("weighing patches", [patches.lengths], 1)(_energy)
        columns = [patches.features, patches.residuals, patches.lengths]
        total = run.tasks.total("fitting regressors", columns, jor.ROUNDS + 1)
        weights = jor.fit_regressors(total, centres, float(energy) / len(patches.lengths))
        save(folder / "regressors", weights)
        return {}

    stage = run.stage("regressors", 1, patches.stage.identity, build)
    return Regressors(stage, load(stage.folder / "regressors"))


def _starting_centres(features: Rows, seed: int) -> Array:
    rng = random_stream(seed, "regressors")
    sample = features.sample(_START_PATCHES, rng)
    return kmeans(sample, jor.REGRESSORS, rng, rounds=_START_ROUNDS, signless=True)


def _energy(lengths: Array) -> Array:
    return np.asarray(np.sum(lengths.astype(np.float64) ** 2))
