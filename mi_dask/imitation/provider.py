"""Features of a collection's rows as stored arrays, wherever they come from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from upath import UPath

from mi_dask.blockwise.shared_range import find_shared_range
from mi_dask.features.catalogue import Recipe
from mi_dask.imitation import feature_cache
from mi_dask.imitation.feature_cache import FeatureCache
from mi_dask.imitation.file_versions import refuse_edited
from mi_dask.inputs.arrays import UserArray
from mi_dask.inputs.collection import Collection
from mi_dask.inputs.feature_specs import Feature
from mi_dask.numeric import Array
from mi_dask.pixels.ranges import describe_ranges
from mi_dask.runtime.identity import digest_of, fingerprint
from mi_dask.runtime.run import Facts, Run
from mi_dask.store.rows import Layout, Rows

_Reader = Callable[[], Array]


@dataclass(frozen=True)
class Columns:
    """Columns hold several features of the same rows, in blocks of the same size."""

    identity: str
    rows: tuple[Rows, ...]

    def __len__(self) -> int:
        return len(self.rows[0])

    def __getitem__(self, span: slice) -> list[Array]:
        return [rows[span] for rows in self.rows]

    def at(self, indices: Array) -> list[Array]:
        return [rows.at(indices) for rows in self.rows]


@dataclass(frozen=True)
class Described:
    """This pairs the images that a model holds with their target features."""

    collection: Collection
    columns: Columns
    recipes: tuple[Recipe | None, ...]


class _Content(NamedTuple):
    """This records what an array held when it was hashed."""

    digest: str
    checksums: Array  # of each row


class FeatureProvider:
    """Provide features for the rows of one collection, decoding each image at most once."""

    def __init__(
        self, run: Run, collection: Collection, target: list[Feature], source: list[Feature]
    ) -> None:
        self._run, self.collection, self.target, self.source = run, collection, target, source
        features = target + source
        refuse_edited(run, collection, features)
        self.extracted = 0  # images that were not in the cache
        self._stored = {id(f): f.rows_for(collection) for f in features if f.array}
        recipes = {f.recipe.name: f.recipe for f in features if f.recipe and not f.array}
        arrays = {str(f.array): f.array for f in features if f.array}
        for notice in filter(None, [*collection.notes, *map(UserArray.notice, arrays.values())]):
            run.note(notice)
        self._contents = {name: _content(run, array) for name, array in arrays.items()}
        # A stored model's recipes are stamped, and keep the range that they have.
        if unset := {name: r for name, r in recipes.items() if not (r.data_range or r.stamp)}:
            shared = tuple(map(float, (find_shared_range(run, collection.files or ()) or ())[:2]))
            recipes |= {name: replace(r, shared_range=shared) for name, r in unset.items()}
        self._caches = {name: feature_cache.open_cache(run, r) for name, r in recipes.items()}
        self._keys = feature_cache.keys_of(run, collection.files or ()) if recipes else []

    def offered(self, features: Sequence[Feature]) -> Array:
        """Return the rows that are not missing from any stored feature."""
        present = np.ones(len(self.collection), bool)
        for feature in features:
            if feature.array:
                present &= self._stored[id(feature)] >= 0
        return np.flatnonzero(present)

    def prepare(self, *needs: tuple[Sequence[Feature], Array]) -> list[Array]:
        """Make features available for rows. Returns, for each need, the rows that have them all."""
        wanted: dict[str, Array] = {}
        for features, rows in needs:
            for cache in filter(None, map(self._cache_of, features)):
                name = cache.recipe.name
                wanted[name] = np.union1d(wanted.get(name, rows), rows)
        if wanted:
            pairs = [(self._caches[name], rows) for name, rows in wanted.items()]
            self.extracted += feature_cache.fill_caches(
                self._run, self.collection.files or (), self._keys, pairs
            )
            feature_cache.drop_stale(self._run, list(self._caches.values()), self._keys)
            fullest = max(self._caches.values(), key=lambda cache: len(cache.ranges))
            ranges = filter(None, map(fullest.ranges.get, self._keys))
            for note in describe_ranges(ranges, fullest.recipe.range_rule):
                self._run.note(note)
        return [self._complete(features, rows) for features, rows in needs]

    def columns(
        self, name: str, features: Sequence[Feature], rows: Array, keep: bool = False
    ) -> Columns:
        """Store the features of some rows. With `keep` they are a part of the run's model."""
        widths = [self.width(feature) for feature in features]
        # Values far from 0 need their float64 until they have been centred.
        types = [f.array.precision if f.array else np.dtype(np.float32) for f in features]
        layout = Layout.of(len(rows), np.result_type(*types).itemsize * sum(widths))

        def build(folder: UPath) -> Facts:
            work = []
            for number, (feature, width) in enumerate(zip(features, widths, strict=True)):
                output = Rows.create(
                    folder / str(number), (len(rows), width), types[number], layout
                )
                whole = feature.array and not feature.array.sliceable
                for span in [slice(0, len(rows))] if whole else output.blocks():
                    work.append((output, span.start, self._reader(feature, rows[span])))
            self._run.tasks.map(f"collecting the {name}", _copy, work)
            return {}

        inputs = [self._identity(feature, rows) for feature in features]
        stage = self._run.stage(name, inputs, build, in_model=keep)
        stored = (Rows.open(stage.folder / str(number)) for number in range(len(features)))
        return Columns(stage.identity, tuple(stored))

    def width(self, feature: Feature) -> int:
        return feature.array.shape[1] if feature.array else self._caches[_name(feature)].width

    def describe(self, images: Collection, columns: Columns) -> Described:
        """Add the recipes that compute the target for other images, where there are any."""
        return Described(images, columns, tuple(map(self.recipe_of, self.target)))

    def recipe_of(self, feature: Feature) -> Recipe | None:
        """Return a feature's completed recipe, or None if it came as the user's own array."""
        return cache.recipe if (cache := self._cache_of(feature)) else feature.recipe

    def text_source(self) -> Recipe | None:
        """Return the source's recipe, if it is one network that also embeds words."""
        recipe = self.recipe_of(self.source[0]) if len(self.source) == 1 else None
        return recipe if recipe and recipe.reads_text else None

    def cost(self, features: Sequence[Feature]) -> float | None:
        """Return one core's seconds for an image, decoding aside, if all were computed."""
        caches = [self._cache_of(feature) for feature in features]
        return sum(cache.cost for cache in caches if cache) if all(caches) else None

    def _cache_of(self, feature: Feature) -> FeatureCache | None:
        return None if feature.array else self._caches[_name(feature)]

    def _complete(self, features: Sequence[Feature], rows: Array) -> Array:
        offered = np.isin(rows, self.offered(features))
        for row in rows[~offered].tolist():
            lacking = next(f for f in features if f.array and self._stored[id(f)][row] < 0)
            self._run.skip(self.collection.names[row], f"it has no row in {lacking.origin}")
        rows = rows[offered]
        for cache in filter(None, map(self._cache_of, features)):
            rows = rows[np.array([self._keys[row] in cache.places for row in rows.tolist()], bool)]
        return rows

    def _identity(self, feature: Feature, rows: Array) -> list[object]:
        if cache := self._cache_of(feature):
            return [cache.folder.name, fingerprint([self._keys[row] for row in rows.tolist()])]
        digest, stored = self._contents[str(feature.array)].digest, self._stored[id(feature)][rows]
        return [
            digest,
            digest_of(stored),
            feature.recipe and feature_cache.identify(feature.recipe),
        ]

    def _reader(self, feature: Feature, rows: Array) -> _Reader:
        if feature.array:
            stored = self._stored[id(feature)][rows]
            checksums = self._contents[str(feature.array)].checksums[stored]
            return partial(_read_unchanged, feature.array, stored, checksums)
        return self._caches[_name(feature)].reader([self._keys[row] for row in rows.tolist()])


