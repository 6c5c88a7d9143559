from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mi_dask import projections
from mi_dask.imitation.learning import learn_embedding
from mi_dask.imitation.overwrite import imitation_facts, lost_imitation
from mi_dask.imitation.provider import FeatureProvider
from mi_dask.imitation.report import imitation_section
from mi_dask.imitation.two_views import inputs_of, sample_of, stable_sample
from mi_dask.inputs.feature_specs import Feature
from mi_dask.inputs.landmarks import with_landmarks
from mi_dask.inputs.listing import list_together
from mi_dask.numeric import Array
from mi_dask.ranking.comparisons import ByAttribute, Comparisons, Split
from mi_dask.ranking.fitting import Described, Space, decide, fit_rankers, project
from mi_dask.ranking.model import RankModel
from mi_dask.ranking.overwrite import lost_judgements
from mi_dask.ranking.pictures import model_sections
from mi_dask.ranking.report import Outcome, accuracy_results, accuracy_section
from mi_dask.ranking.splits import all_rows, read_comparisons, restricted, rows_of, scorable_splits
from mi_dask.report.finish import finish
from mi_dask.report.record import Report
from mi_dask.runtime.folder import run_folder
from mi_dask.runtime.job import Command, Job
from mi_dask.runtime.overwrite import ExistingModel
from mi_dask.runtime.run import Facts, Run
from mi_dask.settings.ranking import RankSettings


@Command
def rank(settings: RankSettings) -> Job[Report]:
    """Run `mi-dask rank`."""
    given, features, source = read_comparisons(settings)
    extra = list_together(settings.unlabelled).files if settings.unlabelled else ()
    collection, given_unlabelled = given.collection.joined(extra)
    collection, features = with_landmarks(collection, features, settings.landmarks)
    folder = run_folder(settings, collection.name)
    inputs = inputs_of(collection, features + source)
    facts = imitation_facts(settings, features, source, min(len(extra), settings.sample))

    def refuse_losses(pairs: Comparisons) -> None:
        if old := ExistingModel.of(folder, settings):
            judgements = lost_judgements(old, pairs, settings.method)
            old.refuse([*judgements, *lost_imitation(old, settings, facts)])

    refuse_losses(given)

    def execute(run: Run) -> Report:
        provider = FeatureProvider(run, collection, features + source)
        compared, training = all_rows(given), rows_of(given.train)
        unlabelled = stable_sample(
            collection, np.setdiff1d(given_unlabelled, compared), settings.sample, run.seed
        )
        # Features that came as arrays cannot be computed later, so the model keeps every row.
        kept = (
            provider.offered(features)
            if all(f.array and not f.recipe for f in features)
            else compared
        )
        taught = np.union1d(training, unlabelled) if source else training
        rows, taught = provider.prepare(
            (features, np.union1d(kept, compared)), (features + source, taught)
        )

        comparisons = restricted(replace(given, collection=collection), rows)
        refuse_losses(comparisons)
        recipes = [provider.recipe(feature) for feature in features]
        images = Described(
            comparisons.collection, provider.columns("rows", features, rows), recipes
        )
        spaces = _Spaces(
            run, settings, provider, features, source, images, rows, taught, unlabelled
        )
        space, details = spaces.fit(comparisons.train)
        model = fit_rankers(run, images, space, comparisons.train, settings, keep=True)
        content = {"folder": model.identity, "methods": settings.method, "learned": facts}
        run.publish_model("rank", content)

        splits, outcomes = scorable_splits(run, comparisons), []
        for number, split in enumerate(splits, start=1):
            scored = model
            if not _learns_the_same(split, comparisons.train):
                scored = fit_rankers(
                    run, images, spaces.fit(split.train)[0], split.train, settings, keep=False
                )
            for method in settings.method:
                for attribute, margins in decide(run, scored, method, split.test).items():
                    outcomes.append(
                        Outcome(method, attribute, number, split.test[attribute].ordered, margins)
                    )

        results = accuracy_results(collection.name, outcomes, run.seed)
        details |= {"images": len(rows), "held_out": not comparisons.splits, "splits": len(splits)}
        unseen = (
            splits[0].test if splits and _learns_the_same(splits[0], comparisons.train) else None
        )
        sections = [
            accuracy_section(results, details),
            *model_sections(RankModel(str(folder)), unseen, imitates=bool(source)),
            *([imitation_section(details)] if source else []),
        ]
        return finish(run, settings, results, details, sections)

    return Job(
        folder,
        inputs,
        execute,
        projections.of_rank(
            settings, len(all_rows(given)), len(given_unlabelled), features, source
        ),
    )


@dataclass(frozen=True)
class _Spaces:
    """Fits the space that rankers work in, on a split's training images and the unlabelled ones."""

    run: Run
    settings: RankSettings
    provider: FeatureProvider
    features: Sequence[Feature]
    source: Sequence[Feature]
    images: Described
    rows: Array  # each described image's row in the supply, like the two below
    taught: Array  # those that have the source too
    unlabelled: Array

    def fit(self, train: ByAttribute) -> tuple[Space, Facts]:
        settings = self.settings
        if not self.source:
            return project(self.run, self.images.columns, rows_of(train), settings.components), {}
        rows = np.intersect1d(np.union1d(self.rows[rows_of(train)], self.unlabelled), self.taught)
        if settings.scaling == "auto":  # a fixed C suits rows of unit length
            settings = settings.model_copy(update={"scaling": "weighted"})
        sample = sample_of(self.provider, self.source, self.features, rows, settings)
        learned = learn_embedding(self.run, sample, settings, settings.imitation)
        return Space(learned.stage.identity, learned.embedding), learned.details | {
            "sample": len(rows)
        }


def _learns_the_same(split: Split, train: ByAttribute) -> bool:
    return split.train.keys() == train.keys() and all(
        len(pairs.ordered) == len(train[name].ordered)
        and len(pairs.similar) == len(train[name].similar)
        for name, pairs in split.train.items()
    )
