import dask.array as da
import numpy as np
import pytest
import zarr
from hypothesis import given, settings, strategies as st
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import scene, two_views

from mi_dask import GlobalRanker, MetricImitation, Upscaler

TARGET, SOURCE, _ = two_views(200)
PAIRS = np.random.default_rng(0).integers(200, size=(300, 2))
RELATIONS = np.sign(SOURCE[PAIRS[:, 0], 0] - SOURCE[PAIRS[:, 1], 0])


def in_dask(values):
    return da.from_array(values, ((70, 0, 130), 5))


def in_zarr(values):
    return zarr.create_array({}, data=values, chunks=(64, 5))


@pytest.mark.parametrize("chunked", [in_dask, in_zarr])
def test_chunked_rows_give_what_numpy_does(chunked):
    learner = MetricImitation().fit(chunked(TARGET), chunked(SOURCE))
    ranker = GlobalRanker().fit(chunked(TARGET), PAIRS, RELATIONS)
    points, scores = learner.transform(chunked(TARGET)), ranker.score_samples(chunked(TARGET))
    assert isinstance(points, da.Array) == isinstance(scores, da.Array) == (chunked is in_dask)
    np.testing.assert_allclose(points, MetricImitation().fit_transform(TARGET, SOURCE), atol=1e-9)
    np.testing.assert_allclose(scores, TARGET @ ranker.coef_, atol=1e-9)
    assert ranker.score(chunked(TARGET), PAIRS, RELATIONS) > 0.9


def test_a_lazy_result_keeps_its_model_and_runs_on_a_cluster(client):
    learner = MetricImitation().fit(TARGET, SOURCE)
    expected, lazy = learner.transform(TARGET), learner.transform(in_dask(TARGET))
    learner.fit(TARGET[::-1], SOURCE)
    np.testing.assert_allclose(client.compute(lazy).result(), expected, atol=1e-9)


def test_it_improves_a_scikit_learn_pipeline():
    steps = StandardScaler(), MetricImitation(ridge=0.01), KNeighborsRegressor()
    grid = {"metricimitation": ["passthrough", steps[1]]}
    search = GridSearchCV(make_pipeline(*steps), grid, cv=3).fit(TARGET, SOURCE)
    plain, imitating = search.cv_results_["mean_test_score"]
    assert imitating > plain + 0.1


@settings(max_examples=12)
@given(
    shape=st.tuples(st.integers(1, 90), st.integers(1, 80)),
    chunks=st.tuples(st.integers(5, 60), st.integers(5, 60)),
    channels=st.sampled_from([0, 3, 4]),
    quality=st.sampled_from(["fast", "good"]),
)
def test_an_image_in_any_chunks_has_no_seams(cascade, shape, chunks, channels, quality):
    image = np.dstack([scene(seed) for seed in range(channels)]) if channels else scene(0)
    image = image[: shape[0], : shape[1]]
    upscaler = Upscaler(cascade.report.folder, quality=quality)
    lazy = upscaler.enlarge(da.from_array(image, (*chunks, 1)[: image.ndim]))
    whole = upscaler.enlarge(image)
    assert (lazy.shape, lazy.dtype) == (whole.shape, whole.dtype)
    assert np.abs(lazy.compute().astype(int) - whole).max() <= 1
