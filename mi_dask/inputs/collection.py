"""The rows that a job works on: images, or only names where arrays stand for them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from mi_dask.errors import InputError
from mi_dask.inputs.listing import ImageFile, ImageSet
from mi_dask.inputs.names import beside, by_folded_name, folded
from mi_dask.inputs.tables import TextTable, normalize_name
from mi_dask.numeric import Array
from mi_dask.store.storage import locate, redact, resolve

_NUMBER = re.compile("[0-9]+")
_PROBED = 8


@dataclass(frozen=True)
class Collection:
    """A collection names a job's rows, and lists their image files if there are any."""

    name: str
    names: Sequence[str]
    files: Sequence[ImageFile] | None = None
    by_name: bool = False  # whether the rows were sorted, because the user gave no order
    notes: tuple[str, ...] = ()  # on the files that were passed over

    @classmethod
    def of(cls, images: ImageSet) -> Self:
        names = [file.name for file in images.files]
        return cls(images.name, names, images.files, not images.is_list, images.notes)

    def __len__(self) -> int:
        return len(self.names)

    def subset(self, rows: Array | Sequence[int]) -> "Collection":
        """Return the collection of just these rows, in this order."""
        files = self.files and [self.files[row] for row in rows]
        return Collection(self.name, [self.names[row] for row in rows], files, notes=self.notes)

    def joined(self, files: Sequence[ImageFile]) -> tuple["Collection", Array]:
        """Return the collection with any of `files` added that it lacks, and each file's row."""
        new = [file for file in files if str(file) not in self._by_path]
        names, all_files = [*self.names, *map(str, new)], [*(self.files or ()), *new]
        both = Collection(self.name, names, all_files, self.by_name, self.notes)
        return both, np.array([both._by_path[str(file)] for file in files], np.int64)

    @property
    def paths(self) -> list[str] | None:
        return None if self.files is None else [str(file) for file in self.files]

    @cached_property
    def out_of_numeric_order(self) -> tuple[str, str] | None:
        """Return two names, such as 10.png and 2.png, that sorting by number would swap."""
        names = self.names if self.by_name else ()
        padded = ((_NUMBER.sub(lambda n: n[0].zfill(255), name), name) for name in names)
        return next(((a[1], b[1]) for a, b in pairwise(padded) if a[0] > b[0]), None)

    def rows_in(self, table: TextTable, cells: Sequence[tuple[int, str]]) -> Array:
        """Return the row of the image that each cell names. One error lists all missing ones."""
        found = {cell: self.find(table, cell) for cell in dict.fromkeys(cell for _, cell in cells)}
        missing = {cell: line for line, cell in reversed(cells) if found[cell] is None}
        table.refuse(
            f"names images that are not in {self.name} ({len(missing)} in all)",
            sorted((line, redact(cell)) for cell, line in missing.items()),
        )
        return np.array([found[cell] for _, cell in cells], np.int64)

    def find(self, table: TextTable, cell: str) -> int | None:
        """Return the row that a table's cell names, by name or by path, or None."""
        name = normalize_name(cell)
        for candidate in (cell, name):
            if candidate in self._by_name:
                return self._by_name[candidate]
        path = redact(resolve(beside(table.path.parent, name)))
        return self._by_path.get(path, self._by_folded_name.get(folded(name)))

    @cached_property
    def _by_name(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.names)}

    @cached_property
    def _by_path(self) -> dict[str, int]:
        return {path: row for row, path in enumerate(self.paths or ())}

    @cached_property
    def _by_folded_name(self) -> dict[str, int]:
        return by_folded_name(self.names)


def probed(files: Sequence[str]) -> Sequence[str]:
    """Return the few of a collection's files that tell whether it lies in some place."""
    return files[:: len(files) // _PROBED + 1]


def paths_under(folder: str, names: Sequence[str]) -> list[str]:
    """Return the paths of a collection's images, given the folder that it has moved to."""
    root = resolve(locate(folder))
    if not any((root / name).exists() for name in probed(names)):
        raise InputError(
            f"{redact(folder)} does not hold the indexed images, such as {names[0]}. Give the "
            "folder that those names start from."
        )
    start = redact(root).rstrip("/")
    return [f"{start}/{name}" for name in names]
