"""Enlarging image files: many side by side, and a huge one in slabs of rows."""

import errno
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from math import ceil
from pathlib import Path
from typing import NamedTuple

import numpy as np
from upath import UPath

from mi_dask.errors import UnreadableError
from mi_dask.inputs.images.measuring import Measurer, bands_to_restore
from mi_dask.inputs.images.page import Page
from mi_dask.inputs.images.readers import pages_of
from mi_dask.numeric import Array, spans_of
from mi_dask.pixels.bands import Bands
from mi_dask.pixels.ranges import RangeRule
from mi_dask.runtime.identity import fingerprint
from mi_dask.runtime.tasks import Tasks, batches
from mi_dask.source import code_digest
from mi_dask.store import storage
from mi_dask.store.rows import Layout, Rows
from mi_dask.superres.methods import tiles
from mi_dask.superres.methods.enlarging import enlarge_region
from mi_dask.superres.methods.sizes import Size, Stretch
from mi_dask.superres.methods.tiles import Shape
from mi_dask.superres.methods.zoom import Zoom
from mi_dask.superres.model import StoredModel
from mi_dask.superres.output.destinations import Destination, content_digest
from mi_dask.superres.output.encoding import check_fits, write_enlarged
from mi_dask.superres.output.omissions import omissions
from mi_dask.superres.output.sidecars import rescaled_sidecar, stated_no_data
from mi_dask.superres.output.tiff import nearest_strips

WRITTEN, UNCHANGED, SKIPPED, _LARGE = "written", "unchanged", "skipped", "large"

_SLAB_BYTES = 128 << 20
# An image of more pixels is divided: among threads, or through the store among workers.
_LARGE_HERE, _LARGE_ON_A_CLUSTER = 2_000_000, 16_000_000
_USUAL_FACTOR = 4  # beyond it, the size of the output decides how work is divided


class Outcome(NamedTuple):
    state: str
    reason: str = ""
    ranges: tuple[str, ...] = ()  # those that the sample type did not give
    omitted: tuple[str, ...] = ()  # what the output could not hold
    is_large_enough: bool = False  # whether the input already had the wanted size


@dataclass(frozen=True)
class Scaling:
    """A scaling is the factor by which all pages of one image grow, and the models that do it."""

    factor: Fraction
    models: tuple[StoredModel, ...]

    def zoom(self, shape: Shape) -> Zoom:
        """Load the models, for a page of this `shape`."""
        loaded = {model: model.load() for model in dict.fromkeys(self.models)}
        return Zoom(tuple(map(loaded.__getitem__, self.models)), Stretch.of(shape, self.factor))


# The enlargement of a page, given its number and the measurer of its file, from the top down.
_Strips = Callable[[Scaling, Measurer, int, Page], Iterator[Array]]


@dataclass(frozen=True)
class Enlarger:
    """An enlarger holds the models and the options with which a job enlarges its files."""

    models: Mapping[int, StoredModel]  # by their scales
    size: Size
    format: str | None
    scratch: UPath
    data_range: RangeRule

    def scaling(self, shape: Shape) -> Scaling:
        """Return the scaling of an image whose first page has this `shape`."""
        passes = self.size.passes(shape, self.models)
        return Scaling(self.size.factor(shape), tuple(self.models[scale] for scale in passes))

    def recipe(self, scaling: Scaling) -> str:
        """Return a fingerprint of all that decides an output, apart from its input."""
        models = [model.identity for model in scaling.models]
        return fingerprint(
            [code_digest(__name__), str(scaling.factor), models, self.format, self.data_range]
        )

    def measurer(self, original: Path, destination: Destination) -> Measurer:
        no_data = stated_no_data(sidecar.source for sidecar in destination.sidecars)
        return Measurer(self.data_range, partial(pages_of, original), no_data)


def enlarge_files(
    tasks: Tasks, enlarger: Enlarger, planned: Sequence[Destination]
) -> list[Outcome]:
    """Enlarge the small files in parallel and then each large one, and return their outcomes."""
    outcomes = [Outcome(_LARGE)] * len(planned)
    if tasks.client or len(planned) >= max(tasks.threads, 2):
        limit = _LARGE_ON_A_CLUSTER if tasks.client else _LARGE_HERE
        groups = batches(planned, 16 if tasks.client else 1)
        found = tasks.map("enlarging images", partial(_enlarge_small, enlarger, limit), groups)
        outcomes = [outcome for group in found for outcome in group]
    enlarge_large = _enlarge_on_workers if tasks.client else _enlarge_on_threads
    return [
        enlarge_large(tasks, enlarger, destination) if outcome.state == _LARGE else outcome
        for destination, outcome in zip(planned, outcomes, strict=True)
    ]


