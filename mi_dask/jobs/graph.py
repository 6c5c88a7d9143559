from mi_dask.errors import InputError
from mi_dask.io.arrays import open_array
from mi_dask.jobs import projections
from mi_dask.jobs.finish import finish
from mi_dask.report.record import Report, result
from mi_dask.runtime.folder import run_folder
from mi_dask.runtime.job import Command, Job
from mi_dask.runtime.run import Run
from mi_dask.settings.graph import GraphSettings
from mi_dask.stages.arrays import import_array
from mi_dask.stages.graph import build_graph
from mi_dask.stages.outputs import publish_graph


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
        found = build_graph(
            run,
            imported.rows,
            imported.stage.identity,
            settings.neighbors,
            settings.graph,
            settings.part_rows,
        )
        publish_graph(run, found, imported.unit)
        recall = result(array.path.stem, found.summary["kernel"], "recall", found.summary["recall"])
        return finish(run, settings, [recall], {"graph": found.summary})

    return Job(folder, [array.path], execute, projections.of_graph(settings, *array.shape))
