"""Units, far values, thin folds and options that would otherwise go wrong in silence."""

import pickle
import subprocess
import sys

import joblib
import lightgbm as lgb
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV

import shiftproof as sp
from shiftproof._estimators.boosting.leaves import fold_into_leaves

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 2))
TARGET = 5 + X[:, 0] + 0.1 * RNG.normal(size=400)
LABEL = X[:, 0] + RNG.logistic(size=400) / 2 > 0


def trees(**params):
    return sp.RobustBoostingRegressor("kl:0", n_estimators=20, lightgbm_params=params)


@pytest.mark.parametrize("loss", ["huber", "absolute_error", "quantile"])
def test_a_penalty_that_a_large_unit_makes_crushing_is_pointed_out(loss):
    with pytest.warns(sp.ShiftproofWarning, match="penalty outweighs"):
        sp.RobustRegressor("kl:0", loss=loss, alpha=1e-4).fit(X, 1e6 * TARGET)
    remedied = sp.RobustRegressor("kl:0", loss=loss).fit(X, 1e6 * TARGET)
    assert remedied.score(X, 1e6 * TARGET) > 0.95


@pytest.mark.parametrize("unit", [1e-9, 1e6, 1e15])
@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
def test_trees_do_not_depend_on_the_unit_of_the_target(unit, loss):
    model = sp.RobustBoostingRegressor("kl:0", loss=loss, n_estimators=60)
    expected = model.fit(X, TARGET).predict(X)
    assert_allclose(model.fit(X, unit * TARGET).predict(X), unit * expected, rtol=1e-4)


@pytest.mark.parametrize("code", [999_999_999, -9999])
def test_a_code_among_numbers_is_pointed_out(code):
    spoiled = X.copy()
    spoiled[:8, 0] = code
    with pytest.warns(sp.ShiftproofWarning, match=f"Feature 0 holds {code} or the like in 8"):
        sp.RobustClassifier("kl:0").fit(spoiled, LABEL)
    with pytest.warns(sp.ShiftproofWarning, match=f"'column_1' holds {code}"):
        sp.TableEncoder().fit(spoiled)
    with pytest.warns(sp.ShiftproofWarning, match=f"The target holds {code}"):
        sp.TableEncoder().fit(X[:, 1:], spoiled[:, 0])
    assert sp.TableEncoder(missing=[code]).fit(spoiled).codings_[0].scale < 2


def test_weights_that_leave_a_few_rows_are_pointed_out():
    with pytest.warns(sp.ConcentrationWarning, match="400 rows count like 2"):
        trees().fit(X, TARGET, sample_weight=np.r_[1e6, 1e6, np.ones(398)])


def test_a_heavy_tail_is_pointed_out_and_a_light_one_is_not():
    rng = np.random.default_rng(0)
    heavy = [bool(sp.audit(losses=rng.lognormal(0, 1.5, 1000) ** 2).notes) for _ in range(50)]
    light = [bool(sp.audit(losses=rng.normal(size=1000) ** 2).notes) for _ in range(50)]
    assert (sum(heavy), sum(light)) == (pytest.approx(50, abs=2), pytest.approx(0, abs=2))


@pytest.mark.parametrize("degrees", [3, 5])
def test_the_interval_of_a_heavy_tail_holds(degrees):
    misses = np.random.default_rng(0).standard_t(degrees, size=(100, 500))
    ends = np.array([sp.audit(losses=each**2).ordinary_interval for each in misses])
    truth = degrees / (degrees - 2)
    assert np.mean((ends[:, 0] < truth) & (truth < ends[:, 1])) >= 0.9
    assert np.median(ends[:, 1]) < 3 * truth


def test_a_feature_that_ranks_a_rare_class_almost_perfectly_is_pointed_out():
    rng = np.random.default_rng(0)
    y = rng.random(4000) < 0.03
    with pytest.warns(sp.ShiftproofWarning, match="'leak' may give the target away"):
        sp.TableEncoder().fit(pl.DataFrame({"leak": 3.3 * y + rng.normal(size=4000)}), y)


def test_a_first_period_of_one_class_is_skipped():
    report = sp.cross_val_audit(LogisticRegression(), X, LABEL & (np.arange(400) > 90), cv="time")
    assert "Skipped 1 split" in report.notes[0]


