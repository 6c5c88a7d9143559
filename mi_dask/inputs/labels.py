"""Labels for scoring: from folders, from a table, or from a public data set's own layout."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mi_dask.errors import InputError
from mi_dask.inputs.collection import Collection
from mi_dask.inputs.listing import ImageFile, ImageSet
from mi_dask.inputs.names import Finder
from mi_dask.inputs.tables import TextTable, normalize_name, read_table
from mi_dask.numeric import Array
from mi_dask.store.storage import resolve


@dataclass(frozen=True)
class Labelled:
    """A labelled collection has a class label for each row."""

    collection: Collection  # in the order that arrays follow
    labels: Array  # a number for each row, or -1 for a row that takes no part


def _folder(name: str) -> str | None:
    return posixpath.dirname(name) or None


def _caltech(name: str) -> str | None:
    return None if "BACKGROUND_Google" in name else _folder(name)


def _holidays(name: str) -> str | None:
    match = re.fullmatch(r"(\d{4})\d\d\.\w+", posixpath.basename(name))
    return match[1] if match else None


def _ukbench(name: str) -> str | None:
    match = re.fullmatch(r"ukbench(\d{5})\.\w+", posixpath.basename(name), re.IGNORECASE)
    return str(int(match[1]) // 4) if match else None


# An image's label from its name.
LAYOUTS: dict[str, Callable[[str], str | None]] = {
    "folders": _folder,
    "scene15": _folder,
    "curet": _folder,
    "event8": _folder,
    "caltech101": _caltech,
    "holidays": _holidays,
    "ukbench": _ukbench,
}
INSTANCE_SETS = ("holidays", "ukbench")


def label_by_layout(images: ImageSet, layout: str) -> Labelled:
    """Label the images by their names, as a data set of that `layout` is organised."""
    labels = [LAYOUTS[layout](file.name) for file in images.files]
    if not any(labels):
        raise InputError(f"no image in {images.name} is named or placed as {layout!r} needs.")
    return Labelled(Collection.of(images), _numbered(labels))


def label_by_table(images: ImageSet | None, spec: str) -> Labelled:
    """Label the images from a table with the columns image and label.

    Rows follow the list of images if there is one, and otherwise the table.
    """
    table = read_table(spec, ("image", "label"))
    cells = [(line, image) for line, (image,) in table.columns("image")]
    collection = Collection.of(images) if images else named_by(table, cells)
    rows = collection.rows_in(table, cells).tolist()

    labels: dict[int, str] = {}
    clashes = [
        cell
        for row, cell, label in zip(rows, cells, table.words("label"), strict=True)
        if labels.setdefault(row, label) != label
    ]
    table.refuse("gives an image two labels", clashes)
    if images and images.is_list:
        return Labelled(collection, _numbered([labels.get(row) for row in range(len(collection))]))
    return Labelled(collection.subset(list(labels)), _numbered(list(labels.values())))


def named_by(table: TextTable, cells: list[tuple[int, str]]) -> Collection:
    """Return the images that a table names: files beside it or, if none is there, only names."""
    lines = {normalize_name(cell): line for line, cell in reversed(cells)}
    names = list(dict.fromkeys(normalize_name(cell) for _, cell in cells))
    folder = table.path.parent
    found = dict(zip(names, map(Finder(folder).find, names), strict=True))
    missing, files = [(lines[name], name) for name in names if not found[name]], None
    if len(missing) < len(names):
        table.refuse("names images that are not beside it", missing)
        # Two spellings of one file are one image.
        distinct = {resolve(path): name for name, path in reversed(found.items()) if path}
        kept = {name: path for path, name in distinct.items()}
        files = [ImageFile(name, kept[name], was_there=True) for name in names if name in kept]
        names = [file.name for file in files]
    return Collection(folder.name or "rows", names, files)


def _numbered(labels: list[str | None]) -> Array:
    numbers = {label: n for n, label in enumerate(sorted({label for label in labels if label}))}
    return np.array([numbers[label] if label else -1 for label in labels])
