"""The steps that train the methods which search stored patches, in order."""

from collections.abc import Sequence

from mi_dask.imitation.scatter import Views, scatter_steps
from mi_dask.metric.teacher import neighbor_counts
from mi_dask.runtime.pipeline import RUN, Estimate, Step
from mi_dask.runtime.run import Facts, Stage
from mi_dask.settings.sr import METHODS, SrSettings
from mi_dask.superres.dataset.lumas import Plane
from mi_dask.superres.jor.index import index_step
from mi_dask.superres.jor.metric import ChosenMetric, choose_metric
from mi_dask.superres.jor.patch_counts import PatchCounts, count_patches
from mi_dask.superres.jor.patches import USUAL_FEATURES, PatchSet, patches_step
from mi_dask.superres.jor.regressors import regressors_step
from mi_dask.superres.methods.degradation import Degradation


def search_steps(
    planes: Step[list[Plane]],
    degradation: Degradation,
    methods: Sequence[str],
    settings: SrSettings,
) -> tuple[dict[str, list[Step[Stage]]], Step[Facts]]:
    """Return the stages that each of the `methods` needs, and details for the report."""
    counts = Step(
        count_patches, RUN, planes, degradation, settings.patches, stages=[Estimate("patch-counts")]
    )
    patches = patches_step(counts, settings.patches, settings.scale)
    scatters = graph = fitted = None
    if any(METHODS[method].metric for method in methods):
        views = Step(_views, patches, shape=patches.shape)
        neighbors = neighbor_counts(settings.neighbors, settings.patches)
        scatters, graph = scatter_steps(views, USUAL_FEATURES, neighbors, settings)
    if any(METHODS[method].regressors for method in methods):
        fitted = regressors_step(patches)

    models, metrics = {}, {}
    for method in methods:
        regressors = fitted if METHODS[method].regressors else None
        if METHODS[method].metric:
            arguments = method, patches, scatters, settings.scaling, regressors
            metrics[method] = Step(
                choose_metric, RUN, *arguments, stages=[Estimate(f"metric-{method}")]
            )
        models[method] = [index_step(method, patches, metrics.get(method), regressors)]
    return models, Step(_details, counts, graph, metrics)


def _views(patches: PatchSet) -> Views:
    identity = patches.stage.identity
    return Views(identity, identity, patches.source, patches.features, patches.held_out)


def _details(counts: PatchCounts, graph: Facts | None, chosen: dict[str, ChosenMetric]) -> Facts:
    patches = {"available": int(counts.capacities.sum()), "features": counts.projection.shape[1]}
    metrics = {
        method: one.stage.facts | {"eigenvalues": one.metric.eigenvalues.tolist()}
        for method, one in chosen.items()
    }
    return {"patches": patches, "graph": graph, "metrics": metrics}
