import json

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from scipy.special import softmax
from scipy.stats import norm
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler, TargetEncoder

import shiftproof as sp


def test_the_choice_comes_near_the_best_possible_and_says_what_it_cost(imbalanced, worst_error):
    X, y = imbalanced(2000)
    names = np.array(["well", "ill"])
    selection = sp.select_model(X, names[y], classification=True, linear_encoder=StandardScaler())
    X, y = imbalanced(40_000, seed=1)
    assert worst_error(selection.model, X, names[y]) < norm.cdf(-1) + 0.025
    assert selection.best.offsets
    assert selection.best.worst_case_risk == min(c.worst_case_risk for c in selection.candidates)
    assert selection.best.ordinary_risk > selection.plain.ordinary_risk
    assert [label for label, *_ in selection.worse_groups()] == ["well"]
    assert "1 of 2 groups got worse: “well” (" in str(selection)
    assert json.loads(json.dumps(selection.to_dict()))["best"] == selection.best.name


@pytest.mark.parametrize(("shape", "learner"), [(np.negative, "linear"), (np.abs, "trees")])
def test_the_learner_follows_the_data(shape, learner):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    y = shape(X[:, 0]) + rng.normal(size=400) / 10
    options = {"sample_group": X[:, 1] > 1, "learner": ["linear", "boosting"]}
    selection = sp.select_model(X, y, classification=False, **options)
    assert max(selection.candidates, key=lambda each: each.weight or 0).learner.endswith(learner)
    assert selection.model.score(X, y) > 0.9


def test_risks_are_pooled_over_the_given_folds():
    rng = np.random.default_rng(0)
    X, group = (
        rng.uniform(-2, 2, size=(200, 3)),
        rng.choice(["a", "b", "c"], 200, p=[0.7, 0.2, 0.1]),
    )
    y = X[:, 0] * np.where(group == "c", -1, 1) + rng.normal(size=200)
    options = {"learner": "linear", "alpha": 0.1, "cv": KFold(4), "sample_group": group}
    selection = sp.select_model(sparse.csr_array(X), y, classification=False, **options)
    predictions = cross_val_predict(Ridge(alpha=0.1 * 150 / 2), X, y, cv=KFold(4))
    report = sp.audit(y, predictions, sample_group=group, loss="squared_error")
    assert selection.plain.worst_case_risk == pytest.approx(report.worst_case_risk, rel=1e-3)
    assert selection.best.worst_case_risk < 0.85 * selection.plain.worst_case_risk
    assert selection.plain.alpha == selection.model.alpha == 0.1


def test_a_plain_model_wins_when_robustness_buys_nothing():
    X = np.repeat([[-1.0], [1.0]], [150, 50], axis=0)
    selection = sp.select_model(X, X[:, 0] > 0, classification=True, learner="linear")
    assert (selection.best.learner, selection.best.training) == ("linear", "plain")
    assert "Effect No other" in " ".join(str(selection).split())


def test_encoders_never_learn_from_the_rows_that_they_are_judged_on():
    class Memory(TransformerMixin, BaseEstimator):
        """Gives away the target of every row that it has seen."""

        def fit(self, X, y):
            self.known_ = dict(zip(X[:, 0], y, strict=True))
            return self

        def transform(self, X):
            return np.array([[self.known_.get(row, 0.0)] for row in X[:, 0]])

    X, y = np.arange(200)[:, None], np.random.default_rng(0).normal(size=200)
    encoders = {"linear_encoder": Memory(), "tree_encoder": Memory()}
    selection = sp.select_model(X, y, classification=False, **encoders)
    assert min(each.ordinary_risk for each in selection.candidates) > 0.95 * y.var()