def derive_rows(
    run: Run,
    name: str,
    columns: Columns,
    function: Callable[[list[Array]], Array],
    inputs: object,
    dtype: DTypeLike = np.float32,
) -> tuple[str, Rows]:
    """Store ``function(features)`` for every row as a stage, and return its identity and rows."""

    def build(folder: UPath) -> Facts:
        write_derived(run, f"computing the {name}", columns, function, folder / "rows", dtype)
        return {}

    stage = run.stage(name, [columns.identity, inputs], build)
    return stage.identity, Rows.open(stage.folder / "rows")


def write_derived(
    run: Run,
    label: str,
    columns: Columns,
    function: Callable[[list[Array]], Array],
    path: UPath,
    dtype: DTypeLike = np.float32,
) -> Rows:
    width = function(columns.at(np.zeros(1, int))).shape[1]
    output = Rows.create(path, (len(columns), width), dtype, columns.rows[0].layout)
    work = [(output, b.start, partial(_apply, function, columns, b)) for b in output.blocks()]
    run.tasks.map(label, _copy, work)
    return output


def _name(feature: Feature) -> str:
    return feature.recipe.name if feature.recipe else feature.label


def _content(run: Run, array: UserArray) -> _Content:
    found = run.tasks.map(f"checking {array.path.name}", partial(_hash, array), array.spans())
    digests, checksums = zip(*(piece for span in found for piece in span), strict=True)
    return _Content(fingerprint(digests), np.concatenate(checksums))


def _hash(array: UserArray, span: slice) -> list[_Content]:
    pieces = (np.ascontiguousarray(piece, array.precision) for _, piece in array.stream(span))
    return [_Content(digest_of(piece), _checksums(piece)) for piece in pieces]


def _checksums(rows: Array) -> Array:
    """Return 64 bits for each row: its words times odd random numbers, added up."""
    words = rows.view(np.uint32)
    factors = np.random.default_rng(0).integers(2**63, size=words.shape[1], dtype=np.uint64) * 2 + 1
    return np.asarray(np.einsum("ij,j->i", words, factors))


def _read_unchanged(array: UserArray, indices: Array, checksums: Array) -> Array:
    """Refuse other rows than were hashed, which would be stored under the old rows' name."""
    if not np.array_equal(_checksums(rows := array.at(indices)), checksums):
        raise array.changed()
    return rows


def _apply(function: Callable[[list[Array]], Array], columns: Columns, block: slice) -> Array:
    return function(columns[block])


def _copy(work: tuple[Rows, int, _Reader]) -> None:
    output, start, read = work
    output.write(start, read())
