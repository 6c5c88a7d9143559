"""Where a run lives, and which files there are its own."""

import glob
import re

from upath import UPath

from mi_dask.errors import InputError
from mi_dask.runtime.identity import fingerprint
from mi_dask.runtime.status import CANCEL, STATUS
from mi_dask.settings.common import BatchSettings
from mi_dask.store import storage
from mi_dask.store.manifest import FOLDER_NAME
from mi_dask.store.runs import RUN_MARKER

STEPS = ".steps.json"

_HOMES = ("stages", "model")
_OWNED = (
    *_HOMES,
    RUN_MARKER,
    STATUS,
    CANCEL,
    "report.json",
    "report.html",
    "graph.zarr",
    "features.zarr",
    "duplicates.csv",
)
_WHERE = {*BatchSettings.model_fields, "overwrite"} - {"seed"}  # settings that change no result

# The settings of release 0.1.0. Later ones count only when they are changed, so that a command
# finds its run again after an upgrade.
_METRIC = "graph part_rows manifold solver scaling neighbors"
_ALWAYS_COUNTED = {
    "sr": f"{_METRIC} train test scale patches method blur noise jpeg train_small test_small",
    "features": "images features landmarks",
    "imitate": f"{_METRIC} distance images target source sample method",
    "evaluate": f"{_METRIC} distance images target source labels dataset method protocol repeats",
    "rank": f"{_METRIC} distance images train test dataset annotations features method cost "
    "analogies components landmarks source unlabelled sample imitation",
    "graph": "graph part_rows array neighbors distance",
}


def run_folder(settings: BatchSettings, *words: str) -> UPath:
    """Return the run's folder. Default names differ with the settings, so runs stay apart."""
    counted = {"seed", *_ALWAYS_COUNTED.get(settings.command, "").split()}
    values = settings.model_dump(exclude=_WHERE, exclude_defaults=True)
    digest = fingerprint(values | {name: getattr(settings, name) for name in counted})[:6]
    name = re.sub(r"[^\w.]+", "-", "-".join([settings.command, *words])[:80], flags=re.ASCII)
    return storage.locate(settings.out or f"runs/{name}-{digest}")


def check_outside(folder: UPath, path: UPath) -> None:
    """Refuse an input that lies among the files which a run in `folder` replaces."""
    real, home = storage.resolve(path), storage.resolve(folder)
    if any(f"{real}/".startswith(f"{home / name}/") for name in _OWNED):
        raise InputError(f"the run would replace its input {storage.redact(path)}. Change --out.")


def claim(folder: UPath, command: str) -> None:
    """Mark the folder as this command's, unless that would put other files at risk."""
    shown = storage.redact(folder)
    if not storage.is_local(folder) and glob.has_magic(folder.path):
        raise InputError(f"object stores read {shown} as a pattern. Leave out *, ? and brackets.")
    try:
        foreign = [name for name in _OWNED if (folder / name).exists()]
        marker = storage.read_json(folder / RUN_MARKER)  # second: another job may be starting too
        if isinstance(marker, dict) and "mi-dask" in marker:
            if marker["mi-dask"] != command:
                raise InputError(
                    f"{shown} is a run of `mi-dask {marker['mi-dask']}`. Change --out."
                )
        elif foreign:
            raise InputError(f"{shown} has a {foreign[0]} that is not mi-dask's. Change --out.")
        else:
            storage.write_json(folder / RUN_MARKER, {"mi-dask": command})
    except OSError as error:
        if not storage.is_local(folder):
            raise
        reason = "it is a file" if isinstance(error, FileExistsError) else error.strerror or error
        raise InputError(f"cannot write to {shown}: {storage.redact(reason)}.") from error


def stage_folders(folder: UPath) -> list[UPath]:
    found = (
        path for home in _HOMES if (folder / home).is_dir() for path in (folder / home).iterdir()
    )
    return [path for path in found if FOLDER_NAME.fullmatch(path.name)]
