"""Enlarging by layers of anchored regression, each of which improves on the one before."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mi_dask.numeric import Array
from mi_dask.superres.methods.cascade import loops
from mi_dask.superres.methods.cascade.canvas import MARGIN, TAP_REACH, Canvas
from mi_dask.superres.methods.cascade.tree import Tree
from mi_dask.superres.methods.orientations import ORIENTATIONS, orient, unorient
from mi_dask.superres.methods.patches import PATCH


@dataclass(frozen=True)
class Router:
    """Which values make up a patch, and which leaf it belongs to."""

    taps: Array  # each one's row and column from the patch's middle cell, and its channel
    tree: Tree

    def is_sound(self) -> bool:
        """Whether it keeps to its own arrays, and to a canvas's margin."""
        is_table = self.taps.dtype.kind == "i" and self.taps.shape[1:] == (3,) and self.taps.size
        if not is_table or self.taps[:, 2].min() < 0:
            return False
        is_near = -TAP_REACH <= self.taps[:, :2].min() <= self.taps[:, :2].max() <= TAP_REACH
        return bool(is_near) and self.tree.is_sound(len(self.taps))

    def sort(self, canvas: Canvas, starts: Array) -> tuple[Array, Array, Array]:
        """The starts by leaf, where each leaf's begin, and the taps as offsets in the canvas."""
        taps = canvas.offsets(*self.taps.T)
        return *self.tree.sort(canvas.cells, starts, taps), taps


@dataclass(frozen=True)
class Layer:
    router: Router
    weights: Array  # (leaves, taps, padded block) to a patch's share of the change to its cells
    step: float  # multiplies that change

    def improve(self, canvas: Canvas) -> Canvas:
        starts, bounds, taps = self.router.sort(canvas, canvas.starts(PATCH // 2))
        cells, step, lines = canvas.cells.copy(), np.float32(self.step), loops.lines_of(taps)
        block = canvas.block()
        loops.regress(canvas.cells, starts, bounds, taps, lines, self.weights, step, *block, cells)
        return replace(canvas, cells=cells).mirrored()


@dataclass(frozen=True)
class Cascade:
    """Without layers it is bicubic enlargement."""

    scale: int
    layers: Sequence[Layer] = ()
    ensemble: bool = False  # whether to average over all flips and rotations

    @property
    def reach(self) -> int:
        """Small pixels beyond which an input has no effect on an output."""
        return 2 + MARGIN * len(self.layers)

    def canvas_of(self, smalls: Sequence[Array]) -> Canvas:
        canvas = Canvas.bicubic(smalls, self.scale)
        for layer in self.layers:
            canvas = layer.improve(canvas)
        return canvas

    def enlarge(self, small: Array) -> Array:
        large = self.canvas_of([small]).large()
        if self.ensemble:
            for way in range(1, ORIENTATIONS):
                large += unorient(self.canvas_of([orient(small, way)]).large(), way)
            large /= ORIENTATIONS
        return large
