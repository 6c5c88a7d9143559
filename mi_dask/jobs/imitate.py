from collections.abc import Sequence

import numpy as np

from mi_dask.errors import InputError
from mi_dask.io.collection import Collection
from mi_dask.io.feature_specs import Feature, parse_features
from mi_dask.io.listing import list_images
from mi_dask.io.storage import locate
from mi_dask.jobs import projections
from mi_dask.jobs.collection_losses import findable, imitation_facts, lost_images, lost_imitation
from mi_dask.jobs.finish import finish
from mi_dask.jobs.losses import AtRisk
from mi_dask.jobs.two_views import inputs_of, require_rows, sample_of, stable_sample
from mi_dask.report.collections import imitation_section
from mi_dask.report.record import Report, result
from mi_dask.runtime.folder import run_folder
from mi_dask.runtime.job import Command, Job
from mi_dask.runtime.run import Run
from mi_dask.settings.collections import ImitateSettings
from mi_dask.stages.collection_index import index_collection
from mi_dask.stages.features import Supply
from mi_dask.stages.imitation import learn_embedding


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
        if old := AtRisk.of(folder, settings):
            old.refuse([*lost_imitation(old, settings, asked), *lost_images(old, images)])

    refuse_losses(findable(collection, target) if settings.images else collection)

    def execute(run: Run) -> Report:
        supply = Supply(run, collection, target + source)
        drawn = stable_sample(
            collection, supply.offered(source + target), settings.sample, run.seed
        )
        rows, sampled = supply.prepare(
            (target, np.arange(len(collection))), (source + target, drawn)
        )
        require_rows(sampled, 2, collection)
        refuse_losses(readable := collection.only(rows))

        sample = sample_of(supply, source, target, sampled, settings)
        learned = learn_embedding(
            run, sample, settings, None if settings.method == "auto" else settings.method
        )
        recipes = [supply.recipe(feature) for feature in target]
        everything = (
            sample.target if len(rows) == len(sampled) else supply.columns("target", target, rows)
        )
        index = index_collection(run, readable, everything, recipes, learned)
        facts = asked | {"sample": len(sampled)}
        run.publish_model("imitate", {"folder": index.identity, "learned": facts})

        kept = learned.details["metric"]["kept"]
        costs = {"target": supply.cost(target), "source": supply.cost(source)}
        results = [
            *(result(collection.name, method, "kept", share) for method, share in kept.items()),
            *(
                result(collection.name, side, "seconds", cost)
                for side, cost in costs.items()
                if cost
            ),
        ]
        counts = {"sample": len(sampled), "extracted": supply.extracted}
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
