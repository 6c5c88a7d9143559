"""The groups of copies, as the rows that the user sees."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from mi_dask.numeric import Array
from mi_dask.retrieval.duplicates.describing import Descriptions
from mi_dask.retrieval.duplicates.sets import AGAINST, INDEXED, ImageSets
from mi_dask.retrieval.methods.copies.copy_groups import Merits, group_copies


class Copy(NamedTuple):
    """A copy is one row of the table."""

    group: int
    image: str
    keep: str
    width: int
    height: int
    bytes: int
    path: str
    set: str


def list_copies(
    sets: ImageSets, described: Descriptions, confirmed: Array, is_across: bool
) -> list[list[Copy]]:
    """Return the groups, largest first. With `is_across`, only those that span both sets."""
    files, memberships, traits = sets.files, sets.memberships(), described.traits
    # The order in which the user listed them settles ties, whatever the order of the index.
    images = np.concatenate([np.argsort(sets.rows), np.arange(len(sets.rows), len(files))])
    groups = _groups(described, images.tolist(), confirmed)
    if is_across:
        kinds = ({memberships[image] for image in group} for group in groups)
        groups = [g for g, k in zip(groups, kinds, strict=True) if k not in ({INDEXED}, {AGAINST})]
    else:
        groups = [group for group in groups if len(group) > 1]

    def copy(number: int, image: int, is_kept: bool) -> Copy:
        path, membership = str(files[image]), memberships[image]
        name = path if membership == AGAINST else files[image].name
        width, height, size = traits[["width", "height", "bytes"]][image].tolist()
        return Copy(number, name, "yes" if is_kept else "no", width, height, size, path, membership)

    groups.sort(key=len, reverse=True)
    return [[copy(n, one, one == group[0]) for one in group] for n, group in enumerate(groups, 1)]


def _groups(described: Descriptions, images: list[int], confirmed: Array) -> list[list[int]]:
    """Put every readable image into a group, which starts with the one to keep."""
    traits, twins = described.traits, defaultdict(list)
    for image, first in zip(images, described.first_twins[images].tolist(), strict=True):
        if first >= 0:
            twins[first].append(image)
    for same in twins.values():
        same.sort(key=lambda image: -traits["bytes"][image])
    number_of, members = {first: n for n, first in enumerate(twins)}, list(twins.values())
    best = traits[[same[0] for same in members]]
    pixels = best["width"] * best["height"]
    is_unmarked = ~np.isin(list(twins), confirmed["images"][confirmed["marked"]])
    merits = Merits(pixels, best["content"], best["has_colour"], is_unmarked, best["bytes"])
    links = ((number_of[a], number_of[b], to.astype(np.float64)) for (a, b), to, _ in confirmed)
    edited = group_copies(links, merits)
    unedited = set(range(len(members))).difference(*edited)
    groups = sorted([*edited, *([number] for number in unedited)])
    return [[image for number in group for image in members[number]] for group in groups]
