"""Keypoints of a grey image, described so that mirroring and quarter turns change nothing.

They are the extrema of differences of Gaussians (Lowe 2004). A descriptor holds the low frequencies
of the patch around one, after the patch has been flipped and transposed into a standard pose.
"""

from typing import NamedTuple, Self

import numpy as np

from mi_dask.numeric import Array, compiled, unit_rows
from mi_dask.retrieval.methods.copies.planes import blurred, resized, sampled, shape_with

_MOST = 192
_FREQUENCIES = np.array([(v, u) for v in range(6) for u in range(6) if 0 < u + v < 9])
DESCRIPTOR_WIDTH = len(_FREQUENCIES)
# A row for the count and the image's shape, one for the whole image, and one for each keypoint.
PACKED_SHAPE = (_MOST + 2, 4 + DESCRIPTOR_WIDTH)

_PIXELS = 160**2  # at which they are detected
_SIGMA, _LEVELS = 1.3, 3  # of an octave
_FAINTEST = 0.4  # grey levels
_PATCH, _REACH = 12, 5.0  # samples along a side, and sigmas from the centre to the edge
_STEPS = 24  # of a stored size, to an octave

_OFFSETS = (np.arange(_PATCH) + 0.5) / _PATCH * 2 - 1
_COSINES = np.cos(np.pi * np.arange(6)[:, None] * (_OFFSETS + 1) / 2)
# The spectrum of a photograph falls with frequency, and this levels it.
_BASIS = np.array(
    [np.outer(_COSINES[v], _COSINES[u]).ravel() * np.hypot(u, v) for v, u in _FREQUENCIES],
    np.float32,
)
_TRANSPOSED = np.array([_FREQUENCIES.tolist().index([u, v]) for v, u in _FREQUENCIES.tolist()])
_ACROSS, _DOWN = 0, _TRANSPOSED[0]  # the lowest frequency of each axis

