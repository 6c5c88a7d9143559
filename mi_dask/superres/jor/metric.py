"""Choosing a super-resolution method's metric, by how it predicts held-out images' patches."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from upath import UPath

from mi_dask.blockwise.samples import Fetched, fetch
from mi_dask.imitation.scatter import ALL, TRAINING, Scatters
from mi_dask.metric.solve import SCALINGS, Metric, solve
from mi_dask.runtime.identity import random_stream
from mi_dask.runtime.run import SCRATCH, Facts, Run, Stage
from mi_dask.store.models import load_metric, save_metric
from mi_dask.superres.jor.patches import PatchSet
from mi_dask.superres.jor.regressors import Regressors
from mi_dask.superres.methods.jor.examples import held_out_psnr
from mi_dask.superres.methods.jor.predictors import Predictor, predictor_for
from mi_dask.superres.methods.jor.sampling import Patches

_SAMPLE, _MOST_QUERIES, _FEWEST = 120_000, 16_000, 50


@dataclass(frozen=True)
class ChosenMetric:
    stage: Stage
    metric: Metric


def choose_metric(
    run: Run,
    method: str,
    patches: PatchSet,
    scatters: Scatters,
    scaling: str,
    regressors: Regressors | None,
) -> ChosenMetric:
    """Refit the best candidate to all patches. Without held-out images, take the first."""
    scalings = SCALINGS if scaling == "auto" else (scaling,)
    candidates = [(neighbors, name) for name in scalings for neighbors in scatters.neighbors]

    def build(folder: UPath) -> Facts:
        scores: list[float | None] = [None]
        if len(candidates) > 1:
            predictor = predictor_for(regressors.weights if regressors else None)
            metrics = [solve(scatters.of(k, TRAINING), name) for k, name in candidates]
            drawn = patches.held_out.sample_indices(_SAMPLE, random_stream(run.seed, "judges"))
            columns = [patches.features, patches.residuals, patches.lengths, patches.held_out]
            sample = fetch(run.tasks, columns, drawn, folder / SCRATCH / "sample")
            judge = partial(_judge, sample, predictor, run.seed)
            scores = run.tasks.map(f"choosing the metric of {method}", judge, metrics)
        neighbors, name = candidates[int(np.argmax([score or 0 for score in scores]))]
        save_metric(folder, solve(scatters.of(neighbors, ALL), name))
        tried = [
            {"neighbors": k, "scaling": tried_name, "psnr": score}
            for (k, tried_name), score in zip(candidates, scores, strict=True)
            if score is not None
        ]
        return {"neighbors": neighbors, "scaling": name, "candidates": tried}

    inputs = [scatters.stage.identity, scaling, regressors and regressors.stage.identity]
    stage = run.stage(f"metric-{method}", inputs, build)
    if len(candidates) > 1 and not stage.facts["candidates"]:
        run.note(f"too few images to hold any out: {method} uses {stage.facts['scaling']} scaling.")
    return ChosenMetric(stage, load_metric(stage.folder))


def _judge(sample: Fetched, predictor: Predictor, seed: int, metric: Metric) -> float | None:
    *columns, held = sample()
    if min(held.sum(), (~held).sum()) < _FEWEST:
        return None
    queries = random_stream(seed, "choice").permutation(np.flatnonzero(held))[:_MOST_QUERIES]
    known, unseen = (Patches(*(column[rows] for column in columns)) for rows in (~held, queries))
    return held_out_psnr(predictor, metric, known, unseen)
