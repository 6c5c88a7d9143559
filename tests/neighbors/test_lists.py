import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.spatial.distance import cdist

from mi_dask.neighbors.exact import nearest, recall
from mi_dask.neighbors.lists import Neighbors


@given(
    st.integers(0, 999), st.integers(1, 2500), st.integers(1, 9), st.integers(1, 12), st.booleans()
)
def test_exact_search_is_a_stable_sort(seed, count, width, k, sign_invariant):
    rng = np.random.default_rng(seed)
    rows, queries = rng.integers(-3, 4, (count, width)), rng.integers(-3, 4, (1 + seed % 70, width))
    true = cdist(queries, rows, "sqeuclidean")
    if sign_invariant:
        true = np.minimum(true, cdist(queries, -rows, "sqeuclidean"))

    found = nearest(queries, rows, k, sign_invariant=sign_invariant)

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


@given(st.integers(0, 999), st.integers(1, 20), st.integers(1, 40))
def test_offers_keep_the_nearest_whatever_their_repeats_and_gaps(seed, k, length):
    rng = np.random.default_rng(seed)
    rows, offers = rng.integers(0, 3, (30, 4)), rng.integers(-1, 30, (2, 30, length))
    found = Neighbors.empty(30, k)
    for candidates in offers:
        found.offer(rows, np.arange(30), candidates)
    true = cdist(rows, rows, "sqeuclidean")
    for row, listed in enumerate(found.indices):
        best = sorted(set(offers[:, row].ravel()) - {-1, row}, key=lambda j: (true[row, j], j))[:k]
        assert listed.tolist() == best + [-1] * (k - len(best))
        assert found.squared[row, : len(best)].tolist() == true[row, best].tolist()


def test_tight_clusters_far_apart_keep_their_order():
    rng = np.random.default_rng(0)
    rows = (rng.choice([-3000, 3000], (900, 1)) + rng.normal(size=(900, 20))).astype(np.float32)
    found = nearest(rows, rows, 5, own_indices=np.arange(900))
    np.testing.assert_array_equal(found.indices, np.argsort(cdist(rows, rows))[:, 1:6])


def test_recall_accepts_ties_and_counts_gaps_as_misses():
    ground_truth = Neighbors(np.array([[1, 2, 3, 4]]), np.array([[0, 1, 2, 2.0]]))
    found = Neighbors(np.array([[1, 9, 7, -1]]), np.array([[0, 2, 3, np.inf]]))
    assert recall(found, ground_truth) == pytest.approx(0.5)


@pytest.mark.parametrize(("dtype", "excess"), [("f4", 2e-6), ("f8", 1e-14)])
def test_recall_counts_a_row_that_is_only_just_too_far(dtype, excess):
    ground_truth = Neighbors(np.array([[1, 2]]), np.array([[0, 1]], dtype))
    assert (
        recall(Neighbors(np.array([[1, 3]]), np.array([[0, 1 + excess]], dtype)), ground_truth)
        == 0.5
    )