@pytest.mark.parametrize(
    ("alias", "main", "value"),
    [
        ("min_sum_hessian", "min_sum_hessian_in_leaf", 60),
        ("max_leaf_output", "max_delta_step", 0.1),
    ],
)
def test_an_alias_acts_like_its_main_name(alias, main, value):
    aliased, named, plain = (
        trees(**params).fit(X, TARGET).predict(X) for params in ({alias: value}, {main: value}, {})
    )
    assert_allclose(aliased, named)
    assert np.abs(named - plain).max() > 0.1


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"max_dept": 2}, "mean 'max_depth'"),
        ({"subsample": 0.5}, "bagging_freq"),
        ({"alpha": 1}, "no option"),
    ],
)
def test_a_parameter_without_effect_is_pointed_out(params, message):
    with pytest.warns(sp.ShiftproofWarning, match=message):
        trees(**params).fit(X, TARGET)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"monotone_constraints": [1, 1]}, "categories have no order"),
        ({"mc": "0,-1"}, "categories have no order"),
        ({"monotone_constraints": [1]}, "list of 2"),
        ({"monotone_constraints": {"x": 1}}, "list of 2"),
        ({"max_bin": 9, "max_bins": 9}, "twice"),
        ({"feature_fraction": 7}, "feature_fraction"),
    ],
)
def test_parameters_that_lightgbm_cannot_take_are_refused(params, message):
    frame = pl.DataFrame({"x": X[:, 0], "plan": list("ab") * 200})
    with pytest.raises(sp.InputError, match=message):
        trees(**params).fit(frame, TARGET)


@pytest.mark.parametrize("varying", [0, 1])
def test_constant_features_give_the_mean(varying):
    features = np.zeros((60, 2))
    features[:varying] = 1
    assert_allclose(trees().fit(features, np.arange(60.0) % 5).predict(features), 2, atol=0.5)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_the_booster_predicts_by_itself(classes):
    if classes:
        y = np.digitize(X[:, 0] + X[::-1, 1], [0.5, 1.0][: classes - 1])
        model = sp.RobustBoostingClassifier(n_estimators=30).fit(X, y)
        expected = model.predict_proba(X)[:, 1] if classes == 2 else model.predict_proba(X)
    else:
        model = trees().fit(X, TARGET)
        expected = model.predict(X)
    assert_allclose(model.booster_.predict(X), expected, atol=1e-12)


def test_the_booster_applies_a_log_link():
    model = trees().set_params(loss="poisson").fit(X, np.exp(X[:, 0]))
    assert_allclose(model.booster_.predict(X), model.predict(X))


@pytest.mark.parametrize("n_scores", [1, 3])
@pytest.mark.parametrize("rounds", [0, 4])
def test_folding_shifts_and_scales_the_scores(n_scores, rounds):
    params = {"objective": "multiclass" if n_scores > 1 else "regression", "num_class": n_scores}
    booster = lgb.Booster(params | {"verbosity": -1}, lgb.Dataset(X, np.digitize(X[:, 0], [0, 1])))
    for _ in range(rounds):
        booster.update()
    booster = lgb.Booster(model_str=booster.model_to_string())
    before = booster.predict(X, raw_score=True).reshape(len(X), -1)
    intercept = np.arange(1.0, 1 + n_scores)
    after = fold_into_leaves(booster, intercept, 2.5).predict(X, raw_score=True)
    assert_allclose(after.reshape(len(X), -1), (before + intercept) / 2.5)


def test_linear_trees_keep_their_intercept():
    model = trees(linear_tree=True).set_params(n_estimators=100).fit(X, 50 + 2 * X[:, 0])
    assert_allclose(model.booster_.predict(X), 50 + 2 * X[:, 0], atol=0.2)


def test_the_scorer_tunes_a_threshold():
    y = X[:, 0] + X[::-1, 1] > 1.5
    scorer = sp.worst_case_scorer("worst", by="class")
    tuned = TunedThresholdClassifierCV(LogisticRegression(), scoring=scorer, thresholds=20, cv=2)
    assert scorer(tuned.fit(X, y), X, y) > scorer(LogisticRegression().fit(X, y), X, y) + 0.1


def test_the_scorer_survives_pickling_and_takes_a_searchs_weights():
    scorer = pickle.loads(pickle.dumps(sp.worst_case_scorer("kl:0", by="class")))
    weights = 1.0 + 9 * (X[:, 1] > 0)
    y = X[:, 0] + X[::-1, 1] > 0
    ours, theirs = (
        GridSearchCV(LogisticRegression(), {}, scoring=scoring).fit(X, y, sample_weight=weights)
        for scoring in (scorer, "accuracy")
    )
    assert ours.best_score_ == pytest.approx(theirs.best_score_ - 1)


def test_folds_run_under_the_multiprocessing_backend():
    serial = sp.cross_val_audit(LogisticRegression(), X, LABEL, cv=2)
    with joblib.parallel_config(backend="multiprocessing"):
        spread = sp.cross_val_audit(LogisticRegression(), X, LABEL, cv=2, n_jobs=2)
    assert spread.worst_case_risk == pytest.approx(serial.worst_case_risk)


def test_lightgbm_is_loaded_only_for_trees():
    script = "import sys, shiftproof as sp; sp.fit_table; assert 'lightgbm' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
