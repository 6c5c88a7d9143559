"""The whole `graph` command, files and start-up included, beside peers that work in memory."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import zarr
from graph_peers import Judge, K, Outcome, inverted_file, small_world, tuned_descent
from measuring import Bench, Row, command, one_core
from rows_to_search import deep_features, residual_patches

from mi_dask.neighbors.graph import ALONE, search_part

Peers = dict[str, Callable[[Judge], Outcome]]

# The fastest of three or four settings each, tried on the features and a tenth of the patches.
FOR_PATCHES: Peers = {
    "pynndescent": partial(tuned_descent, n_iters=5, n_trees=8, max_candidates=30),
    "faiss IVF": partial(inverted_file, cells=4096),
    "faiss HNSW": partial(small_world, links=24, effort=32),
}
FOR_FEATURES: Peers = {
    "pynndescent": partial(tuned_descent, n_iters=3, n_trees=4, max_candidates=20),
    "faiss IVF": partial(inverted_file, cells=512),
    "faiss HNSW": partial(small_world, links=16, effort=32),
}


def rows(bench: Bench) -> Iterator[Row]:
    yield from _compare(bench, "patches", residual_patches(bench, bench.size(2e6)), FOR_PATCHES)
    features = deep_features(bench, bench.size(1e5))
    yield from _compare(bench, "deep features", features, FOR_FEATURES)
    yield _in_memory(np.load(features))


def _in_memory(features: np.ndarray) -> Row:
    """The kernel alone, which has one thread."""
    judge = Judge(features)
    with one_core():
        search_part(features[:5000], K, "cells", ALONE, np.random.default_rng(0))  # compiles
        started = time.perf_counter()
        found = search_part(features, K, "cells", ALONE, np.random.default_rng(0))
        seconds, theirs = time.perf_counter() - started, FOR_FEATURES["pynndescent"](judge)
    note = f"recall {judge(found.indices[judge.sample]):.3f} and {theirs.recall:.3f}"
    return Row("their kernel in memory, on one core", seconds, "pynndescent", theirs.seconds, note)


def _compare(bench: Bench, name: str, path: Path, peers: Peers) -> Iterator[Row]:
    judge = Judge(np.load(path))
    cost = command("graph", path, "--graph=cells", f"--out={(run := bench.fresh('graph'))}")
    recall = judge(zarr.open_array(run / "graph.zarr/indices", mode="r")[:][judge.sample])
    work = f"`graph --graph cells`, {len(judge.rows):,} {name}"
    for peer, build in peers.items():
        theirs = build(judge)
        note = f"recall {recall:.3f} and {theirs.recall:.3f}; {theirs.settings}"
        yield Row(work, cost.seconds, peer, theirs.seconds, note)
    bench.fresh("graph")
