import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import norm
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import shiftproof as sp

WEIGHTS = {
    f"check_sample_weight_equivalence_on_{kind}_data": "repeated rows fall into different folds"
    for kind in ("dense", "sparse")
}


class GivenScores(ClassifierMixin, BaseEstimator):
    """The features are the scores."""

    def fit(self, X, y):
        self.classes_ = np.arange(max(X.shape[1], 2))
        return self

    def decision_function(self, X):
        return X.squeeze()


def tuned(scores, y, **options):
    model = GivenScores().fit(scores, y)
    return sp.RobustThresholdClassifier(model, cv="prefit", **options).fit(scores, y)


@parametrize_with_checks(
    [sp.RobustThresholdClassifier(LogisticRegression(max_iter=1000), cv=2)],
    expected_failed_checks=lambda _: WEIGHTS,
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("shift", "threshold"), [("worst", 1), ("kl:0", 1 + np.log(9) / 2), ("tv:0.1", 1 + np.log(2))]
)
@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1e-4, 0), (100, 5)])
def test_the_binary_threshold_is_the_bayes_one_of_the_worst_mix(
    imbalanced, shift, threshold, unit, origin
):
    X, y = imbalanced(40_000)
    offsets = tuned(unit * (X[:, :1] + origin), y, shift=shift).offsets_
    assert (offsets[0] - offsets[1]) / unit - origin == pytest.approx(threshold, abs=0.1)


@pytest.mark.parametrize("shift", [sp.KL(0.5), sp.CVaR(0.3), sp.WorstGroup()], ids=str)
def test_three_classes_reach_the_population_optimum(shift):
    centres, shares = np.array([0, 1.5, 4]), np.array([0.6, 0.1, 0.3])
    rng = np.random.default_rng(0)
    y = rng.choice(3, 30_000, p=shares)
    x = centres[y] + rng.normal(size=len(y))
    intercepts = np.log(shares) - centres**2 / 2

    def risk(offsets):
        low, high = -np.diff(intercepts + offsets) / np.diff(centres)
        right = norm.cdf([low, high, np.inf], centres) - norm.cdf([-np.inf, low, high], centres)
        return shift.worst_case(1 - right, shares).risk

    best = minimize(risk, -np.log(shares), method="Nelder-Mead").fun
    offsets = tuned(np.outer(x, centres) + intercepts, y, shift=shift).offsets_
    assert risk(offsets) < best + 0.01 < risk(np.zeros(3)) - 0.05


def test_little_data_does_little_harm_where_no_offset_is_needed():
    rng = np.random.default_rng(0)

    def draw(n_rows):
        y = np.arange(n_rows) % 5
        return rng.normal(size=(n_rows, 5)) + 2 * np.eye(5)[y], y

    scores, y = draw(20_000)

    def risk(offsets):
        errors = (scores + offsets).argmax(axis=1) != y
        return sp.KL(0.5).worst_case(np.bincount(y, errors) / 4000).risk

    harm = [risk(tuned(*draw(100)).offsets_) - risk(0) for _ in range(15)]
    assert np.mean(harm) < 0.015


def test_offsets_come_from_rows_that_the_model_has_not_seen(imbalanced, worst_error):
    # On its own training rows this model is always right, and no offset would be learned.
    memoriser = KNeighborsClassifier(60, weights="distance")
    model = sp.RobustThresholdClassifier(memoriser).fit(*imbalanced(2000))
    test = imbalanced(10_000, seed=1)
    assert worst_error(model, *test) < 0.21 < 0.27 < worst_error(model.estimator_, *test)


def test_groups_steer_the_offsets_and_are_not_needed_to_predict(imbalanced):
    X, y = imbalanced(30_000)
    hard = np.arange(30_000) < 10_000
    X[hard & (y == 1), 0] -= 1
    options = {"estimator": RidgeClassifier(), "shift": "worst"}
    by_class = sp.RobustThresholdClassifier(**options).fit(X, y)
    crossed = sp.RobustThresholdClassifier(**options).fit(X, y, sample_group=hard)
    assert crossed.predict(X).mean() > by_class.predict(X).mean() + 0.04
    assert crossed.group_losses_.max() == pytest.approx(norm.cdf(-0.5), abs=0.04)
    assert not hasattr(crossed, "predict_proba")


def test_a_fitted_model_is_left_unchanged_even_if_a_class_is_absent(imbalanced):
    X, y = imbalanced(600)
    labels = np.array(["b", "c", "a"])[np.where(X[:, 1] > 1.5, 2, y)]
    fitted = LogisticRegression().fit(X, labels)
    coef, rows = fitted.coef_.copy(), labels != "a"
    model = sp.RobustThresholdClassifier(FrozenEstimator(fitted)).fit(X[rows], labels[rows])
    np.testing.assert_array_equal(fitted.coef_, coef)
    assert model.predict([[0, 3], [-1, 0], [1.5, 0]]).tolist() == ["a", "b", "c"]
    with pytest.raises(sp.InputError, match="'B'"):
        model.fit(X, np.where(rows, "B", "c"))


@pytest.mark.parametrize("others", [0, 1])
def test_a_class_of_one_row_does_not_stop_the_folds(imbalanced, others):
    X, y = imbalanced(200)
    y *= others
    y[1] = 2
    assert sp.RobustThresholdClassifier(LogisticRegression()).fit(X, y).score(X, y) > 0.7


def test_saving_keeps_predictions_exactly(imbalanced, tmp_path):
    X, y = imbalanced(300)
    model = sp.RobustThresholdClassifier(sp.RobustClassifier("kl:0")).fit(X, y)
    sp.save(model, tmp_path / "offsets.model")
    loaded = sp.load(tmp_path / "offsets.model")
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_bad_input_is_named(imbalanced):
    with pytest.raises(sp.InputError, match="gives no scores"):
        sp.RobustThresholdClassifier(LinearRegression()).fit(*imbalanced(50))
    with pytest.raises(sp.InputError, match="shift of the mix"):
        sp.RobustThresholdClassifier(RidgeClassifier(), shift="mmd:0.1").fit(*imbalanced(50))
