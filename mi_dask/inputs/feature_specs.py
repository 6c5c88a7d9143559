"""Parsing the features named on the command line: built-in ones, networks, arrays and runs."""

import difflib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from upath import UPath

from mi_dask.errors import InputError, unknown
from mi_dask.features.catalogue import EDITION, SETS, Recipe, built_in_names
from mi_dask.features.parts import DLIB_MODEL
from mi_dask.inputs.arrays import UserArray, is_array_name, open_array
from mi_dask.inputs.collection import Collection, probed
from mi_dask.inputs.listing import ImageFile
from mi_dask.numeric import Array
from mi_dask.store.holds import Hold
from mi_dask.store.models import load_names, open_manifest
from mi_dask.store.records import load_record, reporting_damage
from mi_dask.store.runs import command_of
from mi_dask.store.storage import locate, read_json, redact

FEATURES_GROUP = "features.zarr"
FILE_VERSIONS = "stamps.json"  # the name on disk is part of the model format

FileVersion = list[str] | None  # a file's version and digest

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


@dataclass(frozen=True)
class Feature:
    """A feature is given as a recipe to compute it, or as stored rows.

    It has both if it comes from a run of `mi-dask features`.
    """

    label: str
    recipe: Recipe | None = None
    array: UserArray | None = None
    images: tuple[list[str], list[str] | None] | None = None  # the array's names and paths
    file_versions: Sequence[FileVersion] = ()  # of those files
    run: UPath | None = None  # of `mi-dask features`
    hold: Hold | None = field(default=None, compare=False)  # on that run's rows

    @property
    def origin(self) -> str:
        """Return what the user would call its stored rows."""
        return f"{redact(self.run)}:{self.label}" if self.run else str(self.array)

    def collection(self) -> Collection | None:
        """Return the images that a run of `mi-dask features` described, if it is from one."""
        if not (self.images and self.run):
            return None
        names, paths = self.images
        files = [
            ImageFile(name, locate(path)) for name, path in zip(names, paths or (), strict=False)
        ]
        return Collection(self.run.name, names, files or None, by_name=names == sorted(names))

    def rows_for(self, collection: Collection) -> Array:
        """Return the stored row of each image of the collection, or -1 where there is none."""
        if self.images is None:
            if self.array and self.array.shape[0] != len(collection):
                raise InputError(
                    f"{self.array} has {self.array.shape[0]:,} rows, and {collection.name} has "
                    f"{len(collection):,}. Give one row for each."
                )
            if self.array and (pair := collection.out_of_numeric_order):
                raise InputError(
                    f"cannot tell which image each row of {self.array} belongs to: by name "
                    f"{pair[0]} comes before {pair[1]}, and by number after it. Give IMAGES as a "
                    ".txt list of the images in the order of the rows."
                )
            return np.arange(len(collection))
        names, paths = self.images
        # Another folder may hold the same names, so they count only if the images have moved.
        moved = not (paths and collection.paths and any(map(_exists, probed(paths))))
        for stored, wanted in (
            (paths, collection.paths),
            (names if moved else None, collection.names),
        ):
            place = {key: row for row, key in enumerate(stored or ())}
            rows = np.array([place.get(key, -1) for key in wanted or ()], np.int64)
            if (rows >= 0).any():
                return rows
        raise InputError(f"{self.origin} has no row for any image of {collection.name}.")


def parse_features(
    specs: Sequence[str], data_range: tuple[float, float] | None = None
) -> list[Feature]:
    """Return the distinct features that the `specs` name, each with a label of its own.

    The `data_range` applies to the features that remain to be computed.
    """
    features = [
        replace(f, recipe=replace(f.recipe, edition=EDITION, data_range=data_range or ()))
        if f.recipe and not f.array
        else f
        for spec in specs
        for f in _parse(spec)
    ]
    distinct = {(f.recipe and f.recipe.name, str(f.array)): f for f in features}.values()
    uses = Counter(array_name(feature.label) for feature in distinct)
    return [
        replace(f, label=f"{f.label}-{number}") if uses[array_name(f.label)] > 1 else f
        for number, f in enumerate(distinct, start=1)
    ]


