"""Deciding from their pixels whether two roughly aligned images are copies of one picture.

Two photographs of one scene also align, but only in part: whatever moved, or lies at another
depth, does not. So the gradients are correlated cell by cell, and must agree nearly everywhere.
"""

from typing import NamedTuple

import numpy as np

from mi_dask.numeric import Array
from mi_dask.retrieval.methods.copies.planes import blurred, shrunk
from mi_dask.retrieval.methods.copies.registration import FINELY, QUICKLY, register

_CELL = 8  # pixels along a side, or fewer in a small image
_NOISE = 16.0  # the mean squared gradient at which a cell counts half
_UNLIKE, _ALIKE = 0.6, 0.9  # the correlations between which a cell agrees in part
_LOPSIDED = 2.5  # times the other image's energy, from which a cell may hold a watermark
_FORGIVEN = 0.5  # of such a cell
_DOUBT = 2.0  # disagreeing cells that are assumed, so that a few cells prove nothing
_SMOOTH = 20.0  # cells' worth of detail, below which an image is compared at a coarser scale
_BLANK = 0.1  # the mean squared gradient of a plain background
_SPARSE, _CLASH = 0.25, 0.03  # fractions of the cells: blank in both images, and unlike in both


class Agreement(NamedTuple):
    fraction: float  # of the detail
    drift: float  # pixels, by which the detail of a typical agreeing cell is still displaced
    marks: float = 0  # the bold detail that only the first image has, less that of the second


class Confirmed(NamedTuple):
    transform: Array  # from the first image to the second
    marked: tuple[bool, bool]  # whether each seems to have a watermark that the other lacks


# An editor seldom tilts a picture and a hand-held camera always does, so a tilt takes more proof.
_LEVEL = 1.0  # pixels
_IF_LEVEL, _IF_TILTED = Agreement(0.73, 0.33), Agreement(0.95, 0.2)
_MARKED = 0.003


def confirm(first: Array, second: Array, guess: Array) -> Confirmed | None:
    """Return how two thumbnails are related if they are copies, or else None."""
    for rounds in (QUICKLY, FINELY):
        if not (overlay := register(first, second, guess, rounds)):
            break
        found, needed = agreement(*overlay[:3]), _IF_LEVEL if overlay.tilt < _LEVEL else _IF_TILTED
        if found.fraction < needed.fraction:
            break
        if found.drift <= needed.drift:
            return Confirmed(overlay.transform, (found.marks > _MARKED, found.marks < -_MARKED))
        guess = overlay.transform  # small print, for one, aligns only at full size
    return None


def agreement(first: Array, second: Array, inside: Array) -> Agreement:
    """Measure how well the detail of two aligned images agrees, whatever their tones."""
    cells = _Cells(inside)
    (a, ax, ay), (b, bx, by) = _detail(first), _detail(second)
    across, down = cells.means(ax * ax, bx * bx, ax * bx), cells.means(ay * ay, by * by, ay * by)
    # Both directions count alike, or any two pages would agree in their lines of text.
    balance = np.clip(np.sqrt((abs(down[2]).sum() + 1) / (abs(across[2]).sum() + 1)), 1 / 3, 3)
    aa, bb, ab = across * balance + down / balance
    if min(inside.shape) >= 9 * _CELL and np.sum(_salience(np.maximum(aa, bb))) < _SMOOTH:
        return agreement(shrunk(first, 3), shrunk(second, 3), shrunk(inside, 3) > 0.5)
    correlations = np.abs(ab) / np.sqrt(aa * bb + 1e-3)  # another hue can reverse an edge
    # Two small subjects on a plain ground differ in few cells, if a caption or a logo is shared.
    clashes = (correlations < _UNLIKE) & (np.minimum(aa, bb) > 5 * _BLANK)
    is_other = np.mean(np.maximum(aa, bb) < _BLANK) > _SPARSE and clashes.mean() > _CLASH
    if is_other or not (agrees := correlations > _ALIKE).any():
        return Agreement(0.0, np.inf)

    gain = np.sqrt(np.median(bb[agrees] / aa[agrees]))
    aa, bb = aa * gain, bb / gain
    energies = np.maximum(aa, bb)
    weights = cells.centrality * _salience(energies)
    missed = weights * np.clip((_ALIKE - correlations) / (_ALIKE - _UNLIKE), 0, 1)
    # A watermark adds detail to one image. Different subjects would add some to each.
    added = max(missed[aa > _LOPSIDED * bb].sum(), missed[bb > _LOPSIDED * aa].sum())
    fraction = (weights - missed).sum() / (weights.sum() - _FORGIVEN * added + _DOUBT)

    typical = np.median(energies[agrees])
    clearest = agrees & (energies >= typical)
    shifts = np.hypot(*cells.means(ax * b - bx * a, ay * b - by * a))[clearest]
    drift = np.median(shifts / abs(ab[clearest]))
    marks = np.mean(((aa - bb) / (energies + typical)) ** 3 * (correlations < _UNLIKE))
    return Agreement(float(fraction), float(drift), float(marks))


class _Cells:
    """These are the cells of a grid that lie mostly within a mask."""

    def __init__(self, mask: Array) -> None:
        side = int(np.clip(np.sqrt(mask.size) / _CELL, _CELL // 2, _CELL))
        self._mask = mask.astype(np.float32)
        self._rows, self._columns = (_membership(length, side) for length in mask.shape)
        self._counts = self._sums(self._mask)
        self._used = self._counts > side**2 / 2
        # Subjects tend to lie in the middle, and frames and logos at the edge.
        y, x = (1.2 - ((2 * np.arange(n) + 1) / n - 1) ** 2 for n in self._used.shape)
        self.centrality = np.outer(y, x)[self._used]

    def means(self, *planes: Array) -> Array:
        sums = [self._sums(plane * self._mask)[self._used] for plane in planes]
        return np.asarray(np.array(sums) / self._counts[self._used])

    def _sums(self, plane: Array) -> Array:
        return np.asarray(self._rows @ plane @ self._columns.T)


def _membership(length: int, side: int) -> Array:
    """Return the (cells, length) matrix that adds up each cell's pixels along one axis."""
    count = max(length // side, 1)
    return np.eye(count, dtype=np.float32)[:, np.arange(length) * count // length]


def _salience(energies: Array) -> Array:
    return energies / (energies + _NOISE)


def _detail(plane: Array) -> tuple[Array, Array, Array]:
    """Return a plane without its noise and its shading, and the gradients of that."""
    detail = blurred(plane, 1) - blurred(plane, 5)
    down, across = np.gradient(detail)
    return detail, across, down
