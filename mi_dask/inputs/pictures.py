"""Computing features straight from image files, a few images at a time."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mi_dask.errors import UnreadableError
from mi_dask.features.catalogue import Recipe
from mi_dask.features.picture import Picture
from mi_dask.inputs.images.viewing import picture_of
from mi_dask.inputs.listing import ImageFile
from mi_dask.numeric import Array
from mi_dask.pixels.ranges import RangeRule

_TOGETHER = 16


@dataclass
class Extracted:
    """This holds some files' features, which files were readable, and why others were not."""

    rows: list[Array]  # for each recipe, a row for each readable file
    seconds: list[float]  # for each recipe
    readable: list[int] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    ranges: list[str | None] = field(default_factory=list)  # of those whose type gives none


def read_picture(file: ImageFile, rule: RangeRule = "usual") -> Picture:
    """Decode a file's first page into the picture that features are computed from."""
    pixels, (height, width), found = picture_of(file.content(), rule)
    landmarks = np.reshape(file.landmarks, (-1, 2)) / (width, height) if file.landmarks else None
    return Picture(pixels, landmarks, found)


def extract(recipes: Sequence[Recipe], files: Sequence[ImageFile]) -> Extracted:
    """Compute each recipe's feature for the files.

    A file is decoded once for all the recipes that share a rule for its data range.
    """
    found = Extracted([], [0.0] * len(recipes))
    pieces: list[list[Array]] = [[] for _ in recipes]
    rules = list(dict.fromkeys(recipe.range_rule for recipe in recipes))
    for start in range(0, len(files), _TOGETHER):
        views = []
        for place, file in enumerate(files[start : start + _TOGETHER], start):
            try:
                if not file.landmarks and any(recipe.points for recipe in recipes):
                    raise UnreadableError("the table of landmarks has no row for it")
                views.append({rule: read_picture(file, rule) for rule in rules})
                found.readable.append(place)
                found.ranges.append(views[-1][rules[0]].data_range)
            except UnreadableError as error:
                found.skipped[str(file)] = str(error)
        for number, recipe in enumerate(recipes if views else ()):
            started = time.perf_counter()
            pieces[number].append(recipe.extract([view[recipe.range_rule] for view in views]))
            found.seconds[number] += time.perf_counter() - started
    found.rows = [np.concatenate(piece) if piece else np.empty((0, 0)) for piece in pieces]
    return found