def array_name(label: str) -> str:
    """Return the name of a feature's array within a Zarr group."""
    return re.sub(r"[^\w.-]+", "-", label, flags=re.ASCII).strip("-.")


def _exists(path: str) -> bool:
    return locate(path).exists()


def _parse(spec: str) -> list[Feature]:
    if (name := spec.lower()) in built_in_names():
        parts = _parts_of(name)
        return [Feature(p, Recipe(p, detector=DLIB_MODEL if p == "parts" else None)) for p in parts]
    if spec.startswith("hf:"):
        return [Feature(spec[3:], Recipe(spec[3:]))]
    path = locate(spec)
    if (path / "config.json").is_file():
        return [Feature(path.name, Recipe(path.path))]
    run, _, wanted = (spec, "", "") if path.exists() else spec.rpartition(":")
    # Only a run is followed by a feature's name, so opening it explains what else it is.
    is_pick = wanted.lower() in built_in_names() and not is_array_name(spec)
    if run and (is_pick or command_of(run)):
        return _published(run, wanted)
    if path.exists() or is_array_name(spec):
        array = open_array(spec)
        return [Feature(array.key or array.path.stem, array=array)]
    if _HUB_NAME.fullmatch(spec) and not path.parent.exists():
        return [Feature(spec, Recipe(spec))]
    if "/" in spec and not difflib.get_close_matches(name, built_in_names()):
        raise InputError(f"{redact(spec)} does not exist. For a Hugging Face model, write hf:NAME.")
    raise unknown("feature", spec, built_in_names())


def _published(run: str, wanted: str) -> list[Feature]:
    model, manifest, hold = open_manifest(run, "features")
    with reporting_damage(model):
        folder, labels = model / manifest["folder"], manifest["features"]
        if "rows" in manifest:
            arrays = {label: model / manifest["rows"] / str(n) for n, label in enumerate(labels)}
        else:
            arrays = _in_group(run, model.parent / FEATURES_GROUP, manifest["folder"], labels)
    picked = _picked(run, wanted, labels) if wanted else labels
    images = load_names(folder)
    file_versions = read_json(folder / FILE_VERSIONS) or ()
    return [
        Feature(
            label,
            load_record(folder / array_name(label), Recipe),
            open_array(str(arrays[label])),
            images,
            file_versions,
            model.parent,
            hold,
        )
        for label in picked
    ]


def _picked(run: str, wanted: str, labels: Sequence[str]) -> Sequence[str]:
    """Return those of a run's `labels` that the feature or set `wanted` stands for."""
    if wanted in labels:
        return [wanted]
    if (name := wanted.lower()) not in built_in_names():
        sets = [one for one, parts in SETS.items() if set(parts) <= set(labels)]
        raise unknown(f"feature of {redact(run)}:", wanted, [*labels, *sets])
    parts = _parts_of(name)
    if missing := [part for part in parts if part not in labels]:
        whole = f", which {name} needs" if len(parts) > 1 else ""
        raise InputError(
            f"{redact(run)} has no {', '.join(missing)}{whole}. It holds {', '.join(labels)}. "
            f"Add {name} to the --features of its `mi-dask features` command, and run that again."
        )
    return parts


def _parts_of(name: str) -> Sequence[str]:
    return SETS.get(name, [name])


def _in_group(run: str, group: UPath, folder: str, labels: Sequence[str]) -> dict[str, UPath]:
    """Return the arrays of a model of format 1, which has no rows of its own."""
    if (read_json(group / "zarr.json") or {}).get("attributes", {}).get("model") != folder:
        raise InputError(f"{redact(run)} is unfinished. Run its `mi-dask features` command again.")
    return {label: group / array_name(label) for label in labels}
