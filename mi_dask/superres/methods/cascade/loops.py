"""The compiled loops of anchored regression.

A patch is a `start` in a flat array, and its values lie at `taps` from there, so nothing is copied
out of the image. Each patch is computed alone and in a fixed order of additions: a result does not
depend on how the image was tiled.
"""

import numpy as np

from mi_dask import simd
from mi_dask.numeric import Array, compiled, inlined
from mi_dask.simd import LANES, PADDING, element, load, multiply_add, splat, store

_ROWS = 6  # of a product's tile of registers
_BATCH = 8 * _ROWS
_LINE = 16  # floats in a cache line
_LINES_AHEAD = 32  # of the next regressor, fetched with each tile of registers
_ROUTED = 32 * _BATCH  # patches whose features stay in the second-level cache


@inlined
def _multiply(values: Array, starts: Array, taps: Array, weights: Array, out: Array) -> None:
    """Write ``values[starts + taps] @ weights`` to `out`, which has room for whole tiles."""
    last, width = len(starts) - 1, weights.shape[1]
    for row in range(0, len(starts), _ROWS):
        s0, s1, s2 = starts[row], starts[min(row + 1, last)], starts[min(row + 2, last)]
        s3, s4 = starts[min(row + 3, last)], starts[min(row + 4, last)]
        s5 = starts[min(row + 5, last)]
        for column in range(0, width, LANES):
            a0 = a1 = a2 = a3 = a4 = a5 = splat(0)
            for j in range(len(taps)):
                tap, weight = taps[j], load(weights, j * width + column)
                a0 = multiply_add(splat(element(values, s0 + tap)), weight, a0)
                a1 = multiply_add(splat(element(values, s1 + tap)), weight, a1)
                a2 = multiply_add(splat(element(values, s2 + tap)), weight, a2)
                a3 = multiply_add(splat(element(values, s3 + tap)), weight, a3)
                a4 = multiply_add(splat(element(values, s4 + tap)), weight, a4)
                a5 = multiply_add(splat(element(values, s5 + tap)), weight, a5)
            at = row * width + column
            store(out, at, a0)
            store(out, at + width, a1)
            store(out, at + 2 * width, a2)
            store(out, at + 3 * width, a3)
            store(out, at + 4 * width, a4)
            store(out, at + 5 * width, a5)


@compiled
def interpolate(padded: Array, taps: Array, weights: Array, cells: Array, corner: int) -> None:
    """Fill rows of `cells`, from the flat index `corner` on, with a filter of an image."""
    height, width = padded.shape[0] - 4, padded.shape[1] - 4
    depth = cells.shape[2]
    starts = np.empty(_BATCH, np.int64)
    found = np.empty((_BATCH, weights.shape[1]), np.float32)
    for y in range(height):
        for left in range(0, width, _BATCH):
            count = min(_BATCH, width - left)
            for i in range(count):
                starts[i] = y * padded.shape[1] + left + i
            _multiply(padded, starts[:count], taps, weights, found)
            at = corner + (y * cells.shape[1] + left) * depth
            for i in range(count):
                for lane in range(0, depth, LANES):  # the excess lands on cells yet to be filled
                    store(cells, at + i * depth + lane, load(found, i * found.shape[1] + lane))


@compiled
def mirror(cells: Array, boxes: Array, margin: int, upended: Array, reversed_: Array) -> None:
    """Fill the margin around each box (top, height, width) with the box's reflections."""
    for top, height, width in boxes:
        for step in range(margin):
            left, right = margin - 1 - step, margin + width + step
            for y in range(top, top + height):
                for channel, other in enumerate(reversed_):
                    cells[y, left, channel] = cells[y, margin + step, other]
                    cells[y, right, channel] = cells[y, margin + width - 1 - step, other]
        for step in range(margin):
            above, below = top - 1 - step, top + height + step
            for x in range(width + 2 * margin):
                for channel, other in enumerate(upended):
                    cells[above, x, channel] = cells[top + step, x, other]
                    cells[below, x, channel] = cells[top + height - 1 - step, x, other]


@compiled
def describe(features: Array, contrast: np.float32, weight: np.float32) -> None:
    """L2-normalise the rows of `features` (n, 32) in place.

    The last two columns get the former norm, saturating at `weight`, and the constant 1.
    """
    width = features.shape[1]
    for i in range(len(features)):
        energy = splat(0)
        for lane in range(i * width, (i + 1) * width, LANES):
            energy = multiply_add(load(features, lane), load(features, lane), energy)
        length = np.sqrt(simd.total(energy)) + np.float32(1e-18)
        for lane in range(i * width, (i + 1) * width, LANES):
            store(features, lane, load(features, lane) * splat(np.float32(1) / length))
        features[i, width - 2] = weight * length / (length + contrast)
        features[i, width - 1] = 1


