"""Naming each enlarged image's file, and keeping receipts that tell those files from others."""

import hashlib
import os
import posixpath
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from upath import UPath

from mi_dask.errors import InputError, UnreadableError
from mi_dask.inputs import ome_zarr
from mi_dask.inputs.listing import SUFFIXES, ImageFile, folders_of, is_junk
from mi_dask.inputs.names import folded
from mi_dask.numeric import spans_of
from mi_dask.store import storage
from mi_dask.store.runs import RUN_SUBFOLDER
from mi_dask.superres.output.encoding import FORMATS, SUBSTITUTES, format_named
from mi_dask.superres.output.sidecars import Sidecars

_RECEIPTS = f"{RUN_SUBFOLDER}/receipts"
_CLASHES_SHOWN = 5
_HASHED_AT_ONCE = 8


@dataclass(frozen=True)
class Destination:
    """A destination pairs an input file with the name of its output in the folder `out`."""

    source: ImageFile
    out: UPath
    name: str
    sidecars: tuple["Destination", ...] = ()

    @property
    def path(self) -> UPath:
        return self.out / self.name

    @property
    def substitute(self) -> str | None:
        """Return the output's format if the input's suffix is of one that cannot be written."""
        suffix = SUBSTITUTES.get(posixpath.splitext(self.source.name)[1].lower())
        return suffix and format_named(suffix)

    def is_current(self, content: str, recipe: str) -> bool:
        """Return whether the output was made from this `content` by this `recipe`.

        If not, it may be replaced. One that must be kept raises UnreadableError.
        """
        if not self.path.exists() or self._is_half_copied():
            return False
        if (entry := self.entry()) is None:
            raise UnreadableError(f"its output {self.name} was changed since, and so is kept")
        if entry["content"] != content and entry["source"] != str(self.source):
            raise UnreadableError(
                f"{self.name} is already the output of {entry['source']}. Move that output"
            )
        return bool(entry["content"] == content and entry["recipe"] == recipe)

    def publish(self, draft: UPath, content: str, recipe: str) -> None:
        """Move a finished draft into place, with a receipt for it.

        The receipt is written first and covers the old file too, so a kill in between is harmless.
        """
        entry = {"source": str(self.source), "content": content, "recipe": recipe}
        entries = self._entries() | {content_digest(draft): entry}
        storage.write_json(self.out / _RECEIPTS / _key(self.name), entries)
        if draft.is_dir():
            _move_group(draft, self.path)
        else:
            storage.move_in(Path(draft.path), self.path)

    def entry(self) -> Any:
        """Return the receipt for the output as it is now, or None."""
        return self._entries().get(content_digest(self.path))

    def _is_half_copied(self) -> bool:
        """Return whether a job ended while it copied this OME-Zarr within an object store."""
        is_copied = self.name.lower().endswith(ome_zarr.SUFFIX) and not storage.is_local(self.path)
        return is_copied and bool(self._entries()) and not ome_zarr.is_ome_zarr(self.path)

    def _entries(self) -> dict[str, Any]:
        """Return the receipts, by the digest of each version of the output."""
        return storage.read_json(self.out / _RECEIPTS / _key(self.name)) or {}


def content_digest(path: UPath) -> str:
    """Return a digest of a file, or of all the files in a folder."""
    if not path.is_dir():
        return _file_digest(path)
    names = sorted(name for name in storage.file_sizes(path) if not is_junk(name))
    with ThreadPoolExecutor(_HASHED_AT_ONCE) as pool:
        digests = [
            _key("".join(pool.map(lambda name: name + _file_digest(path / name), names[span])))
            for span in spans_of(len(names), 1000)
        ]
    return _key("".join(digests))


