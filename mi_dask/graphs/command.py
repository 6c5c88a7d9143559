"""The command `graph`."""

from functools import partial

from mi_dask.errors import InputError
from mi_dask.graphs.building import Graph, graph_step
from mi_dask.graphs.export import publish_graph
from mi_dask.graphs.importing import Imported, import_step
from mi_dask.inputs.arrays import UserArray, open_array
from mi_dask.report.finish import finish
from mi_dask.report.record import Report, result
from mi_dask.runtime.folder import run_folder
from mi_dask.runtime.job import Command, Job
from mi_dask.runtime.pipeline import RUN, Estimate, Step
from mi_dask.runtime.run import Run
from mi_dask.settings.graph import GraphSettings
from mi_dask.store.rows import Rows

_CLEAR = 100  # roundings; rows whose last neighbour is nearer may have others
_FEW_BLURRED = 0.001


@Command
def graph(settings: GraphSettings) -> Job[Report]:
    """Find every row's nearest neighbours, and write them to `graph.zarr` in the run's folder."""
    array, k = open_array(settings.array), settings.neighbors
    if array.shape[0] < 2:
        raise InputError(f"{array} has one row, which has no neighbours. Give one row a sample.")
    size = array.precision.itemsize

    imported = import_step(array, k, unit_length=settings.distance == "unit")
    rows, identity = imported.get("rows", array.shape), imported.get("stage").get("identity")
    found = graph_step(rows, identity, k, settings, size)
    output = Estimate("graph.zarr", (4 + size) * array.shape[0] * k, is_output=True)
    report = Step(_report, RUN, settings, array, imported, found, stages=[output])
    return Job(run_folder(settings, array.path.stem, f"k{k}"), [array.path], report)


def _report(
    run: Run, settings: GraphSettings, array: UserArray, imported: Imported, found: Graph
) -> Report:
    if imported.rounding:
        _check_rounding(run, array, imported, found)
    publish_graph(run, found, imported.unit)
    recall = result(array.path.stem, found.summary["kernel"], "recall", found.recall)
    return finish(run, settings, [recall], {"graph": found.summary})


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
