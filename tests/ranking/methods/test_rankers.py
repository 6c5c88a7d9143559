import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.svm import LinearSVC

from mi_dask import GlobalRanker, InputError, LocalRanker
from mi_dask.metric.embedding import fit_projection
from mi_dask.ranking.methods import local
from mi_dask.ranking.methods.accuracy import correctness, hold_out_images, resampled_accuracies
from mi_dask.ranking.methods.itml import Itml
from mi_dask.ranking.methods.pairs import Judgements
from mi_dask.ranking.methods.ranksvm import fit_dual, fit_weights

RANKERS = [GlobalRanker(), LocalRanker(n_analogies=30, itml=False), LocalRanker(n_analogies=30)]


def judged(rows=80, pairs=400, width=6, seed=0):
    """The attribute is the first column, in whole steps, so that some pairs are similar."""
    rng = np.random.default_rng(seed)
    points, chosen = rng.normal(size=(rows, width)), rng.integers(rows, size=(pairs, 2))
    strengths = np.round(points[:, 0] * 2)
    return points, chosen, np.sign(strengths[chosen[:, 0]] - strengths[chosen[:, 1]])


@pytest.mark.parametrize("width", [6, 300])
@pytest.mark.parametrize("cost", [0.1, 3])
def test_both_solvers_agree_with_linear_svc(width, cost):
    points, pairs, relations = judged(pairs=120, width=width)
    points /= np.sqrt(width)
    ordered = Judgements.of(pairs, relations).ordered
    differences = points[ordered[:, 0]] - points[ordered[:, 1]]
    signs = np.resize([1, -1], len(ordered))
    peer = LinearSVC(C=cost, fit_intercept=False, tol=1e-10, max_iter=10**5)
    expected = peer.fit(differences * signs[:, None], signs).coef_[0]
    found = fit_weights(points, Judgements(ordered, ordered[:0]), cost, 1)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    dual_coef = fit_dual(differences @ differences.T, len(ordered), cost, 1)
    np.testing.assert_allclose(dual_coef @ differences, expected, atol=1e-5)


@pytest.mark.parametrize("width", [6, 300])
@pytest.mark.parametrize(("cost", "tie_weight"), [(0.1, 1), (3, 0.2), (300, 2)])
def test_both_solvers_agree_with_linear_svc_where_ties_reshape_the_space(width, cost, tie_weight):
    """The ties' term and |w|²/2 add up to wᵀAw/2, which is |v|²/2 in other coordinates."""
    points, pairs, relations = judged(pairs=120, width=width)
    points /= np.sqrt(width)
    judgements = Judgements.of(pairs, relations)
    apart, tied = (np.subtract(*points[p.T]) for p in (judgements.ordered, judgements.similar))
    back = np.linalg.inv(np.linalg.cholesky(np.eye(width) + 2 * cost * tie_weight * tied.T @ tied))
    signs = np.resize([1, -1], len(apart))
    peer = LinearSVC(C=cost, fit_intercept=False, dual=False, tol=1e-12, max_iter=10**5)
    expected = peer.fit(apart @ back.T * signs[:, None], signs).coef_[0] @ back

    found = fit_weights(points, judgements, cost, tie_weight)
    np.testing.assert_allclose(found, expected, atol=1e-4)
    both = np.vstack([apart, tied])
    dual_coef = fit_dual(both @ both.T, len(apart), cost, tie_weight)
    np.testing.assert_allclose(dual_coef @ both, expected, atol=1e-4)


@pytest.mark.parametrize("ranker", RANKERS[:2])
def test_tied_rows_lie_closer_unless_ties_have_no_weight(ranker):
    points, pairs, relations = judged(width=40)
    tied = relations == 0

    def gaps(kept, **options):
        fitted = clone(ranker).set_params(**options).fit(points, pairs[kept], relations[kept])
        return np.abs(fitted.decision_function(points, pairs[tied]))

    assert gaps(...).mean() < 0.7 * gaps(~tied).mean()
    np.testing.assert_allclose(gaps(..., tie_weight=0), gaps(~tied), atol=1e-6)


def test_itml_equals_its_published_update():
    points, pairs, relations = judged()
    learner = Itml.start(points, Judgements.of(pairs, relations), np.random.default_rng(0))
    metric, slack, dual, gamma = np.eye(6), learner.bounds.copy(), np.zeros(len(learner.pairs)), 1
    for _ in range(3):
        learner.sweep()
        for c, ((i, j), delta) in enumerate(zip(learner.pairs, learner.signs, strict=True)):
            v = points[i] - points[j]
            p = v @ metric @ v
            alpha = min(dual[c], delta / 2 * (1 / p - gamma / slack[c]))
            beta = delta * alpha / (1 - delta * alpha * p)
            slack[c] = gamma * slack[c] / (gamma + delta * alpha * slack[c])
            dual[c] -= alpha
            metric += beta * metric @ np.outer(v, v) @ metric
    np.testing.assert_allclose(learner.matrix, metric, atol=1e-8)
    assert np.diag(metric).argmax() == 0


