"""Finding the values of black and white in data whose sample type does not give them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from mi_dask.numeric import Array, white_of

LARGEST_SAMPLE = 1e30  # beyond it lie only the values that programs fill holes with

_USUAL_WHITES = (1, 255, 1023, 4095, 10_000, 16_383, 65_535)
_OVERSHOOT = 1.05  # of white, which resampling or calibration may cause
_DARKEST = 0.2  # of a usual white: the least that the brightest sample must reach
_WELL_FILLED = 0.6  # of its range; a model restores less of a picture that fills less
_PIXELS_PER_OUTLIER, _MOST_OUTLIERS = 10_000, 1000
_RANGES_SHOWN = 4


class Range(NamedTuple):
    """The values of black and white."""

    low: float
    high: float

    @property
    def span(self) -> float:
        return self.high - self.low

    def __str__(self) -> str:
        return f"{self.low:.6g} to {self.high:.6g}"


# How samples other than unsigned 8-bit ones get their range. It is given; or is that of their
# `type`; or is the `usual` one that holds the file; or lies `tight` around each channel.
RangeRule = Range | Literal["type", "usual", "tight"]


def type_range(dtype: np.dtype[Any]) -> Range:
    return Range(0, white_of(dtype))


@dataclass(frozen=True)
class Extremes:
    """The lowest and highest samples of each channel. Those of an image's parts add up."""

    tails: tuple[Array, ...]  # sorted
    outliers: int  # how many samples at each end may be hot or dead pixels
    has_holes: bool

    @classmethod
    def of(cls, samples: Array, holes: Array | None, pixels: int) -> "Extremes":
        """Measure a part, (rows, columns, channels), of an image with so many `pixels`."""
        outliers = min(-(-pixels // _PIXELS_PER_OUTLIER), _MOST_OUTLIERS) if pixels > 100 else 0
        channels = list(np.moveaxis(samples, -1, 0))
        if has_holes := holes is not None and bool(holes.any()):
            assert holes is not None
            channels = [values[~holes[..., number]] for number, values in enumerate(channels)]
        return cls(tuple(_tails(one.ravel(), outliers) for one in channels), outliers, has_holes)

    def __add__(self, other: "Extremes") -> "Extremes":
        both = map(np.concatenate, zip(self.tails, other.tails, strict=True))
        tails = tuple(_tails(values, self.outliers) for values in both)
        return Extremes(tails, self.outliers, self.has_holes or other.has_holes)

    def range_of(self, channels: slice, *, tight: bool) -> Range:
        """Return the usual range that holds these channels, or if none suits, their own."""
        ends = [_without_outliers(one, self.outliers) for one in self.tails[channels] if len(one)]
        if not ends:
            return Range(0, 1)
        own = Range(min(one.low for one in ends), max(one.high for one in ends))
        usual = _usual_range(own, self.tails[0].dtype)
        return own if tight and 0 < own.span < _WELL_FILLED * usual.span else usual


def rule_of(given: Sequence[float] | None, otherwise: RangeRule = "usual") -> RangeRule:
    """Return the range that the user gave, if any, as a rule."""
    return Range(*map(float, given)) if given else otherwise


def describe_ranges(ranges: Iterable[str], rule: RangeRule) -> list[str]:
    """Return a note on the ranges that the rule gave to images without one, if there were any."""
    if not (uses := Counter(ranges)):
        return []
    shown = [f"{one} for {count:,}" for one, count in uses.most_common(_RANGES_SHOWN)]
    more = f", and {len(uses) - len(shown):,} others" if len(uses) > len(shown) else ""
    found = f"{', '.join(shown)}{more}" if len(uses) > 1 else next(iter(uses))
    if isinstance(rule, Range):
        return [f"the data range is {found}, from --data-range."]
    origin = "the sample type's, as in training" if rule == "type" else "found from the samples"
    return [f"the data range is {origin}: {found}. --data-range sets it."]


def _tails(values: Array, outliers: int) -> Array:
    if len(values) <= 2 * outliers + 2:
        return np.sort(values)
    # Two partitions at one place each are vectorised, and one at two places is not.
    values = np.partition(values, outliers)
    values[outliers + 1 :].partition(-outliers - 1)
    return np.sort(np.concatenate([values[: outliers + 1], values[-outliers - 1 :]]))


def _without_outliers(tails: Array, outliers: int) -> Range:
    """An outlier lies farther outside the other samples than those lie apart."""
    values = tails.astype(float)
    if len(values) > 2 * outliers + 1:
        low, high = values[outliers], values[-outliers - 1]
        if high > low:
            values = values[(values >= 2 * low - high) & (values <= 2 * high - low)]
    return Range(float(values[0]), float(values[-1]))


def _usual_range(own: Range, dtype: np.dtype[Any]) -> Range:
    is_signed = own.low < -0.1 * abs(own.high)
    is_on_pedestal = own.span < own.high / 8  # as temperatures in kelvin are
    if own.span and (is_signed or is_on_pedestal):
        return own
    if own.high <= 0:
        return Range(own.high, own.high + 1)
    white = next((one for one in _USUAL_WHITES if own.high <= _OVERSHOOT * one), np.inf)
    if dtype.kind != "f":
        white = min(white, white_of(dtype))
    return Range(0, white if own.high >= _DARKEST * white else own.high)
