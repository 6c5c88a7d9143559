"""The command `upscale`."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from upath import UPath

from mi_dask.errors import UnreadableError
from mi_dask.inputs.images.readers import pages_of
from mi_dask.inputs.listing import ImageFile, folders_of, list_together
from mi_dask.inputs.ome_zarr import first_image, groups_in
from mi_dask.pixels.ranges import RangeRule, describe_ranges, rule_of
from mi_dask.report.record import Answer
from mi_dask.runtime.job import Command, Job
from mi_dask.runtime.pipeline import RUN, Estimate, Step
from mi_dask.runtime.run import SCRATCH, Run
from mi_dask.settings.sr import QUALITIES
from mi_dask.settings.upscale import UpscaleSettings
from mi_dask.store import storage
from mi_dask.superres.built_in import built_in_model, find_built_in
from mi_dask.superres.choice import BUILT_IN_SCALES, checked_size
from mi_dask.superres.methods.sizes import Size
from mi_dask.superres.model import StoredModel, open_for_quality
from mi_dask.superres.output.destinations import Destination, Target, destinations_of
from mi_dask.superres.output.encoding import format_named
from mi_dask.superres.output.enlarging import SKIPPED, Enlarger, Outcome, enlarge_files
from mi_dask.superres.output.ome_zarr.enlarging import enlarge_store

_TASK_BYTES = 600e6  # a cascade, a slab and a tile
_QUIET = ("anchored", "network")  # methods that stand in for the default quality without a note


@Command
def upscale(settings: UpscaleSettings) -> Job[Answer]:
    """Enlarge image files into a folder, and list what became of each."""
    images = list_together(settings.images, with_zarr=True)
    target = Target.of(settings.out, settings.format, len(images.files))
    planned = destinations_of(images.files, target)
    method = QUALITIES[settings.quality or "good"]
    given = open_for_quality(settings.model, settings.quality or "good") if settings.model else None
    size = checked_size(Size(settings.scale, settings.width, settings.height), given)
    built_in = [] if given else _built_in_scales(size, [one.source for one in planned])

    def execute(run: Run) -> Answer:
        run.before_replacing()
        storage.remove(scratch := run.folder / SCRATCH)
        for note in images.notes:
            run.note(note)
        if earlier := len(images.files) - len(planned):
            run.note(f"passed over {earlier} outputs of an earlier run.")
        if given and given.method != method and (settings.quality or given.method not in _QUIET):
            run.note(f"the model has no {method}, so this uses its best method, {given.method}.")
        try:
            models = [given] if given else [_built_in(run, n, method, scratch) for n in built_in]
            rule = rule_of(settings.data_range, models[0].data_range if models else "tight")
            wanted = target.format and format_named(target.format)
            enlarger = Enlarger({one.scale: one for one in models}, size, wanted, scratch, rule)
            files = [one for one in planned if not one.source.is_zarr]
            of_files = iter(enlarge_files(run.tasks, enlarger, files))
            outcomes = [
                enlarge_store(run.tasks, enlarger, one) if one.source.is_zarr else next(of_files)
                for one in planned
            ]
        finally:
            storage.remove(scratch)
        _take_notes(run, planned, outcomes, rule)
        rows = []
        for destination, (state, reason, *_) in zip(planned, outcomes, strict=True):
            if state == SKIPPED:
                run.skip(str(destination.source), reason)
            else:
                rows.append((destination.source.name, destination.name, state))
        return Answer(("image", "output", "state"), rows, run.skipped, run.notes)

    inputs = [*folders_of(images.files), *(given.folders if given else ())]
    is_trained = all(find_built_in(scale, method)[1] for scale in built_in)
    names = ["outputs"] if is_trained else ["built-in model", "outputs"]
    stages = [Estimate(name, memory=_TASK_BYTES, is_output=True) for name in names]
    return Job(target.run_folder, inputs, Step(execute, RUN, stages=stages), on_threads=True)


def _take_notes(
    run: Run, planned: Sequence[Destination], outcomes: Sequence[Outcome], rule: RangeRule
) -> None:
    for note in describe_ranges((found for one in outcomes for found in one.ranges), rule):
        run.note(note)
    if kept := [
        one.name for one, its in zip(planned, outcomes, strict=True) if its.is_large_enough
    ]:
        run.note(f"{kept[0]} was already large enough and keeps its size{_likewise(kept[1:])}.")
    lacking = defaultdict(list)
    for destination, outcome in zip(planned, outcomes, strict=True):
        for omitted in outcome.omitted:
            lacking[omitted].append(destination.name)
    for omitted, (first, *others) in lacking.items():
        run.note(f"the output {first} cannot hold {omitted}{_likewise(others)}.")


def _likewise(others: Sequence[str]) -> str:
    return f", and likewise {len(others):,} more" if others else ""


def _built_in_scales(size: Size, files: Sequence[ImageFile]) -> list[int]:
    """Return the scales of the built-in models that the files need, so that no other is trained."""
    if size.scale:
        return sorted(set(size.passes((1, 1), BUILT_IN_SCALES)))
    needed: set[int] = set()
    for file in files:
        if len(needed) == len(BUILT_IN_SCALES) or not (file.path and storage.is_local(file.path)):
            return list(BUILT_IN_SCALES)  # a remote header would cost a download
        with suppress(UnreadableError, OSError):  # it is named when it is enlarged
            if file.is_zarr:
                shape = first_image(groups_in(file.path)).volume.plane
            else:
                shape = next(pages_of(Path(file.path.path))).shape
            needed.update(size.passes(shape, BUILT_IN_SCALES))
    return sorted(needed)


def _built_in(run: Run, scale: int, method: str, scratch: UPath) -> StoredModel:
    model = built_in_model(scale, method, run.tasks.threads, run.tasks.progress)
    if not run.tasks.client:
        return model
    # Workers cannot see this machine's cache.
    copies = tuple(scratch / folder.name for folder in model.folders)
    for folder, copy in zip(model.folders, copies, strict=True):
        storage.copy_folder(folder, copy)
    return replace(model, folders=copies)
