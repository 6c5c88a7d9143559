"""A model folder: `model.json`, and the folders of arrays that it names."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pydantic import TypeAdapter
from upath import UPath

from mi_dask.errors import DamagedError, InputError
from mi_dask.io.rows import load, save
from mi_dask.io.storage import locate, read_json, redact, write_json
from mi_dask.metric.solve import Metric

FORMAT = 1
MANIFEST = "model.json"

_IMAGES = "images.json"


def write_manifest(model: UPath, job: str, content: dict[str, Any]) -> None:
    """This one write replaces the old model by the new."""
    write_json(model / MANIFEST, {"format": FORMAT, "job": job, **content})


def open_manifest(spec: str, job: str) -> tuple[UPath, dict[str, Any]]:
    """The folder and the manifest of a model, given it or the run that holds it."""
    for folder in (locate(spec) / "model", locate(spec)):
        if isinstance(manifest := read_json(folder / MANIFEST), dict):
            break
    else:
        raise InputError(f"no model in {redact(spec)}. Give a finished run of `mi-dask {job}`.")
    if manifest.get("job") != job:
        raise InputError(f"the model in {redact(spec)} was not made by `mi-dask {job}`.")
    if manifest.get("format") != FORMAT:
        raise InputError(
            f"the model in {redact(spec)} has format {manifest.get('format')}, and this release "
            f"reads format {FORMAT}. Upgrade mi-dask."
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


def job_of(spec: str) -> str | None:
    """The command that made a finished run, if `spec` is one."""
    manifest = read_json(locate(spec) / "model" / MANIFEST)
    return manifest.get("job") if isinstance(manifest, dict) else None


def save_names(folder: UPath, names: Sequence[str], paths: Sequence[str] | None) -> None:
    """The name and the resolved path of each row's image."""
    write_json(folder / _IMAGES, {"names": list(names), "paths": paths})


def load_names(folder: UPath) -> tuple[list[str], list[str] | None]:
    with checking(folder):
        stored = read_json(folder / _IMAGES)
        return list(stored["names"]), stored["paths"]
