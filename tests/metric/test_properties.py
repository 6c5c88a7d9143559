"""What every learned metric must do, whatever its settings."""

import numpy as np
from hypothesis import given, settings, strategies as st
from scipy.spatial.distance import pdist
from scipy.stats import ortho_group
from support import two_views

from mi_dask import LocalRanker, MetricImitation
from mi_dask.ranking.methods.itml import fit_factor
from mi_dask.ranking.methods.pairs import Judgements
from mi_dask.registry import MANIFOLDS

seeds = st.integers(0, 1000)
learners = st.builds(
    MetricImitation,
    n_neighbors=st.integers(2, 20),
    manifold=st.sampled_from(list(MANIFOLDS)),
    scaling=st.sampled_from(["unit", "weighted"]),
    ridge=st.sampled_from([0.001, 0.1]),
)


@settings(max_examples=20)
@given(learners, seeds)
def test_distances_ignore_the_order_of_rows_and_how_either_side_is_turned(learner, seed):
    (target, source, _), rng = two_views(80, seed), np.random.default_rng(seed)
    expected = pdist(learner.fit_transform(target, source))
    target, source = (x @ ortho_group.rvs(x.shape[1], random_state=rng) for x in (target, source))
    order = rng.permutation(80)
    found = pdist(learner.fit(target[order] + 7, 3 * source[order]).transform(target + 7))
    np.testing.assert_allclose(found, expected, atol=0.01 * expected.mean())


@settings(max_examples=10)
@given(learners, st.booleans(), st.sampled_from(["chunked", "eigenfunction"]), seeds)
def test_a_rows_point_depends_on_no_other_row(learner, kernel, solver, seed):
    target, source, _ = two_views(80, seed)
    points = learner.set_params(kernel=kernel, solver=solver).fit_transform(target, source)
    assert np.isfinite(points).all()
    assert len(np.unique(points.round(6), axis=0)) > 1
    np.testing.assert_allclose(learner.transform(target[5:6]), points[5:6], atol=1e-6)


@settings(max_examples=15)
@given(seeds, st.integers(1, 60))
def test_itml_loses_no_direction_and_a_swap_turns_every_margin(seed, count):
    rng = np.random.default_rng(seed)
    points, pairs = rng.normal(size=(30, 5)), np.vstack([[0, 1], rng.integers(30, size=(count, 2))])
    relations = np.append(1, rng.integers(-1, 2, count))
    assert np.linalg.matrix_rank(fit_factor(points, Judgements.of(pairs, relations), rng)) == 5
    ranker = LocalRanker(n_analogies=10).fit(points, pairs, relations)
    margins = ranker.decision_function(points, pairs)
    np.testing.assert_allclose(ranker.decision_function(points, pairs[:, ::-1]), -margins)
