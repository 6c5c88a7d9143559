import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score, silhouette_score

from mi_dask.retrieval.methods.spectral import cluster_points
from mi_dask.retrieval.methods.ward import silhouette


def chosen_groups(points, sampled=None):
    points = np.asarray(points, np.float32)
    return cluster_points(lambda _: points[:sampled], [points], None, 0)


def test_the_silhouette_is_scikit_learns():
    points, groups = make_blobs(60, 5, centers=4, cluster_std=5, random_state=0)
    groups[0] = 4
    expected = silhouette_score(points, groups)
    assert silhouette(cdist(points, points), groups) == pytest.approx(expected)


@pytest.mark.parametrize("sizes", [[40, 40], [150, 30, 10], [20] * 10, [4] * 12])
def test_the_number_of_groups_is_found(sizes):
    points, labels = make_blobs(sizes, 30, cluster_std=3, random_state=0)
    found = chosen_groups(points)
    assert adjusted_rand_score(labels, found) == 1
    assert np.bincount(found).tolist() == sizes


def test_groups_extend_beyond_the_sample_and_copies_add_none():
    points, labels = make_blobs(600, 30, centers=5, cluster_std=3, random_state=0)
    found = chosen_groups(points.repeat(4, axis=0), sampled=400)
    assert adjusted_rand_score(labels.repeat(4), found) == 1


def test_copies_of_a_few_rows_are_the_groups():
    assert np.bincount(chosen_groups(np.eye(3).repeat([9, 7, 5], axis=0))).tolist() == [9, 7, 5]


@pytest.mark.parametrize(
    "points",
    [
        *(np.eye(count) for count in (1, 2, 3, 20)),
        np.full((40, 5), 0.3),
        np.random.default_rng(0).normal(size=(300, 50)) / np.sqrt(np.arange(1, 51)),
        np.random.default_rng(0).random((300, 50)),
    ],
)
def test_rows_without_structure_make_one_group(points):
    assert chosen_groups(points).tolist() == [0] * len(points)
