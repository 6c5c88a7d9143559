"""Enlarging image files: many side by side, and a huge one in bands."""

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
from mi_dask.io import storage
from mi_dask.io.destinations import Destination, file_digest
from mi_dask.io.encoding import Strips, check_fits, write_enlarged
from mi_dask.io.images import Page, pages_of
from mi_dask.io.rows import Layout, Rows, spans_of
from mi_dask.io.sr_models import StoredModel
from mi_dask.numeric import Array
from mi_dask.runtime.identity import fingerprint
from mi_dask.runtime.progress import Progress
from mi_dask.runtime.tasks import Tasks, batches
from mi_dask.superres import tiles
from mi_dask.superres.colour import BLEED, Model, enlarge_picture

WRITTEN, UNCHANGED, SKIPPED, _LARGE = "written", "unchanged", "skipped", "large"

_VERSION = 1
_BAND_BYTES = 128 << 20
# An image of more pixels is shared out: among threads, or through the store among workers.
_LARGE_HERE, _LARGE_ON_A_CLUSTER = 2_000_000, 16_000_000


class Outcome(NamedTuple):
    state: str
    reason: str = ""


@dataclass(frozen=True)
class Enlarger:
    model: StoredModel
    format: str | None
    scratch: UPath

    @property
    def recipe(self) -> str:
        return fingerprint([_VERSION, self.model.identity, self.format])


def enlarge_files(
    tasks: Tasks, enlarger: Enlarger, planned: Sequence[Destination]
) -> list[Outcome]:
    outcomes = [Outcome(_LARGE)] * len(planned)
    if tasks.client or len(planned) >= max(tasks.threads, 2):
        limit = _LARGE_ON_A_CLUSTER if tasks.client else _LARGE_HERE
        groups = batches(planned, 16 if tasks.client else 1)
        found = tasks.map("enlarging images", partial(_enlarge_small, enlarger, limit), groups)
        outcomes = [outcome for group in found for outcome in group]
    share_out = _enlarge_on_workers if tasks.client else _enlarge_on_threads
    return [
        share_out(tasks, enlarger, destination) if outcome.state == _LARGE else outcome
        for destination, outcome in zip(planned, outcomes, strict=True)
    ]


def _enlarge_small(enlarger: Enlarger, limit: int, group: Sequence[Destination]) -> list[Outcome]:
    strips = partial(_strips, enlarger.model, 1, None)
    return [_write(enlarger, destination, strips, limit) for destination in group]


def _enlarge_on_threads(tasks: Tasks, enlarger: Enlarger, destination: Destination) -> Outcome:
    def strips(number: int, page: Page) -> Iterator[Array]:
        label = f"enlarging {destination.source.name}" + (f", page {number + 1}" if number else "")
        tasks.progress.start(label, len(_bands(page, enlarger.model.scale)))
        for strip in _strips(enlarger.model, tasks.threads, tasks.progress, number, page):
            tasks.raise_if_stopped()
            yield strip

    return _write(enlarger, destination, strips)


def _write(
    enlarger: Enlarger, destination: Destination, strips: Strips, limit: float = np.inf
) -> Outcome:
    scale = enlarger.model.scale
    try:
        with _workbench(enlarger, destination) as (original, bench):
            name, pixels = check_fits(original, enlarger.format, scale)
            if pixels > limit:
                return Outcome(_LARGE)
            content = file_digest(UPath(original))
            if destination.is_current(content, enlarger.recipe):
                return Outcome(UNCHANGED)
            write_enlarged(bench / "draft", name, original, scale, strips)
            destination.publish(bench / "draft", content, enlarger.recipe)
    except UnreadableError as error:
        return Outcome(SKIPPED, str(error))
    return Outcome(WRITTEN)


@contextmanager
def _workbench(enlarger: Enlarger, destination: Destination) -> Iterator[tuple[Path, Path]]:
    """The input as a local file, and a folder for drafts, on the output's disk if that is local."""
    home = enlarger.scratch.path if storage.is_local(enlarger.scratch) else None
    if home:
        Path(home).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home) as bench:
        yield destination.source.local_file(Path(bench)), Path(bench)


def _bands(page: Page, scale: int) -> list[slice]:
    row_bytes = page.shape[1] * page.channels * page.dtype.itemsize * scale**2
    return spans_of(page.shape[0], min(max(_BAND_BYTES // row_bytes, 1), tiles.SIDE))


def _strips(
    stored: StoredModel, threads: int, progress: Progress | None, _: int, page: Page
) -> Iterator[Array]:
    model = stored.load()
    for band in _bands(page, model.scale):
        yield _enlarge_band(model, page.samples, page.shape[0], page.has_alpha, band, threads)
        if progress:
            progress.advance(1)


def _enlarge_band(
    model: Model,
    read: Callable[[slice], Array],
    height: int,
    has_alpha: bool,
    band: slice,
    threads: int,
) -> Array:
    margin = model.reach + (BLEED if has_alpha else 0)
    top = max(band.start - margin, 0)
    picture = read(slice(top, min(band.stop + margin, height)))
    rows = slice(band.start - top, band.stop - top)
    return enlarge_picture(model, picture, has_alpha, rows, threads)


class _Spread(NamedTuple):
    """A page in the store, before and after, with a chunk for each band."""

    small: Rows
    large: Rows
    has_alpha: bool


def _enlarge_on_workers(tasks: Tasks, enlarger: Enlarger, destination: Destination) -> Outcome:
    name, folder = destination.source.name, enlarger.scratch / "bands"
    pages = tasks.call(f"reading {name}", partial(_spread, enlarger, destination, folder))
    if isinstance(pages, Outcome):
        outcome = pages
    else:
        work = [(page, band) for page in pages for band in page.small.blocks()]
        tasks.map(f"enlarging {name}", partial(_enlarge_stored_band, enlarger.model), work)
        strips = partial(_stored_strips, pages)
        outcome = tasks.call(f"writing {name}", partial(_write, enlarger, destination, strips))
    storage.remove(folder)
    return outcome


def _spread(enlarger: Enlarger, destination: Destination, folder: UPath) -> list[_Spread] | Outcome:
    pages, scale = [], enlarger.model.scale
    try:
        with _workbench(enlarger, destination) as (original, _):
            if destination.is_current(file_digest(UPath(original)), enlarger.recipe):
                return Outcome(UNCHANGED)
            for number, page in enumerate(pages_of(original)):
                (height, width), bands = page.shape, _bands(page, scale)
                small, large = (
                    Rows.create(
                        folder / f"{number}-x{times}",
                        (height * times, width * times, page.channels),
                        page.dtype,
                        Layout(bands[0].stop * times, bands[0].stop * times),
                    )
                    for times in (1, scale)
                )
                for band in bands:
                    small.write(band.start, page.samples(band))
                pages.append(_Spread(small, large, page.has_alpha))
    except UnreadableError as error:
        return Outcome(SKIPPED, str(error))
    return pages


def _enlarge_stored_band(stored: StoredModel, work: tuple[_Spread, slice]) -> None:
    (small, large, has_alpha), band = work
    enlarged = _enlarge_band(stored.load(), small.__getitem__, len(small), has_alpha, band, 1)
    large.write(band.start * stored.scale, enlarged)


def _stored_strips(pages: Sequence[_Spread], number: int, _: Page) -> Iterator[Array]:
    large = pages[number].large
    return (large[band] for band in large.blocks())
