import numpy as np
import pytest
import scipy.linalg
from sklearn.manifold._locally_linear import barycenter_weights
from support import label_agreement, two_views

from mi_dask.metric.chunked import residuals_of, scatter_of
from mi_dask.metric.eigenfunction import fit_eigenfunctions
from mi_dask.metric.manifolds import Edges, reads_source
from mi_dask.metric.solve import solve
from mi_dask.neighbors.exact import nearest
from mi_dask.numeric import in_memory
from mi_dask.registry import MANIFOLDS, find


def weighted_graph(source, manifold, k=10):
    graph = nearest(source, source, k, own_indices=np.arange(len(source)))
    edges = Edges(graph.squared, graph.squared.mean(), lambda: (source, source, graph.indices))
    return graph.indices, find(MANIFOLDS, manifold)(edges)


def scatter_for(target, indices, weights):
    return scatter_of(target, residuals_of(target, target, indices, weights))


def test_lle_weights_are_scikit_learns():
    source = two_views(200)[1]
    indices, weights = weighted_graph(source, "lle")
    np.testing.assert_allclose(weights, barycenter_weights(source, source, indices), atol=1e-6)


@pytest.mark.parametrize("manifold", MANIFOLDS)
def test_weights_sum_to_one_among_duplicates_and_outliers(manifold):
    source = np.vstack([np.zeros((2000, 3)), np.eye(3), [[1e6, 0, 0]]])
    np.testing.assert_allclose(weighted_graph(source, manifold)[1].sum(axis=1), 1)


@pytest.mark.parametrize("manifold", MANIFOLDS)
def test_a_shuffled_graph_gives_a_worse_metric(manifold):
    target, source, labels = two_views()
    target -= target.mean(axis=0)
    shuffled = np.random.default_rng(0).permutation(source)
    true, false = (
        label_agreement(
            solve(scatter_for(target, *weighted_graph(rows, manifold)), "weighted").embed(target),
            labels,
        )
        for rows in (source, shuffled)
    )
    assert true > false + 0.1


def test_a_singular_target_is_solved_in_its_span():
    target, source, _ = two_views()
    target -= target.mean(axis=0)
    graph = weighted_graph(source, "lap")
    padded = np.hstack([target, target[:, :3], np.zeros((len(target), 1))])
    expected = scipy.linalg.eigvalsh(*scatter_for(target, *graph))
    np.testing.assert_allclose(solve(scatter_for(padded, *graph), "unit").eigenvalues, expected)


def test_eigenfunctions_of_a_uniform_axis_are_cosines():
    rng = np.random.default_rng(0)
    source = rng.uniform(size=(20_000, 2)) * [10, 1]
    values = fit_eigenfunctions(in_memory(source)).at(source)
    cosines = np.cos(np.pi * source[:, :1] / 10 * [1, 2])
    agreement = np.abs(np.corrcoef(values.T, cosines.T)[:-2, -2:])
    assert (agreement.max(axis=0) > 0.97).all()
    assert agreement[:, 0].argmax() < agreement[:, 1].argmax()


def test_only_a_manifold_that_reads_the_source_has_it_delivered():
    assert [reads_source(find(MANIFOLDS, name)) for name in ("lap", "lle")] == [False, True]
