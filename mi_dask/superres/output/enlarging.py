"""Enlarging image files: many side by side, and a huge one in slabs of rows."""

import errno
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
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
from mi_dask.superres.methods.enlarging import Model, enlarge_picture
from mi_dask.superres.model import StoredModel
from mi_dask.superres.output.destinations import Destination, file_digest
from mi_dask.superres.output.encoding import check_fits, write_enlarged
from mi_dask.superres.output.omissions import omissions
from mi_dask.superres.output.sidecars import rescaled_sidecar, stated_no_data

WRITTEN, UNCHANGED, SKIPPED, _LARGE = "written", "unchanged", "skipped", "large"

_SLAB_BYTES = 128 << 20
# An image of more pixels is divided: among threads, or through the store among workers.
_LARGE_HERE, _LARGE_ON_A_CLUSTER = 2_000_000, 16_000_000


class Outcome(NamedTuple):
    state: str
    reason: str = ""
    ranges: tuple[str, ...] = ()  # those that the sample type did not give
    omitted: tuple[str, ...] = ()  # what the output could not hold


# The enlargement of a page, given its number and the measurer of its file, from the top down.
_Strips = Callable[[Measurer, int, Page], Iterator[Array]]


@dataclass(frozen=True)
class Enlarger:
    """An enlarger holds the model and the options with which a job enlarges its files."""

    model: StoredModel
    format: str | None
    scratch: UPath
    data_range: RangeRule

    @property
    def recipe(self) -> str:
        """Return a fingerprint of all that decides an output, apart from its input."""
        return fingerprint(
            [code_digest(__name__), self.model.identity, self.format, self.data_range]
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
    strips = partial(_strips, enlarger.model, 1)
    return [_write(enlarger, destination, strips, limit) for destination in group]


def _enlarge_on_threads(tasks: Tasks, enlarger: Enlarger, destination: Destination) -> Outcome:
    def strips(measurer: Measurer, number: int, page: Page) -> Iterator[Array]:
        label = f"enlarging {destination.source.name}" + (f", page {number + 1}" if number else "")
        tasks.progress.start(label, len(_slabs(page, enlarger.model.scale)))
        for strip in _strips(enlarger.model, tasks.threads, measurer, number, page):
            tasks.raise_if_stopped()
            yield strip
            tasks.progress.advance(1)

    return _write(enlarger, destination, strips)


def _write(
    enlarger: Enlarger, destination: Destination, strips: _Strips, limit: float = np.inf
) -> Outcome:
    scale, omitted = enlarger.model.scale, dict[str, None]()
    try:
        with _local_input(enlarger, destination) as (original, temp_dir):
            wanted = enlarger.format or destination.substitute
            name, pixels = check_fits(original, destination.name, wanted, scale)
            if pixels > limit:
                return Outcome(_LARGE)
            content = file_digest(UPath(original))
            measurer = enlarger.measurer(original, destination)

            def noted_strips(number: int, page: Page) -> Iterator[Array]:
                omitted.update(dict.fromkeys(omissions(original, page, name)))
                return strips(measurer, number, page)

            if is_new := not destination.is_current(content, enlarger.recipe):
                write_enlarged(temp_dir / "draft", name, original, scale, noted_strips)
                destination.publish(temp_dir / "draft", content, enlarger.recipe)
            for sidecar in destination.sidecars:
                _write_sidecar(sidecar, scale, temp_dir)
    except UnreadableError as error:
        return Outcome(SKIPPED, str(error))
    except OSError as error:
        if error.errno not in (errno.ENAMETOOLONG, errno.ENOTDIR, errno.EEXIST, errno.EISDIR):
            raise
        return Outcome(SKIPPED, f"its output cannot be named {destination.name}: {error.strerror}")
    return Outcome(WRITTEN if is_new else UNCHANGED, "", tuple(measurer.found), tuple(omitted))


def _write_sidecar(sidecar: Destination, scale: int, temp_dir: Path) -> None:
    def repeated(_: int, page: Page) -> Iterator[Array]:
        return (strip.repeat(scale, axis=0).repeat(scale, axis=1) for strip in page.strips())

    original, draft = sidecar.source.local_file(temp_dir), temp_dir / "draft"
    if sidecar.is_current(content := file_digest(UPath(original)), f"x{scale}"):
        return
    try:
        if sidecar.name.endswith(".msk"):
            write_enlarged(draft, "tiff", original, scale, repeated)
        else:
            draft.write_bytes(rescaled_sidecar(sidecar.name, original.read_bytes(), scale))
    except UnreadableError as error:
        raise UnreadableError(f"its {sidecar.source.name} is not used, as {error}") from error
    sidecar.publish(draft, content, f"x{scale}")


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


def _slabs(page: Page, scale: int) -> list[slice]:
    row_bytes = page.shape[1] * page.channels * page.dtype.itemsize * scale**2
    return spans_of(page.shape[0], min(max(_SLAB_BYTES // row_bytes, 1), tiles.SIDE))


def _strips(
    stored: StoredModel, threads: int, measurer: Measurer, _: int, page: Page
) -> Iterator[Array]:
    model, bands = stored.load(), measurer.bands(page, bands_to_restore(page))
    for slab in _slabs(page, model.scale):
        yield _enlarge_slab(model, page.samples, page.shape[0], bands, slab, threads)


def _enlarge_slab(
    model: Model,
    read: Callable[[slice], Array],
    height: int,
    bands: Bands,
    slab: slice,
    threads: int,
) -> Array:
    margin = model.reach + bands.reach
    top = max(slab.start - margin, 0)
    picture = read(slice(top, min(slab.stop + margin, height)))
    rows = slice(slab.start - top, slab.stop - top)
    return enlarge_picture(model, picture, bands, rows, threads)


class _StoredPage(NamedTuple):
    """The store holds this page before and after enlarging, with a chunk for each slab."""

    small: Rows
    large: Rows
    bands: Bands
    ranges: tuple[str, ...]


def _enlarge_on_workers(tasks: Tasks, enlarger: Enlarger, destination: Destination) -> Outcome:
    name, folder = destination.source.name, enlarger.scratch / "slabs"
    pages = tasks.call(f"reading {name}", partial(_store_pages, enlarger, destination, folder))
    if isinstance(pages, Outcome):
        outcome = pages
    else:
        work = [(page, slab) for page in pages for slab in page.small.blocks()]
        tasks.map(f"enlarging {name}", partial(_enlarge_stored_slab, enlarger.model), work)
        strips = partial(_stored_strips, pages)
        outcome = tasks.call(f"writing {name}", partial(_write, enlarger, destination, strips))
    storage.remove(folder)
    return outcome


def _store_pages(
    enlarger: Enlarger, destination: Destination, folder: UPath
) -> list[_StoredPage] | Outcome:
    pages, scale = [], enlarger.model.scale
    try:
        with _local_input(enlarger, destination) as (original, _):
            if destination.is_current(file_digest(UPath(original)), enlarger.recipe):
                return _write(enlarger, destination, partial(_stored_strips, []))  # any sidecars
            measurer = enlarger.measurer(original, destination)
            for number, page in enumerate(pages_of(original)):
                (height, width), slabs = page.shape, _slabs(page, scale)
                small, large = (
                    Rows.create(
                        folder / f"{number}-x{times}",
                        (height * times, width * times, page.channels),
                        page.dtype,
                        Layout(slabs[0].stop * times, slabs[0].stop * times),
                    )
                    for times in (1, scale)
                )
                for slab in slabs:
                    small.write(slab.start, page.samples(slab))
                bands = measurer.bands(page, bands_to_restore(page))
                pages.append(_StoredPage(small, large, bands, tuple(measurer.found)))
    except UnreadableError as error:
        return Outcome(SKIPPED, str(error))
    return pages


def _enlarge_stored_slab(stored: StoredModel, work: tuple[_StoredPage, slice]) -> None:
    (small, large, bands, _), slab = work
    enlarged = _enlarge_slab(stored.load(), small.__getitem__, len(small), bands, slab, 1)
    large.write(slab.start * stored.scale, enlarged)


def _stored_strips(
    pages: Sequence[_StoredPage], measurer: Measurer, number: int, _: Page
) -> Iterator[Array]:
    large = pages[number].large
    measurer.found |= dict.fromkeys(pages[number].ranges)
    return (large[slab] for slab in large.blocks())
