import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_circles
from sklearn.metrics import average_precision_score
from sklearn.metrics.pairwise import additive_chi2_kernel

from mi_dask.retrieval.methods import spectral
from mi_dask.retrieval.methods.scores import purity, retrieval_scores, split
from mi_dask.retrieval.methods.spectral import cluster_points
from mi_dask.retrieval.methods.unlearned import usual_distances

LABELS = np.arange(70) % 7


def test_map_at_full_recall_is_scikit_learns():
    points = np.random.default_rng(0).normal(size=(70, 3)) + LABELS[:, None]
    distances = cdist(points, points)
    expected = [
        average_precision_score(np.delete(label == LABELS, row), -np.delete(distances[row], row))
        for row, label in enumerate(LABELS)
    ]
    assert retrieval_scores(distances, LABELS, "instances", 0) == pytest.approx(
        {"map": np.mean(expected)}
    )


def test_map_for_categories_looks_only_at_the_first_hits():
    points = np.array([[0], [1], [2.5], [9], [10], [20.0]])
    scores = retrieval_scores(cdist(points, points), np.array([0, 0, 1, 1, 1, 0]), "halves", 0)
    assert scores["map"] == pytest.approx(np.mean([1, 1, 1 / 3, 1, 1, 1 / 4]))


def test_ties_do_not_favour_images_sorted_by_label():
    labels = np.repeat([0, 1], [150, 150])
    assert retrieval_scores(np.zeros((300, 300)), labels, "instances", 0)["map"] < 0.55


def test_purity():
    assert purity(np.array([0, 0, 0, 1, 1]), np.array([4, 4, 5, 5, 5])) == 0.8


@pytest.mark.parametrize(
    ("protocol", "count"), [("halves", 35), ("classes", 30), ("instances", 30)]
)
def test_splits(protocol, count):
    known, test = split(LABELS, protocol, np.random.default_rng(0))
    assert (len(known), sorted([*known, *test])) == (count, list(range(70)))
    assert (protocol == "halves") == bool(set(LABELS[known]) & set(LABELS[test]))


def test_histograms_are_compared_by_chi_squared_and_the_rest_by_euclid():
    rng = np.random.default_rng(0)
    histograms, others = rng.dirichlet(np.ones(9), 40), rng.normal(size=(40, 3))
    chi, plain = -additive_chi2_kernel(histograms), cdist(others, others, "sqeuclidean")
    found = usual_distances([histograms, others], [histograms, others])
    np.testing.assert_allclose(found, chi / chi.mean() + plain / plain.mean(), atol=1e-4)


def test_groups_follow_rings_and_extend_beyond_the_sample():
    points, rings = make_circles(3000, noise=0.03, factor=0.4, random_state=0)
    points = points.astype(np.float32)
    assert purity(cluster_points(lambda _: points[:600], np.split(points, 6), 2, 0), rings) == 1


@pytest.mark.parametrize("groups", [1, 2, 3, 9])
def test_identical_rows_share_a_group(groups):
    points = np.eye(3, dtype=np.float32).repeat(3, axis=0)
    found = cluster_points(lambda _: points, [points], groups, 0).reshape(3, 3)
    assert (found == found[:, :1]).all()
    assert set(found[:, 0]) == set(range(min(groups, 3)))


def test_groups_are_found_where_arpack_gives_up(monkeypatch):
    def give_up(*_, **__):
        raise spectral.ArpackError(3)

    monkeypatch.setattr(spectral, "eigsh", give_up)
    labels = np.arange(40) // 4
    points = (100 * labels + np.arange(40)).astype(np.float32)[:, None]
    assert purity(cluster_points(lambda _: points, [points], 10, 0), labels) == 1
