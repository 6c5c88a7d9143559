"""Enlarging arrays with the model of an `sr` run."""

from os import PathLike, fspath

import numpy as np
from numpy.typing import ArrayLike
from skimage.util import img_as_float32

from mi_dask.errors import InputError, unknown
from mi_dask.io.models import open_manifest
from mi_dask.io.sr_models import load_examples
from mi_dask.numeric import Array
from mi_dask.superres.resize import enlarge_bicubic

_BEST_FIRST = ("jor-mi", "jor", "neighbors-mi", "neighbors", "bicubic")


class Upscaler:
    """The model in `run`, a run's folder or a copy of its `model` folder."""

    def __init__(self, run: str | PathLike[str], method: str | None = None) -> None:
        folder, manifest = open_manifest(fspath(run), "sr")
        methods = manifest["methods"]
        self.scale: int = manifest["scale"]
        self.method = method or next(name for name in _BEST_FIRST if name in methods)
        if self.method not in methods:
            raise unknown("method", self.method, methods)
        self._model = methods[self.method] and load_examples(folder / methods[self.method])

    def enlarge(self, image: ArrayLike) -> Array:
        """A grey image `scale` times as high and wide, as floats from 0 to 1, unclipped."""
        small = img_as_float32(np.asarray(image))
        if small.ndim != 2 or not small.size or not np.isfinite(small).all():
            raise InputError(f"give a grey image of finite values, not one of shape {small.shape}.")
        return self._model.enlarge(small) if self._model else enlarge_bicubic(small, self.scale)
