import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import label_agreement, two_views

from mi_dask import InputError, MetricImitation
from mi_dask.metric.choice import Choice

LEARNERS = [
    MetricImitation(),
    MetricImitation(manifold="lle"),
    MetricImitation(solver="eigenfunction"),
    MetricImitation(kernel=True),
]


@parametrize_with_checks(LEARNERS)
def test_scikit_learn_accepts_it(estimator, check):
    check(estimator)


@pytest.mark.parametrize("learner", LEARNERS)
def test_it_finds_the_signal_for_unseen_rows(learner):
    target, source, labels = two_views(1000)
    embedded = learner.fit(target[:600], source[:600]).transform(target[600:])
    assert label_agreement(target[600:], labels[600:]) < 0.55
    assert label_agreement(embedded, labels[600:]) > 0.85


@pytest.mark.parametrize("learner", LEARNERS)
def test_distances_ignore_the_targets_origin_and_the_sources_scale(learner):
    target, source, _ = two_views(200)
    plain = pdist(learner.fit_transform(target, source))
    np.testing.assert_allclose(
        pdist(learner.fit_transform(target + 50, source * 2.0**80)), plain, atol=1e-6
    )


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize(
    ("target", "source"),
    [
        (np.ones((50, 3)), np.eye(50)),
        (np.eye(50), np.zeros((50, 3))),
        (np.eye(3).repeat(20, axis=0), np.eye(3).repeat(20, axis=0)),
        (np.eye(2), np.eye(2)),
    ],
)
def test_degenerate_data_gives_finite_rows(learner, target, source):
    embedded = learner.fit_transform(target, source)
    assert embedded.size
    assert np.isfinite(embedded).all()


def test_the_best_held_out_candidate_is_used_and_given_settings_are_kept():
    target, source, _ = two_views()
    learner = MetricImitation(n_neighbors=7).fit(target, source)
    assert {choice.neighbors for choice in learner.scores_} == {7}
    chosen = Choice(learner.n_neighbors_, learner.scaling_, learner.ridge_)
    assert learner.scores_[chosen] == pytest.approx(max(learner.scores_.values()), abs=0.011)
    assert learner.scores_[chosen] > min(learner.scores_.values()) + 0.05


def test_mistakes_are_named():
    target, source, _ = two_views(30)
    with pytest.raises(InputError, match="Did you mean 'weighted'"):
        MetricImitation(scaling="wieghted").fit(target, source)
    with pytest.raises(ValueError, match="30, 29"):
        MetricImitation().fit(target, source[1:])
    with pytest.raises(InputError, match="recall must be"):
        MetricImitation(recall=90).fit(target, source)
    source[11, 3] = np.nan
    with pytest.raises(ValueError, match="row 11 of y"):
        MetricImitation().fit(target, source)


def test_a_column_in_other_units_hides_no_others():
    target, source, labels = two_views()
    target[:, 0] *= 1e8
    assert label_agreement(MetricImitation().fit_transform(target, source), labels) > 0.85


def test_a_source_with_nothing_to_teach_leaves_the_target_as_it_is():
    target, source, _ = two_views(200)
    embedded = MetricImitation().fit_transform(target, np.random.default_rng(0).permutation(source))
    np.testing.assert_allclose(pdist(embedded), pdist(target))


def test_a_source_of_tight_clusters_far_apart_teaches_its_own_neighbours():
    target, source, _ = two_views(200)
    sides = np.where(np.arange(200) % 2, 1.0, -1.0)[:, None]
    learner = MetricImitation(5, scaling="unit", ridge=0.01, normalize_source=False)
    near, far = (learner.fit(target, source + gap * sides).eigenvalues_ for gap in (100, 1e10))
    np.testing.assert_allclose(far, near, rtol=1e-3)


def test_the_score_is_the_fraction_of_source_neighbours_kept():
    target, source, _ = two_views(300)
    learner = MetricImitation().fit(target[:200], source[:200])
    points, source = learner.transform(target[200:]), source[200:]
    distances = cdist(points, points), cdist(source, source, "cosine")
    found, true = (np.argsort(one, axis=1)[:, 1:4] for one in distances)
    kept = np.mean([np.isin(*row) for row in zip(found, true, strict=True)])
    assert 0.3 < kept < 1
    assert learner.score(target[200:], source) == pytest.approx(kept)


def test_rows_that_tie_in_the_source_all_count_as_kept():
    target, source, labels = two_views(200)
    learner = MetricImitation().fit(target, source)
    agreement = label_agreement(learner.transform(target), labels, 3)
    assert learner.score(target, np.eye(6)[labels]) == pytest.approx(agreement)


@pytest.mark.parametrize("prefix", ["", "metricimitation__"])
def test_model_selection_needs_no_scorer(prefix):
    target, source, _ = two_views(240)
    learner = MetricImitation(10, scaling="weighted", ridge=0.01)
    learner = make_pipeline(StandardScaler(), learner) if prefix else learner
    grid = {f"{prefix}scaling": ["unit", "weighted"]}
    search = GridSearchCV(learner, grid, cv=3, error_score="raise").fit(target, source)
    assert search.best_params_ == {f"{prefix}scaling": "weighted"}
    assert search.best_score_ == pytest.approx(
        cross_val_score(learner, target, source, cv=3).mean()
    )
