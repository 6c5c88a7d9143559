"""Telling which command made a run, and what to do with a run of the wrong one."""

import shlex

from mi_dask.errors import InputError
from mi_dask.store.manifest import MANIFEST
from mi_dask.store.storage import locate, read_json, redact

RUN_MARKER = "run.json"
RUN_SUBFOLDER = ".mi-dask"  # the subfolder of a folder of outputs that holds their run

# Each file that can name the command, with its key. A copy of a model has only the manifest.
_RECORDS = {
    f"model/{MANIFEST}": "job",
    MANIFEST: "job",
    RUN_MARKER: "mi-dask",
    f"{RUN_SUBFOLDER}/{RUN_MARKER}": "mi-dask",
}
_ARGUMENTS = {
    "features": "IMAGES --features F,...",
    "imitate": "IMAGES",
    "rank": "IMAGES --train PAIRS.csv",
    "sr": "--train IMAGES --method network",
}
_FEATURE_OPTIONS = {"imitate": "--target", "rank": "--features"}


def command_of(spec: str) -> str | None:
    """Return the command that made the run or model `spec`, or None if it is neither."""
    if (folder := locate(spec)).is_file():
        return None
    for name, key in _RECORDS.items():
        if isinstance(record := read_json(folder / name), dict) and key in record:
            return str(record[key])
    return None


def no_model(spec: str, needed: str) -> InputError:
    """Return the error for a `spec` that holds no model of the command `needed`."""
    shown, maker = redact(spec), command_of(spec)
    if maker == needed:
        return InputError(
            f"{shown} is a run of `mi-dask {needed}` that has no model yet. Wait for its job, or "
            "run its command again to finish it."
        )
    words = ["mi-dask", needed, _ARGUMENTS[needed]]
    if maker == "features" and needed in _FEATURE_OPTIONS:
        words += [_FEATURE_OPTIONS[needed], shlex.quote(shown)]
    if maker:
        fault = f"is a run of `mi-dask {maker}`"
    else:
        fault = "is not a run" if locate(spec).exists() else "does not exist"
    return InputError(
        f"{shown} {fault}. This needs a run of `mi-dask {needed}`. "
        f"Make one with: {' '.join(words)} --out RUN"
    )
