import numpy as np
import pytest
import scipy.linalg
from scipy.spatial.distance import cdist
from sklearn.manifold._locally_linear import barycenter_weights
from support import two_views

from mi_dask.blockwise.sort import write_by_cell
from mi_dask.graphs.building import build_graph
from mi_dask.imitation import scatter
from mi_dask.imitation.scatter import ALL, TRAINING, Views, sum_over_eigenfunctions, sum_over_graph
from mi_dask.metric.eigenfunction import fit_eigenfunctions
from mi_dask.metric.solve import solve
from mi_dask.numeric import in_memory
from mi_dask.settings.common import BackendSettings
from mi_dask.store.rows import Layout, Rows

LAYOUT = Layout(block=64, chunk=16)
TARGET, SOURCE = (view.astype(np.float32) for view in two_views(300)[:2])
HELD = np.arange(300) % 4 == 0


@pytest.fixture
def views(run):
    columns = []
    for name, values in {"source": SOURCE, "target": TARGET, "held": HELD}.items():
        columns.append(Rows.create(run.folder / name, values.shape, values.dtype, LAYOUT))
        columns[-1].write(0, values)
    return Views("views", "source", *columns)


def dense_weights(manifold, k):
    squared = cdist(SOURCE, SOURCE, "sqeuclidean")
    nearest = np.argsort(squared)[:, 1 : k + 1]
    edges = np.take_along_axis(squared, nearest, axis=1)
    values = np.exp(-edges / edges.mean())
    if manifold == "lle":
        values = barycenter_weights(SOURCE.astype(float), SOURCE.astype(float), nearest)
    weights = np.zeros_like(squared)
    np.put_along_axis(weights, nearest, values / values.sum(axis=1, keepdims=True), axis=1)
    return weights


@pytest.mark.parametrize("manifold", ["lap", "lle"])
@pytest.mark.parametrize("delivered", [False, True])
def test_the_chunked_solver_equals_a_dense_solve(run, views, manifold, delivered, monkeypatch):
    if delivered:
        monkeypatch.setattr(scatter, "_MOST_GATHERED", 4000)
        monkeypatch.setattr(scatter, "_BLOCKS_READ_DIRECTLY", 0)
    graph = build_graph(run, views.source, "source", 12, BackendSettings())
    scatters = sum_over_graph(run, views, graph, manifold, [12, 5])

    for k, which, rows in [(12, ALL, slice(None)), (5, TRAINING, ~HELD)]:
        residuals = ((np.eye(300) - dense_weights(manifold, k)) @ TARGET)[rows]
        whole = TARGET[rows].astype(float)
        values, vectors = scipy.linalg.eigh(residuals.T @ residuals, whole.T @ whole)
        vectors /= np.linalg.norm(vectors, axis=0)

        metric = solve(scatters.of(k, which), "unit")
        np.testing.assert_allclose(metric.eigenvalues, values, rtol=1e-4)
        np.testing.assert_allclose(
            metric.components @ metric.components.T, vectors @ vectors.T, atol=1e-3
        )


def test_eigenfunctions_over_blocks_equal_those_in_memory(run, views):
    functions = fit_eigenfunctions(in_memory(SOURCE))
    expected = functions.scatter(functions.partial_sum(SOURCE, TARGET))
    found = sum_over_eigenfunctions(run, views).of(None, ALL)
    np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())


def test_writing_by_cell_is_a_stable_sort_even_with_one_huge_cell(run):
    cells = np.random.default_rng(0).choice([0, 2, 5], 300, p=[0.1, 0.8, 0.1])
    output = Rows.create(run.folder / "sorted", TARGET.shape, TARGET.dtype, LAYOUT)
    target = TARGET

    def produce(block):
        return cells[block], [target[block]]

    bounds = write_by_cell(
        run.tasks, "test", produce, output.blocks(), 7, [output], run.folder / "x"
    )
    np.testing.assert_array_equal(output[0:300], TARGET[np.argsort(cells, kind="stable")])
    np.testing.assert_array_equal(np.diff(bounds), np.bincount(cells, minlength=7))
