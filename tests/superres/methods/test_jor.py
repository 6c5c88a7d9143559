import numpy as np
from sklearn.linear_model import Ridge

from mi_dask.numeric import in_memory
from mi_dask.superres.methods.jor import regressors as jor
from mi_dask.superres.methods.jor.predictors import Averaging


def normal(rng, *shape):
    return rng.normal(size=shape).astype(np.float32)


def test_one_regressor_is_weighted_ridge_regression():
    rng = np.random.default_rng(0)
    features, residuals, lengths = (
        normal(rng, 200, 5),
        normal(rng, 200, 7),
        1 + normal(rng, 200) ** 2,
    )
    energy = np.mean(lengths**2)
    fitted = jor.fit_regressors(in_memory(features, residuals, lengths), features[:1], energy)
    ridge = Ridge(0.15, fit_intercept=False).fit(features, residuals, lengths**2 / energy)
    np.testing.assert_allclose(fitted[0], ridge.coef_.T, atol=1e-5)


def test_em_separates_mixed_linear_maps():
    rng = np.random.default_rng(0)
    maps, features, owners = normal(rng, 2, 4, 6), normal(rng, 3000, 4), rng.integers(2, size=3000)
    residuals = np.einsum("pf,pfr->pr", features, maps[owners])
    fitted = jor.fit_regressors(in_memory(features, residuals, np.ones(3000)), features[:2], 1.0)
    order = np.argsort(fitted[:, 0, 0])
    np.testing.assert_allclose(fitted[order], maps[np.argsort(maps[:, 0, 0])], atol=0.01)


def test_errors_are_each_regressors_rmse():
    rng = np.random.default_rng(0)
    regressors, features, residuals = normal(rng, 3, 4, 6), normal(rng, 150, 4), normal(rng, 150, 6)
    expected = np.sqrt(((features @ regressors - residuals) ** 2).mean(axis=2)).T
    np.testing.assert_allclose(jor.errors_of(regressors, features, residuals), expected, rtol=2e-4)


def test_nearer_neighbours_have_more_votes():
    assert jor.vote(np.array([[[1.0, 0.0], [0.0, 1.5]]])).tolist() == [1]


def test_an_inverted_neighbour_gives_an_inverted_residual():
    payload = Averaging().payload_of(np.array([[1.0], [-1.0]]), np.array([[4.0], [-2.0]]))
    assert Averaging().predict(np.array([[1.0]]), payload[None]).tolist() == [[3.0]]
