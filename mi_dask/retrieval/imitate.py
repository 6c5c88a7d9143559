"""The command `imitate`."""

from collections.abc import Sequence

import numpy as np

from mi_dask.errors import InputError
from mi_dask.features.catalogue import Recipe
from mi_dask.imitation.learning import Learned, Sample, embedding_step
from mi_dask.imitation.overwrite import findable, imitation_facts, lost_images, lost_imitation
from mi_dask.imitation.provider import (
    Columns,
    FeatureProvider,
    extraction_estimate,
    provider_step,
)
from mi_dask.imitation.report import imitation_section
from mi_dask.imitation.two_views import inputs_of, require_rows, sample_step, stable_sample
from mi_dask.inputs.collection import Collection
from mi_dask.inputs.feature_specs import Feature, parse_features
from mi_dask.inputs.listing import list_images
from mi_dask.numeric import Array
from mi_dask.report.finish import finish
from mi_dask.report.record import Report, result
from mi_dask.retrieval.indexing import index_step
from mi_dask.runtime.folder import run_folder
from mi_dask.runtime.job import Command, Job
from mi_dask.runtime.overwrite import ExistingModel
from mi_dask.runtime.pipeline import RUN, Step, rows_estimate
from mi_dask.runtime.run import Facts, Run, Stage
from mi_dask.settings.collections import ImitateSettings
from mi_dask.store.storage import locate


@Command
def imitate(settings: ImitateSettings) -> Job[Report]:
    """Learn to imitate expensive features with cheap ones, and index a collection."""
    target = parse_features(settings.target, settings.data_range)
    source = parse_features(settings.source, settings.data_range)
    collection = _collection(settings, target)
    name = locate(settings.images).name if settings.images else collection.name
    folder, inputs = run_folder(settings, name), inputs_of(collection, target + source)
    asked = imitation_facts(settings, target, source, settings.sample)

    def refuse_losses(images: Collection) -> None:
        if old := ExistingModel.of(folder, settings):
            old.refuse([*lost_imitation(old, settings, asked), *lost_images(old, images)])

    refuse_losses(findable(collection, target) if settings.images else collection)

    count, drawn = len(collection), min(len(collection), settings.sample)
    provider = provider_step(collection, target + source)
    stages = extraction_estimate((target, count), (source, drawn))
    found = Step(_extract, RUN, provider, target, source, settings.sample, stages=stages)
    rows, sampled, images = found.get(0, (count,)), found.get(1, (drawn,)), found.get(2)
    checked = Step(refuse_losses, images)
    sample = sample_step(provider, source, target, sampled, settings)
    method = None if settings.method == "auto" else settings.method
    learned = embedding_step(sample, settings, method)
    shape = count, sample.shape[2]
    stages = [rows_estimate("target", *shape)] if drawn < count else []
    columns = Step(_target_columns, provider, target, rows, sample, stages=stages, shape=shape)
    index = index_step(images, columns, found.get(3), learned)
    report = Step(
        _report, RUN, settings, provider, target, source, learned, index, asked, after=[checked]
    )
    return Job(folder, inputs, report)


def _extract(
    run: Run, provider: FeatureProvider, target: list[Feature], source: list[Feature], sample: int
) -> tuple[Array, Array, Collection, list[Recipe | None]]:
    """Return the rows that have the target, those that have the source too, and what to store."""
    collection = provider.collection
    drawn = stable_sample(collection, provider.offered(source + target), sample, run.seed)
    rows, sampled = provider.prepare((target, np.arange(len(collection))), (source + target, drawn))
    require_rows(sampled, 2, collection)
    return rows, sampled, collection.subset(rows), list(map(provider.recipe, target))


def _target_columns(
    provider: FeatureProvider, target: list[Feature], rows: Array, sample: Sample
) -> Columns:
    is_whole = len(rows) == len(sample.target)
    return sample.target if is_whole else provider.columns("target", target, rows)


def _report(
    run: Run,
    settings: ImitateSettings,
    provider: FeatureProvider,
    target: list[Feature],
    source: list[Feature],
    learned: Learned,
    index: Stage,
    asked: Facts,
) -> Report:
    facts = asked | {"sample": learned.details["sample"]}
    run.publish_model("imitate", {"folder": index.identity, "learned": facts})

    name, metric = provider.collection.name, learned.details["metric"]
    costs = {"target": provider.cost(target), "source": provider.cost(source)}
    results = [result(name, method, "kept", kept) for method, kept in metric["kept"].items()]
    results += [result(name, side, "seconds", cost) for side, cost in costs.items() if cost]
    details = learned.details | {"index": index.facts, "extracted": provider.extracted}
    run.tasks.progress.say(f"indexed {index.facts['images']:,} images with {metric['method']}")
    return finish(run, settings, results, details, [imitation_section(details)])


def _collection(settings: ImitateSettings, target: Sequence[Feature]) -> Collection:
    if settings.images:
        return Collection.of(list_images(settings.images))
    if described := target[0].collection():
        return described
    if not (array := target[0].array):
        raise InputError("IMAGES is required, unless --target and --source are arrays.")
    return Collection(array.path.stem, [str(row) for row in range(array.shape[0])])
