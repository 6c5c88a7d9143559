"""A frozen model, which indexes images by what an earlier run of `imitate` learned."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from upath import UPath

from mi_dask.errors import DamagedError, InputError
from mi_dask.features.catalogue import Recipe
from mi_dask.imitation.feature_cache import identify
from mi_dask.imitation.learning import Learned
from mi_dask.imitation.overwrite import lost_imitation, rows_now
from mi_dask.inputs.collection import Collection
from mi_dask.inputs.feature_specs import Feature
from mi_dask.retrieval.model import CollectionModel
from mi_dask.runtime.identity import fingerprint
from mi_dask.runtime.overwrite import ExistingModel
from mi_dask.runtime.run import Facts
from mi_dask.settings.collections import LEARNING_OPTIONS, ImitateSettings
from mi_dask.store.models import open_manifest, stored_manifest
from mi_dask.store.records import load_record, reporting_damage
from mi_dask.store.storage import redact


@dataclass(frozen=True)
class Frozen:
    """This is all of a model but its images."""

    recipes: tuple[Recipe | None, ...]
    learned: Learned
    facts: Facts  # what it learned from; empty if the model does not say

    @classmethod
    def of(cls, run: str) -> Self:
        folder, manifest, _hold = open_manifest(run, "imitate")
        with reporting_damage(folder):
            model = load_record(folder / manifest["folder"], CollectionModel)
            metric = manifest.get("metric") or {"identity": manifest["folder"], "details": {}}
            learned = Learned(metric["identity"], model.embedding, metric["details"], model.text)
            return cls(model.recipes, learned, manifest.get("learned", {}))

    def target(self, given: Sequence[Feature]) -> list[Feature]:
        """Return the features that the model embeds. Any that are `given` stand in for its own."""
        widths = [len(scaler.mean) for scaler in self.learned.embedding.scalers]
        if not given:
            if not all(self.recipes):
                raise InputError(
                    "the model's features came as an array, so they cannot be computed. Give their "
                    "rows for these images as --target."
                )
            return [Feature(recipe.name, recipe) for recipe in self.recipes if recipe]
        if len(given) != len(widths) or not all(map(_stands_for, given, self.recipes, widths)):
            parts = zip(self.recipes, widths, strict=True)
            wanted = ",".join(r.name if r else f"an array of {n} columns" for r, n in parts)
            raise InputError(f"the model's target is {wanted}. Give that, or leave out --target.")
        pairs = zip(given, self.recipes, strict=True)
        return [one if one.array else Feature(one.label, recipe) for one, recipe in pairs]


def options_digest(settings: ImitateSettings, features: Sequence[Feature]) -> str | None:
    """Return a fingerprint of how a metric is learned, which a later run may match to keep it.

    There is none with an array of the user's, since nothing says that its new rows are of the same
    kind as its old ones.
    """
    recipes = [feature.recipe for feature in features if feature.recipe]
    if len(recipes) < len(features):
        return None
    options = json.loads(settings.model_dump_json(include=set(LEARNING_OPTIONS)))
    return fingerprint([options, [[identify(one), _files_of(one)] for one in recipes]])


def own_model(
    folder: UPath, settings: ImitateSettings, asked: Facts, collection: Collection
) -> Frozen | None:
    """Return the run's model, if it learned what the command asks, and most of its images stay."""
    old = ExistingModel(folder, stored_manifest(folder))
    options = (old.manifest.get("learned") or {}).get("options")
    if settings.relearn or not options or options != asked["options"]:
        return None
    _, rows = rows_now(old, collection)
    if 2 * (rows < 0).sum() > len(rows) or any(lost_imitation(old, settings, asked)):
        return None
    try:
        return Frozen.of(str(folder))
    except (DamagedError, InputError):
        return None  # learning again is the remedy


def lost_metric(old: ExistingModel, frozen: Frozen, spec: str) -> list[str]:
    """Return the loss of a run's own metric, if another's takes its place."""
    own = (old.manifest.get("metric") or {}).get("identity", old.manifest.get("folder"))
    return [] if own == frozen.learned.identity else [f"a metric other than that of {redact(spec)}"]


def _stands_for(feature: Feature, recipe: Recipe | None, width: int) -> bool:
    if feature.array and not (feature.recipe and recipe):
        return feature.array.shape[1] == width
    if not (feature.recipe and recipe):
        return False
    return feature.recipe.name == recipe.name and feature.recipe.stamp in ("", recipe.stamp)


def _files_of(recipe: Recipe) -> list[list[object]]:
    """Return the name, size and time of each file of a network that lies in a folder."""
    files = sorted(Path(recipe.name).glob("*")) if Path(recipe.name).is_absolute() else []
    return [[file.name, file.stat().st_size, file.stat().st_mtime_ns] for file in files]
