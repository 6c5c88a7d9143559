"""`sr --patches 5e6` beside pynndescent's graph alone, and beside its own arithmetic."""

import json
import multiprocessing
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from measuring import CORES, Bench, Row, once, product_rate
from pynndescent import NNDescent

from mi_dask import Report
from mi_dask.neighbors.cell_graph import plan_cells
from mi_dask.neighbors.cells import cell_count
from mi_dask.neighbors.lists import Neighbors
from mi_dask.numeric import unit_rows
from mi_dask.store.rows import Rows
from mi_dask.store.storage import locate
from mi_dask.superres.methods.jor import regressors as jor

PIXELS, FEATURES, K = 81, 30, 40


def rows(bench: Bench) -> Iterator[Row]:
    bench.compile_sr("--graph=nndescent")
    count, run = bench.size(5e6), bench.fresh("main")
    cells, cells_cost = bench.sr(run, f"--patches={count}", "--graph=cells")
    patches = unit_rows(Rows.open(locate(str(next(run.glob("stages/patches-*/residuals")))))[:])
    shutil.copy(run / "report.json", bench.folder / "main-cells.json")
    default, default_cost = bench.sr(bench.fresh("main"), f"--patches={count}")
    shutil.copy(run / "report.json", bench.folder / "main-default.json")
    bench.fresh("main")

    operations, rate = _operations(cells, patches), product_rate()
    (bench.folder / "operations.json").write_text(json.dumps(operations | {"a second": rate}))
    np.save(path := bench.folder / "main.npy", patches)
    del patches
    seconds, ending = _peer(path, patience=bench.patience * cells_cost.seconds)
    for work, report, cost in [
        ("`sr --patches 5e6`", default, default_cost),
        ("`sr --patches 5e6 --graph cells`", cells, cells_cost),
    ]:
        note = f"recall {report.details['graph']['recall']:.3f}; {cost}; the peer {ending}"
        yield Row(work, cost.seconds, "pynndescent's graph", seconds, note)
    total = sum(operations.values())
    note = f"{total:.2g} operations at {rate:.2g} a second"
    yield Row("the same", cells_cost.seconds, "its arithmetic alone", total / rate, note)


def _peer(path: Path, patience: float) -> tuple[float, str]:
    """With its defaults, in a process that can be stopped."""
    context = multiprocessing.get_context("spawn")
    messages = context.Queue()
    (process := context.Process(target=_build, args=(path, messages))).start()
    messages.get()
    started = time.perf_counter()
    process.join(patience)
    process.kill()
    seconds = time.perf_counter() - started
    path.unlink()
    return (seconds, "was stopped unfinished") if messages.empty() else (messages.get(), "finished")


def _build(path: Path, messages: multiprocessing.Queue) -> None:
    patches = np.load(path)
    NNDescent(patches[:5000], n_neighbors=K + 1, n_jobs=CORES)  # compiles
    messages.put("ready")
    messages.put(once(lambda: NNDescent(patches, n_neighbors=K + 1, n_jobs=CORES)))


def _operations(report: Report, patches: np.ndarray) -> dict[str, float]:
    """Those in each stage's products. A dense part of the patches stands for all parts."""
    count, graph = len(patches), report.details["graph"]
    size = int(count * graph["copies"] / graph["parts"])
    part = patches[np.argpartition(patches @ -patches[count // 2], size - 1)[:size]]
    plan = plan_cells(part, Neighbors.empty(size, K), 0, np.random.default_rng(0))
    sizes, probes = np.bincount(plan.homes), plan.probing.probes(plan.points[::100])
    scanned = sizes[probes[probes >= 0]].sum() / len(probes)
    scanning = plan.points.shape[1] * (scanned + 2 * len(sizes)) + plan.length * PIXELS
    predicting = jor.REGRESSORS * FEATURES * PIXELS
    products = {
        "patches": PIXELS * (FEATURES + count**0.5 / 8),
        "graph": graph["copies"] * scanning + PIXELS * (1600 + graph["parts"]),
        "metric": FEATURES * (K + 5 + 4 * FEATURES),
        "regressors": (jor.ROUNDS + 1) * FEATURES * (FEATURES + PIXELS) + jor.ROUNDS * predicting,
        "indexes": 2 * (predicting + FEATURES * cell_count(count)),
    }
    return {stage: 2 * count * each for stage, each in products.items()}
