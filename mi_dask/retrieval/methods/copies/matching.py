"""Guessing from their keypoints how two images align, which rules out most pairs cheaply."""

import numpy as np

from mi_dask.numeric import Array, compiled
from mi_dask.retrieval.methods.copies.keypoints import POSES, Keypoints

_ALIKE = 0.8  # the least cosine between matching descriptors
_ALIKE_AS_WHOLES = 0.8
_FEWEST = 3  # matches that agree
_NEAR = 0.015  # the distance within which a match agrees with a fitted transform


def guess_alignments(first: Keypoints, second: Keypoints) -> list[tuple[Array, float]]:
    """Return up to two transforms from the first image to the second, each with its support.

    One is that on which most matching keypoints agree. The other lays frame on frame, which
    serves images that were stretched, or have too little texture for keypoints.
    """
    guesses = []
    if min(len(first.poses), len(second.poses)) >= _FEWEST:
        pairs = _mutual_matches(first.descriptors @ second.descriptors.T)
        fitted = np.eye(3)
        support = _vote(pairs, first.places, first.poses, second.places, second.poses, fitted)
        if support >= _FEWEST:
            fitted[:2] /= second.extent[:, None]
            fitted[:, :2] *= first.extent
            guesses.append((fitted, float(support)))
    cosines = first.whole @ second.whole[0]
    if cosines[pose := cosines.argmax()] >= _ALIKE_AS_WHOLES:
        framed = np.eye(3)
        framed[:2, :2], framed[:2, 2] = POSES[pose], (1 - POSES[pose].sum(axis=1)) / 2
        guesses.append((framed, float(cosines[pose])))
    return guesses


def _mutual_matches(cosines: Array) -> Array:
    """Return the (n, 2) indices of descriptors that are alike, and each other's nearest."""
    nearest = cosines.argmax(axis=1)
    best = cosines[np.arange(len(cosines)), nearest]
    rows = np.flatnonzero((best >= _ALIKE) & (best >= cosines.max(axis=0)[nearest]))
    return np.column_stack([rows, nearest[rows]])


@compiled
def _vote(
    pairs: Array, places: Array, poses: Array, others: Array, other_poses: Array, best: Array
) -> int:
    """Write the transform that most matches agree with into `best`, and return their number.

    One match gives a whole transform, from its keypoints' poses and sizes. That is rough, so the
    matches near it are fitted by least squares, and counted again with less tolerance.
    """
    count, most = len(pairs), 0
    source, target = np.empty((count, 2)), np.empty((count, 2))
    turns, zooms = np.zeros((count, 2, 2)), np.empty(count)
    for match in range(count):
        one, other = pairs[match, 0], pairs[match, 1]
        zooms[match] = others[other, 2] / places[one, 2]
        for i in range(2):
            source[match, i], target[match, i] = places[one, i], others[other, i]
            for j in range(2):
                for k in range(2):
                    turns[match, i, j] += POSES[other_poses[other], k, i] * POSES[poses[one], k, j]

    fitted, agrees = np.empty((2, 3)), np.empty(count, np.bool_)
    for seed in range(count):
        zoom = zooms[seed]
        for i in range(2):
            fitted[i, 0], fitted[i, 1] = zoom * turns[seed, i, 0], zoom * turns[seed, i, 1]
            fitted[i, 2] = target[seed, i] - fitted[i, 0] * source[seed, 0]
            fitted[i, 2] -= fitted[i, 1] * source[seed, 1]
        for slack in (0.25, 0.05, 0.0):  # for each unit of distance from the seed
            support = 0
            for match in range(count):
                x, y = source[match, 0], source[match, 1]
                error = apart = likeness = 0.0
                for i in range(2):
                    miss = fitted[i, 0] * x + fitted[i, 1] * y + fitted[i, 2] - target[match, i]
                    error += miss * miss
                    apart += (target[match, i] - target[seed, i]) ** 2
                    for j in range(2):
                        likeness += turns[match, i, j] * turns[seed, i, j]
                is_near = error < _NEAR**2 * max(zoom, 1.0) + slack**2 * apart
                agrees[match] = is_near and likeness == 2 and 0.75 < zooms[match] / zoom < 1.33
                support += agrees[match]
            if support <= max(most, _FEWEST - 1):
                break
            _fit(source, target, agrees, fitted)
        else:
            most = support
            for i in range(2):
                for j in range(3):
                    best[i, j] = fitted[i, j]
    return most


@compiled
def _fit(source: Array, target: Array, used: Array, fitted: Array) -> None:
    """Improve an affine transform by least squares. A ridge holds it where points lie on a line."""
    count = x = y = 0.0
    for point in range(len(used)):
        if used[point]:
            count, x, y = count + 1, x + source[point, 0], y + source[point, 1]
    x, y = x / count, y / count
    for i in range(2):
        xx = yy = 2e-3
        xy = along_x = along_y = total = 0.0
        for point in range(len(used)):
            if used[point]:
                dx, dy = source[point, 0] - x, source[point, 1] - y
                miss = target[point, i] - fitted[i, 0] * dx - fitted[i, 1] * dy
                xx, xy, yy = xx + dx * dx, xy + dx * dy, yy + dy * dy
                along_x, along_y, total = along_x + dx * miss, along_y + dy * miss, total + miss
        fitted[i, 0] += (yy * along_x - xy * along_y) / (xx * yy - xy * xy)
        fitted[i, 1] += (xx * along_y - xy * along_x) / (xx * yy - xy * xy)
        fitted[i, 2] = total / count - fitted[i, 0] * x - fitted[i, 1] * y
