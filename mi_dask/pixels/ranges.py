"""The data range (the values of black and white) of images whose sample type does not give it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, cast

import numpy as np

from mi_dask.numeric import Array, white_level

LARGEST_SAMPLE = 1e30  # beyond it lie only the values that programs fill holes with

# Each usual white, and how much of it the brightest sample must reach.
_USUAL_WHITES = dict.fromkeys((100, 255, 1023, 2047, 4095, 10_000, 16_383), 0.7)
_USUAL_WHITES = {1: 0.2, **_USUAL_WHITES, 65_535: 0.5}
_OVERSHOOT = 1.05  # of white, which resampling or calibration may cause
_WELL_FILLED = 0.6  # of its range; a model restores less of a picture that fills less
_DARKEST = 1 / 12  # of a collection's range; a darker file has another unit, as 12 bits in 16 do
_FILL_VALUES = (-9999, -32768)  # which mark holes in many files that do not say so
_PIXELS_PER_OUTLIER, _LEAST_OUTLIERS, _MOST_OUTLIERS = 5000, 4, 1000
_RANGES_SHOWN = 4


class Range(NamedTuple):
    """A range gives the values of black and white."""

    low: float
    high: float

    @property
    def span(self) -> float:
        return self.high - self.low

    def __str__(self) -> str:
        return f"{self.low:.6g} to {self.high:.6g}"


class Shared(NamedTuple):
    """A collection shares this range, which each of its files takes unless it has another unit."""

    low: float
    high: float
    kind: Literal["shared"] = "shared"  # tells it from a Range, also in JSON

    def holds(self, own: Range) -> bool:
        """Return whether a file whose samples span `own` is in the collection's unit."""
        span = self.high - self.low
        is_inside = self.low - span / 4 <= own.low and own.high <= self.high + span / 4
        return is_inside and own.high - self.low >= _DARKEST * span


# How samples other than unsigned 8-bit ones get their range. It is given; or is shared; or is that
# of their `type`; or is the `usual` one that holds the file; or lies `tight` around each channel.
RangeRule = Range | Shared | Literal["type", "usual", "tight"]


def type_range(dtype: np.dtype[Any]) -> Range:
    """Return the range from 0 to the sample type's white."""
    return Range(0, white_level(dtype))


@dataclass(frozen=True)
class Extremes:
    """Extremes are each channel's lowest and highest samples. Those of an image's parts add up."""

    tails: tuple[Array, ...]  # sorted
    outliers: int  # how many samples at each end may be hot or dead pixels
    has_holes: bool

    @classmethod
    def of(cls, samples: Array, holes: Array | None, pixels: int) -> "Extremes":
        """Measure a part, (rows, columns, channels), of an image with so many `pixels`."""
        outliers = min(_LEAST_OUTLIERS + pixels // _PIXELS_PER_OUTLIER, _MOST_OUTLIERS)
        outliers, tails = min(outliers, pixels // 100), []
        for number, values in enumerate(np.moveaxis(samples, -1, 0)):
            values = values.ravel() if holes is None else values[~holes[..., number]]
            tails.append(_tails(values, outliers))
            if np.isin(tails[-1], _FILL_VALUES).any():
                tails[-1] = _tails(values[~np.isin(values, _FILL_VALUES)], outliers)
        return cls(tuple(tails), outliers, holes is not None)

    def __add__(self, other: "Extremes") -> "Extremes":
        both = map(np.concatenate, zip(self.tails, other.tails, strict=True))
        tails = tuple(_tails(values, self.outliers) for values in both)
        return Extremes(tails, self.outliers, self.has_holes or other.has_holes)

    def extent(self, channels: slice) -> Range:
        """Return the lowest and highest sample of these channels, apart from outliers."""
        ends = [_without_outliers(one, self.outliers) for one in self.tails[channels] if len(one)]
        return _around(ends or [Range(0, 0)])

    def range_of(self, channels: slice, rule: RangeRule) -> Range:
        """Return the black and white of these channels."""
        own, dtype = self.extent(channels), self.tails[0].dtype
        if isinstance(rule, Range) or (isinstance(rule, Shared) and rule.holds(own)):
            return Range(rule.low, rule.high)
        usual = type_range(dtype) if rule == "type" else _usual_range(own, dtype)
        return own if rule == "tight" and 0 < own.span < _WELL_FILLED * usual.span else usual


def shared_range(extents: Sequence[tuple[Range, np.dtype[Any]]]) -> Shared | None:
    """Return the range of the files of the commonest sample type, given each one's extent."""
    if not extents:
        return None
    common = Counter(dtype for _, dtype in extents).most_common(1)[0][0]
    extent = _around([one for one, dtype in extents if dtype == common])
    return Shared(*_usual_range(extent, common))


def rule_of(given: Sequence[float] | None, otherwise: RangeRule = "usual") -> RangeRule:
    """Return the range that the user gave, if any, as a rule."""
    return Range(*map(float, given)) if given else otherwise


def stored_rule(value: Any) -> RangeRule:
    """Return the rule that was written as this JSON value."""
    if value in ("type", "usual", "tight"):
        return cast(RangeRule, value)
    low, high = map(float, value[:2])
    if not -np.inf < low < high < np.inf:
        raise ValueError(f"{value} is not a range")
    return Shared(low, high) if value[2:] else Range(low, high)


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
    """Return the range of the samples, without outliers.

    An outlier lies farther outside the other samples than those lie apart.
    """
    values = tails.astype(float)
    if len(values) > 2 * outliers + 1:
        low, high = values[outliers], values[-outliers - 1]
        if high > low:
            values = values[(values >= 2 * low - high) & (values <= 2 * high - low)]
    return Range(float(values[0]), float(values[-1]))


def _around(ranges: Sequence[Range]) -> Range:
    return Range(min(one.low for one in ranges), max(one.high for one in ranges))


def _usual_range(own: Range, dtype: np.dtype[Any]) -> Range:
    is_signed = own.low < -0.1 * abs(own.high)
    is_on_pedestal = own.low > own.high / 2  # as temperatures in kelvin are
    if own.span and (is_signed or is_on_pedestal):
        return own
    if own.high <= 0:
        return Range(own.high, own.high + 1)
    for white, least in _USUAL_WHITES.items():
        if least * white <= own.high <= _OVERSHOOT * white:
            return Range(0, white if dtype.kind == "f" else min(white, white_level(dtype)))
    return Range(0, own.high)