def _enlarge_small(enlarger: Enlarger, limit: int, group: Sequence[Destination]) -> list[Outcome]:
    strips = partial(_strips, 1)
    return [_write(enlarger, destination, strips, limit) for destination in group]


def _enlarge_on_threads(tasks: Tasks, enlarger: Enlarger, destination: Destination) -> Outcome:
    def strips(scaling: Scaling, measurer: Measurer, number: int, page: Page) -> Iterator[Array]:
        label = f"enlarging {destination.source.name}" + (f", page {number + 1}" if number else "")
        tasks.progress.start(label, len(_slabs(page, scaling.factor)))
        for strip in _strips(tasks.threads, scaling, measurer, number, page):
            tasks.raise_if_stopped()
            yield strip
            tasks.progress.advance(1)

    return _write(enlarger, destination, strips)


def _write(
    enlarger: Enlarger, destination: Destination, strips: _Strips, limit: float = np.inf
) -> Outcome:
    omitted = dict[str, None]()
    try:
        with _local_input(enlarger, destination) as (original, temp_dir):
            first, draft = next(pages_of(original)), temp_dir / "draft"
            scaling, wanted = (
                enlarger.scaling(first.shape),
                enlarger.format or destination.substitute,
            )
            name, pixels = check_fits(original, destination.name, wanted, scaling.factor)
            if pixels > limit * min(float(scaling.factor), _USUAL_FACTOR) ** 2:
                return Outcome(_LARGE)
            content, recipe = content_digest(UPath(original)), enlarger.recipe(scaling)
            measurer = enlarger.measurer(original, destination)

            def noted_strips(number: int, page: Page) -> Iterator[Array]:
                omitted.update(dict.fromkeys(omissions(original, page, name)))
                return strips(scaling, measurer, number, page)

            if is_new := not destination.is_current(content, recipe):
                if scaling.models or name != first.format:
                    write_enlarged(draft, name, original, scaling.factor, noted_strips)
                else:
                    shutil.copyfile(original, draft)  # encoding it again could only lose
                destination.publish(UPath(draft), content, recipe)
            if name == "zarr":
                omitted.update((f"its {one.source.name}", None) for one in destination.sidecars)
            for sidecar in destination.sidecars if name != "zarr" else ():
                _write_sidecar(sidecar, first.shape, scaling.factor, temp_dir)
    except UnreadableError as error:
        return Outcome(SKIPPED, str(error))
    except OSError as error:
        if error.errno not in (errno.ENAMETOOLONG, errno.ENOTDIR, errno.EEXIST, errno.EISDIR):
            raise
        return Outcome(SKIPPED, f"its output cannot be named {destination.name}: {error.strerror}")
    state = WRITTEN if is_new else UNCHANGED
    return Outcome(state, "", tuple(measurer.found), tuple(omitted), not scaling.models)


def _write_sidecar(sidecar: Destination, shape: Shape, factor: Fraction, temp_dir: Path) -> None:
    def repeated(_: int, page: Page) -> Iterator[Array]:
        return nearest_strips(page, Stretch.of(page.shape, factor))

    original, draft = sidecar.source.local_file(temp_dir), temp_dir / "draft"
    stretch = Stretch.of(shape, factor)
    if sidecar.is_current(content := content_digest(UPath(original)), str(stretch)):
        return
    try:
        if sidecar.name.endswith(".msk"):
            write_enlarged(draft, "tiff", original, factor, repeated)
        else:
            draft.write_bytes(rescaled_sidecar(sidecar.name, original.read_bytes(), stretch))
    except UnreadableError as error:
        raise UnreadableError(f"its {sidecar.source.name} is not used, as {error}") from error
    sidecar.publish(UPath(draft), content, str(stretch))


@contextmanager
def _local_input(enlarger: Enlarger, destination: Destination) -> Iterator[tuple[Path, Path]]:
    """Yield the input as a local file, and a temporary folder for drafts.

    The folder is on the output's disk if that is local.
    """
    parent = enlarger.scratch.path if storage.is_local(enlarger.scratch) else None
    if parent:
        Path(parent).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent) as temp_dir:
        yield destination.source.local_file(Path(temp_dir)), Path(temp_dir)


