"""Reading OME-Zarr 0.4 and 0.5: an image with its labels, or a plate or a series of such images."""

import math
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Any

import numpy as np
from upath import UPath

from mi_dask.errors import UnreadableError
from mi_dask.inputs.arrays import open_zarr_array
from mi_dask.inputs.images.page import decoding
from mi_dask.numeric import Array
from mi_dask.store import storage

SUFFIX = ".zarr"
VERSIONS = {2: "0.4", 3: "0.5"}  # of OME-Zarr, by that of Zarr
OME_XML = "METADATA.ome.xml"

_KINDS = ("multiscales", "plate", "well", "bioformats2raw.layout")
_OWN_FILES = ("zarr.json", ".zattrs", ".zgroup", ".zmetadata")
_DEEPEST = 8  # groups; the labels of a plate's field lie at 5


@dataclass(frozen=True)
class Volume:
    """A volume is a Zarr array of planes, whose rows and columns may lie on any two axes."""

    folder: UPath
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    axes: tuple[int, int]

    @property
    def plane(self) -> tuple[int, int]:
        return self.shape[self.axes[0]], self.shape[self.axes[1]]

    def open(self) -> Any:
        with decoding():
            return open_zarr_array(self.folder, "")

    def read(self, box: tuple[slice, ...]) -> Array:
        """Return a box of samples in native byte order, with the rows and columns last."""
        array = self.open()
        with decoding():
            samples = array[box].astype(self.dtype.newbyteorder("="), copy=False)
        return np.asarray(np.moveaxis(samples, self.axes, (-2, -1)))


@dataclass(frozen=True)
class Image:
    """An image is the finest level of a pyramid, with its calibration."""

    volume: Volume
    scale: tuple[float, ...]
    translation: tuple[float, ...]  # of the first pixel's centre
    levels: int
    is_labels: bool


@dataclass(frozen=True)
class Group:
    """A group of an OME-Zarr holds an image, or only leads to others."""

    path: str  # below the root
    zarr_format: int
    attributes: dict[str, Any]
    image: Image | None
    unread: tuple[str, ...]  # what else it holds


def attributes_of(folder: UPath) -> tuple[int, dict[str, Any]] | None:
    """Return the Zarr format and the attributes of the group in `folder`, if there is one."""
    if isinstance(metadata := storage.read_json(folder / "zarr.json"), dict):
        zarr_format, attributes = 3, metadata.get("attributes", {})
    else:
        zarr_format, attributes = 2, storage.read_json(folder / ".zattrs")
        if not (folder / ".zattrs").exists() and (folder / ".zgroup").exists():
            attributes = {}
    return (zarr_format, attributes) if isinstance(attributes, dict) else None


def ome_part(zarr_format: int, attributes: dict[str, Any]) -> Any:
    """Return those of a group's attributes that are OME's."""
    return attributes.get("ome", {}) if zarr_format == 3 else attributes


def is_zarr(folder: UPath) -> bool:
    return any((folder / name).exists() for name in ("zarr.json", ".zgroup", ".zarray"))


def is_ome_zarr(folder: UPath) -> bool:
    found = attributes_of(folder)
    return bool(found and isinstance(ome := ome_part(*found), dict) and ome.keys() & _KINDS)


def groups_in(root: UPath) -> list[Group]:
    """Return the groups of an OME-Zarr, each before those below it. At least one has an image."""
    for name in ("zarr.json", ".zattrs"):
        if (root / name).exists() and storage.read_json(root / name) is None:
            raise UnreadableError(f"its {name} is not valid JSON")
    if not is_ome_zarr(root):
        raise UnreadableError(
            "it is a Zarr without the metadata of an OME-Zarr image. Give the image's group, or "
            "enlarge a plain array in Python"
        )
    try:
        groups = list(_groups(root, "", is_labels=False))
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise UnreadableError(f"its OME metadata is damaged ({error!r})") from error
    if not any(group.image for group in groups):
        raise UnreadableError("it holds no image")
    return groups


