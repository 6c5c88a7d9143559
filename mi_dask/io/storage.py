"""Locations in any fsspec store, and small files that appear whole or not at all."""

import json
import re
import uuid
from pathlib import Path
from typing import Any

from upath import UPath

from mi_dask.errors import InputError

_SECRETS = re.compile(r"(?<=://)[^/@\s]*@")
_QUERY = re.compile(r"(\bhttps?://[^?\s]*)\?\S*")


def locate(spec: str) -> UPath:
    """An absolute path or URL, which means the same to a worker in another folder."""
    if "://" not in spec:
        return UPath(Path(spec).expanduser().resolve())
    try:
        path = UPath(spec)
        path.fs  # noqa: B018  (loads the store's driver, or fails here and not in a task)
    except (ImportError, ValueError) as error:
        raise InputError(f"cannot open {redact(spec)}: {error}") from error
    return UPath(Path(path.path).resolve()) if is_local(path) else path


def is_local(path: UPath) -> bool:
    return path.protocol in ("", "file", "local")


def redact(text: object) -> str:
    """Text without the passwords and signatures that URLs can carry."""
    return _QUERY.sub(r"\1", _SECRETS.sub("", str(text)))


def write_whole(path: UPath, content: bytes) -> None:
    if not is_local(path):
        path.write_bytes(content)  # object stores publish an object only when it is complete
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(path.path).with_name(f".{uuid.uuid4().hex}.draft")
    try:
        draft.write_bytes(content)
        draft.replace(path.path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: UPath, value: object) -> None:
    write_whole(path, json.dumps(value, indent=1, allow_nan=False).encode() + b"\n")


def read_json(path: UPath) -> Any:
    """The file's value, or None if it is missing or is not JSON."""
    path.fs.invalidate_cache()
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError):
        return None


def read_text(path: UPath) -> str:
    """A text file of the user's."""
    try:
        return path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{redact(path)} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise InputError(f"cannot read {redact(path)}: {error.strerror or 'not found'}") from error


def file_sizes(folder: UPath) -> dict[str, int]:
    """The size of every file below `folder`, by its path from there."""
    folder.fs.invalidate_cache()
    found = folder.fs.find(folder.path, detail=True)
    return {
        name.removeprefix(folder.path).lstrip("/"): info["size"] for name, info in found.items()
    }


def remove(path: UPath) -> None:
    path.fs.invalidate_cache()
    if path.exists():
        path.fs.rm(path.path, recursive=True)


def replace_folder(draft: UPath, final: UPath) -> None:
    """Move `draft` to `final`. On a local disk no reader meets half of either."""
    old = draft.with_name(draft.name + ".old")
    remove(old)
    if final.exists():
        final.fs.mv(final.path, old.path, recursive=True)
    draft.fs.mv(draft.path, final.path, recursive=True)
    remove(old)
