"""Listing and naming the images that a file, folder, glob or list stands for."""

import glob
import hashlib
import os
import posixpath
import re
import shutil
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from importlib import resources
from pathlib import Path

from upath import UPath

from mi_dask.errors import InputError, UnreadableError
from mi_dask.inputs import ome_zarr
from mi_dask.inputs.names import Finder
from mi_dask.inputs.other_files import describe_others
from mi_dask.store.storage import (
    file_sizes,
    is_local,
    locate,
    read_bytes,
    read_text,
    redact,
    resolve,
)

SUFFIXES: tuple[str, ...] = (".jpg", ".jpeg", ".jpe", ".jfif", ".jif", ".mpo", ".png", ".apng")
SUFFIXES += (".tif", ".tiff", ".btf", ".geotiff", ".gtiff", ".ptif", ".tf8")
SUFFIXES += (".j2c", ".j2k", ".jp2", ".jpf", ".jpx")
SUFFIXES += (".avif", ".bmp", ".gif", ".heic", ".heif", ".hif", ".webp")

# The sharp photographs in scikit-image's wheel, one of each scene.
_BUILT_IN = [
    "astronaut.png",
    "brick.png",
    "camera.png",
    "chelsea.png",
    "coffee.png",
    "coins.png",
    "grass.png",
    "gravel.png",
    "hubble_deep_field.jpg",
    "ihc.png",
    "motorcycle_left.png",
    "page.png",
    "rocket.jpg",
    "text.png",
]
_JUNK = (
    "._",
    "__MACOSX",
    "@eaDir",
    ".ipynb_checkpoints",
    "lost+found",
    "$RECYCLE.BIN",
    ".Trash",
    ".DS_Store",
)
_MISSING_SHOWN = 10
_HELD_BYTES = 64 << 20
_STORE = re.compile(r".*?\.zarr(?=/)", re.IGNORECASE)
_FILE_LIKE = re.compile(r"\.[a-z]\w{1,4}$|^\S*/\S*$", re.IGNORECASE)  # as a list's title is not


@dataclass(frozen=True)
class ImageFile:
    """This holds an image's name and location."""

    name: str
    path: UPath | None  # None for a photograph that each machine finds in its own scikit-image
    landmarks: tuple[float, ...] = ()  # x and y of each of the user's points, in pixels
    was_there: bool = False  # when listed; a machine that then misses it is at fault
    is_zarr: bool = False  # whether it is a folder of chunks

    def read_bytes(self) -> bytes:
        if self.path is None:
            return (resources.files("skimage.data") / self.name).read_bytes()
        with self._reading(self.path):
            return read_bytes(self.path)

    def content(self) -> bytes | Path:
        """Return the file's bytes or, if it is large and local, its path, to read it in pieces."""
        if self.path and is_local(self.path):
            with self._reading(self.path), Path(self.path.path).open("rb") as file:
                if file.seek(0, os.SEEK_END) > _HELD_BYTES:
                    return Path(self.path.path)
        return self.read_bytes()

    def local_file(self, temp_dir: Path) -> Path:
        """Return the path of the file if it is local, or else of a copy in `temp_dir`."""
        assert self.path
        with self._reading(self.path):
            if is_local(self.path):
                Path(self.path.path).open("rb").close()
                return Path(self.path.path)
            with self.path.open("rb") as remote, (temp_dir / "input").open("wb") as copy:
                shutil.copyfileobj(remote, copy, 1 << 24)
        return temp_dir / "input"

    @contextmanager
    def _reading(self, path: UPath) -> Iterator[None]:
        """Raise UnreadableError for a fault of this file, and OSError for one of its store."""
        try:
            yield
        except FileNotFoundError:
            if self.was_there:
                raise
            raise UnreadableError("it does not exist") from None
        except PermissionError:
            if not is_local(path):  # credentials expire for all files at once
                raise
            raise UnreadableError("permission denied") from None

    def version(self) -> str:
        """Return a text that changes whenever the file does.

        The file is read only if its store tells nothing of its version.
        """
        if self.path is None:
            return self.name
        if is_local(self.path):
            status = Path(self.path.path).stat()
            version = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        elif self.path.protocol in ("http", "https"):  # whose `ukey` is only the URL
            headers = self.path.fs.info(self.path.path)
            version = headers.get("ETag") or hashlib.sha256(self.read_bytes()).hexdigest()
        else:
            version = self.path.fs.ukey(self.path.path)
        return f"{self} {version} {self.landmarks}"

    def __str__(self) -> str:
        return redact(self.path or self.name)


@dataclass(frozen=True)
class ImageSet:
    """An image set groups image files under a name."""

    name: str
    files: tuple[ImageFile, ...]
    is_list: bool = False  # whether the user gave the order
    notes: tuple[str, ...] = ()  # on what was passed over


def built_in_photographs() -> ImageSet:
    return ImageSet("scikit-image", tuple(ImageFile(name, None) for name in _BUILT_IN))


