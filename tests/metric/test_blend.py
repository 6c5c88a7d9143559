"""The metric for a network's features, on rows whose classes and objects are known."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge
from support import label_agreement

from mi_dask import MetricImitation
from mi_dask.metric import blend, regression
from mi_dask.metric.solve import WHITENED, solve
from mi_dask.metric.teacher import Options, Teacher, neighbors_among
from mi_dask.numeric import unit_rows


def views(classes, each, noise, seed=0, width=300):
    """The source shows the class clearly. The target also shows things that mean nothing."""
    maps, rng = np.random.default_rng(0), np.random.default_rng(seed)
    centres = np.random.default_rng(seed if each < 10 else 0).normal(size=(classes, 40))
    labels = np.repeat(np.arange(classes), each)
    source = centres[labels] + 0.3 * rng.normal(size=(len(labels), 40))
    clutter = noise * rng.normal(size=(len(labels), 12)) @ maps.normal(size=(12, width))
    target = source @ maps.normal(size=(40, width)) + clutter + rng.normal(size=clutter.shape)
    return target.astype(np.float32), source.astype(np.float32), labels


def test_whitening_is_the_mahalanobis_distance_of_the_residuals_also_outside_the_rows_span():
    target, source, _ = views(5, 10, 1, width=80)
    scatter = Teacher(source, Options(neighbors=5)).scatter(target - target.mean(axis=0), 5)
    rows = np.random.default_rng(1).normal(size=(9, 80))
    points = rows @ solve(scatter, WHITENED, 0.2).components
    inverse = np.linalg.inv(scatter[0] * 80 / np.trace(scatter[1]) + 0.2 * np.eye(80))
    expected = cdist(rows, rows, "mahalanobis", VI=inverse)
    np.testing.assert_allclose(cdist(points, points), expected, rtol=1e-3)


def test_the_regression_is_scikit_learns_and_fewer_landmarks_come_near_it(monkeypatch):
    target, source, _ = views(10, 40, 1, width=30)
    points, source = unit_rows(target), regression.centred_source(source)
    layer = regression.fit_regression(points[::2], source[::2], 0.1, 0)
    peer = KernelRidge(alpha=0.1, kernel="rbf", gamma=1 / layer.bandwidth)
    expected = unit_rows(peer.fit(points[::2], source[::2]).predict(points[1::2]))
    np.testing.assert_allclose(layer.embed(points[1::2]), expected, atol=1e-3)

    monkeypatch.setattr(regression, "MOST_LANDMARKS", 150)
    fewer = regression.fit_regression(points[::2], source[::2], 0.1, 0)
    assert len(fewer.landmarks) == 150
    assert (fewer.embed(points[1::2]) * expected).sum(axis=1).mean() > 0.98


def test_categories_lean_on_the_source_and_gain():
    (target, source, _), (unseen, _, labels) = (views(20, 15, 4, seed, 600) for seed in (1, 2))
    learner = MetricImitation(kernel="auto").fit(target, source)
    points = learner.transform(unseen)
    assert (learner.scaling_, points.shape[1]) == ("whitened", 40 + 512)
    assert label_agreement(points, labels) > max(label_agreement(unseen, labels) + 0.2, 0.95)


def test_objects_that_the_target_tells_apart_stay_near_its_own_metric():
    (target, source, _), (unseen, _, labels) = (views(60, 4, 0.5, seed, 600) for seed in (1, 2))
    selection = blend.select_blend(target - target.mean(axis=0), source, Options(), None)
    assert selection.choice.source_weight == 0.05
    points = MetricImitation(kernel=True).fit(target, source).transform(unseen)
    assert points.shape[1] == 40 + 600
    assert label_agreement(points, labels, 3) >= label_agreement(unseen, labels, 3) > 0.95


def test_a_row_is_held_out_with_its_nearest_and_in_one_fold():
    _, source, labels = views(50, 4, 1)
    folds = list(blend._held_out(neighbors_among(source), 0))
    assert sorted(np.concatenate(folds)) == list(range(200))
    assert sum(len(set(labels[fold])) for fold in folds) == 50


@pytest.mark.parametrize("count", [2, 31])
@pytest.mark.parametrize("same", ["target", "source", "both"])
def test_identical_rows_give_finite_points(count, same):
    target, source, _ = views(count, 1, 1)
    target[:] = target if same == "source" else target[0]
    source[:] = source if same == "target" else source[0]
    assert np.isfinite(MetricImitation(kernel=True).fit(target, source).transform(target)).all()


def test_histograms_and_a_named_scaling_keep_the_papers_way():
    target, source, _ = views(4, 10, 1)
    assert MetricImitation(scaling="unit").fit(target, source).scaling_ == "unit"
    tried = MetricImitation().fit(np.abs(target).round(), source).scores_
    assert {choice.scaling for choice in tried} == {"none", "unit", "weighted"}
