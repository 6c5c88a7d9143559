"""Finding the axes of an array that are its pictures' rows, columns and channels."""

from typing import Any

from mi_dask.errors import InputError

_MOST_UNSTATED = 4  # channels; a longer last axis could well be the columns


def picture_axes(shape: tuple[int, ...], axes: Any, channel_axis: Any) -> tuple[int, ...]:
    """Return the axes of the rows, the columns and any channels. All others count pictures."""
    count = len(shape)
    if count < 2 or 0 in shape:
        raise InputError(f"give rows, columns and perhaps channels, not an array of {shape}.")
    if channel_axis is not None and (count == 2 or channel_axis not in range(-count, count)):
        raise InputError(f"an array of {shape} has no channels on axis {channel_axis}.")
    if channel_axis is None and axes is None and count > 2:
        if shape[-1] <= _MOST_UNSTATED:
            channel_axis = -1
        elif shape[-1] < min(shape[-3:-1]):
            raise InputError(
                f"give channel_axis=-1 if the last axis of {shape} holds channels, or "
                "axes=(-2, -1) if it holds columns."
            )
    channels = () if channel_axis is None else (channel_axis % count,)
    if axes is None:
        return (*[axis for axis in range(count) if axis not in channels][-2:], *channels)
    found = (*(axis % count for axis in axes if axis in range(-count, count)), *channels)
    if len(axes) != 2 or len(set(found)) != 2 + len(channels):
        raise InputError(f"an array of {shape} has no rows and columns on the axes {axes}.")
    return found
