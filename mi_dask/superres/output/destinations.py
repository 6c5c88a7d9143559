"""Naming each enlarged image's file, and keeping receipts that tell those files from others."""

import hashlib
import os
import posixpath
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from upath import UPath

from mi_dask.errors import InputError, UnreadableError
from mi_dask.inputs.listing import ImageFile
from mi_dask.inputs.names import folded
from mi_dask.store import storage
from mi_dask.store.runs import RUN_SUBFOLDER
from mi_dask.superres.output.encoding import FORMATS, SUBSTITUTES, format_named
from mi_dask.superres.output.sidecars import Sidecars

_RECEIPTS = f"{RUN_SUBFOLDER}/receipts"
_CLASHES_SHOWN = 5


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
        if not self.path.exists():
            return False
        if (entry := self.entry()) is None:
            raise UnreadableError(f"its output {self.name} was changed since, and so is kept")
        if entry["content"] != content and entry["source"] != str(self.source):
            raise UnreadableError(
                f"{self.name} is already the output of {entry['source']}. Move that output"
            )
        return bool(entry["content"] == content and entry["recipe"] == recipe)

    def publish(self, draft: Path, content: str, recipe: str) -> None:
        """Move a finished draft into place, with a receipt for it.

        The receipt is written first and covers the old file too, so a kill in between is harmless.
        """
        entry = {"source": str(self.source), "content": content, "recipe": recipe}
        entries = self._entries() | {file_digest(UPath(draft)): entry}
        storage.write_json(self.out / _RECEIPTS / _key(self.name), entries)
        storage.move_in(draft, self.path)

    def entry(self) -> Any:
        """Return the receipt for the output as it is now, or None."""
        return self._entries().get(file_digest(self.path))

    def _entries(self) -> dict[str, Any]:
        """Return the receipts, by the digest of each version of the output."""
        return storage.read_json(self.out / _RECEIPTS / _key(self.name)) or {}


def file_digest(path: UPath) -> str:
    with path.fs.open(path.path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def destinations_of(
    files: Sequence[ImageFile], out: UPath, wanted_format: str | None
) -> list[Destination]:
    """Return the destination of each file, leaving out files that are earlier outputs.

    Any other clash of names raises InputError, which refuses the whole job.
    """
    shown, real_out = storage.redact(out), storage.resolve(out)
    if out.is_file():
        raise InputError(f"--out {shown} is a file. Give a folder.")
    receipts = storage.file_sizes(out / _RECEIPTS)

    def is_output(file: ImageFile) -> bool:
        inside = str(file.path).removeprefix(f"{real_out}/")
        if inside == str(file.path) or _key(inside) not in receipts:
            return False
        return Destination(file, out, inside).entry() is not None

    if not (originals := [file for file in files if not is_output(file)]):
        raise InputError(f"these images are the outputs in {shown}. Give another --out.")
    names = _output_names([file.name for file in originals], wanted_format)
    planned, sidecars = [], Sidecars()
    for file, name in zip(originals, names, strict=True):
        beside = (Destination(found, out, output) for found, output in sidecars.of(file, name))
        planned.append(Destination(file, out, name, tuple(beside)))

    everything = [one for image in planned for one in (image, *image.sidecars)]
    inputs = {str(one.source.path) for one in everything}
    present = None if storage.is_local(out) else storage.file_sizes(out)  # one request for all
    clashes = []
    for one in everything:
        real = storage.resolve(one.path)
        if ".." in one.name.split("/") or not str(real).startswith(f"{str(real_out).rstrip('/')}/"):
            raise InputError(f"{one.name} would land outside {shown}. Give another --out.")
        if str(real) in inputs:
            raise InputError(f"that would replace the input {one.name}. Give another --out.")
        exists = os.path.lexists(one.path.path) if present is None else one.name in present
        if exists and _key(one.name) not in receipts:
            clashes.append(one.name)
    if clashes:
        raise InputError(
            f"{shown} holds {len(clashes)} files that mi-dask did not write and would replace: "
            f"{', '.join(clashes[:_CLASHES_SHOWN])}. Move them, or give another --out."
        )
    return planned


def _output_names(names: Sequence[str], wanted_format: str | None) -> list[str]:
    """Return the outputs' names: a.jpg becomes a.png, or a.jpg.png if another input would too."""

    def format_for(name: str) -> str | None:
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
