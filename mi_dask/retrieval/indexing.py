"""Embedding every image of a collection, and storing the points by cell. This is the model."""

from functools import partial

import numpy as np
from upath import UPath

from mi_dask.blockwise.centres import fit_centres
from mi_dask.blockwise.sort import write_by_cell
from mi_dask.graphs.ground_truth import Sample, find_ground_truth
from mi_dask.imitation.learning import Learned
from mi_dask.imitation.provider import Described, derive_rows
from mi_dask.metric.embedding import KernelLayer
from mi_dask.neighbors.cells import CellIndex, cell_count
from mi_dask.neighbors.kmeans import assign
from mi_dask.numeric import Array
from mi_dask.retrieval.methods.mixed_index import SeenPoints
from mi_dask.retrieval.model import POINTS, ROWS, CollectionModel
from mi_dask.runtime.identity import fingerprint
from mi_dask.runtime.pipeline import RUN, Estimate, Step, block_bytes
from mi_dask.runtime.run import SCRATCH, Facts, Run, Stage
from mi_dask.store.models import save_names
from mi_dask.store.records import save_record
from mi_dask.store.rows import Layout, Rows

_EXACT_UP_TO = 50_000
_MOST_SEEN = 20_000  # points; the sample is smaller, but its images may have many exact copies
_USUAL_WIDTH = 900  # of a point, for estimates
_TOP, _RECALL = 10, 0.97


def index_step(images: Step[Described], learned: Step[Learned]) -> Step[Stage]:
    count, width = images.shape
    disk = 4 * count * min(width, _USUAL_WIDTH)
    stages = [Estimate("points", disk, 0, block_bytes(count, width)), Estimate("index", disk, disk)]
    return Step(_index, RUN, images, learned, stages=stages)


def _index(run: Run, images: Described, learned: Learned) -> Stage:
    collection, recipes, embedding = images.collection, images.recipes, learned.embedding
    identity, points = derive_rows(run, "points", images.columns, embedding, learned.identity)

    def build(folder: UPath) -> Facts:
        count = cell_count(len(points)) if len(points) > _EXACT_UP_TO else 1
        centres = fit_centres(run, "choosing cells", points, count, folder / SCRATCH)
        layout = Layout.of(len(points), 4 * points.shape[1])
        stored = Rows.create(folder / POINTS, points.shape, np.float32, layout)
        outputs = [stored, Rows.create(folder / ROWS, (len(points),), np.int32, layout)]
        produce = partial(_produce, points, centres)
        bounds = write_by_cell(
            run.tasks, "indexing", produce, stored.blocks(), len(centres), outputs, folder / SCRATCH
        )
        probes, recall = 1, 1.0
        if len(centres) > 1:
            samples = find_ground_truth(run, stored, _TOP, folder / SCRATCH / "sample")
            calibrate = partial(_calibrate, stored, centres, bounds, *samples)
            probes, recall = run.tasks.call("calibrating the search", calibrate)
        seen = _seen_points(run, stored, embedding.kernel)
        model = CollectionModel(recipes, embedding, centres, bounds, probes, learned.text, seen)
        save_record(folder, model)
        save_names(folder, collection.names, collection.paths)
        return {"images": len(points), "width": points.shape[1], "recall": recall}

    names = fingerprint([list(collection.names), collection.paths, [r and r.name for r in recipes]])
    return run.stage("index", [identity, names, run.seed], build, in_model=True)


def _seen_points(run: Run, points: Rows, kernel: KernelLayer | None) -> SeenPoints | None:
    if not (kernel and kernel.uncertainty):
        return None
    find = partial(_landmarks_in, points, kernel)
    indices = np.concatenate(run.tasks.map("finding the sample", find, points.blocks()))
    if len(indices) in (0, len(points)):
        return None
    return SeenPoints(indices[:_MOST_SEEN], points.at(indices[:_MOST_SEEN]), kernel.uncertainty)


def _landmarks_in(points: Rows, kernel: KernelLayer, block: slice) -> Array:
    return np.arange(block.start, block.stop)[kernel.are_landmarks(points[block])]


def _produce(points: Rows, centres: Array, block: slice) -> tuple[Array, list[Array]]:
    own = points[block]
    return assign(own, centres), [own, np.arange(block.start, block.stop, dtype=np.int32)]


def _calibrate(
    points: Rows, centres: Array, bounds: Array, pilot: Sample, check: Sample
) -> tuple[int, float]:
    """Return how many cells a query must probe, and the recall that this gives."""
    index = CellIndex(centres, bounds, points.forward_reader())
    needed, wanted = (
        np.searchsorted(bounds, s.ground_truth.indices, "right") - 1 for s in (pilot, check)
    )
    probes = index.probes_for(points.take(pilot.indices), needed, _RECALL)
    probed = index.route(points.take(check.indices), probes)
    return probes, float((wanted[:, :, None] == probed[:, None, :]).any(axis=2).mean())
