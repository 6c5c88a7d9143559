"""What a model of a collection learned from, and what making it again would drop of it."""

import posixpath
from collections.abc import Iterator, Sequence

import numpy as np

from mi_dask.errors import DamagedError, InputError
from mi_dask.inputs.collection import Collection, probed
from mi_dask.inputs.feature_specs import Feature, array_name, parse_features
from mi_dask.numeric import Array
from mi_dask.runtime.overwrite import UNRECORDED, ExistingModel, some_of
from mi_dask.runtime.run import Facts
from mi_dask.settings.collections import SourceSettings
from mi_dask.store.models import load_names
from mi_dask.store.storage import locate, read_json, redact


def imitation_facts(
    settings: SourceSettings, target: Sequence[Feature], source: Sequence[Feature], sample: int
) -> Facts:
    """Return what the manifest records under `learned`."""
    distance = settings.distance if source else None
    sides = {"target": _names(target), "source": _names(source)}
    return sides | {"distance": distance, "sample": sample}


def findable(collection: Collection, features: Sequence[Feature]) -> Collection:
    """Leave out dangling links, if the features need the files."""
    if not collection.files or all(feature.array for feature in features):
        return collection
    return collection.subset([row for row, file in enumerate(collection.files) if file.was_there])


def lost_images(model: ExistingModel, collection: Collection) -> Iterator[str]:
    names, rows = rows_now(model, collection)
    if len(lost := np.flatnonzero(rows < 0)):
        yield some_of(len(lost), len(rows), "images", names[lost[0]])


def lost_features(model: ExistingModel, features: Sequence[Feature]) -> Iterator[str]:
    """Yield the features of a run of `mi-dask features` that are not among these."""
    kept = _names(features)
    for label in model.manifest.get("features", ()):
        recipe = read_json(model.folder("folder") / array_name(label) / "record.json")
        name = _name(recipe["name"], recipe["points"]) if recipe else label
        if not any(_is_same(name, other) for other in kept):
            yield f"the feature {label}"


def lost_imitation(model: ExistingModel, settings: SourceSettings, new: Facts) -> Iterator[str]:
    """Yield the model, if it learned from other features than `new` names, or from more images."""
    option = "features" if settings.command == "rank" else "target"
    if (old := model.manifest.get("learned") or _reported(model, settings, option, new)) is None:
        yield UNRECORDED
        return
    for side, flag in (("target", option), ("source", "source")):
        had, has = old[side], new[side]
        if len(had) != len(has) or not all(any(_is_same(a, b) for b in has) for a in had):
            yield f"a model with --{flag} {','.join(had)}" if had else f"a model without --{flag}"
    if old["distance"] and new["distance"] and old["distance"] != new["distance"]:
        yield f"a model with --distance {old['distance']}"
    if old["sample"] > new["sample"]:
        fewer = "--unlabelled images" if settings.command == "rank" else "images as its --sample"
        yield f"a model that had more than {new['sample']:,} {fewer}"


def rows_now(model: ExistingModel, collection: Collection) -> tuple[list[str], Array]:
    """Return the names of the model's images, and each one's row in the collection, or -1."""
    try:
        names, paths = load_names(model.folder("folder"))
    except DamagedError:
        return [], np.empty(0, np.int64)  # making it again is the remedy
    row_of = {path: row for row, path in enumerate(collection.paths or ())}
    rows = np.array([row_of.get(path, -1) for path in paths or [""] * len(names)], np.int64)
    missing = np.flatnonzero(rows < 0)
    # Another folder may hold the same names, so they count only if the images have moved.
    absent = [paths[row] for row in missing] if paths else []
    if not (row_of and any(locate(path).exists() for path in probed(absent))):
        taken = set(rows.tolist())
        named = {name: row for row, name in enumerate(collection.names) if row not in taken}
        rows[missing] = [named.get(names[row], -1) for row in missing]
    return names, rows


def _names(features: Sequence[Feature]) -> list[str]:
    return [_name(f.recipe.name, f.recipe.points) if f.recipe else str(f.array) for f in features]


def _name(recipe: str, points: int) -> str:
    return f"{recipe} at {points} points" if points else recipe


def _is_same(old: str, new: str) -> bool:
    """Return whether a feature is the same, although its array or network may have moved."""
    if old == new or not (old.startswith("/") or "://" in old):
        return old == new
    file = locate(old).with_name(posixpath.basename(old).partition(":")[0])
    return posixpath.basename(old) == posixpath.basename(new) and not file.exists()


def _reported(
    model: ExistingModel, settings: SourceSettings, option: str, new: Facts
) -> Facts | None:
    """Work it out for a run of release 0.1.0, from the model's recipes and the report."""
    if (report := model.report()) is None:
        return None
    had = report["settings"]

    def names(key: str, side: str) -> list[str]:
        if had[key] == [redact(spec) for spec in getattr(settings, key)]:
            return list(new[side])
        try:
            return _names(parse_features(had[key]))
        except InputError:
            return list(had[key])

    recipes = (read_json(model.folder("folder") / "record.json") or {}).get("recipes") or [None]
    known = [_name(recipe["name"], recipe["points"]) for recipe in recipes if recipe]
    is_rank = settings.command == "rank"
    return {
        "target": known if all(recipes) else names(option, "target"),
        "source": names("source", "source"),
        "distance": had["distance"] if had["source"] else None,
        "sample": int(bool(had["unlabelled"])) if is_rank else report["details"]["sample"],
    }
