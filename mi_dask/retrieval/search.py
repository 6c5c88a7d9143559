"""The command `search`, which finds the images of a collection that are nearest to queries."""

from typing import NamedTuple

from mi_dask.imitation.queries import read_queries
from mi_dask.numeric import Array
from mi_dask.report.record import Answer
from mi_dask.retrieval.image_index import ImageIndex
from mi_dask.retrieval.sheet import Thumb, check_sheet, write_sheet
from mi_dask.settings.collections import SearchSettings

_Nearest = list[tuple[int, float]]  # rows and their distances


class _Found(NamedTuple):
    query: str
    start: list[Thumb]  # of its strip in a sheet
    nearest: _Nearest


def search(settings: SearchSettings) -> Answer:
    """Find the images of an `imitate` run nearest to each query, as `mi-dask search` does.

    Parameters
    ----------
    settings : SearchSettings
        The run, the queries and the options.

    Returns
    -------
    Answer
        The columns query, rank (from 1), image and distance. A query that is in the collection is
        its own first answer. A text query's name is its words.
    """
    sheet = check_sheet(settings.html)
    index = ImageIndex(settings.run, settings.collection)
    found, skipped, notes = [], {}, []
    if settings.images:
        queries = read_queries(index, settings.images)
        skipped, notes = queries.skipped, [*queries.notes]
        answers = _lists(*index.search(queries.points, settings.top))
        for name, path, own, nearest in zip(
            queries.names, queries.paths, queries.own_rows, answers, strict=True
        ):
            if own is not None:  # even among its exact copies
                nearest = [(own, 0.0), *(one for one in nearest if one[0] != own)][: len(nearest)]
            found.append(_Found(name, [Thumb("query", path, name)], nearest))
    if texts := list(dict.fromkeys(settings.text)):
        answers = _lists(*index.search(text=texts, top=settings.top))
        found += [_Found(text, [], nearest) for text, nearest in zip(texts, answers, strict=True)]

    if sheet:
        strips = {one.query: one.start + _thumbs(index, one.nearest) for one in found}
        notes += write_sheet(sheet, "Nearest images", strips, len(strips))
    table = [
        (one.query, rank, index.names[row], distance)
        for one in found
        for rank, (row, distance) in enumerate(one.nearest, start=1)
    ]
    return Answer(("query", "rank", "image", "distance"), table, skipped, notes)


def _lists(rows: Array, distances: Array) -> list[_Nearest]:
    pairs = zip(rows.tolist(), distances.tolist(), strict=True)
    return [list(zip(*pair, strict=True)) for pair in pairs]


def _thumbs(index: ImageIndex, nearest: _Nearest) -> list[Thumb]:
    return [Thumb(f"{far:.3f}", index.path_of(row), index.names[row]) for row, far in nearest]
