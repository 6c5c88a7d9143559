"""The dimensions and coordinates of an enlarged `xarray.DataArray`. xarray is never imported."""

import sys
from collections.abc import Hashable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from mi_dask.errors import InputError
from mi_dask.numeric import Array
from mi_dask.superres.methods.sizes import Stretch
from mi_dask.superres.methods.tiles import whole
from mi_dask.superres.output.sidecars import rescaled_geotransform

_ROWS_AND_COLUMNS = [("y", "x"), ("lat", "lon"), ("latitude", "longitude"), ("row", "col")]
_CHANNELS = ("c", "channel", "channels", "band", "rgb", "rgba")
_NO_DATA = ("_FillValue", "nodata", "missing_value")
_GEOTRANSFORM = "GeoTransform"  # an attribute of the coordinate in which rioxarray keeps the CRS


def is_labelled(image: object) -> bool:
    return isinstance(image, getattr(sys.modules.get("xarray"), "DataArray", ()))


def numbered_axes(
    image: Any, axes: Sequence[Hashable] | None, channel_axis: Hashable | None
) -> tuple[Any, Any]:
    """Return the numbers of the axes that are given by name, or else have the usual names."""
    usual = {str(name).lower(): axis for axis, name in enumerate(image.dims)}

    def number(axis: Hashable | None) -> Any:
        if isinstance(axis, str) and axis not in image.dims:
            raise InputError(f"the array has no dimension {axis!r}, only {image.dims}.")
        return image.dims.index(axis) if isinstance(axis, str) else axis

    found = ((usual[y], usual[x]) for y, x in _ROWS_AND_COLUMNS if y in usual and x in usual)
    axes = tuple(map(number, axes)) if axes else next(found, None)
    if channel_axis is None and image.ndim > 2:
        named = (usual[name] for name in _CHANNELS if name in usual)
        channel_axis = next((axis for axis in named if axis not in (axes or ())), None)
    return axes, number(channel_axis)


def no_data_in(image: Any) -> float | None:
    """Return the value that the array's attributes say marks a hole."""
    stated = (image.attrs.get(name) for name in _NO_DATA)
    return next((float(value) for value in stated if isinstance(value, Real)), None)


def labelled_like(image: Any, large: Any, axes: Sequence[int], stretch: Stretch) -> Any:
    """Return `large` with the labels of `image`, whose rows and columns are on these `axes`."""
    coordinates = {}
    for name, coordinate in image.coords.items():
        values, attributes = coordinate.data, dict(coordinate.attrs)
        for axis, nearest in zip(axes, stretch.nearest(whole(stretch.large)), strict=True):
            if image.dims[axis] in coordinate.dims:
                along = coordinate.dims.index(image.dims[axis])
                values = _at_new_middles(np.asarray(values), along, nearest)
        if _GEOTRANSFORM in attributes:
            numbers = rescaled_geotransform(attributes[_GEOTRANSFORM].split(), stretch)
            attributes[_GEOTRANSFORM] = " ".join(map(repr, numbers))
        is_kept = values.shape == coordinate.shape and _GEOTRANSFORM not in attributes
        coordinates[name] = (
            coordinate.variable if is_kept else (coordinate.dims, values, attributes)
        )
    return type(image)(large, coordinates, image.dims, image.name, dict(image.attrs))


def _at_new_middles(values: Array, axis: int, nearest: Array) -> Array:
    """Interpolate coordinates linearly, and extend them to the pixels beyond the outer middles."""
    small, large = values.shape[axis], len(nearest)
    if small == 1 or values.dtype.kind not in "uifmM":
        return values.take(nearest, axis)
    places = (np.arange(large) + 0.5) * small / large - 0.5
    before = np.floor(places).clip(0, small - 2).astype(int)
    line = np.moveaxis(values if values.dtype.kind in "mM" else values.astype(float), axis, -1)
    first, second = line[..., before], line[..., before + 1]
    return np.asarray(np.moveaxis(first + (second - first) * (places - before), -1, axis))
