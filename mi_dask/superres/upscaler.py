"""Enlarging arrays with the model of an `sr` run, or with the built-in one."""

from numbers import Integral, Real
from os import PathLike, fspath
from typing import Any

import numpy as np
from dask.base import is_dask_collection
from numpy.typing import ArrayLike

from mi_dask.errors import InputError, unknown
from mi_dask.pixels.bands import Bands
from mi_dask.pixels.ranges import Range, RangeRule
from mi_dask.runtime.cluster.local import core_count
from mi_dask.runtime.progress import Progress
from mi_dask.settings.fields import read_data_range
from mi_dask.settings.sr import QUALITIES
from mi_dask.settings.upscale import LARGEST_SCALE, LONGEST_SIDE
from mi_dask.superres.arrays.axes import picture_axes
from mi_dask.superres.arrays.labelled import is_labelled, labelled_like, no_data_in, numbered_axes
from mi_dask.superres.arrays.stacks import enlarge_stack
from mi_dask.superres.built_in import built_in_model
from mi_dask.superres.choice import BUILT_IN_SCALES, checked_size
from mi_dask.superres.methods.sizes import Size, Stretch
from mi_dask.superres.methods.tiles import Shape
from mi_dask.superres.methods.zoom import Model, Zoom
from mi_dask.superres.model import StoredModel, open_for_quality, open_model


