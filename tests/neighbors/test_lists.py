import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.spatial.distance import cdist

from mi_dask.neighbors.exact import nearest, recall
from mi_dask.neighbors.lists import Neighbors


@given(
    st.integers(0, 999), st.integers(1, 700), st.integers(1, 9), st.integers(1, 12), st.booleans()
)
def test_exact_search_is_a_stable_sort(seed, count, width, k, signless):
    rng = np.random.default_rng(seed)
    rows, queries = rng.integers(-3, 4, (count, width)), rng.integers(-3, 4, (7, width))
    true = cdist(queries, rows, "sqeuclidean")
    if signless:
        true = np.minimum(true, cdist(queries, -rows, "sqeuclidean"))

    found = nearest(queries, rows, k, signless=signless)

    np.testing.assert_array_equal(found.indices, np.argsort(true, axis=1, kind="stable")[:, :k])
    np.testing.assert_array_equal(found.squared, np.sort(true, axis=1)[:, :k])


@given(st.integers(0, 999), st.integers(1, 5))
def test_merging_overlapping_parts_in_any_order_equals_one_search(seed, k):
    rng = np.random.default_rng(seed)
    rows, queries = rng.integers(0, 4, (60, 3)), rng.integers(0, 4, (9, 3))
    merged = Neighbors.empty(len(queries), k)
    for start in rng.permutation([0, 15, 30, 45, 58, 15]):
        part = Neighbors.empty(len(queries), k)
        part.scan(queries, rows[start : start + 25], start)
        merged.merge(part)
    np.testing.assert_array_equal(merged.indices, nearest(queries, rows, k).indices)


def test_tight_clusters_far_apart_keep_their_order():
    rng = np.random.default_rng(0)
    rows = (rng.choice([-3000, 3000], (900, 1)) + rng.normal(size=(900, 20))).astype(np.float32)
    found = nearest(rows, rows, 5, own_indices=np.arange(900))
    np.testing.assert_array_equal(found.indices, np.argsort(cdist(rows, rows))[:, 1:6])


def test_recall_accepts_ties_and_counts_gaps_as_misses():
    truth = Neighbors(np.array([[1, 2, 3, 4]]), np.array([[0, 1, 2, 2.0]]))
    found = Neighbors(np.array([[1, 9, 7, -1]]), np.array([[0, 2, 3, np.inf]]))
    assert recall(found, truth) == pytest.approx(0.5)
