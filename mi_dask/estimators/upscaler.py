"""Enlarging arrays with the model of an `sr` run, or with the built-in one."""

from functools import partial
from os import PathLike, fspath
from typing import Any

import numpy as np
from dask.base import is_dask_collection
from numpy.typing import ArrayLike

from mi_dask.errors import InputError, unknown
from mi_dask.estimators.lazy import map_tiles
from mi_dask.io.images import WILD, is_tame
from mi_dask.io.sr_models import open_model
from mi_dask.numeric import Array
from mi_dask.runtime.local import core_count
from mi_dask.runtime.progress import Progress
from mi_dask.settings.sr import DEFAULT_SCALE, IN_LAYERS, SCALES
from mi_dask.stages.built_in import built_in_model
from mi_dask.superres.bands import Bands
from mi_dask.superres.colour import Model, enlarge_picture

_SAMPLE_TYPES = ("u1", "u2", "u4", "i1", "i2", "i4", "f2", "f4", "f8")


class Upscaler:
    """The model in `run`, which is a run's folder or a copy of its `model` folder.

    Without a run it is the built-in model at `scale`, 2 by default, trained on first use.
    `quality` is "fast", "good" or "best"; a model without that gives its best method. `method`
    names one exactly. By default there are as many `threads` as cores.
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
        if quality not in IN_LAYERS:
            raise unknown("quality", quality, IN_LAYERS)
        if scale not in (None, *SCALES):
            raise InputError(f"the scale must be 2, 3 or 4, not {scale!r}.")
        self.threads, wanted = max(threads or 0, 0) or core_count(), method or IN_LAYERS[quality]
        if run is None:
            stored = built_in_model(int(scale or DEFAULT_SCALE), wanted, self.threads, Progress())
        else:
            stored = open_model(fspath(run), wanted, scale)
        if method and method != stored.method:
            raise unknown("method", method, stored.offered)
        self.scale, self.method, self._model = stored.scale, stored.method, stored.load()

    def enlarge(self, image: ArrayLike) -> Any:
        """The image, `scale` times as high and wide, with the same channels and sample type.

        It is (rows, columns) or (rows, columns, channels): grey or RGB, with or without alpha.
        White is the type's largest value, or 1 for floats, which are not clipped. A Dask array
        stays lazy, and is enlarged chunk by chunk, without seams.
        """
        small: Any = image if is_dask_collection(image) else np.asarray(image)
        channels = small.shape[2] if small.ndim == 3 else 1
        if small.ndim not in (2, 3) or not small.size or channels > 4:
            raise InputError(f"give rows, columns and at most 4 channels, not {small.shape}.")
        if small.dtype.str[1:] not in _SAMPLE_TYPES:
            raise InputError(f"{small.dtype} has no usual white. Give uint8, uint16 or floats.")
        if is_dask_collection(small):
            reach = self._model.reach + Bands.usual(channels).reach
            return map_tiles(partial(_enlarge, self._model, 1), small, reach, self.scale)
        return _enlarge(self._model, self.threads, small)


def _enlarge(model: Model, threads: int, small: Array) -> Array:
    if not is_tame(small):
        raise InputError(f"cannot enlarge the image: {WILD}.")
    # Compiled code knows neither half floats nor a foreign byte order.
    native = np.dtype(np.float32 if small.dtype.char == "e" else small.dtype.char)
    picture = np.atleast_3d(small).astype(native, copy=False)
    bands, rows = Bands.usual(picture.shape[2]), slice(0, len(picture))
    large = enlarge_picture(model, picture, bands, rows, threads)
    return (large if small.ndim == 3 else large[..., 0]).astype(small.dtype, copy=False)
