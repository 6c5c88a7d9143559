"""Joining confirmed pairs of copies into groups, and choosing the one of each group to keep."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from mi_dask.numeric import Array
from mi_dask.retrieval.methods.copies.planes import area_of, overlap
from mi_dask.retrieval.methods.copies.registration import LEAST_OVERLAP

_SIMILAR = 1.1  # the ratio within which two areas count as equal

Link = tuple[int, int, Array]  # two images, and the transform from the first to the second
_Links = Mapping[int, Mapping[int, Array]]


class Merits(NamedTuple):
    """These arrays say, for each image, what makes it worth keeping."""

    pixels: Array
    content: Array  # the fraction of those that lie within any plain border
    has_colour: Array
    is_unmarked: Array
    size: Array  # of the file


def group_copies(links: Iterable[Link], merits: Merits) -> list[list[int]]:
    """Return the groups of linked images, each with the one to keep first.

    A group grows along links only as far as its images overlap the kept one, so the views of a
    panning camera do not chain into one. An image left over at a group's edge joins that group.
    """
    linked: dict[int, dict[int, Array]] = defaultdict(dict)
    for first, second, transform in links:
        linked[first][second], linked[second][first] = transform, np.linalg.inv(transform)
    groups: dict[int, list[int]] = {}
    kept_for: dict[int, int] = {}
    for start in sorted(linked):
        if start in kept_for:
            continue
        areas = {image: 1 / area_of(to) for image, to in _reach(linked, start, kept_for)}
        for kept in _best_first(areas, kept_for, merits):
            members = [image for image, _ in _reach(linked, kept, kept_for, LEAST_OVERLAP)]
            if len(members) == 1:
                kept = next((kept_for[one] for one in linked[kept] if one in kept_for), kept)
            groups.setdefault(kept, []).extend(members)
            kept_for |= dict.fromkeys(members, kept)
    return [[kept, *sorted(members[1:])] for kept, members in groups.items() if len(members) > 1]


def _reach(
    linked: _Links, start: int, taken: Container[int], least_overlap: float = 0
) -> list[tuple[int, Array]]:
    """Return the free images that links lead to, each with the transform to it from `start`."""
    found, seen = [(start, np.eye(3))], {start}
    for image, transform in found:
        for other, step in linked[image].items():
            if other not in seen and other not in taken:
                whole = step @ transform
                if not least_overlap or image == start or overlap(whole) >= least_overlap:
                    seen.add(other)
                    found.append((other, whole))
    return found


def _best_first(areas: Mapping[int, float], taken: Container[int], merits: Merits) -> Iterator[int]:
    """Yield the best image that is not yet taken, given how much of the scene each shows."""
    images = sorted(areas)
    while images := [image for image in images if image not in taken]:
        shown = np.array([areas[image] for image in images])
        pixels, content, has_colour, is_unmarked, size = (column[images] for column in merits)
        framed, widest = shown / content, shown.argmax()
        # A mark on a plain background widens what is shown, but not the frame.
        fit = (_SIMILAR * shown >= shown[widest]) | (_SIMILAR * framed >= framed[widest])
        for merit in (pixels / framed, is_unmarked, 1 / framed, has_colour):
            fit &= _SIMILAR * merit >= merit[fit].max()
        yield images[np.where(fit, size, -1).argmax()]
