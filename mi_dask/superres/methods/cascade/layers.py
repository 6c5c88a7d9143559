"""Inference by layers of anchored regression, each of which improves on the one before."""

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
    """A router holds the taps that make up a patch, and the tree that assigns it to a leaf."""

    taps: Array  # each one's row and column from the patch's middle cell, and its channel
    tree: Tree

    def is_valid(self) -> bool:
        """Return whether its indices stay inside its own arrays and a canvas's margin."""
        is_table = self.taps.dtype.kind == "i" and self.taps.shape[1:] == (3,) and self.taps.size
        if not is_table or self.taps[:, 2].min() < 0:
            return False
        is_near = -TAP_REACH <= self.taps[:, :2].min() <= self.taps[:, :2].max() <= TAP_REACH
        return bool(is_near) and self.tree.is_valid(len(self.taps))

    def sort(self, canvas: Canvas, starts: Array) -> tuple[Array, Array, Array]:
        """Return `starts` (n,) sorted by leaf, the leaves' bounds in that, and the flat taps."""
        taps = canvas.offsets(*self.taps.T)
        return *self.tree.sort(canvas.cells, starts, taps), taps


@dataclass(frozen=True)
class Layer:
    """A layer has a router, and a linear regressor for each of the router's leaves."""

    router: Router
    weights: Array  # (leaves, taps, padded block) to a patch's term in the change to its cells
    step: float  # multiplies that change

    def improve(self, canvas: Canvas) -> Canvas:
        """Return a new canvas, with the layer's predicted residuals added."""
        starts, bounds, taps = self.router.sort(canvas, canvas.starts(PATCH // 2))
        cells, step, lines = canvas.cells.copy(), np.float32(self.step), loops.lines_of(taps)
        block = canvas.block()
        loops.regress(canvas.cells, starts, bounds, taps, lines, self.weights, step, *block, cells)
        return replace(canvas, cells=cells).mirrored()


@dataclass(frozen=True)
class Cascade:
    """A cascade applies its layers in turn. Without layers it is bicubic enlargement."""

    scale: int
    layers: Sequence[Layer] = ()
    ensemble: bool = False  # whether to average over all flips and rotations

    @property
    def reach(self) -> int:
        """Return the radius of the receptive field, in small pixels."""
        return 2 + MARGIN * len(self.layers)

    def canvas_of(self, smalls: Sequence[Array]) -> Canvas:
        """Return the canvas of some 2-D images after all layers."""
        canvas = Canvas.bicubic(smalls, self.scale)
        for layer in self.layers:
            canvas = layer.improve(canvas)
        return canvas

    def enlarge(self, small: Array) -> Array:
        """Enlarge (height, width) luma to (height * scale, width * scale)."""
        large = self.canvas_of([small]).large()
        if self.ensemble:
            for orientation in range(1, ORIENTATIONS):
                large += unorient(self.canvas_of([orient(small, orientation)]).large(), orientation)
            large /= ORIENTATIONS
        return large