# The matrix that takes an offset (x, y) into each pose: 1 flips x, 2 flips y, and 4 then swaps.
POSES = np.array(
    [np.diag([(-1.0) ** pose, (-1.0) ** (pose // 2)])[:: (-1) ** (pose // 4)] for pose in range(8)]
)


class Keypoints(NamedTuple):
    """Positions and sizes are in units that give the image an area of 1."""

    extent: Array  # the image's width and height
    whole: Array  # (8, width) the descriptor of the whole image in each pose
    places: Array  # (n, 3) x, y and size
    poses: Array  # (n,) indices of POSES
    descriptors: Array  # (n, width) of length 1

    @classmethod
    def unpack(cls, packed: Array) -> Self:
        """Read the bytes that `find_keypoints` returned."""
        count, *shape = packed[0, :12].view("<i4")
        extent = np.array(shape[::-1]) / np.sqrt(np.prod(shape))
        descriptors = unit_rows(packed[1 : count + 2, 4:].view(np.int8).astype(np.float32))
        own = packed[2 : count + 2]
        places = np.empty((count, 3))
        places[:, :2], places[:, 2] = own[:, :2] * (extent / 255), 2 ** (own[:, 2] / -_STEPS)
        whole = _posed(descriptors[[0] * 8], np.arange(8))
        return cls(extent, whole, places, own[:, 3].astype(np.int64), descriptors[1:])


def find_keypoints(grey: Array) -> Array:
    """Return the strongest keypoints of an image with values up to 255, as PACKED_SHAPE bytes."""
    x, y, size, strength, patches = _detect(resized(grey, shape_with(_PIXELS, grey.shape)))
    best = np.argsort(-strength * size, kind="stable")[:_MOST]
    spectra = patches[best] @ _BASIS.T
    across, down = spectra[:, _ACROSS], spectra[:, _DOWN]
    poses = (across < 0) + 2 * (down < 0) + 4 * (np.abs(down) > np.abs(across))
    whole = resized(grey, (_PATCH, _PATCH)).reshape(1, -1)
    spectra = np.vstack([(whole - whole.mean()) @ _BASIS.T, _posed(spectra, poses)])

    packed = np.zeros(PACKED_SHAPE, np.uint8)
    packed[0, :12].view("<i4")[:] = len(best), *grey.shape
    packed[1 : len(best) + 2, 4:].view(np.int8)[:] = np.rint(127 * unit_rows(spectra))
    places = [255 * x[best], 255 * y[best], -_STEPS * np.log2(size[best]), poses]
    packed[2 : len(best) + 2, :4] = np.rint(np.column_stack(places)).clip(0, 255)
    return packed


def _posed(spectra: Array, poses: Array) -> Array:
    """Return the spectra that patches have after each is put into its pose."""
    flips = poses[:, None] % 2 * _FREQUENCIES[:, 1] + poses[:, None] // 2 * _FREQUENCIES[:, 0]
    flipped = np.where(flips % 2, -spectra, spectra)
    return np.where(poses[:, None] >= 4, flipped[:, _TRANSPOSED], flipped)


def _detect(plane: Array) -> list[Array]:
    """Return each extremum's x and y in the unit square, its size, its strength and its patch."""
    found = [[np.empty(0)] * 4 + [np.empty((0, _PATCH**2), np.float32)]]
    sigmas = _SIGMA * 2 ** (np.arange(_LEVELS + 3) / _LEVELS)
    plane = blurred(plane, 1.2)
    while min(plane.shape) >= 12:
        levels = [plane]
        for step in np.sqrt(np.diff(sigmas**2)).tolist():
            levels.append(blurred(levels[-1], step))
        height, width = plane.shape
        x, y, level, strength = _extrema(np.diff(levels, axis=0)).T
        x, y, sigma = (x + 0.5) / width, (y + 0.5) / height, _SIGMA * 2 ** (level / _LEVELS)
        offsets = _REACH * sigma[:, None] * _OFFSETS
        xs = np.tile(x[:, None] + offsets / width, _PATCH)
        ys = np.repeat(y[:, None] + offsets / height, _PATCH, axis=1)
        found.append([x, y, sigma / np.sqrt(plane.size), strength, sampled(plane, xs, ys)])
        plane = resized(levels[_LEVELS], (height // 2, width // 2))
    return [np.concatenate(column) for column in zip(*found, strict=True)]


@compiled
def _extrema(stack: Array) -> Array:
    """Return the column, row, level and magnitude of each extremum, located between samples."""
    levels, height, width = stack.shape
    found, count = np.empty((height * width, 4)), 0
    for level in range(1, levels - 1):
        plane = stack[level]
        for row in range(2, height - 2):
            for column in range(2, width - 2):
                value = plane[row, column]
                left, right = plane[row, column - 1], plane[row, column + 1]
                up, down = plane[row - 1, column], plane[row + 1, column]
                is_peak = value > max(max(max(left, right), max(up, down)), _FAINTEST)
                if not (is_peak | (value < min(min(min(left, right), min(up, down)), -_FAINTEST))):
                    continue
                beaten = 0
                for z in range(level - 1, level + 2):
                    for y in range(row - 1, row + 2):
                        for x in range(column - 1, column + 2):
                            beaten += (stack[z, y, x] - value) * value > 0
                xx, yy = left + right - 2 * value, up + down - 2 * value
                xy = plane[row + 1, column + 1] + plane[row - 1, column - 1]
                xy = (xy - plane[row + 1, column - 1] - plane[row - 1, column + 1]) / 4
                # A point on an edge slides along it.
                if beaten or 16 * (xx * yy - xy * xy) <= (xx + yy) ** 2 or count == len(found):
                    continue
                finer, coarser = stack[level - 1, row, column], stack[level + 1, row, column]
                bend = finer + coarser - 2 * value
                found[count, 0] = column + (left - right) / (2 * xx)
                found[count, 1] = row + (up - down) / (2 * yy)
                found[count, 2] = level + ((finer - coarser) / (2 * bend) if bend else 0)
                found[count, 3] = abs(value)
                count += 1
    return found[:count]
