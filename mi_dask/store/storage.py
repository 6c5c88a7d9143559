"""Locations in any fsspec store, and small files that appear whole or not at all."""

import io
import json
import re
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from upath import UPath

from mi_dask.errors import InputError, RunError, missing_extra

MOST_TEXT_BYTES = 500_000_000

_Item = TypeVar("_Item")

_IN_FLIGHT = 16
_STORE_CLIENTS = ("aiobotocore", "aiohttp", "azure", "botocore", "gcsfs", "google")
_SECRETS = re.compile(r"(?<=://)(?:[^/:@\s]*:(?!\d+/)[^@\s]*|[^/@\s]*)(?:@[^/@\s]*)*@")
_QUERY = re.compile(r"(://[^?\s]*)\?[\w.-]+=\S*")


def locate(spec: str) -> UPath:
    """Return an absolute path or URL, which means the same to a worker in another folder."""
    if "://" not in spec:
        return _absolute(Path(spec).expanduser())
    try:
        path = UPath(spec)
        if path.fs.async_impl:  # other machines write there too, so no listing may be remembered
            path = UPath(spec, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        if isinstance(error, ImportError) and spec.startswith(("s3:", "s3a:")):
            raise missing_extra(redact(spec), "s3") from error
        raise InputError(f"cannot open {redact(spec)}: {error}") from error
    return _absolute(Path(path.path)) if is_local(path) else path


def resolve(path: UPath) -> UPath:
    """Return the path with every link followed, which identifies the file."""
    return UPath(Path(path.path).resolve()) if is_local(path) else path


def _absolute(path: Path) -> UPath:
    # A link keeps its own name, which tells its kind and names its data set.
    return UPath(path.resolve() if path.name in ("", "..") else path.parent.resolve() / path.name)


def is_local(path: UPath) -> bool:
    return path.protocol in ("", "file", "local")


def redact(text: object) -> str:
    """Return the text without the passwords and signatures that URLs can carry."""
    return _QUERY.sub(r"\1", _SECRETS.sub("", str(text)))


@contextmanager
def explaining_store_errors(where: UPath | None = None) -> Iterator[None]:
    """Turn a store's failure, which is no bug, into a message that names the place."""
    try:
        yield
    except Exception as error:
        if not isinstance(error, OSError) and not type(error).__module__.startswith(_STORE_CLIENTS):
            raise
        place = getattr(error, "filename", None) or where
        cause = str(getattr(error, "strerror", None) or error or type(error).__name__).rstrip(".")
        denied = isinstance(error, PermissionError) or "credentials" in cause
        remedy = "Check the credentials and permissions" if denied else "Put that right"
        message = f"{cause}. {remedy}, and run the command again: finished work is kept."
        raise RunError(redact(f"{place}: {message}" if place else message)) from error


def read_bytes(path: UPath) -> bytes:
    return bytes(path.fs.cat_file(path.path))


def write_atomically(path: UPath, content: bytes) -> None:
    """Write a file atomically, so that no reader sees a part of it."""
    _make_parent(path)
    if is_local(path):
        _write_locally(Path(path.path), content)
    else:
        path.fs.pipe_file(path.path, content)  # an object appears only when it is complete


def _write_locally(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read_all(folder: UPath, ranges: Sequence[tuple[str, int, int | None]]) -> Iterator[bytes]:
    """Yield byte ranges of files in a folder.

    Each range is a file's name, a start and a length. A length of None reads the whole file.
    """
    for batch in _batches(folder, ranges):
        paths = [f"{folder.path}/{name}" for name, _, _ in batch]
        starts = [start if length else None for _, start, length in batch]
        ends = [length and start + length for _, start, length in batch]
        for content in folder.fs.cat_ranges(paths, starts, ends):
            if isinstance(content, Exception):
                raise content
            yield content


def write_all(folder: UPath, files: Iterable[tuple[str, bytes]]) -> None:
    """Write (name, content) pairs into an existing folder, each file atomically."""
    for batch in _batches(folder, files):
        if is_local(folder):
            _write_locally(Path(folder.path, batch[0][0]), batch[0][1])
        else:
            folder.fs.pipe({f"{folder.path}/{name}": content for name, content in batch})


def _batches(folder: UPath, items: Iterable[_Item]) -> Iterator[list[_Item]]:
    """Yield the items in batches of the size that suits the folder's store.

    A remote store needs many requests in flight. A local file that is handled alone stays in the
    CPU's cache.
    """
    rest, count = iter(items), _IN_FLIGHT if folder.fs.async_impl else 1
    return iter(lambda: list(islice(rest, count)), [])


def move_in(draft: Path, path: UPath) -> None:
    """Put a finished local file at `path`, which if local is on the same disk."""
    _make_parent(path)
    if is_local(path):
        draft.replace(path.path)
    else:
        path.fs.put_file(str(draft), path.path)


def write_json(path: UPath, value: object) -> None:
    write_atomically(path, json.dumps(value, indent=1, allow_nan=False).encode() + b"\n")


def read_json(path: UPath) -> Any:
    """Return the file's value, or None if it is missing or is not JSON."""
    try:
        return json.loads(read_bytes(path))
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError):
        return None


def read_text(path: UPath, newline: str | None = None, errors: str = "strict") -> str:
    """Read a text file of the user's. `newline` and `errors` are as for `open`."""
    try:
        if (size := path.fs.size(path.path) or 0) > MOST_TEXT_BYTES:
            raise InputError(
                f"{redact(path)} has {size:,} bytes; the limit is {MOST_TEXT_BYTES:,}."
            )
        return io.TextIOWrapper(io.BytesIO(read_bytes(path)), "utf-8-sig", errors, newline).read()
    except UnicodeDecodeError as error:
        raise InputError(
            f"{redact(path)} is not UTF-8 text. Save it as UTF-8, or as CSV UTF-8."
        ) from error
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
        raise InputError(f"cannot read {redact(path)}: {error.strerror or 'not found'}") from error


def copy_folder(folder: UPath, copy: UPath) -> None:
    """Copy every file below `folder` into `copy`, which may be in another store."""
    for name in file_sizes(folder):
        write_atomically(copy / name, read_bytes(folder / name))


def file_sizes(folder: UPath) -> dict[str, int]:
    """Return the size of every file below `folder`, by its relative path."""
    found = folder.fs.find(folder.path, detail=True)
    return {
        name.removeprefix(folder.path).lstrip("/"): info["size"]
        for name, info in found.items()
        if info["type"] == "file"
    }


def remove(path: UPath) -> None:
    with suppress(FileNotFoundError):
        path.fs.rm(path.path, recursive=True)


def replace_group(draft: UPath, final: UPath) -> None:
    """Move a Zarr group to `final`, where no reader can open half of it or of the old one."""
    if is_local(final):
        remove(old := draft.with_name(draft.name + ".old"))
        if final.exists():
            final.rename(old)
        draft.rename(final)
        remove(old)
        return
    # An object store cannot rename. An array exists only as long as its metadata does.
    for name in sorted(file_sizes(final), key=len):
        if name.endswith("zarr.json"):
            final.fs.rm_file((final / name).path)
    remove(final)
    names = file_sizes(draft)
    for is_metadata in (False, True):
        batch = [name for name in names if name.endswith("zarr.json") == is_metadata]
        for name in sorted(batch, key=len, reverse=True):
            _make_parent(final / name)
            draft.fs.cp_file((draft / name).path, (final / name).path)
    remove(draft)


def _make_parent(path: UPath) -> None:
    if not path.fs.async_impl:  # object stores have no folders
        path.fs.makedirs(path.parent.path, exist_ok=True)
