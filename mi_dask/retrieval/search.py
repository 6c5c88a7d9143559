"""The command `search`, which finds the images of a collection that are nearest to queries."""

from mi_dask.imitation.queries import read_queries
from mi_dask.report.record import Answer
from mi_dask.retrieval.image_index import ImageIndex
from mi_dask.retrieval.sheet import MOST_STRIPS, Thumb, check_sheet, write_sheet
from mi_dask.settings.collections import SearchSettings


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
        its own first answer.
    """
    sheet = check_sheet(settings.html)
    index = ImageIndex(settings.run, settings.collection)
    queries = read_queries(index, settings.images)
    answers = []
    for own, rows, distances in zip(
        queries.own_rows, *index.search(queries.points, settings.top), strict=True
    ):
        found = list(zip(rows.tolist(), distances.tolist(), strict=True))
        if own is not None:  # even among its exact copies
            found = [(own, 0.0), *(entry for entry in found if entry[0] != own)][: len(found)]
        answers.append(found)

    if sheet:
        strips = {}
        shown = zip(queries.names, queries.paths, answers[:MOST_STRIPS], strict=False)
        for name, path, found in shown:
            thumbs = [Thumb(f"{index.names[r]}, {d:.3f}", index.path_of(r)) for r, d in found]
            strips[name] = [Thumb("query", path), *thumbs]
        write_sheet(sheet, "Nearest images", strips, len(answers))
    table = [
        (name, rank, index.names[row], distance)
        for name, found in zip(queries.names, answers, strict=True)
        for rank, (row, distance) in enumerate(found, start=1)
    ]
    return Answer(("query", "rank", "image", "distance"), table, queries.skipped, queries.notes)
