"""Refining a guess at how two images align, and laying one over the other."""

from typing import NamedTuple

import numpy as np

from mi_dask.numeric import Array
from mi_dask.retrieval.methods.copies.planes import (
    area_of,
    blurred,
    grid,
    is_inside,
    overlap,
    sampled,
    shrunk,
)

LEAST_OVERLAP = 0.6  # of the smaller image

_SMALLEST = 12  # pixels along a side, to compare at all
_NARROWEST = 0.28  # of a crop, as a fraction of the whole image's side
# The pixels at which each round aligns, and the correlation without which it gives up.
Rounds = tuple[tuple[float, float], ...]
QUICKLY: Rounds = ((40**2, 0.45), (80**2, 0.55))
FINELY: Rounds = ((np.inf, 0),)


class Overlay(NamedTuple):
    """An overlay shows what two images have in common, in the pixels of the coarser one."""

    first: Array
    second: Array
    inside: Array  # the pixels that both images cover
    transform: Array  # from the first image to the second
    tilt: float  # the pixels by which that strays from flips, quarter turns and stretches


def register(first: Array, second: Array, guess: Array, rounds: Rounds) -> Overlay | None:
    """Align two thumbnails from a guessed transform. Return None if they plainly differ."""
    if not _is_plausible(guess):
        return None
    if second.size * area_of(guess) >= first.size:
        return _overlay(first, second, guess, rounds)
    if not (back := _overlay(second, first, np.linalg.inv(guess), rounds)):
        return None
    return Overlay(back.second, back.first, back.inside, np.linalg.inv(back.transform), back.tilt)


def _overlay(coarser: Array, finer: Array, transform: Array, rounds: Rounds) -> Overlay | None:
    corners = np.linalg.inv(transform)[:2] @ [[0, 0, 1, 1], [0, 1, 0, 1], [1, 1, 1, 1]]
    size = np.array(coarser.shape[::-1])
    start, stop = np.rint(np.sort(corners.clip(0, 1)).T[[0, -1]] * size).astype(int)
    if min(stop - start) < _SMALLEST:
        return None
    window = np.eye(3)
    window[:2, :2], window[:2, 2] = np.diag((stop - start) / size), start / size
    coarser = coarser[start[1] : stop[1], start[0] : stop[0]].astype(np.float32)
    finer, transform = finer.astype(np.float32), transform @ window
    zoom = np.sqrt(finer.size * area_of(transform) / coarser.size)
    for pixels, least in rounds:
        step = max(np.sqrt(coarser.size / pixels), 1)
        small = shrunk(coarser, step), shrunk(finer, step * zoom)
        transform, correlation = _refined(*small, transform)
        if correlation < least:
            return None
    if not _is_plausible(whole := transform @ np.linalg.inv(window)):
        return None
    x, y = grid(coarser.shape, transform)
    smooth = blurred(finer, 0.45 * np.sqrt(zoom**2 - 1)) if zoom > 1.2 else finer
    moves = np.abs(transform[:2, :2]) * np.array(finer.shape[::-1])[:, None] / zoom
    tilt = min(moves.diagonal().max(), moves[::-1].diagonal().max())
    return Overlay(coarser, sampled(smooth, x, y), is_inside(x, y), whole, float(tilt))


def _is_plausible(transform: Array) -> bool:
    sides = np.hypot(*transform[:2, :2])
    is_sized = min(*sides, *1 / sides) >= _NARROWEST and area_of(transform) > sides.prod() / 2
    return is_sized and overlap(transform) >= LEAST_OVERLAP


def _levelled(plane: Array) -> Array:
    """Return the detail of a plane at an even contrast, so that no bold mark outweighs the rest."""
    detail = blurred(plane, 0.8) - blurred(plane, 2.5)
    return np.asarray(detail / np.sqrt(blurred(detail * detail, 3) + 4))


def _refined(first: Array, second: Array, transform: Array) -> tuple[Array, float]:
    """Improve a transform by Lucas-Kanade steps, and also return the correlation that it reaches.

    The steps are inverse compositional (Baker and Matthews 2004), and weigh outliers down.
    """
    template, second = _levelled(first), _levelled(second)
    x, y = grid(first.shape, np.eye(3))
    down, across = np.gradient(template, 1 / first.shape[0], 1 / first.shape[1])
    slopes = np.array([across * x, across * y, across, down * x, down * y, down]).reshape(6, -1)
    template = template.ravel()
    for _ in range(6):
        x, y = grid(first.shape, transform)
        warped, inside = sampled(second, x, y).ravel(), is_inside(x, y).ravel()
        error = warped - template
        weighted = slopes * (inside / (1 + 2 * error * error))
        hessian = (weighted @ slopes.T).astype(np.float64)
        hessian += np.eye(6) * (1e-4 * np.trace(hessian) + 1e-6)
        change = np.eye(3)
        change[:2] += np.linalg.solve(hessian, weighted @ error).reshape(2, 3)
        transform = transform @ np.linalg.inv(change)
        if np.abs(change - np.eye(3)).max() * max(first.shape) < 0.05:
            break
    template, warped = template * inside, warped * inside
    energy = float(template @ template) * float(warped @ warped)
    return transform, float(template @ warped) / np.sqrt(energy + 1e-9)