def test_text_columns_need_no_encoder_and_the_winner_can_be_saved(tmp_path):
    town = np.arange(300) % 6
    frame, weights = pl.DataFrame({"town": [f"t{each}" for each in town]}), np.arange(300) % 5
    options = {"sample_weight": weights, "cv": GroupKFold(3), "groups": np.arange(300) // 50}
    selection = sp.select_model(frame, town % 2, classification=True, **options)
    assert {"linear", "deep trees"} <= {each.learner for each in selection.candidates}
    assert selection.held_out_rows == 240
    sp.save(selection.model, tmp_path / "best.model")
    assert sp.load(tmp_path / "best.model").score(frame, town % 2) == 1


@pytest.mark.parametrize("shift", ["mmd:0.01", "wasserstein:0.05", "arks:0.1"])
def test_other_kinds_of_shift_have_only_a_linear_candidate(imbalanced, shift):
    X, y = imbalanced(100)
    selection = sp.select_model(X, y, classification=True, shift=shift, alpha=0.01, cv=2)
    assert {each.learner for each in selection.candidates} == {"linear", "constant"}
    assert all(each.worst_case_risk > each.ordinary_risk for each in selection.candidates)
    with pytest.raises(sp.InputError, match="other than 'linear'"):
        sp.select_model(X, y, classification=True, shift=shift, learner="boosting")


def test_time_makes_the_folds_run_forward_whatever_the_order_of_the_rows():
    rng = np.random.default_rng(0)
    time, X = rng.permutation(300), rng.normal(size=(300, 1))
    options = {"classification": False, "learner": "linear", "shift": "kl:0"}
    shuffled = sp.select_model(X, 1.0 * time, **options)
    forward = sp.select_model(X, 1.0 * time, time=time, **options)
    # The past's mean lags behind a trend, where that of shuffled rows misses by the variance.
    assert shuffled.best.ordinary_risk == pytest.approx(time.var(), rel=0.05)
    (level,) = (each for each in forward.candidates if each.name == "plain linear")
    assert level.ordinary_risk > 1.3 * time.var()


def test_a_learner_of_ones_own_competes_and_its_best_setting_is_refitted():
    class Polynomial(sp.Learner):
        name = "polynomial"
        settings = (1, 3, 15)

        def fit(self, rows, setting):
            model = make_pipeline(PolynomialFeatures(setting), LinearRegression())
            return model.fit(rows.X, rows.y)

    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, size=(80, 1))
    y = X[:, 0] ** 3 - 2 * X[:, 0] + rng.normal(size=80) / 10
    learners = ["linear", Ridge(), Polynomial()]
    selection = sp.select_model(X, y, classification=False, learner=learners)
    assert {"linear", "Ridge", "polynomial"} <= {each.learner for each in selection.candidates}
    (polynomial,) = selection.model.estimators_
    np.testing.assert_allclose(polynomial[-1].coef_, [0, -2, 0, 1], atol=0.06)


def test_thresholds_of_folds_with_another_class_mix_suit_the_final_model():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3000, 2)), rng.random(3000) < np.linspace(0.01, 0.3, 3000)
    options = {"classification": True, "learner": "linear", "alpha": 1.0}
    forward = sp.select_model(X, y, cv=TimeSeriesSplit(3), **options)
    said_yes = forward.model.predict(X).mean()
    error = said_yes * (1 - y[750:].mean()) + (1 - said_yes) * y[750:].mean()
    assert error == pytest.approx(forward.best.ordinary_risk, abs=0.15)


def test_an_encoder_that_reads_the_target_is_cross_fitted_in_each_fold():
    rng = np.random.default_rng(0)
    shop = rng.integers(200, size=1200)
    X, noise = shop[:, None], rng.normal(size=1200)
    model = sp.RobustAutoRegressor("kl:0", encoder=TargetEncoder(cv=KFold(5)))
    assert model.fit(X, noise).report_.ordinary_risk > 0.98 * noise.var()
    assert model.predict(X).var() < 0.02
    level = 2 * rng.normal(size=200)
    assert 1 < model.fit(X, level[shop] + noise).report_.ordinary_risk < 1.7
    assert np.mean((model.predict(X) - level[shop]) ** 2) < 0.3


@pytest.mark.parametrize(
    "options",
    [
        {"linear_encoder": TfidfVectorizer(), "learner": "linear"},
        {"learner": [make_pipeline(TfidfVectorizer(), LogisticRegression())]},
    ],
)
def test_a_list_of_texts_goes_to_the_users_own_parts(options):
    texts = [f"{'good' if row % 2 else 'poor'} item{row % 7} lot{row}" for row in range(60)]
    selection = sp.select_model(texts, np.arange(60) % 2, classification=True, **options)
    assert selection.model.predict(["good thing", "poor thing"]).tolist() == [1, 0]


def test_splits_may_list_their_rows_in_any_order():
    X = np.random.default_rng(0).normal(size=(400, 2))
    cv = ShuffleSplit(2, test_size=0.3, random_state=0)
    model = sp.RobustAutoRegressor("kl:0", learners="boosting", cv=cv).fit(X, np.abs(X[:, 0]))
    assert model.report_.ordinary_risk < 0.1 * np.abs(X[:, 0]).var()


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_the_coefficients_of_the_linear_learner_give_its_predictions(classes):
    rng = np.random.default_rng(0)
    X = pl.DataFrame({"a": rng.normal(50, 9, 300), "b": rng.normal(size=300)})
    y = X.to_numpy() @ [0.2, -1] + rng.normal(size=300)
    table = X.with_columns(y=np.digitize(y, [9, 11][: classes - 1]) if classes else y)
    model = sp.fit_table(table, target="y", learner="linear").model
    values = sp.coefficients(model)["per_unit"].to_numpy().reshape(-1, 3)
    scores = values[:, 0] + X.to_numpy() @ values[:, 1:].T
    if not classes:
        np.testing.assert_allclose(scores[:, 0], model.predict(X))
        assert model.predict_interval(X).shape == (300, 2)
    else:
        logits = scores if classes > 2 else scores * [0, 1]
        np.testing.assert_allclose(softmax(logits, axis=1), model.predict_proba(X), atol=1e-9)
    with pytest.raises(sp.InputError, match="learner linear"):
        sp.coefficients(sp.fit_table(table, target="y", learner="boosting").model)
