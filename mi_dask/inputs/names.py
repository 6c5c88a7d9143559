"""Finding the files that lists and tables name, as macOS and Windows would find them."""

import posixpath
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cache

from upath import UPath

from mi_dask.store.storage import is_local, locate, resolve


def folded(name: str) -> str:
    """Return the name in a form that ignores case, Unicode normalisation and outer spaces."""
    return unicodedata.normalize("NFC", name).casefold().strip()


def by_folded_name(names: Iterable[str]) -> dict[str, int]:
    """Return each name's position by its folded form, leaving out forms that are not unique."""
    keys = [folded(name) for name in names]
    uses = Counter(keys)
    return {key: place for place, key in enumerate(keys) if uses[key] == 1}


def beside(folder: UPath, text: str) -> UPath:
    """Return the location that `text` names, relative to `folder` unless it is absolute."""
    if "://" in text:
        return locate(text)
    joined = resolve(folder) / text
    return UPath(posixpath.normpath(joined.path)) if is_local(joined) else joined.resolve()


class Finder:
    """Look up files relative to a folder. Another spelling matches if just one file has it."""

    def __init__(self, folder: UPath) -> None:
        self._folder, self._entries = folder, cache(_entries)

    def find(self, *spellings: str) -> UPath | None:
        paths = [beside(self._folder, text) for text in dict.fromkeys(spellings)]
        if found := next(filter(_is_file, paths), None):
            return found
        respelt = self._respelt(paths[-1])
        return respelt if _is_file(respelt) else None

    def _respelt(self, path: UPath) -> UPath:
        if not is_local(path) or not path.name:
            return path
        entries = self._entries(parent := self._respelt(path.parent))
        return entries.get(path.name) or entries.get(folded(path.name)) or parent / path.name


def _entries(folder: UPath) -> dict[str, UPath]:
    """Return a folder's entries by their own names, and also by their folded ones."""
    try:
        paths = list(folder.iterdir())
    except (OSError, ValueError):
        return {}
    loose = {key: paths[place] for key, place in by_folded_name(p.name for p in paths).items()}
    return loose | {path.name: path for path in paths}


def _is_file(path: UPath) -> bool:
    try:
        return path.is_file()
    except OSError:
        if is_local(path):  # such as a title too long for a name
            return False
        raise
