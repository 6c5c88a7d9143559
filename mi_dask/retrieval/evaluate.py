"""The command `evaluate`."""

from functools import partial

import numpy as np

from mi_dask.errors import InputError
from mi_dask.imitation.learning import options_of
from mi_dask.imitation.provider import (
    FeatureProvider,
    extraction_estimate,
    provider_step,
)
from mi_dask.imitation.two_views import inputs_of, sample_step
from mi_dask.inputs.feature_specs import Feature, parse_features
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
from mi_dask.runtime.pipeline import RUN, Estimate, Step, given
from mi_dask.runtime.run import Facts, Run
from mi_dask.settings.collections import EvaluateSettings

MOST_IMAGES = 30_000  # a task holds all distances between half of them


@Command
def evaluate(settings: EvaluateSettings) -> Job[Report]:
    """Score metrics against labels that none of them sees, as the paper does."""
    target = parse_features(settings.target, settings.data_range)
    source = (
        target
        if settings.method == ("target",)
        else parse_features(settings.source, settings.data_range)
    )
    labelled = _labelled(settings)
    collection, labelled_rows = labelled.collection, np.flatnonzero(labelled.labels >= 0)
    protocol = settings.protocol or ("instances" if settings.dataset in INSTANCE_SETS else "halves")
    draw = partial(_splits, protocol, settings.seed, settings.repeats)
    draw(labelled.labels[labelled_rows])  # refuses before the long work

    provider, count = provider_step(collection, target + source), len(labelled_rows)
    stages = extraction_estimate((target, count), (source, count))
    found = Step(_extract, RUN, provider, target + source, given(labelled.labels), stages=stages)
    sample = sample_step(provider, source, target, found.get(0, (count,)), settings)
    memory = 3 * count**2 + 16 * count * sum(sample.shape[1:])
    arguments = sample, found.get(1), draw, settings.method, protocol, options_of(settings)
    scores = Step(evaluate_methods, RUN, *arguments, stages=[Estimate("scores", memory=memory)])
    report = Step(_report, RUN, settings, collection.name, protocol, found.get(1), scores)
    folder = run_folder(settings, collection.name, protocol)
    return Job(folder, inputs_of(collection, target + source), report)


def _extract(
    run: Run, provider: FeatureProvider, features: list[Feature], labels: Array
) -> tuple[Array, Array]:
    """Return the rows that have a label and all the features, and their labels."""
    if unlabelled := np.count_nonzero(labels < 0):
        run.note(f"left out {unlabelled:,} images that have no label.")
    (rows,) = provider.prepare((features, np.flatnonzero(labels >= 0)))
    return rows, labels[rows]


def _report(
    run: Run,
    settings: EvaluateSettings,
    name: str,
    protocol: str,
    labels: Array,
    found: list[Facts],
) -> Report:
    results = []
    for method in settings.method:
        scores = {number: one[method]["scores"] for number, one in enumerate(found, start=1)}
        results += mean_and_each(name, method, "split", scores)
    choices = {
        m: [one[m]["choice"] for one in found] for m in settings.method if found[0][m]["choice"]
    }
    counts = {"images": len(labels), "labels": len(np.unique(labels))}
    details = {"protocol": protocol, **counts, "choices": choices}
    return finish(run, settings, results, details, [evaluation_section(results, details)])


def _labelled(settings: EvaluateSettings) -> Labelled:
    images = list_images(settings.images) if settings.images else None
    if images and settings.labels in (None, "folders"):
        return label_by_layout(images, settings.dataset or "folders")
    return label_by_table(images, settings.labels or "")


def _splits(protocol: str, seed: int, repeats: int, labels: Array) -> list[tuple[Array, Array]]:
    if len(labels) > MOST_IMAGES:
        raise InputError(f"evaluate takes {MOST_IMAGES:,} images at most, not {len(labels):,}.")
    streams = (random_stream(seed, "split", n) for n in range(repeats))
    splits = [split(labels, protocol, rng) for rng in streams]
    for known, test in splits:
        sizes = np.unique(labels[test], return_counts=True)[1]
        if len(known) < 2 or len(sizes) < 2 or sizes.max() < 2:
            raise InputError(
                f"{len(labels)} images with {len(np.unique(labels))} labels are too few for the "
                f"protocol {protocol}: the scored half needs two labels, and two images of one."
            )
    return splits
