from collections.abc import Sequence
from typing import Any

from mi_dask import projections
from mi_dask.imitation.scatter import Scatters, Views, sum_for_metric
from mi_dask.metric.teacher import neighbor_counts
from mi_dask.pixels.ranges import rule_of
from mi_dask.report.finish import finish
from mi_dask.report.record import Report, Result, mean_and_each
from mi_dask.runtime.folder import run_folder
from mi_dask.runtime.job import Command, Job
from mi_dask.runtime.overwrite import ExistingModel
from mi_dask.runtime.run import Facts, Run, Stage
from mi_dask.settings.fields import short_count
from mi_dask.settings.sr import SrSettings
from mi_dask.superres.cascade.layers import layer_count, methods_of, train_layers
from mi_dask.superres.cascade.sampler import PatchSampler
from mi_dask.superres.dataset.lumas import Plane
from mi_dask.superres.dataset.splits import SrImages
from mi_dask.superres.jor.index import index_patches
from mi_dask.superres.jor.metric import choose_metric
from mi_dask.superres.jor.patch_counts import count_patches
from mi_dask.superres.jor.patches import PatchSet, sample_patches
from mi_dask.superres.jor.regressors import fit_regressors
from mi_dask.superres.methods.degradation import Degradation
from mi_dask.superres.overwrite import Training, before_training, before_work
from mi_dask.superres.report import sr_sections
from mi_dask.superres.scores import score_method

_Details = dict[str, Any]
_Models = dict[str, list[Stage]]  # what each method needs


@Command
def sr(settings: SrSettings) -> Job[Report]:
    """Run `mi-dask sr`."""
    images = SrImages.named_in(settings)
    folder = run_folder(settings, f"x{settings.scale}", short_count(settings.patches))
    if old := ExistingModel.of(folder, settings):
        old.refuse(before_work(old, settings, images))

    def execute(run: Run) -> Report:
        training, tests = images.read(run, settings)
        if old := ExistingModel.of(folder, settings):
            scored = [plane for planes in tests.values() for plane in planes]
            old.refuse(before_training(old, settings, images, (training, scored), run.skipped))
        details: _Details = {}
        if settings.learned:
            distinct = len({plane.digest for plane in training})
            details["patches"] = {"images": distinct, "drawn": settings.patches}
        models: _Models = {"bicubic": []}
        models |= _train_examples(run, settings, training, details)
        models |= _train_layers(run, settings, training, details)
        _publish(run, settings, images, training, models)

        results: list[Result] = []
        crops: dict[tuple[str, str], Any] = {}
        for dataset, planes in tests.items():
            for method in settings.method:
                scores = score_method(run, method, models[method], planes, _degradation(settings))
                results += mean_and_each(dataset, method, "image", scores.by_image())
                crops[dataset, method] = scores.crops()
        return finish(run, settings, results, details, sr_sections(results, crops, details))

    return Job(folder, images.folders, execute, projections.of_sr(settings))


def _train_layers(
    run: Run, settings: SrSettings, planes: Sequence[Plane], details: _Details
) -> _Models:
    """A cascade's first layer is the anchored method, and its ensemble needs no training."""
    if not (count := layer_count(settings.method)):
        return {}
    sampler = PatchSampler.of(planes, _degradation(settings), settings.patches, run.seed)
    stages = train_layers(run, sampler, count)
    details["layers"] = [stage.facts for stage in stages]
    return methods_of(stages)


def _train_examples(
    run: Run, settings: SrSettings, planes: Sequence[Plane], details: _Details
) -> _Models:
    models: _Models = {}
    if not settings.from_examples:
        return models
    patch_counts = count_patches(run, planes, _degradation(settings), settings.patches)
    patches = sample_patches(run, patch_counts, settings.patches)
    details["patches"] |= {
        "available": int(patch_counts.capacities.sum()),
        "features": patch_counts.projection.shape[1],
    }
    imitating = [method for method in settings.from_examples if method.endswith("-mi")]
    voting = [method for method in settings.from_examples if method.startswith("jor")]
    scatters = _imitate(run, settings, patches, details) if imitating else None
    fitted = fit_regressors(run, patches) if voting else None

    for method in settings.from_examples:
        regressors, chosen = fitted if method in voting else None, None
        if scatters and method in imitating:
            chosen = choose_metric(run, method, patches, scatters, settings.scaling, regressors)
            spectrum = {"eigenvalues": chosen.metric.eigenvalues.tolist()}
            details.setdefault("metrics", {})[method] = chosen.stage.facts | spectrum
        models[method] = [index_patches(run, method, patches, chosen, regressors)]
    return models


def _degradation(settings: SrSettings) -> Degradation:
    return Degradation(settings.scale, settings.blur, settings.noise, settings.jpeg)


def _publish(
    run: Run, settings: SrSettings, images: SrImages, planes: Sequence[Plane], models: _Models
) -> None:
    """Methods that were left out this time stay in the model, unless the patches have changed."""
    old = run.stored_model()
    methods = {method: [one.identity for one in model] for method, model in models.items()}
    content: Facts = {"scale": settings.scale, "patches": None, "methods": methods}
    # The strength of noise counts against the range, so such a model cannot take a tighter one.
    is_noisy = settings.noise or settings.jpeg or settings.train_small
    rule = rule_of(settings.data_range, "tight")
    if is_noisy and planes:
        rule = (planes[0].small or planes[0]).rule
    content["ranges"] = dict.fromkeys(methods, rule)
    if settings.learned:
        training = Training.of(settings, images, planes)
        content |= {"patches": training.fingerprint(planes), "training": training.save(run)}
        if old.get("patches") == content["patches"]:
            content["methods"] = old["methods"] | methods
            content["ranges"] = old.get("ranges", {}) | content["ranges"]
    if settings.learned or not old.get("patches"):
        run.publish_model("sr", content)


def _imitate(run: Run, settings: SrSettings, patches: PatchSet, details: _Details) -> Scatters:
    identity = patches.stage.identity
    views = Views(identity, identity, patches.source, patches.features, patches.held_out)
    neighbors = neighbor_counts(settings.neighbors, settings.patches)
    scatters, facts = sum_for_metric(run, views, settings, neighbors)
    details.update(facts)
    return scatters
