"""Landmarks for the feature `parts`, from a dlib model or from the user's table."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import count, takewhile

import numpy as np

from mi_dask.errors import InputError
from mi_dask.features.parts import DLIB_MODEL
from mi_dask.inputs.collection import Collection
from mi_dask.inputs.feature_specs import Feature
from mi_dask.inputs.tables import normalize_name, read_table
from mi_dask.store.storage import locate


def with_landmarks(
    collection: Collection, features: Sequence[Feature], spec: str | None
) -> tuple[Collection, list[Feature]]:
    """Return the collection and the features, with the landmarks that `parts` needs.

    Without that feature, both are unchanged.
    """
    if not any(_is_parts(feature) for feature in features):
        return collection, list(features)
    detector, points = None, 0
    if spec is None or spec.lower().endswith(".dat"):
        detector = locate(spec).path if spec else DLIB_MODEL
    else:
        collection, points = attach_points(collection, spec)
    return collection, [
        replace(f, recipe=replace(f.recipe, detector=detector, points=points))
        if f.recipe and _is_parts(f)
        else f
        for f in features
    ]


def attach_points(collection: Collection, spec: str) -> tuple[Collection, int]:
    """Return the collection with a table's landmarks on its files, and their number per image.

    The table has the columns image, x1, y1, x2, y2, ..., in pixels from the top left.
    """
    table = read_table(spec, ("image", "x1", "y1"))
    first = int("x0" not in table.header)
    numbers = takewhile(lambda n: {f"x{n}", f"y{n}"} <= set(table.header), count(first))
    columns = [f"{axis}{number}" for number in numbers for axis in "xy"]
    if odd := sorted(set(filter(re.compile(r"[xy]\d+").fullmatch, table.header)) - set(columns)):
        raise InputError(f"{table} has {odd[0]}, but not the x and y of every point up to it.")
    files = list(collection.files or ())
    by_base = defaultdict(list)
    for place, file in enumerate(files):
        by_base[posixpath.basename(str(file))].append(place)
    for line, (image, *cells) in table.columns("image", *columns):
        try:
            points = tuple(float(cell.replace(",", ".")) for cell in cells)
            np.asarray_chkfinite(points)
        except ValueError as error:
            raise InputError(f"{table}, line {line}: a coordinate is not a number.") from error
        row = collection.find(table, image)
        if row is None:  # the table may give only the end of the path
            name = normalize_name(image)
            alike = by_base[posixpath.basename(name)]
            matches = [place for place in alike if f"/{files[place]}".endswith(f"/{name}")]
            row = matches[0] if len(matches) == 1 else None
        if files and row is not None:
            files[row] = replace(files[row], landmarks=points)
    return replace(collection, files=files or None), len(columns) // 2


def _is_parts(feature: Feature) -> bool:
    return feature.label == "parts" and not feature.array
