import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.linear_model import Ridge
from support import label_agreement, two_views

from mi_dask.metric.teacher import Options, Teacher, compact, make_folds
from mi_dask.retrieval.methods.baselines import BASELINES, fit_baseline, regression
from mi_dask.retrieval.methods.triplets import Triplets

TARGET, SOURCE, LABELS = two_views(700)
TARGET, SOURCE = (TARGET - TARGET[:300].mean(axis=0)).astype(np.float32), compact(SOURCE[:300])


@pytest.mark.parametrize("name", BASELINES)
def test_every_baseline_finds_the_signal_for_unseen_rows(name):
    embed = fit_baseline(
        name, TARGET[:300], Teacher(SOURCE, Options()), make_folds(SOURCE, Options())[:2]
    )
    assert label_agreement(TARGET[300:], LABELS[300:]) < 0.55
    assert label_agreement(embed(TARGET[300:]), LABELS[300:]) > 0.85


def test_regression_is_ridge_regression_up_to_a_rotation():
    (ridge, _), weights = next(regression(TARGET[:300], Teacher(SOURCE, Options())))
    expected = Ridge(ridge * np.sum(TARGET[:300] ** 2) / 14).fit(TARGET[:300], SOURCE).coef_.T
    np.testing.assert_allclose(weights @ weights.T, expected @ expected.T, atol=1e-6)


def test_the_triplet_gradient_matches_differences():
    rng = np.random.default_rng(0)
    triplets = Triplets(
        rng.normal(size=(30, 3)), rng.integers(30, size=(30, 2)), rng.integers(30, size=(30, 4))
    )
    factor = rng.normal(size=(3, 3))
    numeric = approx_fprime(factor.ravel(), lambda f: triplets.loss(f.reshape(3, 3), 0.3)[0], 1e-4)
    np.testing.assert_allclose(
        (2 * triplets.loss(factor, 0.3)[1] @ factor).ravel(), numeric, atol=0.02
    )
