"""The two graphs that propose copies: of the index's points, and of the keypoints' signatures.

The first links images that look alike, even without texture. The second links images that share
some detail, however an edit has changed their look.
"""

from functools import partial

from upath import UPath

from mi_dask.graphs.building import Graph, graph_step
from mi_dask.numeric import Array, unit_rows
from mi_dask.retrieval.duplicates.describing import KEYPOINT_BYTES
from mi_dask.retrieval.duplicates.points import Distinct
from mi_dask.retrieval.methods.copies.signatures import (
    SIGNATURE_WIDTH,
    draw_frequencies,
    signatures_of,
)
from mi_dask.runtime.identity import random_stream
from mi_dask.runtime.pipeline import RUN, Estimate, Step, block_bytes
from mi_dask.runtime.run import Facts, Run
from mi_dask.settings.duplicates import DuplicatesSettings
from mi_dask.store.rows import Layout, Rows

# Most neighbours of a signature are so by chance. They are hard to find, and copies are not.
_SIGNATURE_RECALL = 0.5


def graph_steps(distinct: Step[Distinct], settings: DuplicatesSettings) -> list[Step[Graph]]:
    count, k = distinct.shape[0], settings.neighbors
    points = graph_step(
        distinct.get("points", distinct.shape), distinct.get("identity"), k, settings
    )
    memory = block_bytes(count, KEYPOINT_BYTES // 4)
    stages = [Estimate("signatures", 4 * count * SIGNATURE_WIDTH, 0, memory)]
    stored = Step(_store_signatures, RUN, distinct, stages=stages)
    lenient = settings.model_copy(update={"recall": _SIGNATURE_RECALL * settings.recall})
    return [points, graph_step(stored.get(1, (count, SIGNATURE_WIDTH)), stored.get(0), k, lenient)]


def _store_signatures(run: Run, distinct: Distinct) -> tuple[str, Rows]:
    keypoints, count = distinct.keypoints, len(distinct.keypoints)
    frequencies = draw_frequencies(random_stream(run.seed, "signatures"))

    def build(folder: UPath) -> Facts:
        layout = Layout.of(count, KEYPOINT_BYTES)  # by what a task reads
        output = Rows.create(folder / "rows", (count, SIGNATURE_WIDTH), "float32", layout)
        add = partial(_sum, keypoints, frequencies)
        mean = run.tasks.fold("centring the signatures", add, output.blocks()) / count
        write = partial(_write, keypoints, frequencies, mean, output)
        run.tasks.map("computing the signatures", write, output.blocks())
        return {}

    stage = run.stage("signatures", distinct.identity, build)
    return stage.identity, Rows.open(stage.folder / "rows")


def _sum(keypoints: Rows, frequencies: Array, block: slice) -> Array:
    total: Array = signatures_of(keypoints[block], frequencies).sum(axis=0)
    return total


def _write(keypoints: Rows, frequencies: Array, mean: Array, output: Rows, block: slice) -> None:
    output.write(block.start, unit_rows(signatures_of(keypoints[block], frequencies) - mean))
