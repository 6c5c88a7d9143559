"""Reading tables of pairs of images that were compared by an attribute."""

from dataclasses import dataclass

import numpy as np

from mi_dask.inputs.collection import Collection
from mi_dask.inputs.tables import read_table
from mi_dask.numeric import Array
from mi_dask.ranking.methods.pairs import LESS, MORE, SIMILAR, Judgements

ByAttribute = dict[str, Judgements]

_RELATIONS = {"more": MORE, "less": LESS, "similar": SIMILAR, "equal": SIMILAR, "same": SIMILAR}
_RELATIONS |= {">": MORE, "<": LESS, "=": SIMILAR, "~": SIMILAR}


@dataclass(frozen=True)
class Split:
    train: ByAttribute
    test: ByAttribute


@dataclass(frozen=True)
class Comparisons:
    collection: Collection
    train: ByAttribute  # what the saved model learns from
    splits: list[Split]  # none if accuracy is to be estimated on held-out images


def rows_of(*sides: ByAttribute) -> Array:
    return np.unique(np.concatenate([pairs.rows for side in sides for pairs in side.values()]))


def read_judgements(spec: str, collection: Collection) -> ByAttribute:
    """Read a table of compared pairs. The attributes come sorted and in lower case."""
    columns = ("attribute", "left", "right", "relation")
    table = read_table(spec, columns)
    entries = list(table.columns(*columns))
    words = [cells[3].casefold().lstrip("'") for _, cells in entries]
    spelt = zip(entries, words, strict=True)
    unknown = [(line, cells[3]) for (line, cells), word in spelt if word not in _RELATIONS]
    table.refuse("has relations other than more, less and similar", unknown)
    images = [(line, image) for line, cells in entries for image in cells[1:3]]
    pairs = collection.rows_in(table, images).reshape(-1, 2)
    relations = np.array([_RELATIONS[word] for word in words])
    attributes = np.array(table.words("attribute"), "T")
    return {
        str(name): Judgements.of(pairs[attributes == name], relations[attributes == name])
        for name in np.unique(attributes)
    }
