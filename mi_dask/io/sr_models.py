"""One super-resolution method's folder in a model."""

from upath import UPath

from mi_dask.errors import DamagedError
from mi_dask.io.models import load_metric, save_metric
from mi_dask.io.rows import Rows, load, save
from mi_dask.io.storage import read_json, redact, write_json
from mi_dask.metric.solve import Metric
from mi_dask.neighbors.cells import CellIndex
from mi_dask.numeric import Array
from mi_dask.superres.examples import ExampleModel
from mi_dask.superres.predictors import predictor_for

# Written by tasks, in the order of the cells.
POINTS, MEMORIES = "points", "memories"


def save_examples(
    folder: UPath,
    *,
    scale: int,
    projection: Array,
    centres: Array,
    bounds: Array,
    metric: Metric | None,
    regressors: Array | None,
) -> None:
    save(folder / "projection", projection)
    save(folder / "centres", centres)
    save(folder / "bounds", bounds)
    if metric is not None:
        save_metric(folder / "metric", metric)
    if regressors is not None:
        save(folder / "regressors", regressors)
    parts = {"metric": metric is not None, "regressors": regressors is not None}
    write_json(folder / "method.json", {"scale": scale, **parts})


def load_examples(folder: UPath) -> ExampleModel:
    """The training patches stay in the store, and stream past each batch of queries."""
    if not (method := read_json(folder / "method.json")):
        raise DamagedError(redact(folder))
    read = Rows.open(folder / POINTS).forward_reader()
    return ExampleModel(
        method["scale"],
        load(folder / "projection"),
        load_metric(folder / "metric") if method["metric"] else None,
        CellIndex(load(folder / "centres"), load(folder / "bounds"), read, signless=True),
        predictor_for(load(folder / "regressors") if method["regressors"] else None),
        Rows.open(folder / MEMORIES).pool,
    )