def list_images(spec: str, with_zarr: bool = False) -> ImageSet:
    """Return the images that `spec` stands for, each file once.

    A list keeps its order, and anything else is sorted by name. If `with_zarr`, an OME-Zarr counts
    as one image.
    """
    path = locate(spec)
    is_list = path.suffix.lower() == ".txt" and path.is_file()
    notes: tuple[str, ...] = ()
    stores: set[UPath] = set()
    if with_zarr and path.is_dir() and ome_zarr.is_zarr(path):
        return ImageSet(path.stem, _named([path], _common_parent([path]), {path}))
    if path.is_file():
        paths = _read_list(path) if is_list else [path]
    elif path.is_dir() or glob.has_magic(spec):
        walk = _walk(path, set(), with_zarr) if path.is_dir() else _expand(path, with_zarr)
        found = sorted(walk, key=str)
        stores = {
            one for one in found if one.name.lower().endswith(ome_zarr.SUFFIX) and one.is_dir()
        }
        paths = [one for one in found if one.name.lower().endswith(SUFFIXES) or one in stores]
        notes = describe_others(sorted(set(found) - set(paths), key=str))
    else:
        raise InputError(f"{redact(spec)} does not exist. Give an image, folder, glob or list.")
    if not paths:
        looked = f"no images in {redact(spec)}. Looked for {', '.join(sorted(SUFFIXES))}."
        raise InputError(" It ".join([looked, *notes]))
    root = redact(path) if path.is_dir() else _common_parent(paths)
    name = path.stem if path.is_file() else path.name if path.is_dir() else posixpath.basename(root)
    return ImageSet(name or "images", _named(paths, root, stores), is_list, notes)


def list_together(specs: Sequence[str], with_zarr: bool = False) -> ImageSet:
    """Return the images of several specs as one set, named from their common parent."""
    sets = [list_images(spec, with_zarr) for spec in specs]
    if len(sets) == 1:
        return sets[0]
    files = {file.path: file for images in sets for file in images.files if file.path}
    together = files_at(list(files), {path for path in files if files[path].is_zarr})
    return replace(together, notes=tuple(note for images in sets for note in images.notes))


def files_at(paths: Sequence[UPath], stores: Container[UPath] = ()) -> ImageSet:
    root = _common_parent(paths)
    return ImageSet(posixpath.basename(root) or "images", _named(paths, root, stores), is_list=True)


def folders_of(files: Sequence[ImageFile]) -> list[UPath]:
    return list(dict.fromkeys(file.path.parent for file in files if file.path))


def _common_parent(paths: Sequence[UPath]) -> str:
    return posixpath.commonprefix([redact(path) for path in paths]).rpartition("/")[0]


def _named(paths: Sequence[UPath], root: str, stores: Container[UPath]) -> tuple[ImageFile, ...]:
    files: dict[str, ImageFile] = {}
    for found in paths:
        resolved, name = resolve(found), redact(found).removeprefix(root).lstrip("/")
        there = not is_local(resolved) or resolved.exists()  # a link can dangle
        files.setdefault(
            str(resolved), ImageFile(name, resolved, was_there=there, is_zarr=found in stores)
        )
    return tuple(files.values())


def is_junk(name: str) -> bool:
    """Return whether a relative path leads to something that a system left behind."""
    return any(part.startswith(_JUNK) for part in name.split("/"))


def _walk(folder: UPath, seen: set[str], with_zarr: bool) -> Iterator[UPath]:
    """Yield the files below `folder`, and perhaps each OME-Zarr in place of its own."""
    is_store = cache(lambda path: with_zarr and ome_zarr.is_ome_zarr(path))
    if folder.name.lower().endswith(ome_zarr.SUFFIX) and is_store(folder):
        yield folder
        return
    if not is_local(folder):  # one listing, in place of a request for every entry
        names = [name for name in file_sizes(folder) if not is_junk(name)]
        tops = (
            top[0] if (top := _STORE.match(name)) and is_store(folder / top[0]) else name
            for name in names
        )
        yield from map(folder.joinpath, dict.fromkeys(tops))
        return
    if (identity := str(resolve(folder))) in seen:  # links can form a loop
        return
    seen.add(identity)
    for entry in sorted(folder.iterdir(), key=str):
        if not entry.name.startswith(_JUNK):
            yield from _walk(entry, seen, with_zarr) if entry.is_dir() else [entry]


def _expand(pattern: UPath, with_zarr: bool) -> Iterator[UPath]:
    # The longest start that exists is taken as it is: a folder's name may hold brackets.
    root = next(parent for parent in pattern.parents if parent.is_dir() or not parent.name)
    seen: set[str] = set()
    below = re.sub(r"\*\*(?=[^/])", "**/*", pattern.path[len(root.path) :].lstrip("/"))
    for found in root.glob(re.sub(r"(?<=[^/])\*\*", "*", below)):
        if any(part.startswith(_JUNK) for part in found.parts[len(root.parts) :]):
            continue
        yield from _walk(found, seen, with_zarr) if found.is_dir() else [found]


def _read_list(path: UPath) -> list[UPath]:
    paths: list[UPath] = []
    missing: list[str] = []
    finder = Finder(path.parent)
    # A name may hold bytes that are not UTF-8. Only if it is then missing is the encoding at fault.
    for number, line in enumerate(read_text(path, errors="surrogateescape").splitlines(), start=1):
        # A spreadsheet leaves the separators of empty columns.
        if not (tidy := line.strip().rstrip(",;\t ").strip('"').strip().replace("\\", "/")):
            continue
        is_title = not (paths or missing or _FILE_LIKE.search(tidy))
        if "\0" not in line and (found := finder.find(line, tidy)):
            paths.append(found)
        elif not (tidy.startswith("#") or is_title):
            missing.append(f"  line {number}: {redact(tidy)}")
    if missing or not paths:
        read_text(path)  # which refuses another encoding
    if missing:
        heading = f"{redact(path)} lists {len(missing)} missing images (paths start at the list):"
        raise InputError("\n".join([heading, *missing[:_MISSING_SHOWN]]))
    return paths
