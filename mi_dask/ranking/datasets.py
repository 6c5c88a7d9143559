"""Public data sets of relative attributes, read as they are distributed."""

import posixpath
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.io
from upath import UPath

from mi_dask.errors import InputError
from mi_dask.inputs.collection import Collection
from mi_dask.inputs.listing import ImageFile, ImageSet
from mi_dask.inputs.tables import normalize_label
from mi_dask.numeric import Array
from mi_dask.ranking.comparisons import Comparisons, Split, rows_of
from mi_dask.ranking.methods.pairs import LESS, MORE, SIMILAR, Judgements
from mi_dask.store.storage import redact

_DRAWN_PAIRS = 1000
_ZAPPOS_ATTRIBUTES = ("open", "pointy", "sporty", "comfortable")


@dataclass(frozen=True)
class DatasetFiles:
    """This lists a data set's images, and the folders in which its annotations may lie."""

    images: ImageSet
    folders: Sequence[UPath]
    seed: int

    def find(self, pattern: str) -> list[UPath]:
        for folder in self.folders:
            for depth in ("", "*/"):
                found = [p for p in folder.glob(depth + pattern) if not p.name.startswith("._")]
                if found:
                    return sorted(found, key=str)
        raise InputError(
            f"no {pattern} in {redact(self.folders[0])}. Give --annotations its folder."
        )

    def load(self, name: str, *keys: str) -> list[Any]:
        return _variables(self.find(name)[0], keys)

    def collection(self, name: str, listed: Sequence[str], used: Array) -> Collection:
        """Return the `listed` images in order, found by base name. Only `used` rows must exist."""
        bases = [posixpath.basename(one.replace("\\", "/")) for one in listed]
        files = {posixpath.basename(file.name): file for file in self.images.files}
        uses = Counter(posixpath.basename(file.name) for file in self.images.files)
        if missing := [bases[row] for row in used if bases[row] not in files]:
            raise InputError(
                f"{len(missing):,} images of {name} are not in {self.images.name}, such as "
                f"{', '.join(missing[:3])}."
            )
        if repeated := [bases[row] for row in used if uses[bases[row]] > 1]:
            raise InputError(
                f"{self.images.name} holds {repeated[0]} twice. Give one copy's folder."
            )
        absent = self.folders[0]
        chosen = [files.get(base) or ImageFile(base, absent / base) for base in bases]
        return Collection(name, [file.name for file in chosen], chosen)


def _variables(path: UPath, keys: Sequence[str]) -> list[Any]:
    try:
        with path.open("rb") as file:
            content = scipy.io.loadmat(file, squeeze_me=True, variable_names=keys)
        return [content[key] for key in keys]
    except (KeyError, ValueError, OSError, scipy.io.matlab.MatReadError) as error:
        raise InputError(
            f"{redact(path)} is not the released file with {', '.join(keys)}."
        ) from error


def _ordered_classes(name: str, files: DatasetFiles) -> Comparisons:
    """Draw pairs from the training and test images of OSR or PubFig, which order whole classes."""
    keys = "im_names", "class_labels", "used_for_training", "attribute_names", "relative_ordering"
    names, classes, training, attributes, orderings = files.load("data.mat", *keys)
    rng = np.random.default_rng(files.seed)

    def draw(strengths: Array, rows: Array) -> Judgements:
        pairs = rng.permutation(rows[np.column_stack(np.triu_indices(len(rows), 1))])
        relations = np.sign(strengths[pairs[:, 0]] - strengths[pairs[:, 1]])
        kinds = (relations != SIMILAR, relations == SIMILAR)
        kept = np.concatenate([np.flatnonzero(kind)[:_DRAWN_PAIRS] for kind in kinds])
        return Judgements.of(pairs[kept], relations[kept])

    strengths = dict(
        zip(map(normalize_label, attributes), orderings.astype(int)[:, classes - 1], strict=True)
    )
    train, test = (
        {attribute: draw(values, np.flatnonzero(side)) for attribute, values in strengths.items()}
        for side in (training != 0, training == 0)
    )
    return Comparisons(
        files.collection(name, names, np.arange(len(names))), train, [Split(train, test)]
    )


def _zappos(name: str, files: DatasetFiles) -> Comparisons:
    def judgements(tables: Sequence[Array]) -> dict[str, Judgements]:
        relations = np.array([0, MORE, LESS, SIMILAR])
        return {
            attribute: Judgements.of(rows[:, :2].astype(int) - 1, relations[rows[:, 3].astype(int)])
            for attribute, rows in zip(_ZAPPOS_ATTRIBUTES, tables, strict=True)
        }

    # mturkEqual is left out: it holds every fine-grained test pair.
    (tables,) = files.load("zappos-labels.mat", "mturkOrder")
    train = judgements(tables)
    if name == "zap50k-2":
        splits = [Split(train, judgements(files.load("zappos-labels-fg.mat", "mturkHard")[0]))]
    else:
        sides = files.load("train-test-splits.mat", "trainIndexAll", "testIndexAll")
        splits = []
        for n in range(len(sides[0][0])):
            picked = ([t[i[n] - 1] for t, i in zip(tables, side, strict=True)] for side in sides)
            splits.append(Split(*map(judgements, picked)))
    used = rows_of(train, splits[0].test)
    (paths,) = files.load("image-path.mat", "imagepath")
    return Comparisons(files.collection(name, paths, used), train, splits)


def _lfw10(name: str, files: DatasetFiles) -> Comparisons:
    bases = dict.fromkeys(posixpath.basename(file.name) for file in files.images.files)
    row_of = {base: row for row, base in enumerate(bases)}

    def judgements(path: UPath) -> Judgements:
        compared, votes = _variables(path, ("images_compare", "attribute_strengths"))
        pairs = [
            [row_of.setdefault(str(one), len(row_of)) for one in pair[1:3]] for pair in compared
        ]
        winners = np.asarray(votes[:, 1:], float).argmax(axis=1)
        return Judgements.of(np.array(pairs), np.select([winners == 0, winners == 1], [MORE, LESS]))

    train, test = (
        {normalize_label(p.name.removesuffix(end)): judgements(p) for p in files.find("*" + end)}
        for end in ("train.mat", "test.mat")
    )
    used = rows_of(train, test)
    return Comparisons(files.collection(name, list(row_of), used), train, [Split(train, test)])


_READERS = {
    "osr": _ordered_classes,
    "pubfig": _ordered_classes,
    "zap50k-1": _zappos,
    "zap50k-2": _zappos,
    "lfw10": _lfw10,
}
DATA_SETS: dict[str, Callable[[DatasetFiles], Comparisons]] = {
    name: partial(read, name) for name, read in _READERS.items()
}
