from collections.abc import Sequence
from typing import Any

from mi_dask.jobs import projections
from mi_dask.jobs.finish import finish
from mi_dask.jobs.sr_images import SrImages
from mi_dask.metric.teacher import neighbor_counts
from mi_dask.report.record import Report, Result, mean_and_each
from mi_dask.report.sr import sr_sections
from mi_dask.runtime.folder import run_folder
from mi_dask.runtime.job import Command, Job
from mi_dask.runtime.run import Run, Stage
from mi_dask.settings.fields import short_count
from mi_dask.settings.sr import SrSettings
from mi_dask.stages.index import index_patches
from mi_dask.stages.lumas import Plane
from mi_dask.stages.patch_metric import choose_metric
from mi_dask.stages.patches import PatchSet, sample_patches
from mi_dask.stages.regressors import fit_regressors
from mi_dask.stages.scatter import Scatters, Views, sum_for_metric
from mi_dask.stages.scores import score_method
from mi_dask.stages.survey import survey_images

_Details = dict[str, Any]


@Command
def sr(settings: SrSettings) -> Job[Report]:
    """Run `mi-dask sr`."""
    images = SrImages.named_in(settings)
    folder = run_folder(settings, f"x{settings.scale}", short_count(settings.patches))

    def execute(run: Run) -> Report:
        training, tests = images.read(run, settings)
        details: _Details = {}
        models = _train(run, settings, training, details)
        _publish(run, settings.scale, models)

        results: list[Result] = []
        crops: dict[tuple[str, str], Any] = {}
        for dataset, planes in tests.items():
            for method, model in models.items():
                scores = score_method(run, method, model, planes, settings.scale)
                results += mean_and_each(dataset, method, "image", scores.by_image())
                crops[dataset, method] = scores.crops()
        return finish(run, settings, results, details, sr_sections(results, crops, details))

    return Job(folder, images.folders, execute, projections.of_sr(settings))


def _train(
    run: Run, settings: SrSettings, planes: Sequence[Plane], details: _Details
) -> dict[str, Stage | None]:
    """Each method's part of the model. Bicubic has none."""
    models: dict[str, Stage | None] = dict.fromkeys(settings.method)
    if not settings.learned:
        return models
    survey = survey_images(run, planes, settings.scale, settings.patches)
    patches = sample_patches(run, survey, settings.patches)
    details["patches"] = {
        "images": len({plane.digest for plane in planes}),
        "available": int(survey.capacities.sum()),
        "drawn": settings.patches,
        "features": survey.projection.shape[1],
    }
    imitating = [method for method in settings.learned if method.endswith("-mi")]
    voting = [method for method in settings.learned if method.startswith("jor")]
    scatters = _imitate(run, settings, patches, details) if imitating else None
    fitted = fit_regressors(run, patches) if voting else None

    for method in settings.learned:
        regressors, chosen = fitted if method in voting else None, None
        if scatters and method in imitating:
            chosen = choose_metric(run, method, patches, scatters, settings.scaling, regressors)
            spectrum = {"eigenvalues": chosen.metric.eigenvalues.tolist()}
            details.setdefault("metrics", {})[method] = chosen.stage.facts | spectrum
        models[method] = index_patches(run, method, patches, chosen, regressors)
    return models


def _publish(run: Run, scale: int, models: dict[str, Stage | None]) -> None:
    """Methods that were left out this time stay in the model, unless the patches have changed."""
    old = run.stored_model()
    patches = next((stage.identity for stage in run.stages if stage.name == "patches"), None)
    if patches or not old.get("patches"):
        methods = old["methods"] if patches and old.get("patches") == patches else {}
        methods |= {method: model and model.identity for method, model in models.items()}
        run.publish_model("sr", {"scale": scale, "patches": patches, "methods": methods})


def _imitate(run: Run, settings: SrSettings, patches: PatchSet, details: _Details) -> Scatters:
    identity = patches.stage.identity
    views = Views(identity, identity, patches.source, patches.features, patches.held_out)
    neighbors = neighbor_counts(settings.neighbors, settings.patches)
    scatters, facts = sum_for_metric(run, views, settings, neighbors)
    details.update(facts)
    return scatters
