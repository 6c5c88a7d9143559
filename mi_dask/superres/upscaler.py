"""Enlarging arrays with the model of an `sr` run, or with the built-in one."""

from functools import partial
from os import PathLike, fspath
from typing import Any

import numpy as np
from dask.base import is_dask_collection
from numpy.typing import ArrayLike

from mi_dask.blockwise.lazy import map_tiles, sum_some_blocks
from mi_dask.errors import InputError, unknown
from mi_dask.numeric import Array
from mi_dask.pixels.bands import Bands
from mi_dask.pixels.ranges import Range, RangeRule, type_range
from mi_dask.runtime.cluster.local import core_count
from mi_dask.runtime.progress import Progress
from mi_dask.settings.fields import read_data_range
from mi_dask.settings.sr import DEFAULT_SCALE, QUALITIES, SCALES
from mi_dask.superres.built_in import built_in_model
from mi_dask.superres.methods.enlarging import Model, cast_samples, enlarge_picture
from mi_dask.superres.model import open_model

_MOST_UNSTATED = 4  # channels; a longer last axis could well be the columns


class Upscaler:
    """Enlarge arrays with a super-resolution model.

    Parameters
    ----------
    run : str, path or None
        The folder or URL of an `sr` run, or of a copy of its `model` folder. None takes the
        built-in model, which is trained on first use.
    method : str or None
        The exact method to use. None chooses by `quality`.
    scale : {2, 3, 4} or None
        The factor of enlargement. None is the run's own, or 2 for the built-in model.
    quality : {"fast", "good", "best"}
        The trade of speed for quality. A model that lacks it gives its best method.
    threads : int or None
        The threads that enlarge an image. None is one for each core.

    Attributes
    ----------
    scale : int
        The factor of enlargement.
    method : str
        The method in use.
    threads : int
        The number of threads in use.

    Raises
    ------
    InputError
        If `run` holds no model of `sr`, or the model lacks the `method` or the `scale`.
    RunError
        If the model is damaged.
    """

    def __init__(
        self,
        run: str | PathLike[str] | None = None,
        method: str | None = None,
        *,
        scale: int | None = None,
        quality: str = "good",
        threads: int | None = None,
    ) -> None:
        if quality not in QUALITIES:
            raise unknown("quality", quality, QUALITIES)
        if scale not in (None, *SCALES):
            raise InputError(f"the scale must be 2, 3 or 4, not {scale!r}.")
        self.threads, wanted = max(threads or 0, 0) or core_count(), method or QUALITIES[quality]
        if run is None:
            stored = built_in_model(int(scale or DEFAULT_SCALE), wanted, self.threads, Progress())
        else:
            stored = open_model(fspath(run), wanted, scale)
        if method and method != stored.method:
            raise unknown("method", method, stored.offered)
        self.scale, self.method, self._model = stored.scale, stored.method, stored.load()
        self._data_range = stored.data_range

    def enlarge(
        self,
        image: ArrayLike,
        *,
        channel_axis: int | None = None,
        alpha: bool = False,
        rgb: bool | None = None,
        data_range: float | tuple[float, float] | None = None,
    ) -> Any:
        """Return the image `scale` times as high and wide, in the same unit and sample type.

        Parameters
        ----------
        image : array of shape (rows, columns), or with a third axis of channels
            Integers or floats. NaN or a mask marks a hole, which stays one. A Dask array stays
            lazy, and is enlarged chunk by chunk, without seams.
        channel_axis : int or None
            The axis of the channels. None takes the last, if there are at most 4.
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
        array of shape (scale * rows, scale * columns), with any channels on their axis
            A masked array or a Dask array if `image` is one, and otherwise a NumPy array.

        Raises
        ------
        InputError
            If the samples are not integers or floats, or the shape does not fit the arguments.
        """
        small: Any = image if is_dask_collection(image) else np.asarray(image)
        if small.dtype.kind not in "uif" or small.dtype.itemsize > 8:
            raise InputError(f"give integers or floats, not {small.dtype}.")
        axis = _checked_axis(small.shape, channel_axis)
        picture = small[..., None] if axis is None else np.moveaxis(small, axis, -1)
        bands = _bands_of(picture.shape[2], small.dtype, alpha, rgb)
        rule = self._data_range if data_range is None else Range(*read_data_range(data_range))
        if data_range is None and small.dtype == np.uint8:
            rule = "type"
        if alpha and small.dtype.kind == "f" and data_range is not None:
            bands = bands._replace(opaque=read_data_range(data_range)[1])
        if isinstance(image, np.ma.MaskedArray):
            hidden = np.ma.getmaskarray(image)
            hidden = hidden[..., None] if axis is None else np.moveaxis(hidden, axis, -1)
            large = _enlarge_masked(self._model, self.threads, picture, hidden, bands, rule)
        elif is_dask_collection(small):
            large = _enlarge_lazily(self._model, picture, bands, rule)
        else:
            large = _enlarge(self._model, self.threads, picture, _measured(picture, bands, rule))
        return large[..., 0] if axis is None else np.moveaxis(large, -1, axis)


