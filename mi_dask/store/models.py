"""A model folder: `model.json`, and the folders of arrays that it names."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pydantic import TypeAdapter
from upath import UPath

from mi_dask.errors import DamagedError, InputError
from mi_dask.metric.solve import Metric
from mi_dask.store.holds import Hold, end_lease, retire
from mi_dask.store.rows import load, save
from mi_dask.store.storage import locate, read_json, redact, write_json

FORMAT = 2
MANIFEST = "model.json"
FOLDER_NAME = re.compile(r"[a-z0-9-]+-[0-9a-f]{16}")

_IMAGES = "images.json"


def write_manifest(model: UPath, job: str, content: dict[str, Any]) -> None:
    """This one write replaces the old model by the new."""
    old, new = folders_in(read_json(model / MANIFEST)), folders_in(content)
    for name in old - new:
        retire(model / name)
    write_json(model / MANIFEST, {"format": FORMAT, "job": job, **content})
    for name in new - old:
        end_lease(model / name)  # it may have been replaced once, and have come back


def folders_in(manifest: object) -> set[str]:
    """Return the names of the folders that a manifest needs."""
    return set(re.findall(f'"({FOLDER_NAME.pattern})"', json.dumps(manifest)))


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
        raise InputError(f"no model in {redact(spec)}. Give a finished run of `mi-dask {job}`.")
    if manifest.get("job") != job:
        raise InputError(f"the model in {redact(spec)} was not made by `mi-dask {job}`.")
    if manifest.get("format") not in range(1, FORMAT + 1):
        raise InputError(
            f"the model in {redact(spec)} has format {manifest.get('format')}, and this release "
            f"reads formats up to {FORMAT}. Upgrade mi-dask."
        )
    return folder, manifest


@contextmanager
def checking(model: UPath) -> Iterator[None]:
    """For reading a model: JSON of the wrong form, or arrays that do not fit, are damage."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise DamagedError(redact(model)) from error


def save_metric(folder: UPath, metric: Metric) -> None:
    save(folder / "components", metric.components)
    save(folder / "eigenvalues", metric.eigenvalues)
    write_json(folder / "metric.json", {"unit_length": metric.unit_length})


def load_metric(folder: UPath) -> Metric:
    components, eigenvalues = load(folder / "components"), load(folder / "eigenvalues")
    return Metric(
        components,
        eigenvalues,
        TypeAdapter(bool).validate_python(read_json(folder / "metric.json")["unit_length"]),
    )


def stored_manifest(run: UPath) -> dict[str, Any]:
    """Return the manifest of a run's model, which is empty if there is none."""
    manifest = read_json(run / "model" / MANIFEST)
    return manifest if isinstance(manifest, dict) else {}


def job_of(spec: str) -> str | None:
    """The command that made a finished run, if `spec` is one."""
    return stored_manifest(locate(spec)).get("job")


def save_names(folder: UPath, names: Sequence[str], paths: Sequence[str] | None) -> None:
    """The name and the resolved path of each row's image."""
    write_json(folder / _IMAGES, {"names": list(names), "paths": paths})


def load_names(folder: UPath) -> tuple[list[str], list[str] | None]:
    with checking(folder):
        stored = read_json(folder / _IMAGES)
        return list(stored["names"]), stored["paths"]
