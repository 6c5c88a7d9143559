"""The command `group`, which clusters the images of a collection."""

import numpy as np

from mi_dask.numeric import Array, spans_of
from mi_dask.report.record import Answer
from mi_dask.retrieval.image_index import ImageIndex
from mi_dask.retrieval.sheet import Strips, Thumb, check_sheet, write_sheet
from mi_dask.settings.collections import GroupSettings

_ROWS_AT_ONCE = 50_000


def group(settings: GroupSettings) -> Answer:
    """Cluster the images of an `imitate` run, as `mi-dask group` does.

    Parameters
    ----------
    settings : GroupSettings
        The run, the number of groups and the options.

    Returns
    -------
    Answer
        The columns image and group, with a row for each image. Group 1 is the largest.
    """
    sheet = check_sheet(settings.html)
    index = ImageIndex(settings.run, settings.collection)
    groups = index.group(settings.groups, settings.seed)
    count, notes = int(groups.max()) + 1, []
    if settings.groups is None:
        chosen = f"chose {count:,} groups" if count > 1 else "found no clear groups, and made one"
        notes.append(f"{chosen}. For another number, give --groups COUNT.")
    if sheet:
        notes += write_sheet(sheet, "Groups", _strips(index, groups), count)
    rows = list(zip(index.names, (groups + 1).tolist(), strict=True))
    return Answer(("image", "group"), rows, {}, notes)


def _strips(index: ImageIndex, groups: Array) -> Strips:
    """Return a strip for each group, with its most typical images first."""
    order = np.lexsort((_centroid_distances(index, groups), groups))
    strips = {}
    for number, rows in enumerate(np.split(order, np.cumsum(np.bincount(groups))[:-1]), start=1):
        label = f"Group {number}: {len(rows):,} image{'s' * (len(rows) != 1)}"
        strips[label] = [Thumb(index.names[row], index.path_of(row)) for row in rows.tolist()]
    return strips


def _centroid_distances(index: ImageIndex, groups: Array) -> Array:
    """Return each image's distance from the mean of its group."""
    batches = [np.arange(one.start, one.stop) for one in spans_of(len(index), _ROWS_AT_ONCE)]
    sizes = np.bincount(groups)
    sums = np.zeros((len(sizes), index.points_of([0]).shape[1]))
    for rows in batches:
        np.add.at(sums, groups[rows], index.points_of(rows))
    centroids = (sums / sizes.clip(1)[:, None]).astype(np.float32)
    offsets = (index.points_of(rows) - centroids[groups[rows]] for rows in batches)
    return np.concatenate([np.linalg.norm(batch, axis=1) for batch in offsets])
