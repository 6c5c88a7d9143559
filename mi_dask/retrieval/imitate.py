from collections.abc import Sequence

import numpy as np

from mi_dask import projections
from mi_dask.errors import InputError
from mi_dask.imitation.learning import learn_embedding
from mi_dask.imitation.overwrite import findable, imitation_facts, lost_images, lost_imitation
from mi_dask.imitation.provider import FeatureProvider
from mi_dask.imitation.report import imitation_section
from mi_dask.imitation.two_views import inputs_of, require_rows, sample_of, stable_sample
from mi_dask.inputs.collection import Collection
from mi_dask.inputs.feature_specs import Feature, parse_features
from mi_dask.inputs.listing import list_images
from mi_dask.report.finish import finish
from mi_dask.report.record import Report, result
from mi_dask.retrieval.indexing import index_collection
from mi_dask.runtime.folder import run_folder
from mi_dask.runtime.job import Command, Job
from mi_dask.runtime.overwrite import ExistingModel
from mi_dask.runtime.run import Run
from mi_dask.settings.collections import ImitateSettings
from mi_dask.store.storage import locate


@Command
def imitate(settings: ImitateSettings) -> Job[Report]:
    """Run `mi-dask imitate`."""
    target, source = (
        parse_features(settings.target, settings.data_range),
        parse_features(settings.source, settings.data_range),
    )
    collection = _collection(settings, target)
    folder = run_folder(
        settings, locate(settings.images).name if settings.images else collection.name
    )
    inputs = inputs_of(collection, target + source)
    asked = imitation_facts(settings, target, source, settings.sample)

    def refuse_losses(images: Collection) -> None:
        if old := ExistingModel.of(folder, settings):
            old.refuse([*lost_imitation(old, settings, asked), *lost_images(old, images)])

    refuse_losses(findable(collection, target) if settings.images else collection)

    def execute(run: Run) -> Report:
        provider = FeatureProvider(run, collection, target + source)
        drawn = stable_sample(
            collection, provider.offered(source + target), settings.sample, run.seed
        )
        rows, sampled = provider.prepare(
            (target, np.arange(len(collection))), (source + target, drawn)
        )
        require_rows(sampled, 2, collection)
        refuse_losses(readable := collection.only(rows))

        sample = sample_of(provider, source, target, sampled, settings)
        learned = learn_embedding(
            run, sample, settings, None if settings.method == "auto" else settings.method
        )
        recipes = [provider.recipe(feature) for feature in target]
        everything = (
            sample.target if len(rows) == len(sampled) else provider.columns("target", target, rows)
        )
        index = index_collection(run, readable, everything, recipes, learned)
        facts = asked | {"sample": len(sampled)}
        run.publish_model("imitate", {"folder": index.identity, "learned": facts})

        kept = learned.details["metric"]["kept"]
        costs = {"target": provider.cost(target), "source": provider.cost(source)}
        results = [
            *(result(collection.name, method, "kept", share) for method, share in kept.items()),
            *(
                result(collection.name, side, "seconds", cost)
                for side, cost in costs.items()
                if cost
            ),
        ]
        counts = {"sample": len(sampled), "extracted": provider.extracted}
        details = learned.details | {"index": index.facts} | counts
        run.tasks.progress.say(
            f"indexed {len(rows):,} images with {learned.details['metric']['method']}"
        )
        return finish(run, settings, results, details, [imitation_section(details)])

    return Job(
        folder, inputs, execute, projections.of_imitate(settings, len(collection), target, source)
    )


def _collection(settings: ImitateSettings, target: Sequence[Feature]) -> Collection:
    if settings.images:
        return Collection.of(list_images(settings.images))
    if described := target[0].collection():
        return described
    if not (array := target[0].array):
        raise InputError("IMAGES is required, unless --target and --source are arrays.")
    return Collection(array.path.stem, [str(row) for row in range(array.shape[0])])
