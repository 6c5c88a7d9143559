"""Checking the candidate pairs on their thumbnails."""

from collections import Counter
from functools import partial

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from upath import UPath

from mi_dask.blockwise.gather import gather
from mi_dask.blockwise.samples import Fetched
from mi_dask.numeric import Array, spans_of
from mi_dask.retrieval.duplicates.describing import Descriptions, as_traits, layout_for
from mi_dask.retrieval.duplicates.pairs import CONFIRMED, Pairs, pairs_stage
from mi_dask.retrieval.methods.copies.pixel_check import confirm
from mi_dask.retrieval.methods.copies.thumbnails import THUMBNAIL_PIXELS
from mi_dask.runtime.pipeline import RUN, Estimate, Step
from mi_dask.runtime.run import SCRATCH, Run

_PAIRS_FOR_A_ROW = 2  # of a block, in one task
_MOST_FAILURES = 6  # of an image, whose best candidates go first


def confirming_step(candidates: Step[Pairs], described: Step[Descriptions]) -> Step[Pairs]:
    (count,) = described.shape
    memory = 2 * _PAIRS_FOR_A_ROW * layout_for(count).block * THUMBNAIL_PIXELS
    stage = Estimate("copies", count * CONFIRMED.itemsize, count * THUMBNAIL_PIXELS, memory)
    return Step(_confirm_all, RUN, candidates, described, stages=[stage])


def _confirm_all(run: Run, candidates: Pairs, described: Descriptions) -> Pairs:
    arrays = [described.thumbnails, described.packed_traits]

    def find(folder: UPath) -> Array:
        if not len(records := candidates.records):
            return np.empty(0, CONFIRMED)
        records = records[_related_together(records["images"], len(arrays[0]))]
        size = _PAIRS_FOR_A_ROW * arrays[0].layout.block
        batches = [records[span] for span in spans_of(len(records), size)]
        requests = [partial(_images_in, batch) for batch in batches]
        fetched = gather(run.tasks, arrays, requests, 2 * size, folder / SCRATCH)
        work = list(zip(batches, fetched, strict=True))
        return np.concatenate(run.tasks.map("comparing pixels", _confirm, work))

    return pairs_stage(run, "copies", candidates.identity, CONFIRMED, find)


def _related_together(pairs: Array, images: int) -> Array:
    """Return an order of the pairs in which a task meets few images, each of them often."""
    edges = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), (images, images))
    components = connected_components(edges, directed=False)[1]
    return np.lexsort((pairs[:, 0], components[pairs[:, 0]]))


def _images_in(batch: Array) -> Array:
    return np.unique(batch["images"])


def _confirm(work: tuple[Array, Fetched]) -> Array:
    """Return enough confirmed pairs to connect the copies among a batch of candidates."""
    batch, fetch = work
    rows, traits = fetch()
    shapes, images = as_traits(traits)["shape"], _images_in(batch).tolist()
    thumbnails = {
        image: row[: shape.prod()].reshape(shape)
        for image, row, shape in zip(images, rows, shapes, strict=True)
    }
    joined, failures, found = DisjointSet(images), Counter[int](), []
    for pair, guess, _ in batch[np.argsort(-batch["support"], kind="stable")]:
        first, second = pair.tolist()
        if joined.connected(first, second) or failures[first] >= _MOST_FAILURES:
            continue
        if related := confirm(thumbnails[first], thumbnails[second], guess.astype(np.float64)):
            joined.merge(first, second)
            found.append((pair, *related))
        else:
            failures[first] += 1
    return np.array(found, CONFIRMED)