class Upscaler:
    """Enlarge arrays with a super-resolution model.

    Parameters
    ----------
    run : str, path or None
        The folder or URL of an `sr` run, or of a copy of its `model` folder. None takes the
        built-in model, which is trained on first use.
    method : str or None
        The exact method to use. None chooses by `quality`.
    scale : float or None
        The factor of enlargement, such as 1.5 or 8. None is the run's own, or 2 for the built-in
        model.
    width, height : int or None
        The size to enlarge to, in place of `scale`. The other side follows, and an image that is
        already so large keeps its size.
    quality : {"fast", "good", "best"}
        The trade of speed for quality. A model that lacks it gives its best method.
    threads : int or None
        The threads that enlarge an image. None is one for each core.

    Attributes
    ----------
    scale : float or None
        The factor of enlargement, or None if a width or a height was given.
    method : str
        The method in use.
    threads : int
        The number of threads in use.

    Raises
    ------
    InputError
        If `run` holds no model of `sr`, or the model lacks the `method` or cannot give the size.
    RunError
        If the model is damaged.
    """

    def __init__(
        self,
        run: str | PathLike[str] | None = None,
        method: str | None = None,
        *,
        scale: float | None = None,
        width: int | None = None,
        height: int | None = None,
        quality: str = "good",
        threads: int | None = None,
    ) -> None:
        if quality not in QUALITIES:
            raise unknown("quality", quality, QUALITIES)
        size = _size_of(scale, width, height)
        self.threads, self.method = (
            max(threads or 0, 0) or core_count(),
            method or QUALITIES[quality],
        )
        given = None
        if run is not None:
            spec = fspath(run)
            given = open_model(spec, method) if method else open_for_quality(spec, quality)
        self._size, self._exact_method = checked_size(size, given), method
        self._scales = (given.scale,) if given else BUILT_IN_SCALES
        self._models: dict[int, Model] = {}
        self._data_range: RangeRule = "type"
        self.scale = self._size.scale
        if given:
            self._load(given)
        elif self.scale:
            self._zoom((1, 1))  # so that any training happens now

    def _load(self, stored: StoredModel) -> None:
        if self._exact_method not in (None, stored.method):
            raise unknown("method", str(self._exact_method), stored.offered)
        self.method, self._data_range = stored.method, stored.data_range
        self._models[stored.scale] = stored.load()

    def _zoom(self, shape: Shape) -> Zoom:
        passes = self._size.passes(shape, self._scales)
        for scale in sorted(set(passes) - self._models.keys()):
            self._load(built_in_model(scale, self.method, self.threads, Progress()))
        models = tuple(self._models[scale] for scale in passes)
        return Zoom(models, Stretch.of(shape, self._size.factor(shape)))

    def enlarge(
        self,
        image: ArrayLike,
        *,
        axes: tuple[int | str, int | str] | None = None,
        channel_axis: int | str | None = None,
        alpha: bool = False,
        rgb: bool | None = None,
        data_range: float | tuple[float, float] | None = None,
    ) -> Any:
        """Return the enlarged image, in the same unit and sample type.

        Parameters
        ----------
        image : array of shape (..., rows, columns) or (..., rows, columns, channels)
            Integers or floats. Each picture of a stack is enlarged by itself. NaN or a mask marks
            a hole, which stays one. A Dask array stays lazy, and is enlarged chunk by chunk,
            without seams. An `xarray.DataArray` keeps its labels, with finer coordinates.
        axes : (int, int), (str, str) or None
            The axes of the rows and the columns. None takes dimensions with names such as y and
            x, or else the last two axes apart from the channels.
        channel_axis : int, str or None
            The axis of the channels. None takes a dimension with a name such as c or band, or else
            the last axis, if it has at most 4 entries and the `axes` are not known.
        alpha : bool
            Whether the last channel is opacity, from 0 to the type's largest value. For floats
            that is white in `data_range`, or else 1. Otherwise it is data, like the others.
        rgb : bool or None
            Whether the first three channels are colours, of which only the luma is restored.
            That is three times as fast. Otherwise each channel is restored by itself. None is
            true for three channels of uint8, beside any alpha.
        data_range : float, (float, float) or None
            The value of white, or those of black and white. None is 0 to 255 for uint8, and
            otherwise the model's, which by default is found from the samples.
            Floats are not clipped to it.

        Returns
        -------
        array with more rows and columns, and its other axes as they were
            A masked array, a Dask array or a `DataArray` if `image` is one, and otherwise a NumPy
            array.

        Raises
        ------
        InputError
            If the samples are not integers or floats, or the shape does not fit the arguments.
        """
        small: Any = image
        if labelled := is_labelled(image):
            small, (axes, channel_axis) = small.data, numbered_axes(image, axes, channel_axis)
        if not (is_dask_collection(small) or isinstance(small, np.ma.MaskedArray)):
            small = np.asarray(small)
        if small.dtype.kind not in "uif" or small.dtype.itemsize > 8:
            raise InputError(f"give integers or floats, not {small.dtype}.")
        own = picture_axes(small.shape, axes, channel_axis)
        last = tuple(range(-len(own), 0))
        stack = np.moveaxis(small, own, last)
        stack = stack if own[2:] else stack[..., None]
        zoom, bands = (
            self._zoom(stack.shape[-3:-1]),
            _bands_of(stack.shape[-1], small.dtype, alpha, rgb),
        )
        rule = self._data_range if data_range is None else Range(*read_data_range(data_range))
        if data_range is None and small.dtype == np.uint8:
            rule = "type"
        if alpha and small.dtype.kind == "f" and data_range is not None:
            bands = bands._replace(opaque=read_data_range(data_range)[1])
        if labelled:
            bands = bands._replace(no_data=no_data_in(image))
        large = enlarge_stack(zoom, stack, bands, rule, self.threads)
        large = np.moveaxis(large if own[2:] else large[..., 0], last, own)
        return labelled_like(image, large, own[:2], zoom.stretch) if labelled else large


def _size_of(scale: Any, width: Any, height: Any) -> Size:
    if sum(way is not None for way in (scale, width, height)) > 1:
        raise InputError("give only one of scale, width and height.")
    if scale is not None and not (isinstance(scale, Real) and 1 <= float(scale) <= LARGEST_SCALE):
        raise InputError(f"the scale must be from 1 to {LARGEST_SCALE}, not {scale!r}.")
    for side in (width, height):
        if side is not None and not (isinstance(side, Integral) and 1 <= int(side) <= LONGEST_SIDE):
            raise InputError(f"a side must be from 1 to {LONGEST_SIDE:,} pixels, not {side!r}.")
    factor = float(scale or 0)
    plain = (int(factor) if factor.is_integer() else factor) or None
    return Size(plain, width and int(width), height and int(height))


def _bands_of(channels: int, dtype: np.dtype[Any], alpha: bool, rgb: bool | None) -> Bands:
    if channels < (3 if rgb else 1) + alpha:
        raise InputError(f"{channels} channels are too few for rgb={rgb} and alpha={alpha}.")
    if rgb is None:
        rgb = dtype == np.uint8 and channels - alpha == 3
    return Bands(3 if rgb else 1, channels - 1 if alpha else None)
