"""The command `duplicates`."""

import io
from collections.abc import Sequence

import numpy as np
from upath import UPath

from mi_dask.errors import InputError
from mi_dask.graphs.building import Graph
from mi_dask.inputs.tables import write_csv
from mi_dask.report.finish import finish
from mi_dask.report.record import Answer, result
from mi_dask.retrieval.duplicates.candidates import candidates_step
from mi_dask.retrieval.duplicates.confirming import confirming_step
from mi_dask.retrieval.duplicates.describing import Descriptions, describing_step
from mi_dask.retrieval.duplicates.graphs import graph_steps
from mi_dask.retrieval.duplicates.pairs import CONFIRMED, Pairs
from mi_dask.retrieval.duplicates.points import distinct_step
from mi_dask.retrieval.duplicates.sets import INDEXED, ImageSets
from mi_dask.retrieval.duplicates.table import Copy, list_copies
from mi_dask.retrieval.sheet import Thumb, check_sheet, write_sheet
from mi_dask.runtime.folder import run_folder
from mi_dask.runtime.job import Command, Job
from mi_dask.runtime.pipeline import RUN, SKIPPED, Estimate, Step, given
from mi_dask.runtime.run import Facts, Run
from mi_dask.settings.duplicates import DuplicatesSettings
from mi_dask.store.storage import locate, redact, resolve, write_atomically

_TABLE = "duplicates.csv"


@Command
def duplicates(settings: DuplicatesSettings) -> Job[Answer]:
    """Find the groups of copies in an `imitate` run, or between it and another set of images."""
    sheet, sets, index = check_sheet(settings.html), ImageSets.open(settings), locate(settings.run)
    folder = run_folder(settings.model_copy(update={"html": None}), index.name)
    _check_apart(folder, index, sets.folder.parent)

    opened = given(sets)
    described = describing_step(opened, len(sets.files))
    distinct = distinct_step(sets, opened, described)
    graphs = graph_steps(distinct, settings)
    candidates = candidates_step(distinct, graphs, settings.neighbors)
    found = graphs[0], candidates, confirming_step(candidates, described)
    stages = [Estimate(_TABLE, is_output=True)]
    answer = Step(_answer, RUN, settings, sheet, opened, described, found, stages=stages)
    return Job(folder, sets.inputs(), answer)


def _check_apart(folder: UPath, index: UPath, model: UPath) -> None:
    """Refuse a folder that is the index's own, or lies among the files that `imitate` manages."""
    own = f"{resolve(folder)}/"
    managed = (f"{resolve(path)}/" for path in (model, index / "stages"))
    if own == f"{resolve(index)}/" or own.startswith(tuple(managed)):
        raise InputError(
            f"{redact(folder)} belongs to the index, which is only read. Change --out."
        )


def _answer(
    run: Run,
    settings: DuplicatesSettings,
    sheet: UPath | None,
    sets: ImageSets,
    described: Descriptions,
    found: tuple[Graph, Pairs, Pairs],
) -> Answer:
    graph, candidates, confirmed = found
    details: Facts = {"images": len(described.traits) - len(run.skipped)}
    if is_searched := graph is not SKIPPED:
        details |= {"graph": graph.summary, "candidates": len(candidates.records)}
    pairs = confirmed.records if is_searched else np.empty(0, CONFIRMED)
    groups = list_copies(sets, described, pairs, is_across=bool(settings.against))
    if sets.shared:
        run.note(
            f"files that are in both sets get one row each, marked both: {len(sets.shared):,}."
        )

    header = Copy._fields if settings.against else Copy._fields[:-1]
    rows = [copy[: len(header)] for group in groups for copy in group]
    write_csv(text := io.StringIO(), [header, *rows])
    run.before_replacing()
    write_atomically(run.folder / _TABLE, text.getvalue().encode(errors="surrogateescape"))
    if sheet:
        strips = {_title(group): list(map(_thumb, group)) for group in groups}
        for note in write_sheet(sheet, "Duplicates", strips, len(groups)):
            run.note(note)
    counts = {"groups": len(groups), "copies": len(rows) - len(groups)}
    results = [result(locate(settings.run).name, "duplicates", *count) for count in counts.items()]
    run.tasks.progress.say(f"groups found: {len(groups):,}, with {len(rows):,} images in all")
    finish(run, settings, results, details)
    return Answer(header, rows, run.skipped, run.notes)


def _title(group: Sequence[Copy]) -> str:
    return f"Group {group[0].group}: {len(group):,} images"


def _thumb(copy: Copy) -> Thumb:
    """Return a picture for the sheet, which is ticked unless it is the one to keep."""
    is_spare, facts = copy.keep == "no", f"{copy.width} x {copy.height}, {copy.bytes:,} bytes"
    facts += "" if copy.set == INDEXED else f", in the set {copy.set}"
    return Thumb(facts if is_spare else f"keep: {facts}", copy.path, copy.image, is_spare)