@inlined
def _argmax(scores: Array, start: int, count: int, sign_invariant: bool) -> int:
    highest, place = np.float32(-np.inf), 0
    for lane in range(0, count, LANES):
        some = load(scores, start + lane)
        some = simd.magnitude(some) if sign_invariant else some
        own = simd.largest(some)
        own_place = lane + simd.lowest_bit(simd.at_least(some, splat(own)))
        place = own_place if own > highest else place
        highest = max(highest, own)
    return min(place, count - 1)  # even NaN must not lead outside an array


@compiled
def route(
    values: Array,
    starts: Array,
    taps: Array,
    projection: Array,
    contrast: np.float32,
    contrast_weight: np.float32,
    trunk: Array,
    branches: Array,
    leaves_each: int,
    used: int,
) -> Array:
    """Return each patch's leaf: the nearest on the branch with the largest absolute product.

    `starts` and the result are (patches,), and `taps` is (taps,). The other arrays are those of a
    `Tree`. Only the first `used` features, and the last two, are other than zero.
    """
    count, width, room = len(branches), PADDING, branches.shape[2]
    leaves = np.empty(len(starts), np.int32)
    features = simd.scratch(_ROUTED, width)
    products, scores = simd.scratch(_BATCH, trunk.shape[1]), simd.scratch(_BATCH, room)
    rows, columns, every = np.arange(_ROUTED) * width, np.arange(used), np.arange(width)
    for first in range(0, len(starts), _ROUTED):
        own, assignments = starts[first : first + _ROUTED], leaves[first : first + _ROUTED]
        for at in range(0, len(own), _BATCH):
            size = min(_BATCH, len(own) - at)
            batch = features[at : at + size]
            _multiply(values, own[at : at + size], taps, projection, features[at:])
            describe(batch, contrast, contrast_weight)
            _multiply(batch, rows[:size], columns, trunk, products)
            for i in range(size):
                assignments[at + i] = _argmax(products, i * trunk.shape[1], count, True)
            for i in range(size):
                sign = splat(-1 if products[i, assignments[at + i]] < 0 else 1)
                last = batch[i, width - 2]
                for lane in range(i * width, (i + 1) * width, LANES):
                    store(batch, lane, load(batch, lane) * sign)
                batch[i, width - 2], batch[i, width - 1] = last, 1
        # Branch by branch, the centres are fetched once for many patches.
        ordered, bounds = by_leaf(rows[: len(own)], assignments, count)
        for branch in range(count):
            for at in range(bounds[branch], bounds[branch + 1], _BATCH):
                some = ordered[at : min(at + _BATCH, bounds[branch + 1])]
                _multiply(features, some, every, branches[branch], scores)
                for i, row in enumerate(some):
                    leaf = _argmax(scores, i * room, leaves_each, False)
                    assignments[row // width] = branch * leaves_each + leaf
    return leaves


@compiled
def by_leaf(starts: Array, leaves: Array, count: int) -> tuple[Array, Array]:
    """Counting-sort `starts` (n,) by `leaves` (n,), and also return the (count + 1,) bounds."""
    bounds = np.zeros(count + 1, np.int64)
    for leaf in leaves:
        bounds[leaf + 1] += 1
    for leaf in range(count):
        bounds[leaf + 1] += bounds[leaf]
    free, ordered = bounds.copy(), np.empty_like(starts)
    for i, leaf in enumerate(leaves):
        ordered[free[leaf]] = starts[i]
        free[leaf] += 1
    return ordered, bounds


def lines_of(taps: Array) -> Array:
    """Return offsets that touch nearly every cache line that the taps do."""
    return np.unique(taps // _LINE * _LINE + _LINE // 2)


@compiled
def regress(
    values: Array,
    starts: Array,
    bounds: Array,
    taps: Array,
    lines: Array,
    weights: Array,
    step: np.float32,
    runs: Array,
    run: int,
    out: Array,
) -> None:
    """Add each patch's prediction, times `step`, to its block of `out`.

    Taking the patches leaf by leaf fetches each regressor from memory once. It also scatters the
    patches, so their cells are fetched ahead: `lines` comes from `lines_of`.

    Parameters
    ----------
    values, out : ndarray of shape (rows, columns, scale² + 1)
        The cells of a canvas, before and after.
    starts : ndarray of shape (patches,)
        Sorted by leaf.
    bounds : ndarray of shape (leaves + 1,)
    taps : ndarray of shape (taps,)
    weights : ndarray of shape (leaves, taps, padded block)
    runs : ndarray of shape (3,)
        A block has `run` values at each of these offsets.
    """
    width = weights.shape[2]
    blocks = simd.scratch(_ROWS + 1, width)
    for leaf in range(len(weights)):
        coming, end = (leaf + 1) * weights[0].size, (leaf + 2) * weights[0].size
        for first in range(bounds[leaf], bounds[leaf + 1], _ROWS):
            for _ in range(min(_LINES_AHEAD, (end - coming) // _LINE)):
                simd.prefetch(weights, coming)
                coming += _LINE
            stop = min(first + _ROWS, bounds[leaf + 1])
            batch = starts[first:stop]
            for ahead in starts[first + _ROWS : stop + _ROWS]:
                for offset in lines:
                    simd.prefetch(values, ahead + offset)
            for start in batch:
                for offset in runs:
                    for lane in range(0, run + _LINE, _LINE):
                        simd.prefetch(out, start + offset + lane)
            _multiply(values, batch, taps, weights[leaf], blocks)
            for i, start in enumerate(batch):
                for row, offset in enumerate(runs):
                    for lane in range(0, run, LANES):
                        change = simd.first(load(blocks, i * width + row * run + lane), run - lane)
                        at = start + offset + lane
                        store(out, at, multiply_add(change, splat(step), load(out, at)))


@compiled
def add_normal_equations(
    values: Array,
    residuals: Array,
    starts: Array,
    bounds: Array,
    taps: Array,
    runs: Array,
    run: int,
    sums: Array,
) -> None:
    """Add XᵀX beside XᵀY to each leaf's `sums` (leaves, taps - 1, padded width).

    X is a patch's taps less the first of them, and Y is its block of `residuals`, which has the
    shape of `values`. The other arguments are those of `regress`.
    """
    _, count, width = sums.shape
    both = np.zeros((2 * _BATCH + 1, width), np.float32)
    partial_sum = np.empty((count + _ROWS, width), np.float32)
    rows, columns = np.arange(2 * _BATCH) * width, np.arange(count)
    for leaf in range(len(sums)):
        for first in range(bounds[leaf], bounds[leaf + 1], 2 * _BATCH):
            batch = starts[first : min(first + 2 * _BATCH, bounds[leaf + 1])]
            for i, start in enumerate(batch):
                middle = element(values, start + taps[0])
                for j in range(count):
                    both[i, j] = element(values, start + taps[j + 1]) - middle
                for row, offset in enumerate(runs):
                    for lane in range(0, run, LANES):
                        residual = simd.first(load(residuals, start + offset + lane), run - lane)
                        store(both, i * width + count + row * run + lane, residual)
            _multiply(both, columns, rows[: len(batch)], both, partial_sum)
            for lane in range(0, count * width, LANES):
                at = leaf * count * width + lane
                store(sums, at, load(sums, at) + load(partial_sum, lane))


@compiled
def paint(
    padded: Array,
    taps: Array,
    weights: Array,
    detail: Array,
    limits: tuple[float, float, float],
    out: Array,
) -> None:
    """Interpolate each channel of `padded`, add `detail` to it, and round into `out`.

    The first three arguments come from `cubic_filter`. `out` is (rows, columns, channels), and
    `detail` (rows, columns). `limits` are the lowest and the highest value, and what to add before
    dropping the fraction.
    """
    height, width, channels = padded.shape[0] - 4, padded.shape[1] - 4, padded.shape[2]
    scale, room = out.shape[0] // height, weights.shape[1]
    low, high, half = np.float32(limits[0]), np.float32(limits[1]), np.float32(limits[2])
    starts = np.empty(width * channels, np.int64)
    found = np.empty((width * channels + _ROWS, room), np.float32)
    # Where each value of an enlarged row lies in `found`, and in a row of the detail.
    sources = np.empty(width * scale * channels, np.uint32)
    owners = np.empty_like(sources)
    for place in range(len(sources)):
        owners[place], channel = divmod(place, channels)
        x, across = divmod(owners[place], scale)
        sources[place] = (x * channels + channel) * room + across
    line = np.empty(len(sources), np.float32)
    for y in range(height):
        for i in range(len(starts)):
            starts[i] = y * padded.shape[1] * channels + i
        _multiply(padded, starts, taps, weights, found)
        for down in range(scale):
            added, target = detail[y * scale + down], out[y * scale + down].reshape(-1)
            for place in range(len(line)):
                line[place] = element(found, sources[place] + down * scale) + added[owners[place]]
            for place in range(len(line)):
                value = min(max(line[place], low), high)
                target[place] = np.floor(value + half) if half else value


@compiled
def unfold(cells: Array, top: int, left: int, out: Array, scale: int) -> None:
    """Write the large image that the cells hold from (top, left) on to `out` (depth to space)."""
    for y in range(out.shape[0]):
        row, down = divmod(y, scale)
        at = ((top + row) * cells.shape[1] + left) * cells.shape[2] + down * scale
        for x in range(out.shape[1] // scale):
            for across in range(scale):
                out[y, np.uint64(x * scale + across)] = element(cells, at + across)
            at += cells.shape[2]
