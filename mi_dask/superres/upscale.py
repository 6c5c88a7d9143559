"""The command `upscale`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from upath import UPath

from mi_dask.inputs.listing import folders_of, list_together
from mi_dask.pixels.ranges import RangeRule, describe_ranges, rule_of
from mi_dask.report.record import Answer
from mi_dask.runtime.job import Command, Job
from mi_dask.runtime.pipeline import RUN, Estimate, Step
from mi_dask.runtime.run import SCRATCH, Run
from mi_dask.settings.sr import DEFAULT_SCALE, QUALITIES
from mi_dask.settings.upscale import UpscaleSettings
from mi_dask.store import storage
from mi_dask.store.runs import RUN_SUBFOLDER
from mi_dask.superres.built_in import built_in_model, find_built_in
from mi_dask.superres.model import StoredModel, open_model
from mi_dask.superres.output.destinations import Destination, destinations_of
from mi_dask.superres.output.encoding import format_named
from mi_dask.superres.output.enlarging import SKIPPED, Enlarger, Outcome, enlarge_files

_TASK_BYTES = 600e6  # a cascade, a slab and a tile


@Command
def upscale(settings: UpscaleSettings) -> Job[Answer]:
    """Enlarge image files into a folder, and list what became of each."""
    out, images = storage.locate(settings.out), list_together(settings.images)
    planned = destinations_of(images.files, out, settings.format)
    method, scale = QUALITIES[settings.quality or "good"], settings.scale or DEFAULT_SCALE
    given = open_model(settings.model, method, settings.scale) if settings.model else None

    def execute(run: Run) -> Answer:
        run.before_replacing()
        storage.remove(scratch := run.folder / SCRATCH)
        for note in images.notes:
            run.note(note)
        if earlier := len(images.files) - len(planned):
            run.note(f"passed over {earlier} outputs of an earlier run.")
        if given and given.method != method and (settings.quality or given.method != "anchored"):
            run.note(f"the model has no {method}, so this uses its best method, {given.method}.")
        try:
            model = given or _built_in(run, scale, method, scratch)
            rule = rule_of(settings.data_range, model.data_range)
            wanted = settings.format and format_named(settings.format)
            enlarger = Enlarger(model, wanted, scratch, rule)
            outcomes = enlarge_files(run.tasks, enlarger, planned)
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
    is_trained = given or find_built_in(scale, method)[1]
    names = ["outputs"] if is_trained else ["built-in model", "outputs"]
    stages = [Estimate(name, memory=_TASK_BYTES, is_output=True) for name in names]
    return Job(out / RUN_SUBFOLDER, inputs, Step(execute, RUN, stages=stages), on_threads=True)


def _take_notes(
    run: Run, planned: Sequence[Destination], outcomes: Sequence[Outcome], rule: RangeRule
) -> None:
    for note in describe_ranges((found for one in outcomes for found in one.ranges), rule):
        run.note(note)
    lacking = defaultdict(list)
    for destination, outcome in zip(planned, outcomes, strict=True):
        for omitted in outcome.omitted:
            lacking[omitted].append(destination.name)
    for omitted, (first, *others) in lacking.items():
        likewise = f", and likewise {len(others):,} more" if others else ""
        run.note(f"the output {first} cannot hold {omitted}{likewise}.")


def _built_in(run: Run, scale: int, method: str, scratch: UPath) -> StoredModel:
    model = built_in_model(scale, method, run.tasks.threads, run.tasks.progress)
    if not run.tasks.client:
        return model
    # Workers cannot see this machine's cache.
    copies = tuple(scratch / folder.name for folder in model.folders)
    for folder, copy in zip(model.folders, copies, strict=True):
        storage.copy_folder(folder, copy)
    return replace(model, folders=copies)