def _slabs(page: Page, factor: Fraction) -> list[slice]:
    """Divide the rows of the enlarged page."""
    (height, width), step = Stretch.of(page.shape, factor).large, min(ceil(factor), _USUAL_FACTOR)
    step_bytes = step * width * page.channels * page.dtype.itemsize
    return spans_of(height, step * min(max(_SLAB_BYTES // step_bytes, 1), tiles.SIDE))


def _strips(
    threads: int, scaling: Scaling, measurer: Measurer, _: int, page: Page
) -> Iterator[Array]:
    zoom, bands = scaling.zoom(page.shape), measurer.bands(page, bands_to_restore(page))
    for slab in _slabs(page, scaling.factor):
        yield _enlarge_slab(zoom, page.samples, bands, slab, threads)


def _enlarge_slab(
    zoom: Zoom, read: Callable[[slice], Array], bands: Bands, slab: slice, threads: int
) -> Array:
    region = zoom.stretch.rows(slab)
    held = zoom.source(region, bands.reach)
    return enlarge_region(zoom, read(held[0]), held, bands, region, threads)


class _StoredPage(NamedTuple):
    """The store holds this page before and after enlarging, with a chunk for each slab."""

    small: Rows
    large: Rows
    bands: Bands
    ranges: tuple[str, ...]

    @property
    def shape(self) -> Shape:
        return self.small.shape[0], self.small.shape[1]


def _enlarge_on_workers(tasks: Tasks, enlarger: Enlarger, destination: Destination) -> Outcome:
    name, folder = destination.source.name, enlarger.scratch / "slabs"
    pages = tasks.call(f"reading {name}", partial(_store_pages, enlarger, destination, folder))
    if isinstance(pages, Outcome):
        outcome = pages
    else:
        work = [(page, slab) for page in pages for slab in page.large.blocks()]
        scaling = enlarger.scaling(pages[0].shape)
        tasks.map(f"enlarging {name}", partial(_enlarge_stored_slab, scaling), work)
        strips = partial(_stored_strips, pages)
        outcome = tasks.call(f"writing {name}", partial(_write, enlarger, destination, strips))
    storage.remove(folder)
    return outcome


def _store_pages(
    enlarger: Enlarger, destination: Destination, folder: UPath
) -> list[_StoredPage] | Outcome:
    pages = []
    try:
        with _local_input(enlarger, destination) as (original, _):
            scaling = enlarger.scaling(next(pages_of(original)).shape)
            is_current = destination.is_current(
                content_digest(UPath(original)), enlarger.recipe(scaling)
            )
            if is_current or not scaling.models:  # there is nothing to share out
                return _write(enlarger, destination, partial(_strips, 1))
            measurer = enlarger.measurer(original, destination)
            for number, page in enumerate(pages_of(original)):
                stretch, slab = (
                    Stretch.of(page.shape, scaling.factor),
                    _slabs(page, scaling.factor)[0],
                )
                small, large = (
                    Rows.create(
                        folder / f"{number}-{name}",
                        (*shape, page.channels),
                        page.dtype,
                        Layout(rows, rows),
                    )
                    for name, shape, rows in [
                        ("small", stretch.small, ceil(slab.stop / scaling.factor)),
                        ("large", stretch.large, slab.stop),
                    ]
                )
                for block in small.blocks():
                    small.write(block.start, page.samples(block))
                bands = measurer.bands(page, bands_to_restore(page))
                pages.append(_StoredPage(small, large, bands, tuple(measurer.found)))
    except UnreadableError as error:
        return Outcome(SKIPPED, str(error))
    return pages


def _enlarge_stored_slab(scaling: Scaling, work: tuple[_StoredPage, slice]) -> None:
    page, slab = work
    zoom = scaling.zoom(page.shape)
    page.large.write(slab.start, _enlarge_slab(zoom, page.small.__getitem__, page.bands, slab, 1))


def _stored_strips(
    pages: Sequence[_StoredPage], _: Scaling, measurer: Measurer, number: int, __: Page
) -> Iterator[Array]:
    large = pages[number].large
    measurer.found |= dict.fromkeys(pages[number].ranges)
    return (large[slab] for slab in large.blocks())
