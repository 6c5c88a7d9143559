"""Applying a network that enlarges, ours or anyone's, with onnxruntime."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mi_dask.errors import InputError
from mi_dask.numeric import Array
from mi_dask.pixels.luma import LUMA

_PROBED = 96  # small pixels a side
_WIDEST_REACH = 40  # beyond, as with attention over the whole image, tiles differ only faintly
_FAINT = 1e-6  # of white
_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": np.float64}


@dataclass(frozen=True)
class GreyNetwork:
    """This network maps (1, 1, height, width) values from 0 to 1 to their enlargement."""

    session: Any
    scale: int
    reach: int

    def enlarge(self, small: Array) -> Array:
        """Enlarge (height, width) luma to (height * scale, width * scale)."""
        return np.asarray(self._planes(small[None])[0])

    def _planes(self, small: Array) -> Array:
        return _run(self.session, small)


class ColourNetwork(GreyNetwork):
    """This network takes and gives three channels, red, green and blue."""

    def enlarge(self, small: Array) -> Array:
        return np.tensordot(LUMA.astype(np.float32), self._planes(np.stack([small] * 3)), 1)

    def enlarge_rgb(self, small: Array) -> Array:
        """Enlarge (height, width, 3) colours from 0 to 1."""
        return np.ascontiguousarray(self._planes(small.transpose(2, 0, 1)).transpose(1, 2, 0))


def channels_of(session: Any) -> int:
    """Return how many channels a stranger's network takes, or refuse it."""
    inputs = session.get_inputs()
    if len(inputs) != 1 or len(inputs[0].shape) != 4 or inputs[0].type not in _TYPES:
        raise InputError("it must take one array of floats, of (images, channels, height, width)")
    _, channels, *sides = inputs[0].shape
    if channels not in (1, 3):
        raise InputError(f"its second axis must be 1 or 3 channels, not {channels}")
    if any(isinstance(side, int) for side in sides):
        raise InputError("it takes only one size. Export it with a dynamic height and width")
    return int(channels)


def measure(session: Any) -> tuple[int, int]:
    """Return the scale and the reach of a stranger's network, by trying it, or refuse it."""
    channels, rng = channels_of(session), np.random.default_rng(0)
    # Odd sides that differ show a network that needs multiples, or that turns its input.
    shape = channels, _PROBED + 1, _PROBED + 3
    small = 0.3 + 0.4 * np.linspace(0, 1, shape[2]) + rng.uniform(-0.05, 0.05, shape)
    large = _run(session, small)
    scale = large.shape[-1] // shape[2]
    if not scale or large.shape != (channels, scale * shape[1], scale * shape[2]):
        raise InputError(f"it turns {shape} into {large.shape}, which is no whole enlargement")
    shrunk = large.reshape(channels, shape[1], scale, shape[2], scale).mean(axis=(2, 4))
    if not np.abs(shrunk - small).mean() < 0.08:
        raise InputError("its output does not look like its input. It must take values from 0 to 1")
    small[:, _PROBED // 2, _PROBED // 2] += 0.4
    moved = np.argwhere(np.abs(_run(session, small) - large).max(axis=0) > _FAINT) // scale
    return scale, min(int(np.abs(moved - _PROBED // 2).max(initial=0)) + 1, _WIDEST_REACH)


def _run(session: Any, planes: Array) -> Array:
    (entry,) = session.get_inputs()
    batch = np.ascontiguousarray(planes[None], _TYPES[entry.type])
    return np.asarray(session.run(None, {entry.name: batch})[0][0], np.float32)
