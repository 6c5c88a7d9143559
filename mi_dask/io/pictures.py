"""Features straight from image files, a few images at a time."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mi_dask.errors import UnreadableError
from mi_dask.features.catalogue import Recipe
from mi_dask.features.picture import Picture
from mi_dask.io.listing import ImageFile
from mi_dask.io.viewing import picture_of
from mi_dask.numeric import Array

_TOGETHER = 16


@dataclass
class Extracted:
    rows: list[Array]  # for each recipe, a row for each readable file
    seconds: list[float]  # for each recipe
    readable: list[int] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)


def read_picture(file: ImageFile) -> Picture:
    pixels, (height, width), _ = picture_of(file.content())
    landmarks = np.reshape(file.landmarks, (-1, 2)) / (width, height) if file.landmarks else None
    return Picture(pixels, landmarks)


def extract(recipes: Sequence[Recipe], files: Sequence[ImageFile]) -> Extracted:
    """Each file is decoded once for all recipes."""
    found = Extracted([], [0.0] * len(recipes))
    pieces: list[list[Array]] = [[] for _ in recipes]
    for start in range(0, len(files), _TOGETHER):
        pictures = []
        for place, file in enumerate(files[start : start + _TOGETHER], start):
            try:
                if not file.landmarks and any(recipe.points for recipe in recipes):
                    raise UnreadableError("the table of landmarks has no row for it")
                pictures.append(read_picture(file))
                found.readable.append(place)
            except UnreadableError as error:
                found.skipped[str(file)] = str(error)
        for number, recipe in enumerate(recipes if pictures else ()):
            started = time.perf_counter()
            pieces[number].append(recipe.extract(pictures))
            found.seconds[number] += time.perf_counter() - started
    found.rows = [np.concatenate(piece) if piece else np.empty((0, 0)) for piece in pieces]
    return found
