"""The schema of `model.json`, the manifest that names the folders of a model."""

import re
from contextlib import suppress
from typing import Any

from upath import UPath

from mi_dask.store.storage import read_json

FORMAT = 2
MANIFEST = "model.json"
FOLDER_NAME = re.compile(r"[a-z0-9-]+-[0-9a-f]{16}")


def folders_in(manifest: object) -> set[str]:
    """Return the folders that a manifest names, or none if this release cannot read it."""
    return _folder_names(manifest) or set()


def has_unreadable_manifest(model: UPath) -> bool:
    """Return whether a manifest exists, but is too damaged or too new to tell what it needs."""
    return _folder_names(read_json(model / MANIFEST)) is None and (model / MANIFEST).exists()


def _folder_names(manifest: Any) -> set[str] | None:
    """Return the folders under the known keys, or None for a damaged or unknown manifest.

    A new kind of model, or a new key that names a folder, must be added here.
    """
    with suppress(LookupError, TypeError, AttributeError):
        names = [manifest[key] for key in ("rows", "training") if key in manifest]
        if manifest["job"] == "sr":
            for value in manifest["methods"].values():  # format 1 also has a name, or null
                names += value if isinstance(value, list) else [] if value is None else [value]
        elif manifest["job"] in ("features", "imitate", "rank"):
            names.append(manifest["folder"])
        else:
            return None
        if manifest["format"] in range(1, FORMAT + 1) and all(map(FOLDER_NAME.fullmatch, names)):
            return set(names)
    return None
