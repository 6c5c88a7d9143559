"""The command `group`, which clusters the images of a collection."""

import numpy as np

from mi_dask.report.record import Answer
from mi_dask.retrieval.image_index import ImageIndex
from mi_dask.retrieval.sheet import MOST_PER_STRIP, MOST_STRIPS, Thumb, check_sheet, write_sheet
from mi_dask.settings.collections import GroupSettings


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
    groups = index.group(settings.groups, settings.seed) + 1
    if sheet:
        rng, strips = np.random.default_rng(settings.seed), {}
        for number in range(1, min(groups.max(), MOST_STRIPS) + 1):
            members = np.flatnonzero(groups == number)
            shown = np.sort(rng.permutation(members)[:MOST_PER_STRIP])
            thumbs = [Thumb(index.names[row], index.path_of(row)) for row in shown]
            strips[f"Group {number}: {len(shown)} of its {len(members):,} images"] = thumbs
        write_sheet(sheet, "Groups", strips, groups.max())
    return Answer(("image", "group"), list(zip(index.names, groups.tolist(), strict=True)), {})
