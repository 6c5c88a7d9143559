"""Features cached by image, so that a grown collection extracts only its new images.

A cache holds its recipe, which may be too large to send with every task. Each task stores one
segment for each feature: its rows, and then the keys of their images.
"""

import re
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from upath import UPath

from mi_dask.errors import DamagedError, InputError, RunError
from mi_dask.features.catalogue import Recipe
from mi_dask.features.sift import learn_codebook
from mi_dask.inputs.feature_specs import array_name
from mi_dask.inputs.listing import ImageFile, built_in_photographs
from mi_dask.inputs.pictures import extract, read_picture
from mi_dask.numeric import Array
from mi_dask.registry import CHEAP_FEATURES
from mi_dask.runtime.identity import digest_of, fingerprint
from mi_dask.runtime.run import Facts, Run, Stage
from mi_dask.runtime.tasks import batches
from mi_dask.source import code_digest
from mi_dask.store import storage
from mi_dask.store.records import load_record, save_record
from mi_dask.store.rows import load, save

_KEYS = "keys.json"
_BATCH = 128
_RECIPE = "recipe"  # a record, beside the segments

_recipes: dict[str, Recipe] = {}  # of the caches that this process has proved fit to fill


class _Place(NamedTuple):
    segment: str
    row: int


@dataclass
class FeatureCache:
    """A feature cache keeps one feature's rows in segments."""

    recipe: Recipe
    width: int
    folder: UPath
    places: dict[str, _Place]
    costs: dict[str, float]  # seconds an image, by segment
    ranges: dict[str, str] = field(default_factory=dict)  # by key, where the type gave none

    def add(self, segment: str, record: Facts) -> None:
        self.places |= {key: _Place(segment, row) for row, key in enumerate(record["keys"])}
        self.costs[segment] = record["seconds"] / len(record["keys"])
        self.ranges |= record["ranges"]

    def reader(self, keys: Sequence[str]) -> "partial[Array]":
        return partial(_gather, self.folder, self.width, [self.places[key] for key in keys])

    @property
    def cost(self) -> float:
        """Seconds an image. The median leaves out batches that compiled something."""
        return float(np.median(list(self.costs.values()) or [0]))


def keys_of(run: Run, files: Sequence[ImageFile]) -> list[str]:
    return [
        key
        for batch in run.tasks.map("checking images", _keys, batches(files, 1024))
        for key in batch
    ]


def open_cache(run: Run, recipe: Recipe) -> FeatureCache:
    """Open a feature's cache, after fetching its network or learning its codebook."""
    if recipe.words and recipe.codebook is None:
        recipe = replace(recipe, codebook=_codebook(run, recipe.words))
    recipe, width, name = run.tasks.call(f"preparing {recipe.name}", partial(_try_out, recipe))
    cache = FeatureCache(recipe, width, _home(run) / name, {}, {})
    sizes = storage.file_sizes(cache.folder)
    segments = sorted(path.removesuffix("/" + _KEYS) for path in sizes if path.endswith(_KEYS))
    read = partial(_records, cache.folder)
    records = run.tasks.map("reading the cache", read, batches(segments)) if segments else []
    for segment, record in zip(segments, (r for batch in records for r in batch), strict=True):
        if record and sizes.get(f"{segment}/rows/c.0.0", 0) >= 4 * width * len(record["keys"]):
            cache.add(segment, record)
    return cache


def identify(recipe: Recipe) -> str:
    """Return a fingerprint of all that a recipe holds."""
    values = vars(recipe).items()
    return fingerprint({k: digest_of(v) if isinstance(v, np.ndarray) else v for k, v in values})


def fill_caches(
    run: Run,
    files: Sequence[ImageFile],
    keys: Sequence[str],
    wanted: Sequence[tuple[FeatureCache, Array]],
) -> int:
    """Extract what each cache lacks of its rows, and count the images that this took."""
    started = time.perf_counter()
    caches = [cache for cache, _ in wanted]
    needs: dict[int, list[int]] = defaultdict(list)
    for number, (cache, rows) in enumerate(wanted):
        for row in rows.tolist():
            if keys[row] not in cache.places:
                needs[row].append(number)
    groups: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for row, lacking in needs.items():
        groups[tuple(lacking)].append(row)

    if needs:
        run.before_replacing()
    for number in sorted(set().union(*groups)):
        storage.remove(caches[number].folder / _RECIPE)
        save_record(caches[number].folder / _RECIPE, caches[number].recipe)
    plan = [(numbers, rows) for numbers, group in groups.items() for rows in batches(group, _BATCH)]
    work = [
        _Batch(
            [caches[number].folder for number in numbers],
            [files[row] for row in rows],
            [keys[row] for row in rows],
        )
        for numbers, rows in plan
    ]
    effort = [20 if cache.recipe.is_deep else 1 for cache in caches]
    costs = [len(rows) * sum(effort[number] for number in numbers) for numbers, rows in plan]
    done = run.tasks.map("extracting features", _extract, work, costs) if work else []

    extracted = 0
    for (numbers, _), (segment, records, skipped) in zip(plan, done, strict=True):
        for number, record in zip(numbers, records, strict=False):
            caches[number].add(segment, record)
        extracted += len(records[0]["keys"]) if records else 0
        for name, reason in skipped.items():
            run.skip(name, reason)
    run.tasks.progress.say(f"extracted features of {extracted:,} images")
    size = sum(storage.file_sizes(_home(run)).values())
    seconds = round(time.perf_counter() - started, 2)
    run.stages.append(Stage("features", _home(run), {}, seconds, size, reused=not extracted))
    return extracted


