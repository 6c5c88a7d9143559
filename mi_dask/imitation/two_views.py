"""Checks and steps shared by the jobs that work on features of a collection."""

from collections.abc import Sequence

import numpy as np
from upath import UPath

from mi_dask.errors import InputError
from mi_dask.imitation.learning import Sample
from mi_dask.imitation.provider import Columns, Described, FeatureProvider
from mi_dask.inputs.collection import Collection
from mi_dask.inputs.feature_specs import Feature
from mi_dask.inputs.listing import folders_of
from mi_dask.numeric import Array
from mi_dask.runtime.identity import fingerprint
from mi_dask.runtime.pipeline import RUN, Estimate, Step, given, rows_estimate
from mi_dask.settings.collections import SourceSettings

_NETWORK_BYTES = 600e6


class FeatureSteps:
    """Make the steps that provide and store the target and the source of a collection."""

    def __init__(
        self, collection: Collection, target: list[Feature], source: list[Feature]
    ) -> None:
        self._collection, self._target, self._source = collection, target, source
        words = {f.recipe.words for f in target + source if f.recipe and not f.array} - {0}
        stages = [Estimate(f"words-{count}") for count in sorted(words)]
        self.provider = Step(FeatureProvider, RUN, given(collection), target, source, stages=stages)

    def inputs(self) -> list[UPath]:
        """Return the paths that workers will read, and refuse rows that match no images."""
        collection, features, inputs = self._collection, self._target + self._source, []
        for feature in features:
            feature.rows_for(collection)
            if feature.array:
                inputs.append(feature.array.path)
            elif collection.files is None:
                raise InputError(
                    f"{feature.label} is computed from images. Give IMAGES, or an array."
                )
        decodes = not all(feature.array for feature in features)
        return inputs + (folders_of(collection.files or ()) if decodes else [])

    def cache_estimate(self, targets: int, sources: int) -> list[Estimate]:
        """Return the estimate of the feature cache, given how many images need each view."""
        needs = (self._target, targets), (self._source, sources)
        computed = [(f, images) for features, images in needs for f in features if not f.array]
        networks = sum(bool(feature.recipe and feature.recipe.is_deep) for feature, _ in computed)
        disk = sum(4 * images * _expected_width(feature) for feature, images in computed)
        return [Estimate("features", disk, 0, networks * _NETWORK_BYTES)] if computed else []

    def columns(
        self, name: str, features: Sequence[Feature], rows: Step[Array], *, keep: bool = False
    ) -> Step[Columns]:
        """Return the step that stores the features of `rows`, whose shape gives their number."""
        shape = rows.shape[0], sum(map(_expected_width, features))
        arguments, stages = (name, features, rows, keep), [rows_estimate(name, *shape)]
        return Step(FeatureProvider.columns, self.provider, *arguments, stages=stages, shape=shape)

    def described(self, images: Step[Collection], columns: Step[Columns]) -> Step[Described]:
        return Step(FeatureProvider.describe, self.provider, images, columns, shape=columns.shape)

    def sample(self, rows: Step[Array], settings: SourceSettings) -> Step[Sample]:
        """Return the step that stores both views of some `rows`. Its shape has both widths."""
        expensive = self.columns("source", self._source, rows)
        cheap = self.columns("sample", self._target, rows)
        roots = tuple(f.recipe.is_histogram if f.recipe else None for f in self._target)
        shape = *expensive.shape, cheap.shape[1]
        return Step(Sample, expensive, cheap, roots, settings.distance == "unit", shape=shape)


def require_rows(rows: Array, least: int, collection: Collection) -> None:
    if len(rows) < least:
        raise InputError(
            f"{collection.name} has {len(rows)} usable image{'s' * (len(rows) != 1)}, and this "
            f"needs at least {least}."
        )


def stable_sample(collection: Collection, rows: Array, count: int, seed: int) -> Array:
    """Draw a sample by each image's own hash, so that new images never reshuffle the others."""
    # The end of a path stays the same when the collection moves, or its common parent does.
    places = collection.paths or collection.names
    lots = np.array(
        [fingerprint([seed, places[row].split("/")[-2:]]) for row in rows.tolist()], "S16"
    )
    return np.sort(rows[np.argsort(lots)[:count]])


def _expected_width(feature: Feature) -> int:
    if feature.array:
        return feature.array.shape[1]
    return feature.recipe.usual_width if feature.recipe else 0