def _checked_axis(shape: tuple[int, ...], axis: int | None) -> int | None:
    if len(shape) not in (2, 3) or 0 in shape:
        raise InputError(f"give rows, columns and perhaps channels, not an array of {shape}.")
    if axis is None and len(shape) == 3 and shape[2] > _MOST_UNSTATED:
        raise InputError(f"give channel_axis, since it is unclear in an array of {shape}.")
    if axis is not None and (len(shape) == 2 or axis not in range(-3, 3)):
        raise InputError(f"an array of {shape} has no channels on axis {axis}.")
    return -1 if axis is None and len(shape) == 3 else axis


def _bands_of(channels: int, dtype: np.dtype[Any], alpha: bool, rgb: bool | None) -> Bands:
    if channels < (3 if rgb else 1) + alpha:
        raise InputError(f"{channels} channels are too few for rgb={rgb} and alpha={alpha}.")
    if rgb is None:
        rgb = dtype == np.uint8 and channels - alpha == 3
    return Bands(3 if rgb else 1, channels - 1 if alpha else None)


def _measured(picture: Array, bands: Bands, rule: RangeRule) -> Bands:
    if rule == "type" and picture.dtype.kind != "f":
        return bands
    return bands.measured(bands.extremes_of(picture, picture[..., 0].size), rule)


def _enlarge_lazily(model: Model, picture: Any, bands: Bands, rule: RangeRule) -> Any:
    import dask.array as da  # slow to import

    picture = picture.rechunk({2: -1})
    if picture.dtype.kind == "f":  # whether it has holes is not known yet
        bands = bands._replace(no_data=np.nan)
    if rule != "type" and not isinstance(rule, Range):
        measure = partial(bands.extremes_of, pixels=picture[..., 0].size)
        extremes = sum_some_blocks(measure, picture)
    else:
        blank = np.zeros((1, 1, picture.shape[2]), picture.dtype)
        extremes = da.from_array(np.array(bands.extremes_of(blank, 1), object), chunks=())

    def enlarge(tile: Array, found: Any) -> Array:
        return _enlarge(model, 1, tile, bands.measured(np.asarray(found).item(), rule))

    return map_tiles(enlarge, picture, extremes, model.reach + bands.reach, model.scale)


def _enlarge_masked(
    model: Model, threads: int, picture: Array, hidden: Array, bands: Bands, rule: RangeRule
) -> Array:
    """Enlarge floats in which NaN stands for the mask."""
    values, dtype = np.where(hidden, np.nan, picture), picture.dtype
    bands = bands._replace(opaque=bands.opaque_in(dtype))
    bands = _measured(values, bands, type_range(dtype) if rule == "type" else rule)
    large = np.ma.masked_invalid(_enlarge(model, threads, values, bands), copy=False)
    return np.ma.array(cast_samples(large.filled(0), dtype), mask=large.mask)


def _enlarge(model: Model, threads: int, picture: Array, bands: Bands) -> Array:
    native = picture.astype(picture.dtype.newbyteorder("="), copy=False)
    large = enlarge_picture(model, native, bands, slice(0, len(picture)), threads)
    return large.astype(picture.dtype, copy=False)
