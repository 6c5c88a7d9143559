import numpy as np

from mi_dask import projections
from mi_dask.errors import InputError
from mi_dask.imitation.learning import options_of
from mi_dask.imitation.provider import FeatureProvider
from mi_dask.imitation.two_views import inputs_of, sample_of
from mi_dask.inputs.feature_specs import parse_features
from mi_dask.inputs.labels import INSTANCE_SETS, Labelled, label_by_layout, label_by_table
from mi_dask.inputs.listing import list_images
from mi_dask.numeric import Array
from mi_dask.report.finish import finish
from mi_dask.report.record import Report, mean_and_each
from mi_dask.retrieval.evaluation import evaluate_methods
from mi_dask.retrieval.methods.scores import split
from mi_dask.retrieval.report import evaluation_section
from mi_dask.runtime.folder import run_folder
from mi_dask.runtime.identity import random_stream
from mi_dask.runtime.job import Command, Job
from mi_dask.runtime.run import Run
from mi_dask.settings.collections import EvaluateSettings

MOST_IMAGES = 30_000  # a task holds all distances between half of them


@Command
def evaluate(settings: EvaluateSettings) -> Job[Report]:
    """Run `mi-dask evaluate`."""
    target = parse_features(settings.target, settings.data_range)
    source = (
        target
        if settings.method == ("target",)
        else parse_features(settings.source, settings.data_range)
    )
    labelled = _labelled(settings)
    collection, labelled_rows = labelled.collection, np.flatnonzero(labelled.labels >= 0)
    protocol = settings.protocol or ("instances" if settings.dataset in INSTANCE_SETS else "halves")
    _splits(labelled.labels[labelled_rows], protocol, settings)  # refuses before the long work
    folder = run_folder(settings, collection.name, protocol)
    inputs = inputs_of(collection, target + source)

    def execute(run: Run) -> Report:
        if unlabelled := len(collection) - len(labelled_rows):
            run.note(f"left out {unlabelled:,} images that have no label.")
        provider = FeatureProvider(run, collection, target + source)
        (rows,) = provider.prepare((target + source, labelled_rows))
        labels = labelled.labels[rows]
        splits = _splits(labels, protocol, settings)
        sample = sample_of(provider, source, target, rows, settings)
        found = evaluate_methods(
            run, sample, labels, splits, settings.method, protocol, options_of(settings)
        )

        results = []
        for method in settings.method:
            scores = {number: one[method]["scores"] for number, one in enumerate(found, start=1)}
            results += mean_and_each(collection.name, method, "split", scores)
        details = {
            "protocol": protocol,
            "images": len(rows),
            "labels": len(np.unique(labels)),
            "choices": {
                m: [one[m]["choice"] for one in found]
                for m in settings.method
                if m.startswith("mi")
            },
        }
        return finish(run, settings, results, details, [evaluation_section(results, details)])

    return Job(folder, inputs, execute, projections.of_evaluate(len(labelled_rows), target, source))


def _labelled(settings: EvaluateSettings) -> Labelled:
    images = list_images(settings.images) if settings.images else None
    if images and settings.labels in (None, "folders"):
        return label_by_layout(images, settings.dataset or "folders")
    return label_by_table(images, settings.labels or "")


def _splits(labels: Array, protocol: str, settings: EvaluateSettings) -> list[tuple[Array, Array]]:
    if len(labels) > MOST_IMAGES:
        raise InputError(f"evaluate takes {MOST_IMAGES:,} images at most, not {len(labels):,}.")
    streams = (random_stream(settings.seed, "split", n) for n in range(settings.repeats))
    splits = [split(labels, protocol, rng) for rng in streams]
    for known, test in splits:
        sizes = np.unique(labels[test], return_counts=True)[1]
        if len(known) < 2 or len(sizes) < 2 or sizes.max() < 2:
            raise InputError(
                f"{len(labels)} images with {len(np.unique(labels))} labels are too few for the "
                f"protocol {protocol}: the scored half needs two labels, and two images of one."
            )
    return splits
