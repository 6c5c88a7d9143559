from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mi_dask.errors import InputError
from mi_dask.estimators.index import ImageIndex
from mi_dask.io.arrays import is_array_name, open_array
from mi_dask.io.listing import list_together
from mi_dask.io.pictures import extract
from mi_dask.numeric import Array
from mi_dask.report.record import Answer
from mi_dask.report.sheet import MOST_PER_STRIP, MOST_STRIPS, Thumb, check_sheet, write_sheet
from mi_dask.settings.collections import SearchSettings

_SAME = 1e-3  # of a point's length: rounding, and not another image


@dataclass
class _Queries:
    names: Sequence[str]
    points: Array
    own_rows: Sequence[int | None]  # in the collection
    paths: Sequence[str | None]
    skipped: dict[str, str] = field(default_factory=dict)


def search(settings: SearchSettings) -> Answer:
    """Run `mi-dask search`."""
    sheet = check_sheet(settings.html)
    index = ImageIndex(settings.run)
    queries = _read_queries(index, settings.images)
    answers = []
    for own, rows, distances in zip(
        queries.own_rows, *index.search(queries.points, settings.top), strict=True
    ):
        found = list(zip(rows.tolist(), distances.tolist(), strict=True))
        if own is not None:  # even among its exact copies
            found = [(own, 0.0), *(entry for entry in found if entry[0] != own)][: len(found)]
        answers.append(found)

    if sheet:
        strips = {
            name: [
                Thumb("query", path),
                *(
                    Thumb(f"{index.names[r]}, {d:.3f}", index.path_of(r))
                    for r, d in found[:MOST_PER_STRIP]
                ),
            ]
            for name, path, found in zip(
                queries.names, queries.paths, answers[:MOST_STRIPS], strict=False
            )
        }
        write_sheet(sheet, "Nearest images", strips, len(answers))
    table = [
        (name, rank, index.names[row], distance)
        for name, found in zip(queries.names, answers, strict=True)
        for rank, (row, distance) in enumerate(found, start=1)
    ]
    return Answer(("query", "rank", "image", "distance"), table, queries.skipped)


def _read_queries(index: ImageIndex, specs: Sequence[str]) -> _Queries:
    if len(specs) == 1 and is_array_name(specs[0]):
        array = open_array(specs[0])
        rows = array.at(np.arange(array.shape[0]))
        points = index.embed(rows.T if array.shape[1] == 1 != index.width else rows)
        nothing = [None] * len(points)
        return _Queries(
            [f"{array.path.name}:{n}" for n in range(len(points))], points, nothing, nothing
        )
    if index.paths is None:
        return _by_name(index, specs)
    return _from_images(index, specs)


def _by_name(index: ImageIndex, names: Sequence[str]) -> _Queries:
    try:
        rows = [index.names.index(name) for name in names]
    except ValueError as error:
        raise InputError(
            f"this collection was made from arrays, so a query is a row's name, such as "
            f"{index.names[0]}, or an array of target rows: {error}."
        ) from error
    return _Queries(names, index.points_of(rows), rows, [None] * len(rows))


def _from_images(index: ImageIndex, specs: Sequence[str]) -> _Queries:
    files = list_together(specs).files
    wanted = {str(file) for file in files}
    row_of = {path: row for row, path in enumerate(index.paths or ()) if path in wanted}
    recipes = [recipe for recipe in index.recipes if recipe]
    if len(recipes) < len(index.recipes):
        if outside := [file for file in files if str(file) not in row_of]:
            raise InputError(
                f"{outside[0]} is not in the collection, whose target came as an array and cannot "
                "be computed for other images. Give an array of its target rows instead."
            )
        rows = [row_of[str(file)] for file in files]
        return _Queries([f.name for f in files], index.points_of(rows), rows, list(map(str, files)))

    extracted = extract(recipes, files)
    readable = [files[place] for place in extracted.readable]
    points = index.embed(np.hstack(extracted.rows) if readable else np.empty((0, index.width)))
    own_rows = [row_of.get(str(file)) for file in readable]
    places = [place for place, row in enumerate(own_rows) if row is not None]
    stored = index.points_of([row for row in own_rows if row is not None])
    for place, point in zip(places, stored, strict=True):
        if np.linalg.norm(points[place] - point) <= _SAME * np.linalg.norm(point) + 1e-6:
            points[place] = point
        else:
            own_rows[place] = None  # the file has changed since it was indexed
    names, paths = [file.name for file in readable], list(map(str, readable))
    return _Queries(names, points, own_rows, paths, extracted.skipped)
