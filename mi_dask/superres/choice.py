"""Checking that the model in use can give the size that is asked for."""

from mi_dask.errors import InputError
from mi_dask.settings.sr import DEFAULT_SCALE
from mi_dask.superres.methods.sizes import Size
from mi_dask.superres.model import StoredModel

BUILT_IN_SCALES = (2, 3, 4)


def checked_size(size: Size, given: StoredModel | None) -> Size:
    """Return the size, by default the scale of the `given` model or of the built-in one."""
    if not any(size):
        return Size(given.scale if given else DEFAULT_SCALE)
    if given and given.scale == 1 and size.scale != 1:
        raise InputError("the model restores without enlarging. Leave out the size.")
    if not given and size.scale == 1 and 1 not in BUILT_IN_SCALES:
        raise InputError(
            "no built-in model restores without enlarging. Give a scale above 1, or a model from "
            "`mi-dask sr --scale 1 --method network`."
        )
    return size
