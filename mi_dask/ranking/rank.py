"""The command `rank`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mi_dask.imitation.learning import Learned, Purpose, embedding_step
from mi_dask.imitation.overwrite import imitation_facts, lost_imitation
from mi_dask.imitation.provider import FeatureProvider
from mi_dask.imitation.report import imitation_section
from mi_dask.imitation.two_views import FeatureSteps, stable_sample
from mi_dask.inputs.landmarks import with_landmarks
from mi_dask.inputs.listing import list_together
from mi_dask.numeric import Array
from mi_dask.ranking.comparisons import ByAttribute, Comparisons, Split, rows_of
from mi_dask.ranking.fitting import decide, projection_step, rankers_step
from mi_dask.ranking.model import RankModel
from mi_dask.ranking.overwrite import lost_judgements
from mi_dask.ranking.pictures import model_sections
from mi_dask.ranking.report import Outcome, accuracy_results, accuracy_section
from mi_dask.ranking.splits import all_rows, read_comparisons, restricted, scorable_splits
from mi_dask.report.finish import finish
from mi_dask.report.record import Report
from mi_dask.runtime.folder import run_folder
from mi_dask.runtime.job import Command, Job
from mi_dask.runtime.overwrite import ExistingModel
from mi_dask.runtime.pipeline import RUN, SKIPPED, Estimate, Step, given
from mi_dask.runtime.run import Facts, Run, Stage
from mi_dask.settings.ranking import RankSettings


class _Extracted(NamedTuple):
    """These are the images with features. The arrays hold their rows in the whole collection."""

    comparisons: Comparisons  # of those images alone
    rows: Array
    taught: Array  # those that have the source too
    unlabelled: Array


@Command
def rank(settings: RankSettings) -> Job[Report]:
    """Learn to rank images by attributes from compared pairs, and score the rankers."""
    pairs, features, source = read_comparisons(settings)
    extra = list_together(settings.unlabelled).files if settings.unlabelled else ()
    collection, unlabelled = pairs.collection.joined(extra)
    collection, features = with_landmarks(collection, features, settings.landmarks)
    steps = FeatureSteps(collection, features, source)
    folder, inputs = run_folder(settings, collection.name), steps.inputs()
    facts = imitation_facts(settings, features, source, min(len(extra), settings.sample))

    def refuse_losses(comparisons: Comparisons) -> None:
        if old := ExistingModel.of(folder, settings):
            judgements = lost_judgements(old, comparisons, settings.method)
            old.refuse([*judgements, *lost_imitation(old, settings, facts)])

    refuse_losses(pairs)

    compared = len(all_rows(pairs))
    count = compared + facts["sample"]
    arguments = steps.provider, given(pairs), given(unlabelled), settings.sample
    found = Step(_extract, RUN, *arguments, stages=steps.cache_estimate(count, count))
    comparisons = found.get("comparisons")
    checked = Step(refuse_losses, comparisons)
    columns = steps.columns("rows", features, found.get("rows", (compared,)))
    images = steps.described(comparisons.get("collection"), columns)

    def model_step(train: Step[ByAttribute], *, keep: bool) -> tuple[Step[Stage], Step[Learned]]:
        """Return the steps that fit a space, and rankers in it, on some training pairs."""
        if source:
            # A fixed C suits rows of unit length.
            scaling = {"scaling": "weighted"} if settings.scaling == "auto" else {}
            sample = steps.sample(Step(_rows_to_imitate, found, train, shape=(count,)), settings)
            purpose = Purpose(settings.imitation)
            space = embedding_step(sample, settings.model_copy(update=scaling), purpose)
        else:
            space = projection_step(columns, Step(rows_of, train), settings.components)
        return rankers_step(images, space, train, settings, keep=keep), space

    model, space = model_step(comparisons.get("train"), keep=True)
    published = Step(_publish, RUN, model, settings.method, facts, after=[checked])
    splits, outcomes = Step(scorable_splits, RUN, comparisons), []
    for number, split in enumerate(pairs.splits or [None]):
        own = Step(_split_at, splits, number)
        is_same = split is not None and _learns_the_same(split, pairs.train)
        scored = model if is_same else model_step(own.get("train"), keep=False)[0]
        for method in settings.method:
            stages = [Estimate(f"score-{method}")]
            outcomes.append(Step(_score, RUN, scored, method, own, number + 1, stages=stages))
    report = Step(_report, RUN, settings, found, space, splits, outcomes, after=[published])
    return Job(folder, inputs, report)


def _extract(
    run: Run, provider: FeatureProvider, pairs: Comparisons, unlabelled: Array, sample: int
) -> _Extracted:
    features, source = provider.target, provider.source
    compared, training, collection = all_rows(pairs), rows_of(pairs.train), provider.collection
    unlabelled = stable_sample(collection, np.setdiff1d(unlabelled, compared), sample, run.seed)
    # Features that came as arrays cannot be computed later, so the model keeps every row.
    are_arrays = all(feature.array and not feature.recipe for feature in features)
    kept = np.union1d(provider.offered(features), compared) if are_arrays else compared
    taught = np.union1d(training, unlabelled) if source else training
    rows, taught = provider.prepare((features, kept), (features + source, taught))
    comparisons = restricted(replace(pairs, collection=collection), rows)
    return _Extracted(comparisons, rows, taught, unlabelled)


def _rows_to_imitate(found: _Extracted, train: ByAttribute) -> Array:
    return np.intersect1d(np.union1d(found.rows[rows_of(train)], found.unlabelled), found.taught)


def _publish(run: Run, model: Stage, methods: Sequence[str], facts: Facts) -> None:
    run.publish_model("rank", {"folder": model.identity, "methods": methods, "learned": facts})


def _split_at(splits: list[Split | None], number: int) -> Split:
    return splits[number] or SKIPPED


def _score(run: Run, model: Stage, method: str, split: Split, number: int) -> list[Outcome]:
    margins = decide(run, model, method, split.test).items()
    return [Outcome(method, name, number, split.test[name].ordered, own) for name, own in margins]


def _report(
    run: Run,
    settings: RankSettings,
    found: _Extracted,
    space: Learned,
    splits: list[Split | None],
    outcomes: list[list[Outcome]],
) -> Report:
    comparisons, scored = found.comparisons, list(filter(None, splits))
    every = [outcome for some in outcomes if some is not SKIPPED for outcome in some]
    results = accuracy_results(comparisons.collection.name, every, run.seed)
    counts = {"images": len(found.rows), "held_out": not comparisons.splits, "splits": len(scored)}
    details = space.details | counts
    unseen = scored[0].test if scored and _learns_the_same(scored[0], comparisons.train) else None
    sections = [
        accuracy_section(results, details),
        *model_sections(RankModel(str(run.folder)), unseen, imitates=bool(settings.source)),
        *([imitation_section(details)] if settings.source else []),
    ]
    return finish(run, settings, results, details, sections)


def _learns_the_same(split: Split, train: ByAttribute) -> bool:
    return split.train.keys() == train.keys() and all(
        len(pairs.ordered) == len(train[name].ordered)
        and len(pairs.similar) == len(train[name].similar)
        for name, pairs in split.train.items()
    )
