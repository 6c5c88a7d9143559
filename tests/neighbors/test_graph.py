import numpy as np
import pytest
from support import checked_recall, manifold

from mi_dask.errors import InputError
from mi_dask.neighbors.cells import CellIndex
from mi_dask.neighbors.exact import nearest
from mi_dask.neighbors.graph import build_graph
from mi_dask.neighbors.kmeans import assign, group, kmeans
from mi_dask.neighbors.lists import Neighbors
from mi_dask.neighbors.partition import plan_partition

BACKENDS = [pytest.param("nndescent", marks=pytest.mark.slow), "cells", "exact"]  # it compiles


@pytest.mark.parametrize("kernel", BACKENDS)
@pytest.mark.parametrize("copies", [0, 3000])
def test_every_kernel_gives_a_sound_graph_and_an_honest_estimate(kernel, copies):
    rows = manifold(5000)
    rows = np.vstack([rows, rows[np.zeros(copies, int)], rows[: copies // 10]])
    graph, estimate = build_graph(rows, 20, kernel, np.random.default_rng(0))
    measured = checked_recall(rows, graph.indices, np.sqrt(graph.squared))
    assert measured >= 0.9
    assert estimate == pytest.approx(measured, abs=0.03)


@pytest.mark.parametrize("kernel", BACKENDS)
@pytest.mark.parametrize("rows", [np.ones((2000, 3)), np.eye(4), np.eye(2).repeat(3, axis=0)])
def test_degenerate_rows(kernel, rows):
    graph, _ = build_graph(rows.astype(np.float32), 5, kernel, np.random.default_rng(0))
    assert graph.indices.shape[1] == min(5, len(rows) - 1)
    assert checked_recall(rows, graph.indices, np.sqrt(graph.squared)) == 1


def test_an_answer_does_not_depend_on_the_other_queries():
    rows, queries = manifold(3000), manifold(3300)[3000:]
    centres = kmeans(rows, 300, np.random.default_rng(0))
    order, bounds = group(assign(rows, centres), len(centres))
    index = CellIndex(centres, bounds, lambda start, stop: rows[order[start:stop]])

    together = index.search(queries, 30, probes=1)

    assert not len(together.unfilled())  # although a cell holds about ten rows
    np.testing.assert_array_equal(together.indices[7:9], index.search(queries[7:9], 30, 1).indices)


def test_kmeans_can_take_opposite_points_as_one():
    rng = np.random.default_rng(0)
    rows = (rng.choice([-1, 1], (200, 1)) * [3, 4] + rng.normal(0, 0.01, (200, 2))).astype("f4")
    np.testing.assert_allclose(
        np.abs(kmeans(rows, 1, rng, sign_invariant=True)), [[3, 4]], atol=0.01
    )


def test_a_partition_in_which_neighbours_never_meet_is_a_last_resort():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(4000, 8)).astype(np.float32)
    opposite = -rows[:50, None]
    assert plan_partition(lambda _: rows, len(rows), 400, rows[:50], opposite, 0, rng) is None
    assert plan_partition(lambda _: rows, len(rows), 400, rows[:50], opposite, 0, rng, settle=True)


def test_a_long_exact_search_is_not_started_in_memory_either(monkeypatch):
    monkeypatch.setattr("mi_dask.neighbors.ladder._EXACT_UP_TO", 0)
    monkeypatch.setattr("mi_dask.neighbors.ladder._PRODUCTS_IN_A_CORE_HOUR", 1)
    rows, rng = manifold(1100), np.random.default_rng(0)
    poor = nearest(rows, rows, 20, own_indices=np.arange(1100))
    poor = Neighbors(poor.indices[:, 5:15], poor.squared[:, 5:15])
    monkeypatch.setattr("mi_dask.neighbors.graph.search_part", lambda *_: poor)
    with pytest.raises(InputError, match=r"recall is 0\.500, short of 0\.9,"):
        build_graph(rows, 10, "cells", rng)
    assert build_graph(rows, 10, "cells", rng, 0.5)[1] == 0.5
