"""Turning the user's queries (images, names or arrays) into points of a stored model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike, fspath
from typing import Any

import numpy as np
from PIL import Image

from mi_dask.errors import InputError
from mi_dask.features.catalogue import Recipe
from mi_dask.imitation.space import StoredSpace
from mi_dask.inputs.arrays import is_array_name, open_array
from mi_dask.inputs.collection import Collection
from mi_dask.inputs.held import HeldImage
from mi_dask.inputs.landmarks import attach_points
from mi_dask.inputs.listing import ImageFile, list_together
from mi_dask.inputs.pictures import extract
from mi_dask.numeric import Array
from mi_dask.store.storage import locate, redact

_BATCH = 256
_SMALLEST_GREY = 16  # pixels a side; a smaller array is more likely points of the wrong width
_SAME = 1e-3  # of a point's length: rounding, and not another image


@dataclass
class Queries:
    """This holds the names and points of the readable queries."""

    names: Sequence[str]
    points: Array
    own_rows: Sequence[int | None]  # among the stored points
    paths: Sequence[str | None]
    skipped: dict[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()


def read_queries(space: StoredSpace, specs: Sequence[str], landmarks: str | None = None) -> Queries:
    """Embed the queries, which are images, one array of features, or the names of stored rows."""
    if len(specs) == 1 and is_array_name(specs[0]):
        array = open_array(specs[0])
        rows = array.at(np.arange(array.shape[0]))
        points = space.embed(rows.T if array.shape[1] == 1 != space.width else rows)
        nothing = [None] * len(points)
        names = [f"{array.path.name}:{n}" for n in range(len(points))]
        return Queries(names, points, nothing, nothing, {}, [*filter(None, [array.notice()])])
    if space.paths is None:
        return by_name(space, specs)
    return from_images(space, Collection.of(list_together(specs)), landmarks)


def listed(queries: Any) -> Any:
    """Return the queries as a list if they are an iterator or an array of paths."""
    is_paths = isinstance(queries, np.ndarray) and queries.dtype.kind in "OUT" and queries.ndim == 1
    return list(queries) if is_paths or isinstance(queries, Iterator) else queries


def is_images(queries: Any, dimensions: int) -> bool:
    """Return whether these are paths or pixels, and not points of so many `dimensions`."""
    is_list = isinstance(queries, list | tuple) and len(queries) > 0
    first = queries[0] if is_list else queries
    if isinstance(first, str | PathLike | Image.Image):
        return True
    pixels = np.asarray(first)
    if pixels.ndim != 2 or is_list:
        return pixels.ndim >= 2
    could_be_points = pixels.shape[1] == dimensions and pixels.dtype.kind != "u"
    return not could_be_points and min(pixels.shape) >= _SMALLEST_GREY


def embed_images(space: StoredSpace, images: Any) -> Array:
    """Return a point for each of some paths, arrays of pixels or Pillow images, or for one."""
    recipes = [recipe.completed() for recipe in space.recipes if recipe]
    if len(recipes) < len(space.recipes):
        raise InputError("the model's features came as an array. Give their rows to `embed`.")
    images = listed(images)
    is_many = isinstance(images, list | tuple) or getattr(images, "ndim", 0) == 4
    points = [space.embed(np.empty((0, space.width)))]
    for number, image in enumerate(images if is_many else [images]):
        is_path = isinstance(image, str | PathLike)
        name = redact(fspath(image)) if is_path else f"image {number}"
        file = ImageFile(name, locate(fspath(image))) if is_path else HeldImage.of(name, image)
        if file.path and file.path.is_dir():
            raise InputError(f"{name} is a folder. Give the paths of its images.")
        _, point, skipped = _embed_files(space, recipes, [file])
        for reason in skipped.values():
            raise InputError(f"cannot read {name}: {reason}.")
        points.append(point)
    return np.concatenate(points)


def by_name(space: StoredSpace, names: Sequence[str]) -> Queries:
    """Return the stored points of the rows with these names."""
    try:
        rows = [space.names.index(name) for name in names]
    except ValueError as error:
        raise InputError(
            f"this model was made from arrays, so a query is a row's name, such as "
            f"{space.names[0]}, or an array of feature rows: {error}."
        ) from error
    return Queries(names, space.points_of(rows), rows, [None] * len(rows))


def from_images(space: StoredSpace, images: Collection, landmarks: str | None) -> Queries:
    """Embed images. One that the model holds unchanged gets its stored point and row."""
    files = images.files or ()
    wanted = {str(file) for file in files}
    row_of = {path: row for row, path in enumerate(space.paths or ()) if path in wanted}
    recipes = [recipe for recipe in space.recipes if recipe]
    if len(recipes) < len(space.recipes):
        if outside := [file for file in files if str(file) not in row_of]:
            raise InputError(
                f"{outside[0]} is new, and the model's features came as an array, so they cannot "
                "be computed. Give an array of their rows instead."
            )
        rows = [row_of[str(file)] for file in files]
        return Queries([f.name for f in files], space.points_of(rows), rows, list(map(str, files)))

    if needed := max(recipe.points for recipe in recipes):
        images, given = attach_points(images, landmarks) if landmarks else (images, 0)
        if given != needed:
            raise InputError(
                f"this model needs a table of {needed} points an image as --landmarks."
            )
    elif landmarks:
        recipes = [
            replace(r, detector=locate(landmarks).path) if r.detector else r for r in recipes
        ]
    recipes = [recipe.completed() for recipe in recipes]
    readable, points, skipped = _embed_files(space, recipes, images.files or ())
    own_rows = [row_of.get(str(file)) for file in readable]
    places = [place for place, row in enumerate(own_rows) if row is not None]
    stored = space.points_of([row for row in own_rows if row is not None])
    for place, point in zip(places, stored, strict=True):
        if np.linalg.norm(points[place] - point) <= _SAME * np.linalg.norm(point) + 1e-6:
            points[place] = point
        else:
            own_rows[place] = None  # the file has changed since it was stored
    names, paths = [file.name for file in readable], list(map(str, readable))
    return Queries(names, points, own_rows, paths, skipped, images.notes)


def _embed_files(
    space: StoredSpace, recipes: Sequence[Recipe], files: Sequence[ImageFile]
) -> tuple[list[ImageFile], Array, dict[str, str]]:
    """Return the readable files, their points, and the reasons why others were skipped.

    Files are embedded a batch at a time, because raw features can be far wider than points.
    """
    readable, points = [], [space.embed(np.empty((0, space.width)))]
    skipped: dict[str, str] = {}
    for start in range(0, len(files), _BATCH):
        extracted = extract(recipes, files[start : start + _BATCH])
        readable += [files[start + place] for place in extracted.readable]
        skipped |= extracted.skipped
        if extracted.readable:
            points.append(space.embed(np.hstack(extracted.rows)))
    return readable, np.concatenate(points), skipped
