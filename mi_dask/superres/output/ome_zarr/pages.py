"""Writing the enlarged pages of an image file as one OME-Zarr image, with their calibration."""

from fractions import Fraction
from itertools import pairwise
from math import ceil, log2, prod
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
import zarr
from upath import UPath

from mi_dask.errors import UnreadableError
from mi_dask.inputs.images.page import Page, decoding
from mi_dask.inputs.images.readers import pictures_in
from mi_dask.inputs.ome_zarr import VERSIONS, Image, Volume
from mi_dask.store.rows import store_at
from mi_dask.superres.methods.sizes import Stretch
from mi_dask.superres.output.ome_zarr.pyramid import create_levels, datasets_of, halve
from mi_dask.superres.output.tiff import Strips

_Calibration = dict[str, tuple[float, str | None]]  # each axis's step and unit

_CHUNK = 512
_TYPES = {"t": "time", "c": "channel", "z": "space", "y": "space", "x": "space"}
_UNITS = {"nm": "nanometer", "mm": "millimeter", "cm": "centimeter", "m": "meter", "inch": "inch"}
_UNITS |= dict.fromkeys(("µm", "μm", "um", "micron", "microns", "\\u00B5m"), "micrometer")
_UNITS |= {"Å": "angstrom", "pm": "picometer", "ms": "millisecond", "msec": "millisecond"}
_UNITS |= {"s": "second", "sec": "second", "min": "minute", "h": "hour", "hr": "hour"}
_OME_STEPS = {axis: f"PhysicalSize{axis.upper()}" for axis in "xyz"} | {"t": "TimeIncrement"}


def write_ome_zarr(path: Path, original: Path, factor: Fraction, strips: Strips) -> None:
    """Write OME-Zarr 0.5, with a pyramid that ends at a single chunk."""
    first, count = next(pictures_in(original))[1], sum(1 for _ in pictures_in(original))
    paged, calibration = {"t": count} if count > 1 else {}, _resolution(first)
    if first.format == "tiff":
        with decoding(), tifffile.TiffFile(original) as tiff:
            paged, calibration = _page_axes(tiff, count), calibration | _calibration(tiff)
    stretch = Stretch.of(first.shape, factor)
    sides = paged | {"y": first.shape[0], "x": first.shape[1]}
    if first.channels > 1 or "c" in paged:
        sides["c"] = paged.get("c", 1) * first.channels
    names = [name for name in _TYPES if name in sides]
    steps, units = zip(*(calibration.get(name, (1.0, None)) for name in names), strict=True)
    axes = len(names) - 2, len(names) - 1
    volume = Volume(UPath(original), tuple(map(sides.__getitem__, names)), first.dtype, axes)
    image = Image(volume, steps, (0.0,) * len(names), 1, first.bands.are_classes)
    depth = 1 + max(ceil(log2(max(stretch.large) / _CHUNK)), 0)

    multiscale: dict[str, Any] = {"name": original.name.partition(".")[0]}
    multiscale["axes"] = [
        {"name": name, "type": _TYPES[name]} | ({"unit": unit} if unit else {})
        for name, unit in zip(names, units, strict=True)
    ]
    multiscale["datasets"] = datasets_of(image, stretch, depth)
    ome = {"version": VERSIONS[3], "multiscales": [multiscale]}
    zarr.create_group(store_at(UPath(path)), attributes={"ome": ome})
    chunks = [1] * axes[0] + [_CHUNK] * 2
    levels = create_levels(UPath(path), image, stretch, depth, chunks, dimension_names=names)
    for (number, page), index in zip(
        pictures_in(original), np.ndindex(*paged.values()), strict=True
    ):
        place = dict(zip(paged, index, strict=True))
        spans = {name: slice(at, at + 1) for name, at in place.items()}
        spans["c"] = slice(start := place.get("c", 0) * page.channels, start + page.channels)
        spans["y"], spans["x"] = slice(0, 0), slice(None)
        for strip in strips(number, page):
            spans["y"] = slice(spans["y"].stop, spans["y"].stop + len(strip))
            shape = [page.channels if name == "c" else 1 for name in names[:-2]]
            planes = np.moveaxis(strip // page.step if page.step > 1 else strip, 2, 0)
            levels[0].write(
                tuple(map(spans.__getitem__, names)), planes.reshape(*shape, *strip.shape[:2])
            )
    for finer, level in pairwise(levels):
        for box in level.boxes():
            halve(finer, level, box)


def _page_axes(tiff: Any, count: int) -> dict[str, int]:
    """Return the axes that the pages run through, from the slowest, with their lengths."""
    if count == 1:
        return {}
    series = tiff.series[0]
    if not (tiff.is_ome or tiff.is_imagej or prod(series.shape[:-2]) >= count):
        return {"z": count}  # pages that were saved one by one
    paged: dict[str, int] = {}
    for letter, side in zip(series.axes.lower(), series.shape, strict=True):
        if side > 1 and prod(paged.values()) < count:
            free = (name for name in "zct" if name not in paged and name.upper() not in series.axes)
            paged[letter if letter in _TYPES else next(free, "x")] = side
    places = [page and page.index for page in series.pages] if tiff.is_ome else list(range(count))
    if prod(paged.values()) != count or paged.keys() & {"y", "x"} or places != list(range(count)):
        raise UnreadableError("its pages are not one stack of times, channels and depths, in order")
    return paged


def _resolution(page: Page) -> _Calibration:
    """Return the size of a TIFF's pixels. The resolution of other formats is meant for printing."""
    if page.format != "tiff":
        return {}
    unit = {2: "inch", 3: "centimeter"}.get(page.tiff.resolutionunit)
    stated = zip("xy", page.tiff.resolution, strict=True)
    return {axis: (1 / dots, unit) for axis, dots in stated if dots and dots != 1}


def _calibration(tiff: Any) -> _Calibration:
    """Return what OME's or ImageJ's description says of the axes."""
    if tiff.is_ome:
        images = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]
        pixels = (images[0] if isinstance(images, list) else images)["Pixels"]
        return {
            axis: (
                float(pixels[key]),
                _UNITS.get(pixels.get(f"{key}Unit", "s" if axis == "t" else "um")),
            )
            for axis, key in _OME_STEPS.items()
            if pixels.get(key)
        }
    if not tiff.is_imagej:
        return {}
    stated, (across, down) = tiff.imagej_metadata, tiff.pages.first.resolution
    steps = {"x": 1 / (across or 1), "y": 1 / (down or 1), "z": stated.get("spacing", 1)}
    found = {
        axis: (float(step), _UNITS.get(stated.get(f"{axis}unit", stated.get("unit"))))
        for axis, step in steps.items()
    }
    if interval := stated.get("finterval"):
        found["t"] = float(interval), _UNITS.get(stated.get("tunit", "sec"))
    return found
