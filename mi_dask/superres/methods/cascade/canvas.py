"""Small images together with their enlargements so far, laid out for the compiled loops."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from mi_dask.numeric import Array
from mi_dask.simd import pad_columns
from mi_dask.superres.methods.cascade import loops
from mi_dask.superres.methods.patches import PATCH
from mi_dask.superres.methods.resize import cubic_weights

TAP_REACH = 3  # small pixels from a patch's middle
MARGIN = TAP_REACH + PATCH // 2


@dataclass(frozen=True)
class Canvas:
    """A canvas holds a batch of small images and current enlargements in one space-to-depth array.

    A cell holds a small pixel's scale x scale large pixels, and then the small pixel itself. Images
    lie one below the other, each inside a margin of its own reflection.
    """

    cells: Array  # (rows, columns, scale² + 1)
    boxes: Array  # each image's top row, height and width
    scale: int

    @classmethod
    def bicubic(cls, smalls: Sequence[Array], scale: int) -> Self:
        """Return the canvas of some 2-D images and their bicubic enlargements."""
        heights, widths = np.array([small.shape for small in smalls]).T
        ends = np.cumsum(heights + 2 * MARGIN)
        # The spare row takes the excess of whole vectors.
        cells = np.zeros((ends[-1] + 1, widths.max() + 2 * MARGIN, scale**2 + 1), np.float32)
        canvas = cls(cells, np.column_stack([ends - MARGIN - heights, heights, widths]), scale)
        for small, top in zip(smalls, canvas.boxes[:, 0], strict=True):
            padded, taps, weights = cubic_filter(small, scale)
            loops.interpolate(padded, taps, weights, cells, int(canvas.offsets(top, MARGIN, 0)))
        return canvas.mirrored()

    def with_enlargements(self, larges: Sequence[Array]) -> Self:
        """Return a canvas of the same small images, with these 2-D enlargements."""
        cells, scale = self.cells.copy(), self.scale
        for large, (top, height, width) in zip(larges, self.boxes, strict=True):
            folded = large.reshape(height, scale, width, scale).swapaxes(1, 2)
            own = cells[top : top + height, MARGIN : MARGIN + width, :-1]
            own.reshape(folded.shape)[:] = folded
        return replace(self, cells=cells).mirrored()

    def large(self) -> Array:
        """Return the first image's enlargement, as (height * scale, width * scale)."""
        top, height, width = self.boxes[0]
        image = np.empty((height * self.scale, width * self.scale), np.float32)
        loops.unfold(self.cells, top, MARGIN, image, self.scale)
        return image

    def mirrored(self) -> Self:
        """Fill the margins in place with the images' reflections, and return the canvas."""
        within = np.arange(self.scale**2).reshape(self.scale, self.scale)
        orders = (np.append(np.flip(within, axis), self.scale**2) for axis in (0, 1))
        loops.mirror(self.cells, self.boxes, MARGIN, *orders)
        return self

    def offsets(self, rows: Array | int, columns: Array | int, channels: Array | int) -> Array:
        """Return the flat indices of these positions in `cells`."""
        _, width, depth = self.cells.shape
        return np.asarray((rows * width + columns) * depth + channels, np.int64)

    def starts(self, beyond: int = 0) -> Array:
        """Return the flat index of the patch on each pixel, and so many `beyond` the borders."""
        return np.concatenate(
            [
                self.offsets(
                    np.arange(top - beyond, top + height + beyond)[:, None],
                    np.arange(MARGIN - beyond, MARGIN + width + beyond),
                    0,
                ).ravel()
                for top, height, width in self.boxes
            ]
        )

    def block(self) -> tuple[Array, int]:
        """Return the offset of each row of a patch's cells, and the number of values in a row."""
        rows = np.arange(PATCH) - PATCH // 2
        return self.offsets(rows, rows[0], 0), PATCH * self.cells.shape[2]


def block_size(scale: int) -> int:
    """Return the number of values in a patch's cells."""
    return PATCH**2 * (scale**2 + 1)


def cubic_filter(image: Array, scale: int) -> tuple[Array, Array, Array]:
    """Return what the compiled loops need to enlarge `image` (height, width[, channels]).

    Returns
    -------
    padded : ndarray of shape (height + 4, width + 4[, channels])
    taps : ndarray of shape (25,)
        The flat offsets of a 5 x 5 window in `padded`.
    weights : ndarray of shape (25, padded cell size)
        The map from that window to the cell of its middle pixel.
    """
    margins = [(2, 2), (2, 2), (0, 0)][: image.ndim]
    padded = np.ascontiguousarray(np.pad(image, margins, mode="symmetric"), np.float32)
    down, right = (np.arange(5) * (step // padded.itemsize) for step in padded.strides[:2])
    return padded, np.add.outer(down, right).ravel(), _cell_weights(scale)


@cache
def _cell_weights(scale: int) -> Array:
    along = cubic_weights(scale)
    return pad_columns(np.column_stack([np.kron(along, along), np.arange(25) == 12]))
