"""Matching each image's keypoints with its neighbours', which leaves few pairs to look at."""

from functools import partial

import numpy as np
from upath import UPath

from mi_dask.blockwise.gather import gather
from mi_dask.blockwise.samples import Fetched
from mi_dask.graphs.building import Graph
from mi_dask.numeric import Array, spans_of
from mi_dask.retrieval.duplicates.describing import KEYPOINT_BYTES
from mi_dask.retrieval.duplicates.pairs import PAIR, Pairs, pairs_stage
from mi_dask.retrieval.duplicates.points import Distinct
from mi_dask.retrieval.methods.keypoints import Keypoints
from mi_dask.retrieval.methods.matching import guess_alignments
from mi_dask.runtime.pipeline import RUN, Estimate, Step
from mi_dask.runtime.run import SCRATCH, Run
from mi_dask.store.rows import Rows

_TASK_PAIRS = 20_000


def candidates_step(distinct: Step[Distinct], graph: Step[Graph], k: int) -> Step[Pairs]:
    count = distinct.shape[0]
    held = min(count, _TASK_PAIRS) * KEYPOINT_BYTES  # at most, since neighbours recur
    stage = Estimate("candidates", count * PAIR.itemsize, held * -(-count * k // _TASK_PAIRS), held)
    return Step(_find_candidates, RUN, distinct, graph, stages=[stage])


def _find_candidates(run: Run, distinct: Distinct, graph: Graph) -> Pairs:
    def find(folder: UPath) -> list[Array]:
        neighbors = graph.lists.indices
        count, k = neighbors.shape
        spans = spans_of(count, size := _TASK_PAIRS // k)
        requests = [partial(_rows_needed, neighbors, span) for span in spans]
        most = min(size * (k + 1), count)
        fetched = gather(run.tasks, [distinct.keypoints], requests, most, folder / SCRATCH)
        work = list(zip(spans, fetched, strict=True))
        found = run.tasks.map("matching keypoints", partial(_match, neighbors), work)
        records = _one_way(np.concatenate(found))
        records["images"] = distinct.images[records["images"]]
        return [records]

    return pairs_stage(run, "candidates", [distinct.identity, graph.stage.identity], find)


def _rows_needed(neighbors: Rows, span: slice) -> Array:
    return np.union1d(neighbors[span], np.arange(span.start, span.stop))


def _match(neighbors: Rows, work: tuple[slice, Fetched]) -> Array:
    span, fetch = work
    (packed,), lists = fetch(), neighbors[span]
    rows = _rows_needed(neighbors, span)
    own = np.arange(span.start, span.stop)
    keypoints = dict(zip(own.tolist(), packed[np.searchsorted(rows, own)], strict=True))
    firsts = {row: Keypoints.unpack(one) for row, one in keypoints.items()}
    # Going by neighbour unpacks each once, and holds one at a time.
    order = np.argsort(lists, axis=None, kind="stable")
    askers = np.split(own[order // lists.shape[1]], np.searchsorted(lists.flat[order], rows[1:]))
    found = []
    for row, stored, asking in zip(rows.tolist(), packed, askers, strict=True):
        second = firsts.get(row) or Keypoints.unpack(stored)
        for first in asking.tolist():
            if not (span.start <= row < first and first in lists[row - span.start]):
                found += [((first, row), *one) for one in guess_alignments(firsts[first], second)]
    return np.array(found, PAIR)


def _one_way(records: Array) -> Array:
    """Drop the second of two mutual neighbours' guesses, which only reverses the first."""
    first, second = records["images"].astype(np.int64).T
    is_repeat = (first > second) & np.isin(second << 32 | first, first << 32 | second)
    return np.asarray(records[~is_repeat])
