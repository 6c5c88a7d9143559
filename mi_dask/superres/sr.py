"""The command `sr`."""

from collections.abc import Sequence

from mi_dask.pixels.ranges import rule_of
from mi_dask.report.finish import finish
from mi_dask.report.record import Report, mean_and_each
from mi_dask.runtime.folder import run_folder
from mi_dask.runtime.job import Command, Job
from mi_dask.runtime.overwrite import ExistingModel
from mi_dask.runtime.pipeline import RUN, Step
from mi_dask.runtime.run import Facts, Run, Stage
from mi_dask.settings.fields import short_count
from mi_dask.settings.sr import DEGRADATIONS, METHODS, SrSettings
from mi_dask.superres.cascade.layers import layer_count, layer_steps, served_by
from mi_dask.superres.dataset.lumas import Plane
from mi_dask.superres.dataset.splits import Split, SrImages
from mi_dask.superres.jor.training import search_steps
from mi_dask.superres.methods.degradation import Degradation
from mi_dask.superres.network.training import network_step
from mi_dask.superres.overwrite import Training, before_training, before_work
from mi_dask.superres.report import sr_sections
from mi_dask.superres.scores import Scores, score_step


@Command
def sr(settings: SrSettings) -> Job[Report]:
    """Learn to enlarge images by each of the methods, and score them on test images."""
    images = SrImages.named_in(settings)
    folder = run_folder(settings, f"x{settings.scale}", short_count(settings.patches))
    if old := ExistingModel.of(folder, settings):
        old.refuse(before_work(old, settings, images))
    degradation = Degradation(settings.scale, *(getattr(settings, one) for one in DEGRADATIONS))

    split = images.split_step(settings)
    checked = Step(_refuse_losses, RUN, settings, images, split)
    planes = split.get("training")
    models: dict[str, list[Step[Stage]]] = {}
    details = None
    if searching := [method for method in settings.method if METHODS[method].searches]:
        models, details = search_steps(planes, degradation, searching, settings)
    count = layer_count(settings.method)
    layers = layer_steps(planes, degradation, settings.patches, count, settings.seed)
    models |= served_by(layers)
    if "network" in settings.method:
        models["network"] = [network_step(planes, degradation, settings)]
    network = models.get("network", [])
    published = Step(_publish, RUN, settings, images, planes, models, after=[checked])
    scores = [
        score_step(method, models[method], split, number, degradation)
        for number in range(len(images.tests) or 1)
        for method in settings.method
    ]
    report = Step(
        _report, RUN, settings, planes, details, layers, network, scores, after=[published]
    )
    return Job(folder, images.folders, report)


def _refuse_losses(run: Run, settings: SrSettings, images: SrImages, split: Split) -> None:
    if old := ExistingModel.of(run.folder, settings):
        scored = [plane for planes in split.tests.values() for plane in planes]
        old.refuse(before_training(old, settings, images, (split.training, scored), run.skipped))


def _publish(
    run: Run,
    settings: SrSettings,
    images: SrImages,
    planes: Sequence[Plane],
    models: dict[str, list[Stage]],
) -> None:
    """Replace the model. Methods that were left out stay in it, unless the patches changed."""
    old = run.stored_model()
    methods = {method: [one.identity for one in model] for method, model in models.items()}
    content: Facts = {"scale": settings.scale, "patches": None, "methods": methods}
    # The strength of noise counts against the range, so such a model cannot take a tighter one.
    is_noisy = settings.noise or settings.photons or settings.jpeg or settings.train_small
    rule = rule_of(settings.data_range, "tight")
    if is_noisy and planes:
        rule = (planes[0].small or planes[0]).rule
    content["ranges"] = dict.fromkeys(methods, rule)
    if "network" in methods:
        content["network"] = settings.network
    if settings.learned:
        training = Training.of(settings, images, planes)
        content |= {"patches": training.fingerprint(planes), "training": training.save(run)}
        if old.get("patches") == content["patches"]:
            content["methods"] = old["methods"] | methods
            content = {key: old[key] for key in old.keys() & {"network"}} | content
            content["ranges"] = old.get("ranges", {}) | content["ranges"]
    if settings.learned or not old.get("patches"):
        run.publish_model("sr", content)


def _report(
    run: Run,
    settings: SrSettings,
    planes: Sequence[Plane],
    searched: Facts | None,
    layers: Sequence[Stage],
    network: Sequence[Stage],
    scores: Sequence[Scores],
) -> Report:
    details: Facts = (searched or {}) | {"layers": [stage.facts for stage in layers]}
    details["network"] = network[0].facts if network else None
    if settings.learned:
        drawn = {"images": len({plane.digest for plane in planes}), "drawn": settings.patches}
        details["patches"] = drawn | details.get("patches", {})
    details = {key: value for key, value in details.items() if value}
    results = [
        row
        for one in scores
        for row in mean_and_each(one.dataset, one.method, "image", one.by_image())
    ]
    crops = {(one.dataset, one.method): one.crops() for one in scores}
    return finish(run, settings, results, details, sr_sections(results, crops, details))
