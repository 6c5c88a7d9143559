"""The command `imitate`."""

from collections.abc import Sequence

import numpy as np

from mi_dask.errors import InputError
from mi_dask.imitation.learning import Learned, Sample, embedding_step
from mi_dask.imitation.overwrite import findable, imitation_facts, lost_images, lost_imitation
from mi_dask.imitation.provider import Columns, FeatureProvider
from mi_dask.imitation.report import imitation_section
from mi_dask.imitation.two_views import FeatureSteps, require_rows, stable_sample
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
from mi_dask.runtime.run import Run, Stage
from mi_dask.settings.collections import ImitateSettings
from mi_dask.store.storage import locate


@Command
def imitate(settings: ImitateSettings) -> Job[Report]:
    """Learn to imitate expensive features with cheap ones, and index a collection."""
    target = parse_features(settings.target, settings.data_range)
    source = parse_features(settings.source, settings.data_range)
    collection = _collection(settings, target)
    name = locate(settings.images).name if settings.images else collection.name
    steps = FeatureSteps(collection, target, source)
    folder, inputs = run_folder(settings, name), steps.inputs()
    asked = imitation_facts(settings, target, source, settings.sample)

    def refuse_losses(images: Collection) -> None:
        if old := ExistingModel.of(folder, settings):
            old.refuse([*lost_imitation(old, settings, asked), *lost_images(old, images)])

    refuse_losses(findable(collection, target) if settings.images else collection)

    count, drawn = len(collection), min(len(collection), settings.sample)
    stages = steps.cache_estimate(count, drawn)
    found = Step(_extract, RUN, steps.provider, settings.sample, stages=stages)
    rows, sampled, images = found.get(0, (count,)), found.get(1, (drawn,)), found.get(2)
    checked = Step(refuse_losses, images)
    sample = steps.sample(sampled, settings)
    method = None if settings.method == "auto" else settings.method
    learned = embedding_step(sample, settings, method)
    shape = count, sample.shape[2]
    stages = [rows_estimate("target", *shape)] if drawn < count else []
    columns = Step(_target_columns, steps.provider, rows, sample, stages=stages, shape=shape)
    index = index_step(steps.described(images, columns), learned)
    report = Step(_report, RUN, settings, steps.provider, learned, index, after=[checked])
    return Job(folder, inputs, report)


def _extract(run: Run, provider: FeatureProvider, sample: int) -> tuple[Array, Array, Collection]:
    """Return the rows that have the target, those that have the source too, and what to store."""
    collection, target, source = provider.collection, provider.target, provider.source
    drawn = stable_sample(collection, provider.offered(source + target), sample, run.seed)
    rows, sampled = provider.prepare((target, np.arange(len(collection))), (source + target, drawn))
    require_rows(sampled, 2, collection)
    return rows, sampled, collection.subset(rows)


def _target_columns(provider: FeatureProvider, rows: Array, sample: Sample) -> Columns:
    is_whole = len(rows) == len(sample.target)
    return sample.target if is_whole else provider.columns("target", provider.target, rows)


def _report(
    run: Run, settings: ImitateSettings, provider: FeatureProvider, learned: Learned, index: Stage
) -> Report:
    facts = imitation_facts(settings, provider.target, provider.source, learned.details["sample"])
    run.publish_model("imitate", {"folder": index.identity, "learned": facts})

    name, metric = provider.collection.name, learned.details["metric"]
    costs = {"target": provider.cost(provider.target), "source": provider.cost(provider.source)}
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
