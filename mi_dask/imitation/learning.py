"""Learning a collection's embedding: choose on a part of the sample, then fit to all of it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np
from upath import UPath

from mi_dask.features.catalogue import Recipe
from mi_dask.imitation.provider import Columns, derive_rows
from mi_dask.imitation.scatter import ALL, Scatters, Views, scatter_steps
from mi_dask.inputs.feature_specs import Feature
from mi_dask.metric import blend
from mi_dask.metric.choice import Choice
from mi_dask.metric.embedding import (
    Embedding,
    Scaler,
    fit_scalers,
    fit_unlearned,
    join_source,
    prepare,
)
from mi_dask.metric.selection import fit_kernel, linear_metric, select, select_scalers
from mi_dask.metric.solve import UNLEARNED
from mi_dask.metric.teacher import (
    FEWEST_VALIDATED,
    MOST_VALIDATED,
    Options,
    Teacher,
    compact,
    cross_validate,
    make_folds,
    neighbor_counts,
)
from mi_dask.numeric import Array
from mi_dask.runtime.identity import describe, random_stream
from mi_dask.runtime.pipeline import RUN, Estimate, Step, rows_estimate
from mi_dask.runtime.run import Facts, Run, Stage
from mi_dask.settings.collections import SourceSettings
from mi_dask.settings.common import MetricSettings
from mi_dask.store.records import load_record, save_record

_WIDEST_FOR_EIGENFUNCTIONS = 2048  # that solver needs the source's covariance matrix
_USUAL_WIDTH = 1000  # of the target once wide features are reduced, and of the kernel
_MOST_FOR_KERNEL = 20_000  # rows; it has at most a few thousand landmarks
_PLOTTED = 1000  # eigenvalues


@dataclass(frozen=True)
class Sample:
    """A sample holds the expensive and the cheap features of the same images."""

    source: Columns
    target: Columns
    roots: tuple[bool | None, ...]  # whether each target feature is a histogram, if that is known
    unit_source: bool

    @property
    def identity(self) -> object:
        return [self.source.identity, self.target.identity, self.roots, self.unit_source]

    def read(self, rows: Array) -> tuple[list[Array], Array]:
        """Read the target's features, and the source as it is searched."""
        return self.target.at(rows), compact(join_source(self.source.at(rows), self.unit_source))

    def some(self, most: int, seed: int) -> Array:
        return self.target.rows[0].sample_indices(most, random_stream(seed, "part of the sample"))


@dataclass(frozen=True)
class Purpose:
    """A purpose says what a metric must be fit for."""

    method: str | None  # None for whichever proves better
    for_text: bool = False  # whether its points must hold the source's own coordinates
    is_whole: bool = False  # whether the sample is the whole collection


@dataclass(frozen=True)
class Learned:
    identity: str  # of the stage that holds it
    embedding: Embedding
    details: Facts  # for the report
    text: Recipe | None = None  # a source that embeds words in the points' first coordinates


@dataclass(frozen=True)
class _Scalers:
    scalers: tuple[Scaler, ...]


def options_of(settings: MetricSettings) -> Options:
    names = ("neighbors", "scaling", "manifold", "solver", "graph", "seed", "recall")
    return Options(**{name: getattr(settings, name) for name in names})


def embedding_step(
    sample: Step[Sample], settings: SourceSettings, purpose: Step[Purpose] | Purpose
) -> Step[Learned]:
    """Return the steps that choose a metric's settings, add up its scatters, and fit it."""
    (rows, wide, width), options = sample.shape, options_of(settings)
    narrow = _USUAL_WIDTH if width > blend.WIDEST_WHOLE else width
    memory = 30 * min(rows, MOST_VALIDATED) * (wide + width)
    chosen = Step(
        _choose_stage, RUN, sample, options, purpose, stages=[Estimate("choice", 0, 0, memory)]
    )
    stages = [rows_estimate("source-rows", rows, wide), rows_estimate("target-rows", rows, narrow)]
    views = Step(
        _store_views, RUN, sample, chosen, settings.solver, stages=stages, shape=(rows, wide)
    )
    longest = rows, max(neighbor_counts(settings.neighbors, rows))
    neighbors = Step(_neighbors_chosen, chosen, shape=longest)
    scatters, graph = scatter_steps(views, narrow, [neighbors], settings)
    memory = 20 * min(rows, _MOST_FOR_KERNEL) * (wide + _USUAL_WIDTH)
    stages = [Estimate("embedding", 8 * narrow**2, 0, memory)]
    return Step(_fit_embedding, RUN, sample, chosen, scatters, graph, options, stages=stages)


def unlearned_step(
    columns: Step[Columns], target: Sequence[Feature], settings: SourceSettings
) -> Step[Learned]:
    """Return the step whose embedding compares the target as it is, given some of its rows."""
    roots = [feature.recipe and feature.recipe.is_histogram for feature in target]
    return Step(_unlearned, columns, roots, settings.distance == "unit")


def _unlearned(columns: Columns, roots: list[bool | None], unit_length: bool) -> Learned:
    embedding = fit_unlearned(columns[0 : len(columns)], roots, unit_length)
    return Learned(describe(embedding), embedding, {"sample": 0})