def _file_digest(path: UPath) -> str:
    with path.fs.open(path.path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _move_group(draft: UPath, final: UPath) -> None:
    """Put an OME-Zarr in place. In an object store it is no image until its last file arrives."""
    if storage.is_local(final):
        final.parent.mkdir(parents=True, exist_ok=True)
        storage.replace_group(draft, final)
        return
    root = "zarr.json" if (draft / "zarr.json").exists() else ".zattrs"
    metadata = storage.read_bytes(draft / root)
    for stale in (draft / root, final / "zarr.json", final / ".zattrs"):
        storage.remove(stale)
    if storage.is_local(draft):
        storage.remove(final)
        storage.copy_folder(draft, final)
    else:
        storage.replace_group(draft, final)
    storage.write_atomically(final / root, metadata)


class Target(NamedTuple):
    """A target is what `--out` means: a folder, and perhaps the name of the one output in it."""

    folder: UPath
    name: str | None
    format: str | None

    @classmethod
    def of(cls, spec: str, wanted_format: str | None, images: int) -> "Target":
        """Read `--out`. It names a file if it has an image's suffix and is no folder."""
        out = storage.locate(spec)
        shown, suffix = storage.redact(out), out.suffix.lower()
        is_file = suffix in SUFFIXES and not (spec.endswith("/") or out.is_dir())
        if not is_file and suffix != ome_zarr.SUFFIX:
            if out.is_file():
                raise InputError(f"--out {shown} is a file, and not an image. Give a folder.")
            return cls(out, None, wanted_format)
        if images > 1:
            raise InputError(f"--out {shown} names one file for {images:,} images. Give a folder.")
        if suffix in SUBSTITUTES:
            raise InputError(f"{suffix} is not written. End --out with .{SUBSTITUTES[suffix]}.")
        if wanted_format and format_named(wanted_format) != format_named(suffix[1:]):
            raise InputError(f"--out {shown} is no {wanted_format} file. Leave out --format.")
        return cls(out.parent, out.name, suffix[1:])

    @property
    def run_folder(self) -> UPath:
        """Return the job's folder. Each named file has its own, so that jobs can share a folder."""
        home = self.folder / RUN_SUBFOLDER
        return home / "jobs" / _key(self.name) if self.name else home


def destinations_of(files: Sequence[ImageFile], target: Target) -> list[Destination]:
    """Return the destination of each file, leaving out files that are earlier outputs.

    Any other clash of names raises InputError, which refuses the whole job.
    """
    out = target.folder
    shown, real_out = storage.redact(out), storage.resolve(out)
    receipts = storage.file_sizes(out / _RECEIPTS)

    def is_output(file: ImageFile) -> bool:
        inside = str(file.path).removeprefix(f"{real_out}/")
        if target.name or inside == str(file.path) or _key(inside) not in receipts:
            return False
        return Destination(file, out, inside).entry() is not None

    if not (originals := [file for file in files if not is_output(file)]):
        raise InputError(f"these images are the outputs in {shown}. Give another --out.")
    names = [target.name] if target.name else _output_names(originals, target.format)
    planned, sidecars = [], Sidecars()
    for file, name in zip(originals, names, strict=True):
        beside = (Destination(found, out, output) for found, output in sidecars.of(file, name))
        planned.append(Destination(file, out, name, tuple(beside)))

    everything = [one for image in planned for one in (image, *image.sidecars)]
    inputs = {str(one.source.path) for one in everything}
    around_inputs = {str(up) for folder in folders_of(files) for up in (folder, *folder.parents)}
    is_listed = not (storage.is_local(out) or target.name)
    present = _present_in(out) if is_listed else None
    stores = tuple(f"{one.source.path}/" for one in planned if one.source.is_zarr)
    clashes = []
    for one in everything:
        real = storage.resolve(one.path)
        if ".." in one.name.split("/") or not str(real).startswith(f"{str(real_out).rstrip('/')}/"):
            raise InputError(f"{one.name} would land outside {shown}. Give another --out.")
        if f"{real_out}/".startswith(stores):
            raise InputError(f"{shown} lies inside an input. Give another --out.")
        is_store = one.name.lower().endswith(ome_zarr.SUFFIX)
        if str(real) in inputs or (is_store and str(real) in around_inputs):
            raise InputError(f"that would replace the input {one.name}. Give another --out.")
        exists = _exists(one.path) if present is None else one.name in present
        if exists and _key(one.name) not in receipts:
            clashes.append(one.name)
    if clashes:
        raise InputError(
            f"{shown} holds {len(clashes)} files that mi-dask did not write and would replace: "
            f"{', '.join(clashes[:_CLASHES_SHOWN])}. Move them, or give another --out."
        )
    return planned


def _present_in(out: UPath) -> set[str]:
    """Return the files and the folders in an object store's folder, with one request for all."""
    names = map(PurePosixPath, storage.file_sizes(out))
    return {str(one) for name in names for one in (name, *name.parents)}


def _exists(path: UPath) -> bool:
    return os.path.lexists(path.path) if storage.is_local(path) else path.exists()


def _output_names(files: Sequence[ImageFile], wanted_format: str | None) -> list[str]:
    """Return the outputs' names: a.jpg becomes a.png, or a.jpg.png if another input would too."""
    names, stores = [file.name for file in files], {file.name for file in files if file.is_zarr}

    def format_for(name: str) -> str | None:
        if name in stores:
            return "zarr"
        return wanted_format or SUBSTITUTES.get(posixpath.splitext(name)[1].lower())

    def renamed(name: str) -> str:
        (stem, suffix), wanted = posixpath.splitext(name), format_for(name)
        is_kept = not wanted or suffix.lower() in FORMATS[format_named(wanted)].suffixes
        return name if is_kept else f"{stem}.{wanted}"

    uses = Counter(folded(renamed(name)) for name in names)
    taken, chosen = set(uses), []
    for name in names:
        if (output := renamed(name)) != name and uses[folded(output)] > 1:
            output = f"{name}.{format_for(name)}"
            while folded(output) in taken:
                output += f".{format_for(name)}"
            taken.add(folded(output))
        chosen.append(output)
    return chosen


def _key(name: str) -> str:
    return hashlib.sha256(name.encode(errors="surrogateescape")).hexdigest()[:32]
