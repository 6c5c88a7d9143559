"""A check that a low- and a high-resolution image show one scene, aligned and equally exposed."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from mi_dask.numeric import Array
from mi_dask.superres.methods.resize import shrink

_SMALLEST = 24  # small pixels a side
_COARSE = 6  # small pixels; so wide a Gaussian hides differences of sharpness and noise


class Match(NamedTuple):
    """A match says how a pair of images differs, and `fault` why it cannot be used, if so."""

    exposure: tuple[float, float] = (1, 0)  # the gain and offset that light the large as the small
    fault: str | None = None
    shift: tuple[float, float] | None = None  # small pixels down and right, from large to small


def match(large: Array, small: Array) -> Match:
    """Compare `large` (height * scale, width * scale) with `small` (height, width).

    Images that are too small or too plain to tell pass as they are.
    """
    from scipy import signal  # slow to import, and only given pairs need it

    shrunk = shrink(large, len(large) // len(small))
    if min(small.shape) < _SMALLEST or shrunk.std() < 0.01 * abs(shrunk.mean()) + 1e-9:
        return Match()
    smooth = [ndimage.gaussian_filter(image.astype(float), 1) for image in (shrunk, small)]
    # Where the edges of the two agree best.
    edges = [image - ndimage.gaussian_filter(image, _COARSE) for image in smooth]
    agreement = signal.correlate(edges[1], edges[0], method="fft")
    down, right = (
        np.subtract(np.unravel_index(agreement.argmax(), agreement.shape), small.shape) + 1
    )
    moved, still = (_correlation(smooth[0], smooth[1], *shift) for shift in ((down, right), (0, 0)))
    if max(moved, still) < 0.7:
        return Match(fault="the two show different things")
    if 1 - moved < 0.5 * (1 - still) - 1e-3:  # along a straight edge every shift fits alike
        return Match(fault=f"the small one is shifted by {right} across and {down} down")

    theirs, own = (ndimage.gaussian_filter(image, _COARSE) for image in smooth)
    shift = _fine_shift(*smooth)
    if np.abs(own - theirs).mean() < 0.01 * np.abs(own).mean():
        return Match(shift=shift)
    gain = float(own.std() / theirs.std())
    return Match((round(gain, 6), round(float(own.mean() - gain * theirs.mean()), 6)), None, shift)


def _fine_shift(a: Array, b: Array) -> tuple[float, float]:
    """Return the shift of under a pixel that best moves `a` onto `b`, by least squares.

    The fit allows for another brightness and, through the Laplacian, another sharpness.
    """
    shift, inner = np.zeros(2), np.s_[4:-4, 4:-4]
    for _ in range(3):
        moved = ndimage.shift(a, shift, mode="nearest")
        terms = [*np.gradient(moved), moved, ndimage.laplace(moved), np.ones_like(a)]
        design = np.column_stack([term[inner].ravel() for term in terms])
        factors = np.linalg.lstsq(design, b[inner].ravel(), rcond=1e-4)[0]
        shift = np.clip(shift - factors[:2] / max(factors[2], 1e-9), -1, 1)
    return float(shift[0]), float(shift[1])


def _correlation(a: Array, b: Array, down: int, right: int) -> float:
    """Return the correlation of the images where they overlap, after shifting `a`."""
    moved = ndimage.shift(a, (down, right), order=0, cval=np.nan)
    a, b = moved[np.isfinite(moved)], b[np.isfinite(moved)]
    return float(np.mean((a - a.mean()) * (b - b.mean())) / (a.std() * b.std() + 1e-30))