def first_image(groups: Sequence[Group]) -> Image:
    return next(group.image for group in groups if group.image)


def _groups(root: UPath, path: str, is_labels: bool) -> Iterator[Group]:
    folder = root / path if path else root
    if path.count("/") > _DEEPEST or (found := attributes_of(folder)) is None:
        raise UnreadableError(f"it lists the group {path}, which cannot be read")
    ome, image, unread, levels = ome_part(*found), None, [], []
    if "multiscales" in ome:
        first, *others = ome["multiscales"]
        version = str(ome.get("version") or first.get("version") or VERSIONS[found[0]])
        if version != VERSIONS[found[0]]:
            raise UnreadableError(
                f"it is OME-Zarr {version}. Convert it to 0.4 on Zarr v2, or to 0.5 on Zarr v3"
            )
        levels = [_inside(level["path"]) for level in first["datasets"]]
        image = _image(folder / levels[0], first, is_labels or "image-label" in ome)
        unread += ["its further pyramids"] * bool(others)
    children = list(dict.fromkeys(map(_inside, _children(folder, ome))))
    known = {name.partition("/")[0] for name in (*levels, *children, *_OWN_FILES, OME_XML)}
    others = [name for name in _entries(folder) if name not in known and name[0] != "."]
    unread += [f"its {posixpath.join(path, name)}" for name in others]
    yield Group(path, *found, image, tuple(unread))
    for child in children:
        yield from _groups(root, posixpath.join(path, child), "labels" in ome)


def _children(folder: UPath, ome: dict[str, Any]) -> Iterator[str]:
    """Yield the groups below one, as its metadata names them."""
    if "plate" in ome:
        yield from (well["path"] for well in ome["plate"]["wells"])
    elif "bioformats2raw.layout" in ome:
        listed = ome_part(*(attributes_of(folder / "OME") or (2, {}))).get("series")
        yield from listed or takewhile(lambda name: is_zarr(folder / name), map(str, count()))
    if "well" in ome:
        yield from (field["path"] for field in ome["well"]["images"])
    yield from ome.get("labels", ())
    yield from (name for name in ("labels", "OME") if attributes_of(folder / name))


def _image(folder: UPath, multiscale: dict[str, Any], is_labels: bool) -> Image:
    names = [axis["name"].lower() for axis in multiscale["axes"]]
    spatial = [n for n, axis in enumerate(multiscale["axes"]) if axis.get("type") == "space"]
    rows, columns = map(names.index, "yx") if {"y", "x"} <= {*names} else spatial[-2:]
    with decoding():
        array = open_zarr_array(folder, "")
    if array.dtype.kind not in "buif":
        raise UnreadableError(f"its samples are {array.dtype}. Save them as integers or floats")
    if 0 in array.shape:
        raise UnreadableError("it has no pixels")
    transforms = {"translation": [0] * array.ndim}
    for one in multiscale["datasets"][0]["coordinateTransformations"]:
        transforms[one["type"]] = one[one["type"]] if one["type"] != "identity" else []
    scale, translation = (tuple(map(float, transforms[key])) for key in ("scale", "translation"))
    if not len(names) == len(scale) == len(translation) == array.ndim:
        raise UnreadableError(f"its axes and transforms do not fit its array of {array.shape}")
    if not all(map(math.isfinite, scale + translation)):
        raise UnreadableError("its transforms are not finite")
    volume = Volume(folder, array.shape, array.dtype, (rows, columns))
    is_labels = is_labels or array.dtype.kind == "b"
    return Image(volume, scale, translation, len(multiscale["datasets"]), is_labels)


def _inside(path: str) -> str:
    if {"", ".", ".."} & {*path.split("/")}:
        raise UnreadableError(f"its metadata names {path!r}, which is no path inside it")
    return path


def _entries(folder: UPath) -> list[str]:
    with suppress(OSError):  # a web server may list nothing
        return sorted(entry.name for entry in folder.iterdir() if entry.name)
    return []
