"""Whether a small and a large image show the same thing, in the same place and light."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from mi_dask.numeric import Array
from mi_dask.superres.resize import shrink

_FARTHEST = 4  # small pixels that a shift is looked for
_COARSE = 6  # small pixels; so wide a Gaussian hides differences of sharpness and noise


class Match(NamedTuple):
    exposure: tuple[float, float] = (1, 0)  # the gain and offset that light the large as the small
    fault: str | None = None


def match(large: Array, small: Array) -> Match:
    """Images too small or too plain to tell pass as they are."""
    shrunk = shrink(large, len(large) // len(small))
    if min(small.shape) < 6 * _FARTHEST or shrunk.std() < 0.01 * abs(shrunk.mean()) + 1e-9:
        return Match()
    smooth = [ndimage.gaussian_filter(image.astype(float), 1) for image in (shrunk, small)]
    inner = np.s_[_FARTHEST:-_FARTHEST, _FARTHEST:-_FARTHEST]
    shifts = np.array(list(np.ndindex(2 * _FARTHEST + 1, 2 * _FARTHEST + 1))) - _FARTHEST
    likeness = np.array(
        [_correlation(np.roll(smooth[0], by, (0, 1))[inner], smooth[1][inner]) for by in shifts]
    )
    if likeness.max() < 0.5:
        return Match(fault="the two show different things")
    # Along a straight edge every shift fits alike.
    if 1 - likeness.max() < 0.5 * (1 - likeness[len(shifts) // 2]) - 1e-3:
        down, right = shifts[likeness.argmax()]
        return Match(fault=f"the small one is shifted by {right} across and {down} down")

    theirs, own = (ndimage.gaussian_filter(image, _COARSE) for image in smooth)
    if np.abs(own - theirs).mean() < 0.01 * np.abs(own).mean():
        return Match()
    gain = float(own.std() / theirs.std())
    return Match((round(gain, 6), round(float(own.mean() - gain * theirs.mean()), 6)))


def _correlation(a: Array, b: Array) -> float:
    return float(np.mean((a - a.mean()) * (b - b.mean())) / (a.std() * b.std() + 1e-30))
