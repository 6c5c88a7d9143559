"""Other libraries' 40-NN graphs, each searching just hard enough for the recall asked for."""

import os
import time
from typing import NamedTuple

import faiss
import numpy as np
from measuring import CORES
from pynndescent import NNDescent

K, RECALL = 40, 0.9
_CHECKED, _TIMED = 2000, 0.05  # rows whose recall is checked, and the share that faiss searches


class Outcome(NamedTuple):
    seconds: float
    recall: float
    settings: str


class Judge:
    """Recall on a sample, against an exact search, in which any of several tied rows counts."""

    def __init__(self, rows: np.ndarray) -> None:
        self.rows = rows
        self.sample = np.random.default_rng(1).choice(len(rows), _CHECKED, replace=False)
        truth = faiss.knn(rows[self.sample], rows, K + 1)[1]
        self.limits = self._squared(truth).max(axis=1, keepdims=True) * (1 + 1e-5)

    def __call__(self, lists: np.ndarray) -> float:
        """`lists` are the sample's. They may hold the row itself."""
        is_other = (lists >= 0) & (lists != self.sample[:, None])
        hits = (is_other & (self._squared(lists) <= self.limits)).sum(axis=1)
        return float(np.minimum(hits, K).mean() / K)

    def _squared(self, lists: np.ndarray) -> np.ndarray:
        pairs = zip(self.sample, lists, strict=True)
        return np.array([((self.rows[own] - self.rows[row]) ** 2).sum(1) for row, own in pairs])


def descent(judge: Judge, **options: int) -> Outcome:
    cores = min(CORES, len(os.sched_getaffinity(0)))
    NNDescent(judge.rows[:5000], n_neighbors=K + 1, n_jobs=cores, **options)  # compiles
    started = time.perf_counter()
    graph = NNDescent(judge.rows, n_neighbors=K + 1, n_jobs=cores, random_state=0, **options)
    seconds, settings = time.perf_counter() - started, [f"{k} {v}" for k, v in options.items()]
    return Outcome(seconds, judge(graph.neighbor_graph[0][judge.sample]), ", ".join(settings))


def tuned_descent(judge: Judge, n_iters: int, **options: int) -> Outcome:
    while (outcome := descent(judge, n_iters=n_iters, **options)).recall < RECALL:
        n_iters += 1
    return outcome


def inverted_file(judge: Judge, cells: int) -> Outcome:
    index = faiss.index_factory(judge.rows.shape[1], f"IVF{cells},Flat")
    index.cp.max_points_per_centroid, index.cp.niter = 40, 6
    return _searched(judge, index, "nprobe", f"{cells} cells")


def small_world(judge: Judge, links: int, effort: int) -> Outcome:
    index = faiss.IndexHNSWFlat(judge.rows.shape[1], links)
    index.hnsw.efConstruction = effort
    return _searched(judge, index, "efSearch", f"M {links}, efConstruction {effort}")


def _searched(judge: Judge, index: faiss.Index, knob: str, settings: str) -> Outcome:
    """The time to build, and that to search a share of the rows, scaled up to all of them."""
    rows, started = judge.rows, time.perf_counter()
    index.train(rows)
    index.add(rows)
    building, value = time.perf_counter() - started, 4
    while True:
        faiss.ParameterSpace().set_index_parameter(index, knob, value)
        if (recall := judge(index.search(rows[judge.sample], K + 1)[1])) >= RECALL:
            break
        value += 1 + value // 12
    queries, started = rows[_by_cell(rows)], time.perf_counter()
    index.search(queries, K + 1)
    searching = (time.perf_counter() - started) * len(rows) / len(queries)
    return Outcome(building + searching, recall, f"{settings}, {knob} {value}, timed on a sample")


def _by_cell(rows: np.ndarray) -> np.ndarray:
    """Random cells of rows. Near queries in a row find their data in the cache, which is faster."""
    cells = int(len(rows) ** 0.5)
    homes = faiss.knn(rows, rows[:cells], 1)[1][:, 0]  # the rows are in random order
    chosen = np.flatnonzero(homes < _TIMED * cells)
    return chosen[np.argsort(homes[chosen], kind="stable")]
