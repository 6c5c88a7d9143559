"""Publishing and opening a model: `model.json`, and the folders of arrays that it names."""

from collections.abc import Sequence
from typing import Any

from upath import UPath

from mi_dask.errors import InputError
from mi_dask.metric.solve import Metric
from mi_dask.store.holds import Hold, end_lease, retire
from mi_dask.store.manifest import FORMAT, MANIFEST, folders_in
from mi_dask.store.records import load_record, reporting_damage, save_record
from mi_dask.store.runs import no_model
from mi_dask.store.storage import locate, read_json, redact, write_json

_IMAGES = "images.json"


def write_manifest(model: UPath, job: str, content: dict[str, Any]) -> None:
    """Replace the old model by the new one, in a single atomic write."""
    manifest = {"format": FORMAT, "job": job, **content}
    old, new = folders_in(read_json(model / MANIFEST)), folders_in(manifest)
    for name in old - new:
        retire(model / name)
    write_json(model / MANIFEST, manifest)
    for name in new - old:
        end_lease(model / name)  # it may have been replaced once, and have come back


def open_manifest(spec: str, job: str) -> tuple[UPath, dict[str, Any], Hold]:
    """Return a model's folder and manifest, given it or its run, and a hold on what that names."""
    folder, manifest = _read_manifest(spec, job)
    while True:
        hold = Hold([folder / name for name in sorted(folders_in(manifest))])
        # Training may have replaced the model before the hold was taken.
        if (current := _read_manifest(spec, job)) == (folder, manifest):
            return folder, manifest, hold
        folder, manifest = current


def _read_manifest(spec: str, job: str) -> tuple[UPath, dict[str, Any]]:
    for folder in (locate(spec) / "model", locate(spec)):
        if isinstance(manifest := read_json(folder / MANIFEST), dict):
            break
    else:
        raise no_model(spec, job)
    if manifest.get("job") != job:
        raise no_model(spec, job)
    if manifest.get("format") not in range(1, FORMAT + 1):
        raise InputError(
            f"the model in {redact(spec)} has format {manifest.get('format')}, and this release "
            f"reads formats up to {FORMAT}. Upgrade mi-dask."
        )
    return folder, manifest


def save_metric(folder: UPath, metric: Metric) -> None:
    save_record(folder, metric, "metric.json")


def load_metric(folder: UPath) -> Metric:
    return load_record(folder, Metric, "metric.json")


def stored_manifest(run: UPath) -> dict[str, Any]:
    """Return the manifest of a run's model, which is empty if there is none."""
    manifest = read_json(run / "model" / MANIFEST)
    return manifest if isinstance(manifest, dict) else {}


def save_names(folder: UPath, names: Sequence[str], paths: Sequence[str] | None) -> None:
    """Store the name and the resolved path of each row's image."""
    write_json(folder / _IMAGES, {"names": list(names), "paths": paths})


def load_names(folder: UPath) -> tuple[list[str], list[str] | None]:
    """Return the names and the paths that `save_names` stored."""
    with reporting_damage(folder):
        stored = read_json(folder / _IMAGES)
        return list(stored["names"]), stored["paths"]
