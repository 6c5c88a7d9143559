"""The command `features`."""

from dataclasses import replace

import numpy as np
from upath import UPath

from mi_dask.errors import InputError
from mi_dask.imitation.file_versions import file_versions_of, stored_file_versions
from mi_dask.imitation.overwrite import findable, lost_features, lost_images
from mi_dask.imitation.provider import Described, FeatureProvider
from mi_dask.imitation.two_views import FeatureSteps, require_rows
from mi_dask.inputs.collection import Collection
from mi_dask.inputs.feature_specs import (
    FEATURES_GROUP,
    FILE_VERSIONS,
    FileVersion,
    array_name,
    parse_features,
)
from mi_dask.inputs.landmarks import with_landmarks
from mi_dask.inputs.listing import list_together
from mi_dask.numeric import Array
from mi_dask.report.finish import finish
from mi_dask.report.record import Report, result
from mi_dask.retrieval.features_group import publish_features
from mi_dask.runtime.folder import run_folder
from mi_dask.runtime.identity import fingerprint
from mi_dask.runtime.job import Command, Job
from mi_dask.runtime.overwrite import ExistingModel
from mi_dask.runtime.pipeline import RUN, Estimate, Step, given, rows_estimate
from mi_dask.runtime.run import Facts, Run, Stage
from mi_dask.settings.collections import FeaturesSettings
from mi_dask.store.models import save_names
from mi_dask.store.records import save_record
from mi_dask.store.storage import locate, write_json


@Command
def extract_features(settings: FeaturesSettings) -> Job[Report]:
    """Extract features of images, and write them to `features.zarr` in the run's folder."""
    features = parse_features(settings.features, settings.data_range)
    if stored := [feature.array for feature in features if feature.array]:
        raise InputError(f"{stored[0]} is already extracted. Give --features names or models.")
    collection = Collection.of(list_together(settings.images))
    collection, features = with_landmarks(collection, features, settings.landmarks)
    folder = run_folder(settings, locate(settings.images[0]).name)

    def refuse_losses(images: Collection) -> None:
        if old := ExistingModel.of(folder, settings):
            old.refuse([*lost_features(old, features), *lost_images(old, images)])

    refuse_losses(findable(collection, features))

    count = len(collection)
    # Before extraction, so that an image which changes meanwhile is not vouched for.
    versions = Step(_file_versions, RUN, given(collection))
    steps = FeatureSteps(collection, features, [])
    found = Step(_extract, steps.provider, stages=steps.cache_estimate(count, 0))
    rows = found.get(0, (count,))
    checked = Step(refuse_losses, found.get(1))
    # Other jobs read these, since features.zarr may be replaced while they run.
    columns = steps.columns("rows", features, rows, keep=True)
    images, labels = steps.described(found.get(1), columns), [f.label for f in features]
    stages = [Estimate("recipes")]
    recipes = Step(_store_recipes, RUN, images, labels, rows, versions, stages=stages)
    stages = [replace(rows_estimate(FEATURES_GROUP, *columns.shape), is_output=True)]
    arguments = settings, steps.provider, images, recipes
    report = Step(_report, RUN, *arguments, stages=stages, after=[checked])
    return Job(folder, steps.inputs(), report)


def _file_versions(run: Run, collection: Collection) -> list[FileVersion]:
    known = stored_file_versions(run)
    return file_versions_of(run, [(file, known.get(str(file))) for file in collection.files or ()])


def _extract(provider: FeatureProvider) -> tuple[Array, Collection]:
    (rows,) = provider.prepare((provider.target, np.arange(len(provider.collection))))
    require_rows(rows, 1, provider.collection)
    return rows, provider.collection.subset(rows)


def _store_recipes(
    run: Run, described: Described, labels: list[str], rows: Array, versions: list[FileVersion]
) -> Stage:
    images, versions = described.collection, [versions[row] for row in rows]

    def build(model: UPath) -> Facts:
        save_names(model, images.names, images.paths)
        write_json(model / FILE_VERSIONS, versions)
        for label, recipe in zip(labels, described.recipes, strict=True):
            save_record(model / array_name(label), recipe)
        return {}

    content = fingerprint([labels, images.names, images.paths, versions])
    return run.stage("recipes", [described.columns.identity, content], build, in_model=True)


def _report(
    run: Run,
    settings: FeaturesSettings,
    provider: FeatureProvider,
    described: Described,
    recipes: Stage,
) -> Report:
    images, columns = described.collection, described.columns
    labels = [feature.label for feature in provider.target]
    publish_features(run, labels, columns, images.names, recipes.identity)
    content = {"folder": recipes.identity, "rows": columns.identity, "features": labels}
    run.publish_model("features", content)
    results = [
        result(images.name, feature.label, metric, value or 0)
        for feature in provider.target
        for metric, value in (
            ("width", provider.width(feature)),
            ("seconds", provider.cost([feature])),
        )
    ]
    return finish(run, settings, results, {"images": len(images), "extracted": provider.extracted})
