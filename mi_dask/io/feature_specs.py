"""What a feature's name on the command line stands for."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from upath import UPath

from mi_dask.errors import InputError, unknown
from mi_dask.features.catalogue import NAMES, SETS, Recipe
from mi_dask.io.arrays import UserArray, is_array_name, open_array
from mi_dask.io.collection import Collection
from mi_dask.io.listing import ImageFile
from mi_dask.io.models import job_of, load_names, open_manifest
from mi_dask.io.records import load_record
from mi_dask.io.storage import locate, read_json, redact
from mi_dask.numeric import Array

FEATURES_GROUP = "features.zarr"

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


@dataclass(frozen=True)
class Feature:
    """Has a recipe, stored rows, or both if it comes from a run of `mi-dask features`."""

    label: str
    recipe: Recipe | None = None
    array: UserArray | None = None
    images: tuple[list[str], list[str] | None] | None = None  # the array's names and paths

    def collection(self) -> Collection | None:
        """The images that a run of `mi-dask features` described."""
        if not (self.images and self.array):
            return None
        names, paths = self.images
        files = [
            ImageFile(name, UPath(path)) for name, path in zip(names, paths or (), strict=False)
        ]
        return Collection(self.array.path.parent.parent.name, names, files or None)

    def rows_for(self, collection: Collection) -> Array:
        """The stored row of each image, or -1 where there is none."""
        if self.images is None:
            if self.array and self.array.shape[0] != len(collection):
                raise InputError(
                    f"{self.array} has {self.array.shape[0]:,} rows, and {collection.name} has "
                    f"{len(collection):,}. Give one row for each."
                )
            return np.arange(len(collection))
        # By name only if the images have moved, or there are none.
        for stored, wanted in (
            (self.images[1], collection.paths),
            (self.images[0], collection.names),
        ):
            place = {key: row for row, key in enumerate(stored or ())}
            rows = np.array([place.get(key, -1) for key in wanted or ()], np.int64)
            if (rows >= 0).any():
                return rows
        raise InputError(f"{self.array} has no row for any image of {collection.name}.")


def parse_features(specs: Sequence[str]) -> list[Feature]:
    features = [feature for spec in specs for feature in _parse(spec)]
    return list({(f.label, str(f.array)): f for f in features}.values())


def array_name(label: str) -> str:
    """A feature's name within a Zarr group."""
    return re.sub(r"[^\w.-]+", "-", label, flags=re.ASCII).strip("-.")


def _parse(spec: str) -> list[Feature]:
    if (name := spec.lower()) in NAMES:
        return [Feature(part, Recipe(part)) for part in SETS.get(name, [name])]
    if spec.startswith("hf:"):
        return [Feature(spec[3:], Recipe(spec[3:]))]
    path = locate(spec)
    if (path / "config.json").is_file():
        return [Feature(path.name, Recipe(path.path))]
    run, _, wanted = (spec, "", "") if path.exists() else spec.rpartition(":")
    if run and job_of(run) == "features":
        return _published(run, wanted)
    if path.exists() or is_array_name(spec):
        array = open_array(spec)
        return [Feature(array.key or array.path.stem, array=array)]
    if _HUB_NAME.fullmatch(spec) and not path.parent.exists():
        return [Feature(spec, Recipe(spec))]
    if "/" in spec and not difflib.get_close_matches(name, NAMES):
        raise InputError(f"{redact(spec)} does not exist. For a Hugging Face model, write hf:NAME.")
    raise unknown("feature", spec, NAMES)


def _published(run: str, wanted: str) -> list[Feature]:
    model, manifest = open_manifest(run, "features")
    folder, labels = model / manifest["folder"], manifest["features"]
    group = read_json(model.parent / FEATURES_GROUP / "zarr.json") or {}
    if group.get("attributes", {}).get("model") != manifest["folder"]:
        raise InputError(f"{redact(run)} is unfinished. Run its `mi-dask features` command again.")
    if wanted and wanted not in labels:
        raise unknown(f"feature of {redact(run)}:", wanted, labels)
    images = load_names(folder)
    return [
        Feature(
            label,
            load_record(folder / array_name(label), Recipe),
            open_array(str(model.parent / FEATURES_GROUP / array_name(label))),
            images,
        )
        for label in ([wanted] if wanted else labels)
    ]
