"""Checks and steps shared by the jobs that work on features of a collection."""

from collections.abc import Sequence

import numpy as np
from upath import UPath

from mi_dask.errors import InputError
from mi_dask.imitation.learning import Sample
from mi_dask.imitation.provider import FeatureProvider, columns_step
from mi_dask.inputs.collection import Collection
from mi_dask.inputs.feature_specs import Feature
from mi_dask.inputs.listing import folders_of
from mi_dask.numeric import Array
from mi_dask.runtime.identity import fingerprint
from mi_dask.runtime.pipeline import Step
from mi_dask.settings.collections import SourceSettings


def inputs_of(collection: Collection, features: Sequence[Feature]) -> list[UPath]:
    """Return the paths that workers will read, and refuse rows that match no images."""
    inputs = []
    for feature in features:
        feature.rows_for(collection)
        if feature.array:
            inputs.append(feature.array.path)
        elif collection.files is None:
            raise InputError(f"{feature.label} is computed from images. Give IMAGES, or an array.")
    decodes = not all(feature.array for feature in features)
    return inputs + (folders_of(collection.files or ()) if decodes else [])


def require_rows(rows: Array, least: int, collection: Collection) -> None:
    if len(rows) < least:
        raise InputError(
            f"{collection.name} has {len(rows)} usable images, and this needs at least {least}."
        )


def sample_step(
    provider: Step[FeatureProvider],
    source: Sequence[Feature],
    target: Sequence[Feature],
    rows: Step[Array],
    settings: SourceSettings,
) -> Step[Sample]:
    """Return the step that stores both views of some `rows`. Its shape has both widths."""
    expensive = columns_step("source", provider, source, rows)
    cheap = columns_step("sample", provider, target, rows)
    roots = tuple(feature.recipe.is_histogram if feature.recipe else None for feature in target)
    shape = *expensive.shape, cheap.shape[1]
    return Step(Sample, expensive, cheap, roots, settings.distance == "unit", shape=shape)


def stable_sample(collection: Collection, rows: Array, count: int, seed: int) -> Array:
    """Draw a sample by each image's own hash, so that new images never reshuffle the others."""
    # The end of a path stays the same when the collection moves, or its common parent does.
    places = collection.paths or collection.names
    lots = np.array(
        [fingerprint([seed, places[row].split("/")[-2:]]) for row in rows.tolist()], "S16"
    )
    return np.sort(rows[np.argsort(lots)[:count]])
