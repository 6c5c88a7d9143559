"""Small counterparts of sharp images: those that the user recorded, or degraded copies."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import ndimage

from mi_dask.errors import InputError
from mi_dask.numeric import Array
from mi_dask.runtime.run import Run
from mi_dask.store.rows import load
from mi_dask.superres.dataset.lumas import Plane
from mi_dask.superres.methods.alignment import Match, match
from mi_dask.superres.methods.degradation import Degradation
from mi_dask.superres.methods.resize import crop_to_multiple
from mi_dask.superres.methods.tiles import Region, Tile

_COMPARED_SIDE = 256  # small pixels
_FAULTS_SHOWN = 10
_LEAST_SHIFT = 0.1  # small pixels; a smaller one does little harm, and may be an error
_SPLINE_REACH = 16  # large pixels


def read_pair(plane: Plane, region: Region, scale: int) -> tuple[Array, Array]:
    """Read the large and the small image of a recorded pair. `region` starts on a small pixel."""
    assert plane.small
    large = crop_to_multiple(_shifted(plane, region), scale)
    gain, offset = plane.exposure
    within = tuple(slice(span.start // scale, span.stop // scale) for span in region)
    return large * np.float32(gain) + np.float32(offset), load(plane.small.path, within)


def _shifted(plane: Plane, region: Region) -> Array:
    if not any(plane.shift):
        return load(plane.path, region)
    tile = Tile.around(region, plane.shape, _SPLINE_REACH)
    moved = ndimage.shift(load(plane.path, tile.outer), plane.shift, order=5, mode="nearest")
    return np.asarray(moved[tile.inner_of_outer])


def pair_at(
    plane: Plane, region: Region, degradation: Degradation, rng: np.random.Generator
) -> tuple[Array, Array]:
    if plane.small:
        return read_pair(plane, region, degradation.scale)
    large = crop_to_multiple(load(plane.path, region), degradation.scale)
    return large, degradation.apply(large, plane.is_colour, rng)


def join_pairs(run: Run, pairs: list[tuple[Plane, Plane]], scale: int) -> list[Plane]:
    """Give each large plane its small one, and refuse pairs that do not line up."""
    _refuse([_size_fault(large, small, scale) for large, small in pairs])
    planes = [replace(large, small=small) for large, small in pairs]
    matches = run.tasks.map("comparing pairs", partial(_match, scale), planes)
    _refuse(
        [one.fault and f"{p.name}: {one.fault}" for p, one in zip(planes, matches, strict=True)]
    )
    if adjusted := sum(one.exposure != (1, 0) for one in matches):
        run.note(f"matched the brightness of {adjusted} large images to their small ones.")
    # A shift that all pairs share belongs to the instrument, and the model learns it.
    shared = np.median([one.shift for one in matches if one.shift] or [(0, 0)], axis=0)
    joined = []
    for plane, one in zip(planes, matches, strict=True):
        down, right = (scale * ((one.shift or shared) - shared)).round(2).tolist()
        shift = (down, right) if np.hypot(down, right) > scale * _LEAST_SHIFT else (0, 0)
        joined.append(replace(plane, exposure=one.exposure, shift=shift))
    if moved := sum(any(plane.shift) for plane in joined):
        run.note(f"moved {moved} large images by under a small pixel, into line with the others.")
    return joined


def _size_fault(large: Plane, small: Plane, scale: int) -> str | None:
    def fits(factor: int) -> bool:
        return tuple(side // factor for side in large.shape) == small.shape

    if fits(scale):
        return None
    sizes = " and ".join(f"{plane.shape[1]} x {plane.shape[0]}" for plane in (large, small))
    remedy = next((f". Give --scale {other}" for other in (1, 2, 3, 4) if fits(other)), "")
    return f"{large.name}: the sizes {sizes} are not in the ratio {scale}{remedy}"


def _match(scale: int, plane: Plane) -> Match:
    starts = (max(side // scale - _COMPARED_SIDE, 0) // 2 for side in plane.shape)
    rows, columns = (slice(start * scale, (start + _COMPARED_SIDE) * scale) for start in starts)
    return match(*read_pair(plane, (rows, columns), scale))


def _refuse(faults: list[str | None]) -> None:
    if found := [f"  {fault}" for fault in faults if fault]:
        heading = f"{len(found)} of {len(faults)} pairs do not line up:"
        raise InputError("\n".join([heading, *found[:_FAULTS_SHOWN]]))
