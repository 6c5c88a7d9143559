"""PCA sketches of wide rows, which have enough dimensions to shortlist their neighbours."""

from typing import NamedTuple

import numpy as np

from mi_dask.neighbors.exact import nearest
from mi_dask.numeric import Array, principal_axes, spans_of

_FEW, _NARROW = 50_000, 96  # rows and values, up to which a sketch costs more than it saves
_WIDTHS = (15, 31, 47, 63, 95, 127, 191, 255, 319, 383, 511)  # the tail adds one
_PILOT_ROWS, _PILOT_DEPTH = 64, 8  # the second is times k
_ROWS_FOR_AXES, _LARGEST_GRAM = 6000, 2048
LOSS_ALLOWANCE = 2  # times the loss asked for, before wide rows go without a sketch
_SKETCHED = 1 << 21  # values at a time
_TAIL_CORRELATION = 0.3  # assumed between two neighbours outside the sketch


class Sketch(NamedTuple):
    """A sketch projects rows on their leading principal axes, and appends the norm of the rest."""

    points: Array
    extras: Array  # what a row adds to a squared distance, beyond that of the points

    @classmethod
    def whole(cls, rows: Array) -> "Sketch":
        """Return the sketch that keeps every dimension."""
        return cls(rows, np.zeros(len(rows), np.float32))

    @classmethod
    def of(cls, rows: Array, mean: Array, axes: Array) -> "Sketch":
        """Sketch `rows` (n, width), given their `mean` (width,) and `axes` (width, kept)."""
        sketch = cls.whole(np.empty((len(rows), axes.shape[1] + 1), rows.dtype))
        for span in spans_of(len(rows), max(_SKETCHED // len(mean), 1)):
            batch = rows[span] - mean
            own = cls.around(batch @ axes, np.vecdot(batch, batch))
            sketch.points[span], sketch.extras[span] = own
        return sketch

    @classmethod
    def around(cls, leading: Array, squared_norms: Array) -> "Sketch":
        """Complete a sketch from the `leading` coordinates and the centred rows' squared norms."""
        tails = np.maximum(squared_norms - np.vecdot(leading, leading), 0)
        points = np.concatenate([leading, np.sqrt(_TAIL_CORRELATION * tails)[..., None]], axis=-1)
        return cls(points, (1 - _TAIL_CORRELATION) * tails)


def choose_sketch(rows: Array, k: int, loss: float, rng: np.random.Generator) -> tuple[Sketch, int]:
    """Return the cheapest sketch of `rows` (n, width), and the shortlist length to use with it.

    Together they lose only the fraction `loss` of the `k` nearest. A narrow sketch is quick to
    scan, but needs longer shortlists, which are re-ranked in full.
    """
    count, full = rows.shape

    def nanoseconds(width: int, length: int) -> float:
        sketching = 0.015 * full * (width < full)
        return float(width * (0.2 * count**0.5 + sketching) + length * (100 + 0.2 * full))

    options = [(full, k + 2)]  # two more, for the row itself and for rounding
    if count > _FEW and full > _NARROW:
        size = _ROWS_FOR_AXES if full <= _LARGEST_GRAM else _LARGEST_GRAM
        sample = rows[rng.choice(count, min(size, count), replace=False)]
        mean = sample.mean(axis=0)
        axes = principal_axes(sample - mean, _WIDTHS[-1]).astype(np.float32)
        options += _lengths_needed(rows, mean, axes, k, loss, rng)
    width, length = min(options, key=lambda option: nanoseconds(*option))
    return Sketch.of(rows, mean, axes[:, :width]) if width < full else Sketch.whole(rows), length


def _lengths_needed(
    rows: Array, mean: Array, axes: Array, k: int, loss: float, rng: np.random.Generator
) -> list[tuple[int, int]]:
    """Return (sketch width, shortlist length) pairs, from how each ranks a pilot's neighbours."""
    pilot = rng.choice(len(rows), min(len(rows), _PILOT_ROWS), replace=False)
    near = nearest(rows[pilot], rows, _PILOT_DEPTH * max(k, 20), own_indices=pilot).indices
    widths = [width for width in _WIDTHS if width <= axes.shape[1] and width + 1 < len(mean)]
    ranks = np.empty((len(widths), len(pilot), k), np.int64)
    for query, own in enumerate(np.column_stack([pilot, near])):
        centred = rows[own] - mean
        leading, squared_norms = centred @ axes, np.vecdot(centred, centred)
        for place, width in enumerate(widths):
            points, extras = Sketch.around(leading[:, :width], squared_norms)
            offsets = points[1:] - points[:1]
            ranks[place, query] = (np.vecdot(offsets, offsets) + extras[1:]).argsort().argsort()[:k]
    longest = int(0.6 * near.shape[1])  # beyond it, rows other than the `near` ones would intrude
    for allowed in (loss, LOSS_ALLOWANCE * loss):
        lengths = [max(int(np.quantile(own, 1 - allowed)), k) + 2 for own in ranks]
        if known := [one for one in zip(widths, lengths, strict=True) if one[1] <= longest]:
            break
    return known
