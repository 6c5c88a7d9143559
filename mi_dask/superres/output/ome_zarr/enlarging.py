"""Enlarging an OME-Zarr into another, a block of chunks in each task."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from fractions import Fraction
from functools import partial
from itertools import product
from math import ceil, log2, prod
from typing import Any, NamedTuple

import numpy as np
import zarr
from upath import UPath

from mi_dask.errors import UnreadableError
from mi_dask.inputs.ome_zarr import OME_XML, Group, Image, first_image, groups_in, ome_part
from mi_dask.pixels.bands import Bands
from mi_dask.pixels.ranges import RangeRule
from mi_dask.runtime.identity import fingerprint
from mi_dask.runtime.tasks import Tasks, batches
from mi_dask.settings.upscale import LONGEST_SIDE
from mi_dask.source import code_digest
from mi_dask.store import storage
from mi_dask.store.rows import store_at
from mi_dask.superres.methods.enlarging import enlarge_region
from mi_dask.superres.methods.sizes import Stretch
from mi_dask.superres.output.destinations import Destination, content_digest
from mi_dask.superres.output.enlarging import (
    SKIPPED,
    UNCHANGED,
    WRITTEN,
    Enlarger,
    Outcome,
    Scaling,
)
from mi_dask.superres.output.ome_zarr.pyramid import (
    Box,
    Level,
    create_levels,
    datasets_of,
    halve,
    region_of,
    with_plane,
)
from mi_dask.superres.output.tiff_tags import rescaled_ome_xml

_MOST_PLANES, _MOST_SAMPLES = 1_000_000, 1 << 42  # of an output, whose tasks the client lists


class _Stack(NamedTuple):
    """A stack is the whole planes of an image that the same blocks of the output cut through."""

    image: Image
    level: Level
    boxes: list[Box]


def enlarge_store(tasks: Tasks, enlarger: Enlarger, destination: Destination) -> Outcome:
    """Enlarge every image of an OME-Zarr, and put the result in place once it is whole."""
    source, name, draft = (
        destination.source.path,
        destination.source.name,
        enlarger.scratch / "zarr",
    )
    assert source
    try:
        if enlarger.format not in (None, "zarr"):
            raise UnreadableError("an OME-Zarr is written only as OME-Zarr")
        groups = groups_in(source)
        scaling = enlarger.scaling(first_image(groups).volume.plane)
        _check_fits([group.image for group in groups if group.image], scaling.factor)
        recipe = fingerprint([code_digest(__name__), enlarger.recipe(scaling)])
        content = tasks.call(f"reading {name}", partial(content_digest, source))
        if tasks.call(f"checking {name}", partial(destination.is_current, content, recipe)):
            return Outcome(UNCHANGED, is_large_enough=not scaling.models)
        pyramids = list(_create(source, groups, draft, scaling.factor))
        ranges = _fill(tasks, name, pyramids, scaling, enlarger.data_range)
        tasks.raise_if_stopped()
        tasks.call(f"writing {name}", partial(destination.publish, draft, content, recipe))
    except UnreadableError as error:
        return Outcome(SKIPPED, str(error))
    finally:
        storage.remove(draft)
    omitted = tuple(dict.fromkeys(one for group in groups for one in group.unread))
    return Outcome(WRITTEN, "", ranges, omitted, not scaling.models)


def _check_fits(images: Sequence[Image], factor: Fraction) -> None:
    sides = [Stretch.of(image.volume.plane, factor).large for image in images]
    planes = [prod(image.volume.shape) // prod(image.volume.plane) for image in images]
    for unit, count, limit in [
        ("pixels a side", max(map(max, sides)), LONGEST_SIDE),
        ("planes", sum(planes), _MOST_PLANES),
        (
            "samples",
            sum(n * prod(own) for n, own in zip(planes, sides, strict=True)),
            _MOST_SAMPLES,
        ),
    ]:
        if count > limit:
            raise UnreadableError(f"its output would have {count:,} {unit}: the limit is {limit:,}")


def _create(
    source: UPath, groups: Sequence[Group], draft: UPath, factor: Fraction
) -> Iterator[tuple[Image, list[Level]]]:
    """Write all the metadata of the output, and yield each image with its empty pyramid."""
    for group in groups:
        attributes, folder = deepcopy(group.attributes), draft.joinpath(*group.path.split("/"))
        if image := group.image:
            stretch = Stretch.of(image.volume.plane, factor)
            count = image.levels + ceil(log2(factor)) * (image.levels > 1)
            ome = ome_part(group.zarr_format, attributes)
            # These two tell how the old pyramid was made.
            kept = {k: v for k, v in ome["multiscales"][0].items() if k not in ("type", "metadata")}
            ome["multiscales"] = [kept | {"datasets": datasets_of(image, stretch, count)}]
            options = _stored_as(image.volume.open(), [axis["name"] for axis in kept["axes"]])
            yield image, create_levels(folder, image, stretch, count, **options)
        zarr_format: Any = group.zarr_format
        zarr.create_group(
            store_at(draft), path=group.path, zarr_format=zarr_format, attributes=attributes
        )
    for name in (f"OME/{OME_XML}", OME_XML):
        if (source / name).exists():
            _copy_xml(source / name, draft / name, first_image(groups), factor)


def _stored_as(array: Any, names: list[str]) -> dict[str, Any]:
    """Return the options of arrays that are chunked and compressed as this one is."""
    options = {"chunks": array.chunks, "compressors": array.compressors or None}
    options |= {"fill_value": array.fill_value or 0, "zarr_format": array.metadata.zarr_format}
    if array.metadata.zarr_format == 2:
        return options | {"chunk_key_encoding": {"name": "v2", "separator": "/"}}
    return options | {"dimension_names": names, "is_sharded": bool(array.shards)}


def _copy_xml(original: UPath, copy: UPath, image: Image, factor: Fraction) -> None:
    try:
        text = storage.read_bytes(original).decode("latin-1")
        rescaled = rescaled_ome_xml(text, image.volume.plane, factor)
    except ValueError as error:
        raise UnreadableError(f"its OME-XML is damaged ({error})") from error
    storage.write_atomically(copy, rescaled.encode("latin-1"))


def _fill(
    tasks: Tasks,
    name: str,
    pyramids: Sequence[tuple[Image, list[Level]]],
    scaling: Scaling,
    rule: RangeRule,
) -> tuple[str, ...]:
    """Write all levels, and return the data ranges that were found."""

    def each(label: str, function: Callable[..., Any], work: Sequence[Any]) -> list[Any]:
        done = tasks.map(f"{label} {name}", partial(_apply_to_each, function), batches(work, 16))
        return [result for batch in done for result in batch]

    stacks = [stack for image, levels in pyramids for stack in _stacks(image, levels[0])]
    found = each("measuring", partial(_measure, rule), [(stack,) for stack in stacks])
    work = [
        (image, level, box, bands)
        for (image, level, boxes), bands in zip(stacks, found, strict=True)
        for box in boxes
    ]
    threads = 1 if tasks.client else max(tasks.threads // len(work), 1)
    each("enlarging", partial(_enlarge_block, scaling, threads), work)
    for number in range(1, max(len(levels) for _, levels in pyramids)):
        pairs = [levels[number - 1 : number + 1] for _, levels in pyramids if levels[number:]]
        each(
            f"level {number} of", halve, [(*pair, box) for pair in pairs for box in pair[1].boxes()]
        )
    return tuple({str(one): None for planes in found for bands in planes for one in bands.ranges})


def _apply_to_each(function: Callable[..., Any], batch: Sequence[Any]) -> list[Any]:
    return [function(*arguments) for arguments in batch]


def _stacks(image: Image, level: Level) -> Iterator[_Stack]:
    spans, axes = level.spans, level.volume.axes
    for box in product(*with_plane(spans, axes, [[None], [None]])):
        regions = product(spans[axes[0]], spans[axes[1]])
        yield _Stack(image, level, [with_plane(box, axes, region) for region in regions])


def _measure(rule: RangeRule, stack: _Stack) -> list[Bands]:
    """Return the bands of each plane of a stack, which tell its range and whether it has holes."""
    volume, bands = stack.image.volume, Bands(1, are_classes=stack.image.is_labels)
    count = prod(
        one.stop - one.start for n, one in enumerate(stack.boxes[0]) if n not in volume.axes
    )
    if bands.are_classes or volume.dtype == np.uint8:
        return [bands] * count
    totals = None
    # The boxes of the output are also a partition of the input, except that some lie outside it.
    for box in stack.boxes:
        if all(span.start < side for span, side in zip(box, volume.shape, strict=True)):
            planes = volume.read(box)
            planes = planes.reshape(count, *planes.shape[-2:], 1)
            terms = np.array([bands.extremes_of(plane, prod(volume.plane)) for plane in planes])
            totals = terms if totals is None else totals + terms
    assert totals is not None
    return [bands.measured(total, rule) for total in totals]


def _enlarge_block(
    scaling: Scaling, threads: int, image: Image, level: Level, box: Box, bands: Sequence[Bands]
) -> None:
    zoom, axes = scaling.zoom(image.volume.plane), image.volume.axes
    region = region_of(box, axes)
    held = zoom.source(region, max(own.reach for own in bands))
    planes = image.volume.read(with_plane(box, axes, held))
    large = [
        enlarge_region(zoom, planes[index][..., None], held, own, region, threads)[..., 0]
        for index, own in zip(np.ndindex(planes.shape[:-2]), bands, strict=True)
    ]
    level.write(box, np.reshape(large, (*planes.shape[:-2], *large[0].shape)))
