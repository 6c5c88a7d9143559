"""Which pairs `rank` learns from and which it scores. None is ever both."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from mi_dask.errors import InputError, unknown
from mi_dask.inputs.collection import Collection
from mi_dask.inputs.feature_specs import Feature, parse_features
from mi_dask.inputs.listing import list_images
from mi_dask.numeric import Array
from mi_dask.ranking.comparisons import ByAttribute, Comparisons, Split, read_judgements, rows_of
from mi_dask.ranking.datasets import DATA_SETS, DatasetFiles
from mi_dask.ranking.methods.accuracy import hold_out_images
from mi_dask.ranking.methods.pairs import Judgements
from mi_dask.runtime.identity import random_stream
from mi_dask.runtime.run import Run
from mi_dask.settings.ranking import RankSettings
from mi_dask.store.storage import locate


def read_comparisons(settings: RankSettings) -> tuple[Comparisons, list[Feature], list[Feature]]:
    """Return the pairs, the features to rank by, and the source."""
    images = list_images(settings.images)
    if settings.dataset:
        near = locate(settings.annotations or settings.images)
        files = DatasetFiles(
            images, [near] if settings.annotations else [near, near.parent], settings.seed
        )
        own, source = (
            [f for spec in specs for f in _of_dataset(spec, settings, files)]
            for specs in (settings.features, settings.source)
        )
        return DATA_SETS[settings.dataset](files), own, source

    collection = Collection.of(images)
    train = read_judgements(settings.train or "", collection)
    if unordered := [name for name, judgements in train.items() if not len(judgements.ordered)]:
        raise InputError(f"the attribute {unordered[0]!r} has no pair that is more or less.")
    splits = [Split(train, read_judgements(settings.test, collection))] if settings.test else []
    for attribute in (name for split in splits for name in split.test if name not in train):
        raise unknown("attribute in --test:", attribute, train)
    return (
        Comparisons(collection, train, splits),
        parse_features(settings.features, settings.data_range),
        parse_features(settings.source, settings.data_range),
    )


def _of_dataset(spec: str, settings: RankSettings, files: DatasetFiles) -> list[Feature]:
    if spec == "released":
        return parse_features([f"{files.find('data.mat')[0]}:feat"])
    is_shoes = spec == "hog" and str(settings.dataset).startswith("zap")
    features = parse_features(["hog-shoes" if is_shoes else spec], settings.data_range)
    # The user's arrays follow the images' order, and not the data set's own.
    listed = Collection.of(files.images)
    for feature in features:
        feature.rows_for(listed)
    order = list(listed.names), listed.paths
    return [replace(f, images=order) if f.array and not f.images else f for f in features]


def all_rows(comparisons: Comparisons) -> Array:
    return rows_of(comparisons.train, *(split.test for split in comparisons.splits))


def restricted(comparisons: Comparisons, rows: Array) -> Comparisons:
    """Keep only the pairs among `rows`, and number their images by their place in it."""

    def narrow(side: ByAttribute) -> ByAttribute:
        kept = {name: pairs.among(rows).renumbered(rows) for name, pairs in side.items()}
        return {name: pairs for name, pairs in kept.items() if len(pairs.ordered)}

    if not (train := narrow(comparisons.train)):
        raise InputError("no ordered training pair has two readable images.")
    splits = [Split(narrow(split.train), narrow(split.test)) for split in comparisons.splits]
    return Comparisons(comparisons.collection.subset(rows), train, splits)


def scorable_splits(run: Run, comparisons: Comparisons) -> list[Split | None]:
    """Return the given splits or one of held-out images, with only the test pairs that are new.

    None stands for a split that has no such pair.
    """
    splits, repeats = [], 0
    for split in comparisons.splits or [_held_out(run, comparisons.train)]:
        judged = {name: pairs for name, pairs in split.test.items() if name in split.train}
        test = {name: pairs.unseen_in(split.train[name]) for name, pairs in judged.items()}
        repeats += _count(judged.values()) - _count(test.values())
        test = {name: pairs for name, pairs in test.items() if len(pairs.ordered)}
        splits.append(replace(split, test=test) if test else None)
    if splits[0] and not comparisons.splits:
        run.note(f"accuracy is estimated on {_count(splits[0].test.values()):,} held-out pairs.")
    if repeats:
        run.note(f"left out {repeats:,} test pairs that are also training pairs.")
    scored = {name for split in splits if split for name in split.test}
    if unscored := [name for name in comparisons.train if name not in scored]:
        run.note(f"there are no new test pairs to score these on: {', '.join(unscored)}.")
    return splits


def _count(judgements: Iterable[Judgements]) -> int:
    return sum(len(pairs.ordered) for pairs in judgements)


def _held_out(run: Run, everything: ByAttribute) -> Split:
    held = hold_out_images(list(everything.values()), random_stream(run.seed, "held-out images"))
    known = np.setdiff1d(rows_of(everything), held)
    train = {name: pairs.among(known) for name, pairs in everything.items()}
    test = {name: pairs.among(held) for name, pairs in everything.items()}
    return Split({name: pairs for name, pairs in train.items() if len(pairs.ordered)}, test)
