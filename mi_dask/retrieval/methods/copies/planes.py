"""Blurring, resizing and warping small grey images, quickly enough to do it for every pair.

A transform is a 3 x 3 affine matrix between unit squares: x and y run from 0 to 1 across an image.
"""

from functools import lru_cache

import numpy as np
from PIL import Image

from mi_dask.numeric import Array, compiled, packed


def resized(plane: Array, shape: tuple[int, int]) -> Array:
    """Return a float32 plane at another size, without aliasing."""
    image = Image.fromarray(packed(plane))
    return np.array(image.resize(shape[::-1], Image.Resampling.BICUBIC))


def shrunk(plane: Array, step: float) -> Array:
    height, width = (max(round(side / step), 2) for side in plane.shape)
    return resized(plane, (height, width))


def shape_with(pixels: float, shape: tuple[int, ...]) -> tuple[int, int]:
    """Return the largest shape of these proportions that has at most so many `pixels`."""
    height = int(np.clip(np.sqrt(pixels * shape[0] / shape[1]), 1, pixels))
    return height, max(int(min(pixels / height, np.sqrt(pixels * shape[1] / shape[0]))), 1)


def blurred(plane: Array, sigma: float) -> Array:
    """Return a plane after a Gaussian blur, which repeats the pixels at its edges."""
    return _convolve(packed(plane), _gaussian(round(sigma, 2)))


def sampled(plane: Array, x: Array, y: Array) -> Array:
    """Interpolate a plane at points of the unit square. Points outside take the edge's values."""
    return _bilinear(packed(plane), packed(x).ravel(), packed(y).ravel()).reshape(x.shape)


def grid(shape: tuple[int, ...], transform: Array) -> tuple[Array, Array]:
    """Return the x and y to which a transform takes the centres of an image's pixels."""
    rows, columns = ((np.arange(side, dtype=np.float32) + 0.5) / side for side in shape)
    x, y = (a * columns + (b * rows + c)[:, None] for a, b, c in transform[:2].tolist())
    return x, y


def is_inside(x: Array, y: Array) -> Array:
    return np.asarray((x >= 0) & (x <= 1) & (y >= 0) & (y <= 1))


def area_of(transform: Array) -> float:
    """Return the area of the unit square after the transform."""
    return float(abs(transform[0, 0] * transform[1, 1] - transform[0, 1] * transform[1, 0]))


def overlap(transform: Array) -> float:
    """Return the fraction of the smaller of two aligned images that lies within the other."""
    from_smaller = transform if area_of(transform) <= 1 else np.linalg.inv(transform)
    return float(is_inside(*grid((24, 24), from_smaller)).mean())


@lru_cache(maxsize=256)
def _gaussian(sigma: float) -> Array:
    reach = int(3 * sigma + 0.5)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    return packed(taps / taps.sum())


@compiled
def _convolve(plane: Array, taps: Array) -> Array:
    height, width = plane.shape
    reach = len(taps) // 2
    output, line = np.zeros((height, width), np.float32), np.empty(width + 2 * reach, np.float32)
    middle = line[reach:]
    for row in range(height):
        for column in range(width):
            middle[column] = 0
        for tap in range(len(taps)):
            source, weight = plane[min(max(row + tap - reach, 0), height - 1)], taps[tap]
            for column in range(width):
                middle[column] += weight * source[column]
        for column in range(reach):
            line[column], middle[width + column] = middle[0], middle[width - 1]
        target = output[row]
        for tap in range(len(taps)):
            shifted, weight = line[tap:], taps[tap]
            for column in range(width):
                target[column] += weight * shifted[column]
    return output


@compiled
def _bilinear(plane: Array, xs: Array, ys: Array) -> Array:
    height, width = plane.shape
    values = np.empty(len(xs), np.float32)
    for point in range(len(xs)):
        x, y = xs[point] * width - 0.5, ys[point] * height - 0.5
        x, y = min(x, width - 1.0) if x > 0 else 0.0, min(y, height - 1.0) if y > 0 else 0.0
        left, top = int(x), int(y)
        right, bottom = min(left + 1, width - 1), min(top + 1, height - 1)
        upper = plane[top, left] + (x - left) * (plane[top, right] - plane[top, left])
        lower = plane[bottom, left] + (x - left) * (plane[bottom, right] - plane[bottom, left])
        values[point] = upper + (y - top) * (lower - upper)
    return values
