"""Any learner, trained against the adversary."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

import shiftproof as sp

# Held-out rows differ between weighted and repeated rows.
FOLDS_DIFFER = {
    f"check_sample_weight_equivalence_on_{kind}_data": "the folds differ"
    for kind in ("dense", "sparse")
}


@parametrize_with_checks(
    [
        sp.RobustMetaClassifier(LogisticRegression(max_iter=1000), n_rounds=2, cv=2),
        sp.RobustMetaRegressor(LinearRegression(), n_rounds=2, cv=2),
    ],
    expected_failed_checks=lambda _: FOLDS_DIFFER,
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def two_slopes(n=2000):
    """A small group wants the opposite slope. The worst group is best served by none."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, 1))
    group = rng.random(n) < 0.15
    return x, np.where(group, -1, 1) * x[:, 0] + 0.1 * rng.normal(size=n), group


@pytest.mark.parametrize(("shift", "by"), [("kl:0.2", "group"), ("chi2:0.3", "sample")])
def test_a_linear_learner_comes_close_to_the_exact_robust_fit(shift, by):
    X, y, group = two_slopes()
    meta = sp.RobustMetaRegressor(LinearRegression(), shift, by=by, n_rounds=8)
    models = [meta, sp.RobustRegressor(shift, by=by, alpha=0), sp.RobustRegressor("kl:0", alpha=0)]
    terms = {"sample_group": group, "shift": shift, "by": by, "loss": "squared_error"}
    ours, exact, plain = (
        sp.audit(y, each.fit(X, y, sample_group=group).predict(X), **terms).worst_case_risk
        for each in models
    )
    assert ours - exact < 0.15 * (plain - exact)


def test_the_adversary_sees_held_out_losses_of_a_learner_that_interpolates():
    rng = np.random.default_rng(0)
    X, noisy = rng.normal(size=(300, 1)), np.arange(300) < 100
    y = X[:, 0] + noisy * rng.normal(size=300)
    model = sp.RobustMetaRegressor(DecisionTreeRegressor()).fit(X, y, sample_group=noisy)
    assert_allclose(model.predict(X), y)
    assert model.group_losses_[1] > 1
    assert model.worst_case_probabilities_[1] > 0.7


def test_an_unseeded_forest_gives_repeatable_decisions_that_guard_the_rare_class():
    rng = np.random.default_rng(0)
    y = rng.random(1600) < 0.1
    X = rng.normal(size=(1600, 2)) + y[:, None]
    forest = ExtraTreesClassifier(10, min_samples_leaf=10)
    first, second, plain = (
        sp.RobustMetaClassifier(forest, shift, n_rounds=2).fit(X[:800], y[:800]).predict(X[800:])
        for shift in ("kl:0.5", "kl:0.5", "kl:0")
    )
    assert_array_equal(first, second)
    assert forest.random_state is None
    robust, ordinary = (sp.audit(y[800:], each).worst_case_risk for each in (first, plain))
    assert robust < 0.75 * ordinary


@pytest.mark.parametrize("loss", ["zero_one", "log_loss"])
def test_without_a_shift_a_pipeline_is_the_plain_one(loss):
    X, y, group = two_slopes(200)
    frame = pd.DataFrame({"x": X[:, 0], "kind": np.where(group, "a", "b")})
    columns = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    pipeline = make_pipeline(columns, LogisticRegression())
    model = sp.RobustMetaClassifier(pipeline, "kl:0", loss=loss).fit(frame, y > 0.5)
    assert_allclose(model.predict_proba(frame), pipeline.fit(frame, y > 0.5).predict_proba(frame))
    assert len(model.validation_risks_) == 1


def test_exposure_reaches_the_learner_as_rates_and_weights():
    rng = np.random.default_rng(0)
    X, years = rng.normal(size=(200, 1)), rng.uniform(0.1, 3, 200)
    y = rng.poisson(years * np.exp(X[:, 0]))
    model = sp.RobustMetaRegressor(PoissonRegressor(), "kl:0", loss="poisson")
    expected = years * PoissonRegressor().fit(X, y / years, years).predict(X)
    assert_allclose(model.fit(X, y, exposure=years).predict(X, exposure=years), expected, rtol=1e-6)


def test_tradeoff_and_select_model_harden_a_learner():
    X, y, group = two_slopes(600)
    options = {"sample_group": group, "shift": "kl:0.05", "cv": 2}
    result = sp.tradeoff(LinearRegression(), X, y, radii=[0.05], **options)
    plain = sp.cross_val_audit(LinearRegression(), X, y, **options)
    assert result.reports["plain"].worst_case_risk == pytest.approx(plain.worst_case_risk)
    assert result.best == "kl:0.05"
    selection = sp.select_model(X, y, classification=False, learner=[LinearRegression()], **options)
    best_alone = min(selection.candidates[2:], key=lambda each: each.worst_case_risk)
    assert (best_alone.learner, best_alone.training) == ("LinearRegression", "robust")
    saved = sp.audit(
        y, selection.model.predict(X), loss="squared_error", sample_group=group, shift="kl:0.05"
    )
    assert saved.worst_case_risk < 0.96 * plain.worst_case_risk


def test_what_it_cannot_train_is_refused():
    X, y, _ = two_slopes(60)
    with pytest.raises(sp.InputError, match="does not take sample_weight"):
        sp.RobustMetaClassifier(KNeighborsClassifier()).fit(X, y > 0)
    with pytest.raises(sp.InputError, match="needs positive predictions"):
        sp.RobustMetaRegressor(LinearRegression(), loss="poisson").fit(X, np.maximum(y, 0))


def test_a_plain_fit_reports_the_errors_that_it_makes():
    rng = np.random.default_rng(0)
    y = rng.random(4000) < 0.1
    X = rng.normal(size=(4000, 1)) + y[:, None]
    model = sp.RobustMetaClassifier(GaussianNB(priors=[0.5, 0.5]), "kl:0").fit(X, y)
    # With equal priors the threshold lies half a deviation from each class's mean.
    assert_allclose(model.group_losses_, 0.31, atol=0.05)
