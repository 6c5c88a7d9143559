"""The paper's evaluation: a task learns every method on one split, and scores it."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, partial

import numpy as np
from upath import UPath

from mi_dask.errors import InputError
from mi_dask.imitation.learning import Sample
from mi_dask.metric.blend import blend_scalers, select_blend, suits
from mi_dask.metric.choice import Choice
from mi_dask.metric.embedding import Embedding, Scaler, join_source, prepare
from mi_dask.metric.selection import fit_layers, select, select_scalers
from mi_dask.metric.teacher import Fold, Options, Teacher, make_folds
from mi_dask.numeric import Array
from mi_dask.retrieval.methods.baselines import fit_baseline
from mi_dask.retrieval.methods.scores import retrieval_scores, split
from mi_dask.retrieval.methods.unlearned import euclidean, usual_distances
from mi_dask.runtime.identity import digest_of, random_stream
from mi_dask.runtime.run import Facts, Run

MOST_IMAGES = 30_000  # a task holds all distances between half of them


@dataclass(frozen=True)
class Evaluation:
    """An evaluation says which methods are scored, and on what splits."""

    methods: Sequence[str]
    protocol: str
    repeats: int
    options: Options

    def splits(self, labels: Array) -> list[tuple[Array, Array]]:
        """Return the training and the test rows of each repeat, or refuse the labels."""
        if len(labels) > MOST_IMAGES:
            raise InputError(f"evaluate takes {MOST_IMAGES:,} images at most, not {len(labels):,}.")
        streams = (random_stream(self.options.seed, "split", n) for n in range(self.repeats))
        splits = [split(labels, self.protocol, rng) for rng in streams]
        for known, test in splits:
            sizes = np.unique(labels[test], return_counts=True)[1]
            if len(known) < 2 or len(sizes) < 2 or sizes.max() < 2:
                raise InputError(
                    f"{len(labels)} images with {len(np.unique(labels))} labels are too few for "
                    f"the protocol {self.protocol}: the scored half needs two labels, and two "
                    "images of one."
                )
        return splits


class _Split:
    """The methods share this work on a split. None sees a label or learns from a test row."""

    def __init__(self, sample: Sample, known: Array, test: Array, options: Options) -> None:
        self._sample, self._known, self._test, self._options = sample, known, test, options

    def measure(self, method: str) -> tuple[Callable[[], Array], Facts]:
        """Return a function that gives all distances between test rows, and what it chose."""
        sample = self._sample
        if method == "source":
            return partial(
                euclidean, join_source(sample.source.at(self._test), sample.unit_source)
            ), {}
        unseen = sample.target.at(self._test)
        if method == "target":
            usual_distances(*[[rows[:2] for rows in unseen]] * 2)  # compiles, outside the timing
            return partial(usual_distances, sample.target.at(self._known), unseen), {}
        if method.startswith("mi"):
            embedding, choice = self._imitate(method)
            return lambda: euclidean(embedding(unseen)), choice._asdict()
        target = prepare(self._scalers, self._seen[0])
        embed = fit_baseline(method, target, self._teacher, self._folds)
        return lambda: euclidean(embed(prepare(self._scalers, unseen))), {}

    def _imitate(self, method: str) -> tuple[Embedding, Choice]:
        (features, source), roots, options = self._seen, self._sample.roots, self._options
        if suits(features, roots, options):
            target = prepare(scalers := blend_scalers(features, roots), features)
            choice = select_blend(target, source, options, method).choice
        else:
            target = prepare(scalers := self._scalers, features)
            choice = select(target, self._folds, options, method).choice
        return Embedding(scalers, *fit_layers(target, self._teacher, choice, options)), choice

    @cached_property
    def _seen(self) -> tuple[list[Array], Array]:
        return self._sample.read(self._known)

    @cached_property
    def _teacher(self) -> Teacher:
        return Teacher(self._seen[1], self._options)

    @cached_property
    def _folds(self) -> list[Fold]:
        return make_folds(self._seen[1], self._options)

    @cached_property
    def _scalers(self) -> tuple[Scaler, ...]:
        return select_scalers(self._seen[0], self._sample.roots, self._folds, self._options)


def evaluate_methods(
    run: Run, sample: Sample, labels: Array, evaluation: Evaluation
) -> list[Facts]:
    """Return, for each split of the `labels`, each method's `scores` and `choice`."""
    splits = evaluation.splits(labels)

    def build(_: UPath) -> Facts:
        score = partial(_score_split, sample, labels, evaluation)
        return {"splits": run.tasks.map("scoring splits", score, splits)}

    tests = [digest_of(test) for _, test in splits]
    inputs = [sample.identity, digest_of(labels), tests, asdict(evaluation)]
    found: list[Facts] = run.stage("scores", inputs, build).facts["splits"]
    return found


def _score_split(
    sample: Sample, labels: Array, evaluation: Evaluation, rows: tuple[Array, Array]
) -> Facts:
    (known, test), options = rows, evaluation.options
    shared, found = _Split(sample, known, test, options), {}
    for method in evaluation.methods:
        measure, choice = shared.measure(method)
        started = time.perf_counter()
        distances = measure()
        seconds = {"seconds": time.perf_counter() - started}
        scores = retrieval_scores(distances, labels[test], evaluation.protocol, options.seed)
        found[method] = {"scores": scores | seconds, "choice": choice}
    return found
