from functools import partial

from mi_dask import projections
from mi_dask.errors import InputError
from mi_dask.graphs.building import Graph, build_graph
from mi_dask.graphs.export import publish_graph
from mi_dask.graphs.importing import Imported, import_array
from mi_dask.inputs.arrays import UserArray, open_array
from mi_dask.report.finish import finish
from mi_dask.report.record import Report, result
from mi_dask.runtime.folder import run_folder
from mi_dask.runtime.job import Command, Job
from mi_dask.runtime.run import Run
from mi_dask.settings.graph import GraphSettings
from mi_dask.store.rows import Rows

_CLEAR = 100  # roundings; rows whose last neighbour is nearer may have others
_FEW_BLURRED = 0.001


@Command
def graph(settings: GraphSettings) -> Job[Report]:
    """Run `mi-dask graph`."""
    array = open_array(settings.array)
    if (count := array.shape[0]) < 2:
        raise InputError(f"{array} has one row, which has no neighbours. Give one row a sample.")
    folder = run_folder(settings, array.path.stem, f"k{settings.neighbors}")

    def execute(run: Run) -> Report:
        if notice := array.notice():
            run.note(notice)
        if count <= settings.neighbors:
            run.note(f"there are only {count} rows, so each has {count - 1} neighbours.")
        imported = import_array(
            run, array, settings.neighbors, unit_length=settings.distance == "unit"
        )
        rows, identity = imported.rows, imported.stage.identity
        found = build_graph(run, rows, identity, settings.neighbors, settings)
        if imported.rounding:
            _check_rounding(run, array, imported, found)
        publish_graph(run, found, imported.unit)
        recall = result(array.path.stem, found.summary["kernel"], "recall", found.summary["recall"])
        return finish(run, settings, [recall], {"graph": found.summary})

    return Job(folder, [array.path], execute, projections.of_graph(settings, array))


def _check_rounding(run: Run, array: UserArray, imported: Imported, found: Graph) -> None:
    """Refuse integers with more digits than float64 has, if those digits choose neighbours."""
    squared, clear = found.lists.squared, _CLEAR * imported.rounding / imported.unit
    count = partial(_count_within, squared, clear**2)
    blurred = run.tasks.fold("checking the precision", count, squared.blocks())
    if blurred > _FEW_BLURRED * len(squared):
        raise InputError(
            f"{array} spans more digits than float64 holds, and rounding its values by "
            f"{imported.rounding:g} blurs the neighbours of {blurred:,} rows. Give a coarser "
            "unit, or split the array."
        )


def _count_within(squared: Rows, limit: float, block: slice) -> int:
    return int((squared[block][:, -1] < limit).sum())
