"""Enlarging to any size by passes of models and a last shrink, and what each step must see."""

from dataclasses import dataclass
from itertools import accumulate
from math import ceil
from operator import mul
from typing import Protocol

from mi_dask.numeric import Array
from mi_dask.superres.methods.resample import CUBIC, LANCZOS
from mi_dask.superres.methods.sizes import Stretch
from mi_dask.superres.methods.tiles import Region, Shape, Tile, even_tiles


class Model(Protocol):
    """Every method of super-resolution provides this interface.

    A model that restores colour also has `enlarge_rgb`, which is like `enlarge` but takes and
    returns float32 of shape (height, width, 3).
    """

    @property
    def scale(self) -> int: ...

    @property
    def reach(self) -> int:
        """Return the radius of the receptive field, in small pixels."""

    def enlarge(self, small: Array) -> Array:
        """Enlarge (height, width) luma from 0 to 1, to (height * scale, width * scale)."""


@dataclass(frozen=True)
class Zoom:
    """A zoom applies its models in turn, and shrinks the result if that is larger than wanted.

    Without models it takes the nearest pixels.
    """

    models: tuple[Model, ...]
    stretch: Stretch

    @property
    def shapes(self) -> list[Shape]:
        """Return the image's shape before each pass, and after the last."""
        height, width = self.stretch.small
        scales = accumulate((model.scale for model in self.models), mul, initial=1)
        return [(height * scale, width * scale) for scale in scales]

    @property
    def shrinks(self) -> bool:
        return self.shapes[-1] != self.stretch.large

    @property
    def is_one_pass(self) -> bool:
        """Return whether a single model gives the wanted size by itself."""
        return len(self.models) == 1 and not self.shrinks

    @property
    def reach(self) -> int:
        """Return a bound on the radius of the receptive field, in small pixels."""
        reach = (LANCZOS.radius + 1) * self.shapes[-1][0] // self.shapes[0][0] * self.shrinks
        for model in reversed(self.models):
            reach = ceil(reach / model.scale) + model.reach
        return reach if self.is_one_pass else max(reach, CUBIC.radius + 1)

    def needs(self, region: Region) -> list[Region]:
        """Return what decides a `region` of the result, in each of the `shapes`."""
        shapes = self.shapes
        needs = [LANCZOS.source(shapes[-1], self.stretch.large, region) if self.shrinks else region]
        for model, shape in zip(self.models[::-1], shapes[-2::-1], strict=True):
            rows, columns = (
                slice(span.start // model.scale, ceil(span.stop / model.scale)) for span in needs[0]
            )
            needs.insert(0, Tile.around((rows, columns), shape, model.reach).outer)
        return needs

    def source(self, region: Region, margin: int) -> Region:
        """Return the small region that decides a `region` of the result, with a further margin."""
        return Tile.around(self.needs(region)[0], self.stretch.small, margin).outer

    def tiles(self, region: Region, least: int) -> list[Region]:
        """Divide a `region` of the result into tiles of the size that suits the last model."""
        before_last = self.shapes[-2:][0]
        step = max(self.stretch.large[1] // before_last[1], 1)
        height, width = (ceil((span.stop - span.start) / step) for span in region)

        def placed(cells: slice, span: slice) -> slice:
            start, stop = (span.start + cell * step for cell in (cells.start, cells.stop))
            return slice(start, min(stop, span.stop))

        return [
            (placed(down, region[0]), placed(across, region[1]))
            for down, across in even_tiles((height, width), least)
        ]
