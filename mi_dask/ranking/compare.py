"""The command `compare`, which decides which image of a pair has more of an attribute."""

from typing import NamedTuple

import numpy as np
from upath import UPath

from mi_dask.errors import InputError
from mi_dask.imitation.queries import from_images
from mi_dask.inputs.collection import Collection
from mi_dask.inputs.labels import named_by
from mi_dask.inputs.listing import SUFFIXES, ImageFile, list_images
from mi_dask.inputs.tables import read_table
from mi_dask.numeric import Array
from mi_dask.ranking.model import RankModel
from mi_dask.report.record import Answer
from mi_dask.settings.ranking import CompareSettings
from mi_dask.store.storage import locate, redact, resolve


class _Questions(NamedTuple):
    images: Collection
    pairs: Array  # (questions, 2) rows of the images
    attributes: Array


def compare(settings: CompareSettings) -> Answer:
    """Decide which image of each pair has more of an attribute, as `mi-dask compare` does.

    Parameters
    ----------
    settings : CompareSettings
        The run, two images or a table of pairs, and the options.

    Returns
    -------
    Answer
        The columns attribute, left, right, relation and margin. The relation is "more", "less" or
        "similar", as the margin is positive, negative or 0.
    """
    model = RankModel(settings.run)
    questions = _one_pair(model, settings) if settings.right else _table(model, settings)
    rows = np.unique(questions.pairs)
    found = from_images(model, questions.images.subset(rows), settings.landmarks)
    read = set(found.paths)
    place = np.full(len(questions.images), -1)
    readable = [row for row in rows if str((questions.images.files or ())[row]) in read]
    place[readable] = np.arange(len(readable))

    answerable = (place[questions.pairs] >= 0).all(axis=1)
    pairs, attributes = questions.pairs[answerable], questions.attributes[answerable]
    margins = np.zeros(len(pairs))
    for attribute in np.unique(attributes):
        asked = attributes == attribute
        lefts, rights = found.points[place[pairs[asked].T]]
        decided = model.margins(attribute, lefts, rights, settings.method)
        margins[asked] = np.where(_are_alike(model, lefts, rights), 0, decided)

    names, table = questions.images.names, []
    for attribute, (left, right), margin in zip(
        attributes.tolist(), pairs, margins.tolist(), strict=True
    ):
        relation = "more" if margin > 0 else "less" if margin < 0 else "similar"
        table.append((attribute, names[left], names[right], relation, margin))
    return Answer(("attribute", "left", "right", "relation", "margin"), table, found.skipped)


def _are_alike(model: RankModel, lefts: Array, rights: Array) -> Array:
    """Return which pairs of points differ only by rounding, as copies of one image do.

    Copies differ most where one point is stored and the other was computed here.
    """
    rounding = 1e-3 if all(model.recipes) else 1e-6
    apart, length = (np.linalg.norm(rows, axis=1) for rows in (lefts - rights, lefts + rights))
    return np.asarray(apart <= rounding * length / 2)


def _one_pair(model: RankModel, settings: CompareSettings) -> _Questions:
    specs = [settings.left, settings.right or ""]
    files = [ImageFile(redact(spec), resolve(locate(spec))) for spec in specs]
    if missing := [file.name for file in files if not (file.path and file.path.is_file())]:
        raise InputError(f"there is no file {missing[0]}. Give the paths of two images.")
    attributes = np.array(model.chosen(settings.attribute))
    images = Collection("the pair", [file.name for file in files], files)
    return _Questions(images, np.tile([0, 1], (len(attributes), 1)), attributes)


def _table(model: RankModel, settings: CompareSettings) -> _Questions:
    if settings.left.lower().endswith(SUFFIXES):
        raise InputError("RIGHT is required, unless LEFT is a table of pairs.")
    table = read_table(settings.left, ("left", "right"))
    entries = list(table.columns("left", "right", *({"attribute"} & set(table.header))))
    cells = [(line, image) for line, row in entries for image in row[:2]]
    images = (
        Collection.of(list_images(settings.images)) if settings.images else named_by(table, cells)
    )
    if images.files is None:
        files = [
            ImageFile(name, UPath(path))
            for name, path in zip(model.names, model.paths or (), strict=True)
        ]
        images = Collection("the table's folder or the model (see --images)", model.names, files)
    wanted = model.chosen(settings.attribute)
    asked = [
        (pair, attribute)
        for pair, (_, row) in zip(images.rows_in(table, cells).reshape(-1, 2), entries, strict=True)
        for attribute in model.chosen(row[2] if row[2:] else None)
        if attribute in wanted
    ]
    if not asked:
        raise InputError(f"{table} has no pair for the attribute {wanted[0]!r}.")
    pairs, attributes = zip(*asked, strict=True)
    return _Questions(images, np.array(pairs), np.array(attributes))
