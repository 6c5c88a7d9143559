"""Indexing the training patches for one method. The result is that method's part of the model."""

from collections.abc import Sequence
from functools import partial

from upath import UPath

from mi_dask.blockwise.centres import fit_centres
from mi_dask.blockwise.sort import write_by_cell
from mi_dask.metric.solve import Metric
from mi_dask.neighbors.cells import cell_count
from mi_dask.neighbors.kmeans import assign
from mi_dask.numeric import Array
from mi_dask.runtime.pipeline import RUN, Estimate, Step
from mi_dask.runtime.run import SCRATCH, Facts, Run, Stage
from mi_dask.store.rows import Rows
from mi_dask.superres.jor.metric import ChosenMetric
from mi_dask.superres.jor.patches import USUAL_FEATURES, PatchSet
from mi_dask.superres.jor.regressors import Regressors
from mi_dask.superres.methods.jor.examples import points_of
from mi_dask.superres.methods.jor.predictors import Predictor, predictor_for
from mi_dask.superres.methods.jor.regressors import REGRESSORS
from mi_dask.superres.model import PAYLOAD, POINTS, save_examples


def index_step(
    method: str,
    patches: Step[PatchSet],
    chosen: Step[ChosenMetric] | None,
    regressors: Step[Regressors] | None,
) -> Step[Stage]:
    count, pixels = patches.shape
    payload = 2 * REGRESSORS if regressors else 4 * (USUAL_FEATURES + pixels)
    disk = count * (4 * USUAL_FEATURES + payload)
    stage = Estimate(f"index-{method}", disk, disk, patches.stages[0].memory)
    return Step(_index_patches, RUN, method, patches, chosen, regressors, stages=[stage])


def _index_patches(
    run: Run,
    method: str,
    patches: PatchSet,
    chosen: ChosenMetric | None,
    regressors: Regressors | None,
) -> Stage:
    metric = chosen.metric if chosen else None
    weights = regressors.weights if regressors else None

    def build(folder: UPath) -> Facts:
        features = patches.features
        label, count = f"choosing cells for {method}", cell_count(len(features))
        embed = partial(points_of, metric=metric)
        centres = fit_centres(
            run, label, features, count, folder / SCRATCH, embed, sign_invariant=True
        )
        predictor = predictor_for(weights)
        produce = partial(_produce, features, patches.residuals, metric, predictor, centres)
        _, examples = run.tasks.call(
            f"laying out the index of {method}", partial(produce, slice(0, 1))
        )
        outputs = [
            Rows.create(folder / name, (len(features), row.shape[1]), row.dtype, features.layout)
            for name, row in zip((POINTS, PAYLOAD), examples, strict=True)
        ]
        bounds = write_by_cell(
            run.tasks,
            f"indexing for {method}",
            produce,
            features.blocks(),
            len(centres),
            outputs,
            folder / SCRATCH,
        )
        save_examples(folder, patches.feature_map, centres, bounds, metric, weights)
        return {}

    inputs = [part and part.stage.identity for part in (patches, chosen, regressors)]
    return run.stage(f"index-{method}", inputs, build, in_model=True)


def _produce(
    features: Rows,
    residuals: Rows,
    metric: Metric | None,
    predictor: Predictor,
    centres: Array,
    block: slice,
) -> tuple[Array, Sequence[Array]]:
    own = features[block]
    points = points_of(own, metric)
    payload = predictor.payload_of(own, residuals[block])
    return assign(points, centres, sign_invariant=True), [points, payload]
