import numpy as np
from upath import UPath

from mi_dask import projections
from mi_dask.errors import InputError
from mi_dask.imitation.file_versions import file_versions_of, stored_file_versions
from mi_dask.imitation.overwrite import findable, lost_features, lost_images
from mi_dask.imitation.provider import FeatureProvider
from mi_dask.imitation.two_views import inputs_of, require_rows
from mi_dask.inputs.collection import Collection
from mi_dask.inputs.feature_specs import FILE_VERSIONS, array_name, parse_features
from mi_dask.inputs.landmarks import with_landmarks
from mi_dask.inputs.listing import list_together
from mi_dask.report.finish import finish
from mi_dask.report.record import Report, result
from mi_dask.retrieval.export import publish_features
from mi_dask.runtime.folder import run_folder
from mi_dask.runtime.identity import fingerprint
from mi_dask.runtime.job import Command, Job
from mi_dask.runtime.overwrite import ExistingModel
from mi_dask.runtime.run import Facts, Run
from mi_dask.settings.collections import FeaturesSettings
from mi_dask.store.models import save_names
from mi_dask.store.records import save_record
from mi_dask.store.storage import locate, write_json


@Command
def extract_features(settings: FeaturesSettings) -> Job[Report]:
    """Run `mi-dask features`."""
    features = parse_features(settings.features, settings.data_range)
    if stored := [feature.array for feature in features if feature.array]:
        raise InputError(f"{stored[0]} is already extracted. Give --features names or models.")
    collection = Collection.of(list_together(settings.images))
    collection, features = with_landmarks(collection, features, settings.landmarks)
    labels = [feature.label for feature in features]
    folder = run_folder(settings, locate(settings.images[0]).name)
    inputs = inputs_of(collection, features)

    def refuse_losses(images: Collection) -> None:
        if old := ExistingModel.of(folder, settings):
            old.refuse([*lost_features(old, features), *lost_images(old, images)])

    refuse_losses(findable(collection, features))

    def execute(run: Run) -> Report:
        known = stored_file_versions(run)
        before = file_versions_of(
            run, [(file, known.get(str(file))) for file in collection.files or ()]
        )
        provider = FeatureProvider(run, collection, features)
        (rows,) = provider.prepare((features, np.arange(len(collection))))
        require_rows(rows, 1, collection)
        refuse_losses(readable := collection.only(rows))
        # Other jobs read these, since features.zarr may be replaced while they run.
        columns = provider.columns("rows", features, rows, keep=True)
        file_versions = [before[row] for row in rows]

        def describe(model: UPath) -> Facts:
            save_names(model, readable.names, readable.paths)
            write_json(model / FILE_VERSIONS, file_versions)
            for feature in features:
                save_record(model / array_name(feature.label), provider.recipe(feature))
            return {}

        parts = [
            columns.identity,
            labels,
            fingerprint([readable.names, readable.paths, file_versions]),
        ]
        stage = run.stage("recipes", parts, describe, in_model=True)
        publish_features(run, labels, columns, readable.names, stage.identity)
        content = {"folder": stage.identity, "rows": columns.identity, "features": labels}
        run.publish_model("features", content)

        results = [
            result(collection.name, feature.label, metric, value or 0)
            for feature in features
            for metric, value in (
                ("width", provider.width(feature)),
                ("seconds", provider.cost([feature])),
            )
        ]
        return finish(
            run, settings, results, {"images": len(rows), "extracted": provider.extracted}
        )

    return Job(folder, inputs, execute, projections.of_features(len(collection), features))