def _choose_stage(run: Run, sample: Sample, options: Options, purpose: Purpose) -> Stage:
    def build(folder: UPath) -> Facts:
        choose = partial(_choose, sample, options, purpose, folder)
        return run.tasks.call("choosing the metric", choose)

    chosen = run.stage("choice", [sample.identity, asdict(options), asdict(purpose)], build)
    if not chosen.facts["kept"]:
        run.note(
            f"{len(sample.target)} images are too few to judge a metric; use {FEWEST_VALIDATED}."
        )
    elif chosen.facts["choice"]["scaling"] == UNLEARNED:
        run.note("no learned metric proved better, so the cheap features are used as they are.")
    return chosen


def _neighbors_chosen(chosen: Stage) -> int:
    return int(chosen.facts["choice"]["neighbors"] or 0)


def _store_views(run: Run, sample: Sample, chosen: Stage, solver: str) -> Views:
    widest = _WIDEST_FOR_EIGENFUNCTIONS if solver == "eigenfunction" else None
    joined = partial(_source_rows, sample.unit_source, widest)
    dtype = np.result_type(*(rows.dtype for rows in sample.source.rows))
    source_id, source = derive_rows(run, "source-rows", sample.source, joined, joined.args, dtype)
    prepared = partial(prepare, load_record(chosen.folder, _Scalers).scalers)
    target_id, target = derive_rows(run, "target-rows", sample.target, prepared, chosen.identity)
    return Views(target_id + source_id, source_id, source, target)


def _fit_embedding(
    run: Run,
    sample: Sample,
    chosen: Stage,
    scatters: Scatters,
    graph: Facts | None,
    options: Options,
) -> Learned:
    choice, scalers = Choice(**chosen.facts["choice"]), load_record(chosen.folder, _Scalers).scalers

    def build(folder: UPath) -> Facts:
        fit = partial(
            _fit, sample, scalers, scatters, choice, chosen.facts["uncertainty"], options, folder
        )
        return {"eigenvalues": run.tasks.call("fitting the metric", fit)}

    stage = run.stage("embedding", [chosen.identity, scatters.stage.identity], build)
    embedding = load_record(stage.folder, Embedding)
    is_plain = choice.scaling == UNLEARNED
    metric = chosen.facts | stage.facts | {"method": "target" if is_plain else choice.method}
    details = {"metric": metric, **({"graph": graph} if graph else {})}
    return Learned(stage.identity, embedding, details | {"sample": len(sample.target)})


def _source_rows(unit_length: bool, widest: int | None, features: list[Array]) -> Array:
    """Read the source. If it is too wide, project it at random, which nearly keeps distances."""
    rows = join_source(features, unit_length)
    if widest is None or rows.shape[1] <= widest:
        return rows
    return np.asarray(
        rows @ np.random.default_rng(0).standard_normal((rows.shape[1], widest), np.float32)
    )


def _choose(sample: Sample, options: Options, purpose: Purpose, folder: UPath) -> Facts:
    features, source = sample.read(sample.some(MOST_VALIDATED, options.seed))
    for_text = purpose.for_text and purpose.method != "mi" and blend.is_allowed(options)
    if for_text or blend.suits(features, sample.roots, options):
        target = prepare(scalers := blend.blend_scalers(features, sample.roots), features)
        method = "mi-kernel" if for_text else purpose.method
        selection = blend.select_blend(target, source, options, method, purpose.is_whole)
        scores = selection.scores.items()
        kept = {"target" if one.scaling == UNLEARNED else one.method: s for one, s in scores}
    else:
        folds = make_folds(source, options)
        scalers = select_scalers(features, sample.roots, folds, options)
        selection = select(prepare(scalers, features), folds, options, purpose.method)
        whole = prepare(fit_scalers(features, [scaler.roots for scaler in scalers], None), features)
        kept = cross_validate(folds, lambda _: [("target", whole)])
        best = {name: selection.best_score(name) for name in ("mi", "mi-kernel")}
        kept |= {name: score for name, score in best.items() if score is not None}
    save_record(folder, _Scalers(scalers))
    figures = {"kept": kept, "cosine": selection.cosine, "uncertainty": selection.uncertainty}
    return {"choice": selection.choice._asdict(), **figures}


def _fit(
    sample: Sample,
    scalers: tuple[Scaler, ...],
    scatters: Scatters,
    choice: Choice,
    uncertainty: float,
    options: Options,
    folder: UPath,
) -> list[float]:
    """Store the embedding, and return the first eigenvalues of its linear metric."""
    metric = linear_metric(scatters.of(choice.neighbors, ALL), choice, options.seed)
    embedding = Embedding(scalers, None if choice.scaling == UNLEARNED else metric, None)
    if choice.method == "mi-kernel":
        rows = sample.some(_MOST_FOR_KERNEL, options.seed)
        source = join_source(sample.source.at(rows), sample.unit_source)
        # A prediction keeps the source's own axes, which are those of its texts too.
        teacher = Teacher(source if choice.source_weight else compact(source), options)
        kernel = fit_kernel(embedding(sample.target.at(rows)), teacher, choice, options)
        if len(kernel.landmarks) == len(rows):  # or all rows are smoothed
            kernel = replace(kernel, uncertainty=uncertainty)
        embedding = replace(embedding, kernel=kernel)
    save_record(folder, embedding)
    return list(map(float, metric.eigenvalues[:_PLOTTED]))
