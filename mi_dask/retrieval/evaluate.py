"""The command `evaluate`."""

import numpy as np

from mi_dask.imitation.learning import options_of
from mi_dask.imitation.provider import FeatureProvider
from mi_dask.imitation.two_views import FeatureSteps
from mi_dask.inputs.feature_specs import parse_features
from mi_dask.inputs.labels import INSTANCE_SETS, Labelled, label_by_layout, label_by_table
from mi_dask.inputs.listing import list_images
from mi_dask.numeric import Array
from mi_dask.report.finish import finish
from mi_dask.report.record import Report, mean_and_each
from mi_dask.retrieval.evaluation import Evaluation, evaluate_methods
from mi_dask.retrieval.report import evaluation_section
from mi_dask.runtime.folder import run_folder
from mi_dask.runtime.job import Command, Job
from mi_dask.runtime.pipeline import RUN, Estimate, Step, given
from mi_dask.runtime.run import Facts, Run
from mi_dask.settings.collections import EvaluateSettings


@Command
def evaluate(settings: EvaluateSettings) -> Job[Report]:
    """Score metrics against labels that none of them sees, as the paper does."""
    target = parse_features(settings.target, settings.data_range)
    if not settings.source:
        settings = settings.model_copy(update={"method": ("target",)})
    is_alone = settings.method == ("target",)
    source = target if is_alone else parse_features(settings.source, settings.data_range)
    labelled = _labelled(settings)
    collection, labelled_rows = labelled.collection, np.flatnonzero(labelled.labels >= 0)
    protocol = settings.protocol or ("instances" if settings.dataset in INSTANCE_SETS else "halves")
    evaluation = Evaluation(settings.method, protocol, settings.repeats, options_of(settings))
    evaluation.splits(labelled.labels[labelled_rows])  # refuses before the long work

    steps, count = FeatureSteps(collection, target, source), len(labelled_rows)
    stages = steps.cache_estimate(count, count)
    found = Step(_extract, RUN, steps.provider, given(labelled.labels), stages=stages)
    sample = steps.sample(found.get(0, (count,)), settings)
    stages = [Estimate("scores", memory=3 * count**2 + 16 * count * sum(sample.shape[1:]))]
    scores = Step(evaluate_methods, RUN, sample, found.get(1), evaluation, stages=stages)
    report = Step(_report, RUN, settings, collection.name, protocol, found.get(1), scores)
    return Job(run_folder(settings, collection.name, protocol), steps.inputs(), report)


def _extract(run: Run, provider: FeatureProvider, labels: Array) -> tuple[Array, Array]:
    """Return the rows that have a label and all the features, and their labels."""
    if unlabelled := np.count_nonzero(labels < 0):
        run.note(f"left out {unlabelled:,} images that have no label.")
    (rows,) = provider.prepare((provider.target + provider.source, np.flatnonzero(labels >= 0)))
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
