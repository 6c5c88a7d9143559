"""Each way to learn a metric follows the source's neighbour graph.

Whitening alone passes many tests of quality, so these ask for what only the graph can give.
"""

import numpy as np
import pytest
import scipy.linalg
import zarr
from scipy.spatial.distance import cdist, pdist

import mi_dask


def by_estimator(target, source, client, folder):
    return mi_dask.MetricImitation().fit_transform(target, source)


def by_command(target, source, client, folder):
    paths = {"target": str(folder / "target.npy"), "source": str(folder / "source.npy")}
    np.save(paths["target"], target)
    np.save(paths["source"], source)
    mi_dask.imitate(mi_dask.ImitateSettings(**paths, method="mi", out=folder / "run"), client)
    return mi_dask.ImageIndex(folder / "run").embed(target)


@pytest.mark.parametrize("learn", [by_estimator, by_command])
def test_the_metric_keeps_the_half_of_a_white_target_that_the_source_sees(learn, client, tmp_path):
    target = np.random.default_rng(0).normal(size=(400, 8))
    seen, unseen = np.hsplit(target, 2)
    learned = pdist(learn(target, seen, client, tmp_path))
    assert np.corrcoef(learned, pdist(seen, "cosine"))[0, 1] > 0.9
    assert abs(np.corrcoef(learned, pdist(unseen, "cosine"))[0, 1]) < 0.1


def test_sr_indexes_its_patches_by_the_metric_of_their_residuals_graph(client, scenes, tmp_path):
    options = {"method": "neighbors-mi", "patches": 1000, "neighbors": 10, "scaling": "unit"}
    mi_dask.sr(mi_dask.SrSettings(train=scenes[0], test=scenes[1], **options, out=tmp_path), client)
    target, source, points = (
        zarr.open_array(next(tmp_path.glob(name)))[:].astype(float)
        for name in ("stages/patches-*/features", "stages/patches-*/residuals", "model/*/points")
    )

    squared = cdist(source, source, "cosine")
    np.fill_diagonal(squared, np.inf)
    nearest = np.argsort(squared)[:, :10]
    edges = np.take_along_axis(squared, nearest, axis=1)
    weights = np.exp(-edges / edges.mean())
    residuals = target - np.einsum("nk,nkd->nd", weights, target[nearest]) / weights.sum(1)[:, None]
    vectors = scipy.linalg.eigh(residuals.T @ residuals, target.T @ target)[1]
    expected = target @ (vectors / np.linalg.norm(vectors, axis=0))

    # The index has its own order of rows, and an eigenvector has either sign.
    np.testing.assert_allclose(np.sort(abs(points), 0), np.sort(abs(expected), 0), atol=1e-3)
