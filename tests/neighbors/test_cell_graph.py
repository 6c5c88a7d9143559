import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax
from support import checked_recall, manifold

from mi_dask.neighbors import sketches
from mi_dask.neighbors.cell_graph import cells_graph, plan_cells
from mi_dask.neighbors.exact import nearest
from mi_dask.neighbors.graph import search_part
from mi_dask.neighbors.lists import Neighbors
from mi_dask.neighbors.probing import Probing


def planned(rows, k):
    return plan_cells(rows, Neighbors.empty(len(rows), k), 0, np.random.default_rng(0))


def test_cells_are_probed_by_their_probability():
    rng = np.random.default_rng(0)
    centres, queries = np.split(500 + rng.normal(size=(300, 6)).astype("f4"), [70])
    bias = rng.random(70)

    probes = Probing(centres, bias, temperature=0.5, limit=-np.log(0.04)).probes(queries)

    distances = cdist(queries, centres, "sqeuclidean") + bias
    probabilities = softmax(-distances / distances.min(axis=1, keepdims=True) / 0.5, axis=1)
    np.testing.assert_array_equal(probes[:, 0], distances.argmin(axis=1))
    for own, listed in zip(probabilities, probes, strict=True):
        assert set(np.flatnonzero(own > 0.045)) <= set(listed)
        assert not set(np.flatnonzero(own < 0.03)) & set(listed[1:])


def test_adaptive_probing_scans_less_than_a_fixed_number_of_cells():
    rows = manifold(30_000)
    plan = planned(rows, 20)
    queries, sizes = rows[:1000], np.bincount(plan.assignments)
    needed = plan.assignments[nearest(queries, rows, 20, own_indices=np.arange(1000)).indices]

    def reached(probes):
        return (needed[:, :, None] == probes[:, None]).any(axis=2).mean()

    probes = plan.probing.probes(queries)
    ranked = cdist(queries, plan.probing.centres).argsort(axis=1)
    fixed = next(ranked[:, :n] for n in range(1, 60) if reached(ranked[:, :n]) >= reached(probes))
    assert reached(probes) == pytest.approx(0.89, abs=0.03)
    assert sizes[probes[probes >= 0]].sum() < sizes[fixed].sum()


def test_clusters_of_any_scale_are_searched_alike():
    clusters = [manifold(3000, seed=n) * scale + 3 * n for n, scale in enumerate((1, 0.1, 0.01))]
    rows = np.vstack(clusters)
    graph = cells_graph(rows, 10, 0.3, np.random.default_rng(0))
    ground_truth = nearest(rows, rows, 10, own_indices=np.arange(len(rows)))
    recalls = (graph.squared <= ground_truth.squared[:, -1:] * 1.00001).reshape(3, -1).mean(axis=1)
    assert recalls.min() > 0.85


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: rng.standard_cauchy((20_000, 4)),
        lambda rng: (
            rng.normal(size=(20_000, 4)) - [1e4, 0, 0, 0] * rng.integers(2, size=(20_000, 1))
        ),
        lambda rng: rng.normal(size=(200, 16)).repeat(100, 0) + rng.normal(0, 1e-3, (20_000, 16)),
    ],
    ids=["heavy tails", "a marker for missing values", "near duplicates"],
)
def test_awkward_rows_need_neither_more_effort_nor_most_cells(make):
    rows = make(np.random.default_rng(0)).astype(np.float32)
    plan = planned(rows, 10)
    probes = plan.probing.probes(rows[::20])
    assert np.bincount(plan.assignments)[probes[probes >= 0]].sum() / len(probes) < len(rows) / 3
    graph = search_part(rows, 10, "cells", 0, np.random.default_rng(0))
    assert checked_recall(rows, graph.indices, np.sqrt(graph.squared)) > 0.87


def test_wide_rows_are_searched_in_a_sketch(monkeypatch):
    monkeypatch.setattr(sketches, "_FEW", 0)
    rows = manifold(4000, width=400)
    assert planned(rows, 10).points.shape[1] <= 128
    graph = cells_graph(rows, 10, 0.3, np.random.default_rng(0))
    assert checked_recall(rows, graph.indices, np.sqrt(graph.squared)) >= 0.9