def test_analogous_pairs_follow_the_papers_equations(monkeypatch):
    monkeypatch.setattr(local, "_DISTANCES_PER_BATCH", 200)
    rng = np.random.default_rng(0)
    points, (lefts, rights), factor = (
        rng.normal(size=(60, 4)),
        rng.normal(size=(2, 9, 4)),
        rng.normal(size=(4, 4)),
    )
    pairs = Judgements(*rng.permutation(60).reshape(2, 15, 2))
    left, right = (cdist(side @ factor, points @ factor, "sqeuclidean") for side in (lefts, rights))
    to_ordered, to_similar = (
        np.minimum(left[:, a] * right[:, b], left[:, b] * right[:, a])
        for a, b in (pairs.ordered.T, pairs.similar.T)
    )
    ordered, similar = local.Analogies(points.__getitem__, pairs, factor, 5).find(lefts, rights)
    np.testing.assert_array_equal(ordered, np.argsort(to_ordered)[:, :5])
    near = np.sort(to_similar)[:, :5] < np.sort(to_ordered)[:, [4]]
    assert 0 < near.mean() < 1
    np.testing.assert_array_equal(similar, np.where(near, np.argsort(to_similar)[:, :5], -1))


@pytest.mark.parametrize("ranker", RANKERS)
def test_it_orders_unseen_rows(ranker):
    assert clone(ranker).fit(*judged()).score(*judged(seed=1)) > 0.93


@pytest.mark.parametrize("ranker", RANKERS)
@pytest.mark.parametrize("seed", range(3))
def test_swapping_turns_the_answer_and_the_order_of_pairs_changes_nothing(ranker, seed):
    points, pairs, relations = judged(seed=seed)
    margins = clone(ranker).fit(points, pairs, relations).decision_function(points, pairs)
    order = np.random.default_rng(seed).permutation(len(pairs))
    relisted = clone(ranker).fit(points, pairs[order, ::-1], -relations[order])
    np.testing.assert_array_equal(relisted.decision_function(points, pairs[:, ::-1]), -margins)


def test_local_rankers_follow_an_attribute_that_no_line_can():
    def two_regions(seed):
        rng = np.random.default_rng(seed)
        sides = np.repeat([1, -1], 100)
        points = np.column_stack([rng.normal(size=200), 5 * sides])
        pairs = rng.integers(100, size=(600, 2)) + rng.choice([0, 100], (600, 1))
        return points, pairs, np.sign(np.subtract(*(points[:, 0] * sides)[pairs.T]))

    scores = [clone(ranker).fit(*two_regions(0)).score(*two_regions(1)) for ranker in RANKERS[:2]]
    assert scores[0] < 0.6 < 0.95 < scores[1]


@pytest.mark.parametrize("ranker", RANKERS)
def test_identical_rows_and_contradictions_give_ties(ranker):
    for points in (np.zeros((3, 2)), np.eye(3)):
        assert clone(ranker).fit(points, [[0, 1], [1, 0]]).decision_function(
            points, [[0, 1]]
        ) == pytest.approx(0, abs=1e-6)
    assert correctness(np.array([-2, 0, 3])).tolist() == [0, 0.5, 1]


@pytest.mark.parametrize(
    ("pairs", "relations", "message"),
    [
        ([[0, 3]], None, "X has 3 rows"),
        ([[0, 1]], [0], "no pair is ordered"),
        ([[0, 1]], [2], "1, -1 and 0"),
    ],
)
def test_mistakes_are_named(pairs, relations, message):
    with pytest.raises(InputError, match=message):
        GlobalRanker().fit(np.eye(3), pairs, relations)


def test_intervals_allow_for_pairs_that_share_images():
    pairs = np.random.default_rng(0).integers(40, size=(4000, 2))
    spread = resampled_accuracies([(pairs, (pairs[:, 0] % 2).astype(float))], 0).std()
    assert spread == pytest.approx(0.5 / np.sqrt(40), rel=0.2)


def test_unconnected_pairs_are_held_out_whole():
    judgements = Judgements.of(np.arange(200).reshape(100, 2), np.ones(100))
    held = hold_out_images([judgements], np.random.default_rng(0))
    assert len(held) == 2 * len(judgements.among(held).ordered) == 62


def test_pca_of_few_rows_keeps_distances_to_them():
    rows = np.random.default_rng(0).normal(size=(30, 50))
    points = fit_projection([rows[:10]], 1200)([rows])
    ratios = cdist(points[10:], points[:10]) / cdist(rows[10:], rows[:10])
    assert points.shape[1] == 10
    np.testing.assert_allclose(ratios, ratios.mean(), rtol=1e-4)


def test_shared_products_give_the_margins_of_plain_differences(monkeypatch):
    rng = np.random.default_rng(0)
    points, pairs = 100 + rng.normal(size=(40, 6)), rng.integers(40, size=(200, 2))
    ranker = LocalRanker(n_analogies=30).fit(points, pairs)
    shared = ranker.decision_function(points, pairs)
    monkeypatch.setattr("mi_dask.ranking.methods.local._SHARED_PRODUCTS", 0)
    np.testing.assert_allclose(ranker.decision_function(points, pairs), shared, atol=1e-6)
