"""Matching each image's keypoints with its neighbours', which leaves few pairs to look at."""

from functools import partial
from itertools import groupby
from operator import itemgetter

import numpy as np
from upath import UPath

from mi_dask.blockwise.gather import gather
from mi_dask.blockwise.samples import Fetched
from mi_dask.graphs.building import Graph
from mi_dask.numeric import Array, spans_of
from mi_dask.retrieval.duplicates.describing import KEYPOINT_BYTES
from mi_dask.retrieval.duplicates.pairs import CANDIDATE, Pairs, pairs_stage
from mi_dask.retrieval.duplicates.points import Distinct
from mi_dask.retrieval.methods.copies.keypoints import Keypoints
from mi_dask.retrieval.methods.copies.matching import guess_alignments
from mi_dask.runtime.pipeline import RUN, Estimate, Step
from mi_dask.runtime.run import SCRATCH, Run
from mi_dask.store.rows import Rows

_TASK_PAIRS = 20_000


def candidates_step(distinct: Step[Distinct], graphs: list[Step[Graph]], k: int) -> Step[Pairs]:
    count = distinct.shape[0]
    tasks = -(-count * k * len(graphs) // _TASK_PAIRS)
    held = min(count, _TASK_PAIRS) * KEYPOINT_BYTES  # at most, since neighbours recur
    stage = Estimate("candidates", count * CANDIDATE.itemsize, tasks * held, held)
    return Step(_find_candidates, RUN, distinct, graphs, stages=[stage])


def _find_candidates(run: Run, distinct: Distinct, graphs: list[Graph]) -> Pairs:
    def find(folder: UPath) -> Array:
        lists, count = [graph.lists.indices for graph in graphs], len(distinct.images)
        width = sum(one.shape[1] for one in lists)
        spans = spans_of(count, size := _TASK_PAIRS // width)
        requests = [partial(_rows_needed, lists, span) for span in spans]
        most = min(size * (width + 1), count)
        fetched = gather(run.tasks, [distinct.keypoints], requests, most, folder / SCRATCH)
        work = list(zip(spans, fetched, strict=True))
        found = run.tasks.map("matching keypoints", partial(_match, lists), work)
        records = np.concatenate(found)
        records = records[~_is_repeat(records["images"])]
        records["images"] = distinct.images[records["images"]]
        return np.asarray(records)

    inputs = [distinct.identity, [graph.stage.identity for graph in graphs]]
    return pairs_stage(run, "candidates", inputs, CANDIDATE, find)


def _proposed(lists: list[Rows], span: slice) -> Array:
    """Return each row of a span with each of its neighbours once, sorted by the neighbour."""
    neighbors = np.hstack([one[span] for one in lists]).astype(np.int64)
    keys = np.unique(neighbors << 32 | np.arange(span.start, span.stop)[:, None])
    return np.column_stack([keys & 0xFFFFFFFF, keys >> 32])


def _rows_needed(lists: list[Rows], span: slice) -> Array:
    return np.unique(_proposed(lists, span))


def _match(lists: list[Rows], work: tuple[slice, Fetched]) -> Array:
    span, fetch = work
    pairs = _proposed(lists, span)
    packed = dict(zip(np.unique(pairs).tolist(), fetch()[0], strict=True))
    own = {row: Keypoints.unpack(packed[row]) for row in range(span.start, span.stop)}
    found = []
    # Going by neighbour unpacks each once, and holds one at a time.
    for second, asking in groupby(pairs[~_is_repeat(pairs)].tolist(), itemgetter(1)):
        other = own.get(second) or Keypoints.unpack(packed[second])
        found += [(pair, *one) for pair in asking for one in guess_alignments(own[pair[0]], other)]
    return np.array(found, CANDIDATE)


def _is_repeat(pairs: Array) -> Array:
    """Mark each pair that only reverses another, as those of mutual neighbours do."""
    first, second = pairs.astype(np.int64).T
    return np.asarray((first > second) & np.isin(second << 32 | first, first << 32 | second))
