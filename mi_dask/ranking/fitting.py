"""Fitting a ranker for every attribute, and deciding test pairs in batches."""

from functools import partial

import numpy as np
from upath import UPath

from mi_dask.imitation.learning import Learned
from mi_dask.imitation.provider import Columns, Described, write_derived
from mi_dask.metric.embedding import Embedding, fit_projection
from mi_dask.numeric import Array, spans_of
from mi_dask.ranking.comparisons import ByAttribute
from mi_dask.ranking.methods.pairs import Judgements
from mi_dask.ranking.methods.ranker import Ranker, fit_ranker
from mi_dask.ranking.model_format import POINTS, RankingModel, ranker_folder
from mi_dask.runtime.identity import digest_of, fingerprint, random_stream
from mi_dask.runtime.pipeline import RUN, Estimate, Step
from mi_dask.runtime.run import Facts, Run, Stage
from mi_dask.settings.ranking import RankSettings
from mi_dask.store.models import save_names
from mi_dask.store.records import load_record, save_record
from mi_dask.store.rows import Rows, load, save

_MOST_FOR_PCA = 4000
_PAIRS_PER_TASK = 1000
_USUAL_WIDTH = 128  # of the space that imitates a source, for estimates


def projection_step(columns: Step[Columns], rows: Step[Array], components: int) -> Step[Learned]:
    """Return the step that fits PCA to the training `rows`."""
    count, width = columns.shape
    stage = Estimate("pca", memory=24 * min(count, _MOST_FOR_PCA) * width)
    return Step(_project, RUN, columns, rows, components, stages=[stage])


def _project(run: Run, columns: Columns, rows: Array, components: int) -> Learned:
    def build(folder: UPath) -> Facts:
        some = random_stream(run.seed, "pca").permutation(rows)[:_MOST_FOR_PCA]
        run.tasks.call("fitting PCA", partial(_fit_pca, columns, some, components, folder))
        return {}

    stage = run.stage("pca", [columns.identity, digest_of(rows), components, run.seed], build)
    return Learned(stage.identity, load_record(stage.folder, Embedding), {})


def rankers_step(
    images: Step[Described],
    space: Step[Learned],
    train: Step[ByAttribute],
    settings: RankSettings,
    *,
    keep: bool,
) -> Step[Stage]:
    """Return the step that stores a whole model: with `keep` the run's, or else one split's."""
    fit = partial(
        fit_ranker,
        cost=settings.cost,
        analogies=settings.analogies,
        tie_weight=settings.tie_weight,
        itml="local-itml" in settings.method,
        seed=settings.seed,
    )
    count, width = images.shape
    kept = _USUAL_WIDTH if settings.source else min(settings.components, count, width)
    stage = Estimate("rankers", 4 * kept * (count + width), 0, 24 * count * kept)
    return Step(_fit_rankers, RUN, images, space, train, fit, keep, stages=[stage])


def _fit_rankers(
    run: Run,
    images: Described,
    space: Learned,
    train: ByAttribute,
    fit: "partial[Ranker]",
    keep: bool,
) -> Stage:
    def build(folder: UPath) -> Facts:
        points = write_derived(
            run, "embedding images", images.columns, space.embedding, folder / POINTS
        )
        work = [
            (ranker_folder(folder, n), judgements) for n, judgements in enumerate(train.values())
        ]
        run.tasks.map("fitting rankers", partial(_fit, points, fit), work)
        save_record(folder, RankingModel(images.recipes, space.embedding, tuple(train)))
        save_names(folder, images.collection.names, images.collection.paths)
        return {"attributes": list(train)}

    names = fingerprint([images.collection.names, images.collection.paths])
    inputs = [images.columns.identity, space.identity, names, _identity(train), fit.keywords]
    return run.stage("rankers", inputs, build, in_model=keep)


def decide(run: Run, model: Stage, method: str, test: ByAttribute) -> dict[str, Array]:
    """Return each attribute's margins on its ordered test pairs. Positive is right."""
    sizes = [len(judgements.ordered) for judgements in test.values()]

    def build(folder: UPath) -> Facts:
        work = [
            (model.facts["attributes"].index(attribute), judgements.ordered[span])
            for attribute, judgements in test.items()
            for span in spans_of(len(judgements.ordered), _PAIRS_PER_TASK)
        ]
        margins = run.tasks.map(f"scoring {method}", partial(_margins, model.folder, method), work)
        save(folder / "margins", np.concatenate(margins))
        return {}

    stage = run.stage(f"score-{method}", [model.identity, _identity(test)], build)
    return dict(
        zip(test, np.split(load(stage.folder / "margins"), np.cumsum(sizes)[:-1]), strict=True)
    )


def _identity(pairs: ByAttribute) -> object:
    return [[name, digest_of(j.ordered), digest_of(j.similar)] for name, j in pairs.items()]


def _fit_pca(columns: Columns, rows: Array, components: int, folder: UPath) -> None:
    save_record(folder, fit_projection(columns.at(rows), components))


def _fit(points: Rows, fit: "partial[Ranker]", work: tuple[UPath, Judgements]) -> None:
    folder, judgements = work
    save_record(folder, fit(points.at, judgements))


def _margins(model: UPath, method: str, work: tuple[int, Array]) -> Array:
    number, pairs = work
    points, ranker = Rows.open(model / POINTS), load_record(ranker_folder(model, number), Ranker)
    lefts, rights = points.at(pairs.T)
    return ranker.margins(points.at, method, lefts, rights)