def drop_stale(run: Run, caches: Sequence[FeatureCache], keys: Sequence[str]) -> None:
    """Delete what other code extracted, and the segments whose images have all been edited.

    Images that are not in the collection may come back, so theirs go only if the user overwrites.
    """
    current, paths = set(keys), {key.partition("-")[0] for key in keys}
    for cache in caches:
        live = {
            place.segment
            for key, place in cache.places.items()
            if key in current or not (run.overwrites or key.partition("-")[0] in paths)
        }
        stale = [cache.folder / segment for segment in cache.costs.keys() - live]
        # Release 0.1.0 named no code.
        recipe, unnamed = cache.folder.stem, re.escape(_short_name(cache.recipe)) + "-[0-9a-f]{16}"
        for other in _home(run).iterdir() if _home(run).is_dir() else ():
            same = other.stem == recipe or re.fullmatch(unnamed, other.name)
            stale += [other] if same and other.name != cache.folder.name else []
        for folder in stale:
            run.before_replacing()
            storage.remove(folder)


class _Batch(NamedTuple):
    folders: list[UPath]  # of the caches
    files: list[ImageFile]
    keys: list[str]


def _home(run: Run) -> UPath:
    return run.folder / "stages" / "features"


def _codebook(run: Run, words: int) -> Array:
    """Learn a codebook from the built-in photographs, so that no collection changes it."""

    def build(folder: UPath) -> Facts:
        save(folder / "words", run.tasks.call("learning visual words", partial(_learn, words)))
        return {}

    return load(run.stage(f"words-{words}", None, build).folder / "words")


def _learn(words: int) -> Array:
    return learn_codebook(map(read_picture, built_in_photographs().files), words)


def _try_out(recipe: Recipe) -> tuple[Recipe, int, str]:
    recipe = recipe.completed()
    return recipe, recipe.width(), _folder_name(recipe)


def _recipe_of(folder: UPath) -> Recipe:
    """Return a cache's recipe, unless this process would compute other rows from it."""
    if folder.name not in _recipes:
        recipe = load_record(folder / _RECIPE, Recipe)
        if folder.name != _folder_name(replace(recipe, stamp=recipe.digest())):
            raise RunError(
                f"it has other weights or libraries for {recipe.name} than the job began with. "
                "Give all machines the same, and restart the workers."
            )
        _recipes[folder.name] = recipe
    return _recipes[folder.name]


def _folder_name(recipe: Recipe) -> str:
    """Name a cache by its recipe, and then by the code that decodes images and follows that."""
    modules = [extract.__module__]
    if function := CHEAP_FEATURES.get(recipe.name):
        modules.append(function.partition(":")[0])
    # Installing one extra must not cost the features that do without it.
    unused = ("torch", "transformers") * (not recipe.is_deep) + ("dlib",) * (not recipe.detector)
    unused += ("mi_dask.networks.session",) * (not recipe.is_mobile)
    unused += ("mi_dask.features.mobile_graph",)  # whose whole result is in the recipe
    code = code_digest(*modules, apart_from=unused)
    return f"{_short_name(recipe)}-{identify(recipe)}.{code}"


def _short_name(recipe: Recipe) -> str:
    return array_name(recipe.name.rpartition("/")[2])


def _keys(files: Sequence[ImageFile]) -> list[str]:
    def key(file: ImageFile) -> str:
        try:
            return f"{fingerprint(str(file))}-{fingerprint(file.version())}"
        except FileNotFoundError:
            if file.was_there:
                raise
            return ""  # in no cache, so reading is tried and names the cause

    return [key(file) for file in files]


def _records(folder: UPath, segments: Sequence[str]) -> list[Facts | None]:
    return [storage.read_json(folder / segment / _KEYS) for segment in segments]


def _extract(batch: _Batch) -> tuple[str, list[Facts], dict[str, str]]:
    found = extract(list(map(_recipe_of, batch.folders)), batch.files)
    for file, before, after in zip(batch.files, batch.keys, _keys(batch.files), strict=True):
        if before != after:
            raise InputError(f"{file} changed during the run. Run the command again.")
    keys = [batch.keys[place] for place in found.readable]
    segment, records = fingerprint(keys), []
    ranges = {key: extent for key, extent in zip(keys, found.ranges, strict=True) if extent}
    for folder, rows, seconds in zip(batch.folders, found.rows, found.seconds, strict=True):
        if keys:
            records.append({"keys": keys, "seconds": seconds, "ranges": ranges})
            save(folder / segment / "rows", rows)
            storage.write_json(folder / segment / _KEYS, records[-1])
    return segment, records, found.skipped


def _gather(folder: UPath, width: int, places: Sequence[_Place]) -> Array:
    rows = np.empty((len(places), width), np.float32)
    wanted: dict[str, list[int]] = defaultdict(list)
    for position, place in enumerate(places):
        wanted[place.segment].append(position)
    for segment, positions in wanted.items():
        try:
            rows[positions] = load(folder / segment / "rows")[[places[p].row for p in positions]]
        except DamagedError:
            storage.remove(folder / segment)  # so that the next run extracts it again
            raise
    return rows
