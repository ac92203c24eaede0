"""An update keeps what the model was for."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import PoissonRegressor, QuantileRegressor, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import shiftproof as sp
from shiftproof._losses import regression_loss_of

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1000, 2))
Y = X[:, 0] + RNG.normal(size=1000)
COUNTS = RNG.poisson(np.exp(X[:, 0] - 1))
OLD, NEW, LATER = slice(300), slice(300, 420), slice(420, None)


def updated(model, y, **options):
    return sp.update(model.fit(X[OLD], y[OLD], **options), X[NEW], y[NEW])


@pytest.mark.parametrize(
    "model",
    [
        QuantileRegressor(quantile=0.9, alpha=0),
        GridSearchCV(QuantileRegressor(quantile=0.9), {"alpha": [0]}, cv=2),
        lgb.LGBMRegressor(n_jobs=1, objective="quantile", alpha=0.9, n_estimators=20, verbosity=-1),
    ],
)
def test_a_quantile_stays_one(model):
    assert np.mean(Y[LATER] < updated(model, Y).predict(X[LATER])) == pytest.approx(0.9, abs=0.06)


@pytest.mark.parametrize("model", [PoissonRegressor(alpha=0), Ridge()])
def test_counts_get_no_negative_prediction_or_bound(model):
    better = updated(model, COUNTS)
    assert better.predict(X).min() >= 0
    assert better.predict_interval(X).min() == 0


def test_costs_are_kept_inside_a_pipeline():
    classifier = sp.RobustAutoClassifier("kl:0", cost={True: 10}, learners="linear")
    model = make_pipeline(StandardScaler(), classifier)
    after = updated(model, Y > 1).predict(X).mean()
    assert after == pytest.approx(model.predict(X).mean(), abs=0.1)


def test_the_figures_keep_their_terms():
    model = sp.RobustAutoClassifier("kl:0.05", loss="log_loss", confidence=0.8, learners="linear")
    once = updated(model, Y > 1)
    for each in (once, sp.update(once, X[LATER], Y[LATER] > 1)):
        terms = [each.card_.figures.entries[name] for name in ("loss", "shift", "confidence")]
        assert terms == ["log_loss", "kl:0.05", 0.8]


def test_groups_with_too_few_new_rows_keep_their_intervals():
    group = np.arange(1000) % 3
    model = sp.RobustAutoRegressor(learners="linear").fit(X, Y, sample_group=group)
    for given in (group[:30], None):
        better = sp.update(model, X[:30], Y[:30], sample_group=given)
        low, high = better.predict_interval(X, sample_group=group).T
        assert np.isfinite(high).all()
        assert np.mean((low <= Y) & (high >= Y)) > 0.85


@pytest.mark.parametrize(
    "model",
    [
        sp.RobustRegressor(loss="poisson"),
        sp.RobustRegressorCV(loss="poisson", alphas=[0.1], cv=2),
        sp.RobustAutoRegressor(loss="poisson", learners="linear"),
        sp.RobustBoostingRegressor(loss="poisson", n_estimators=5),
    ],
)
def test_a_model_of_rates_needs_the_exposure(model, tmp_path):
    sp.save(model.fit(X[OLD], COUNTS[OLD], exposure=np.full(300, 30)), tmp_path / "m")
    with pytest.raises(sp.InputError, match="fitted with an exposure"):
        sp.update(sp.load(tmp_path / "m"), X[NEW], COUNTS[NEW])


def test_paths_and_selections_of_rates_need_the_exposure(tmp_path):
    rows, exposure = (X[OLD], COUNTS[OLD]), np.full(300, 30)
    path = sp.fit_path(sp.RobustRegressor(loss="poisson"), *rows, alphas=[0.1], exposure=exposure)
    chosen = sp.select_model(*rows, classification=False, learner=Ridge(), exposure=exposure)
    for model in (*path, chosen.model):
        sp.save(model, tmp_path / "m")
        with pytest.raises(sp.InputError, match="fitted with an exposure"):
            sp.update(sp.load(tmp_path / "m"), X[NEW], COUNTS[NEW])


def test_reordered_columns_and_arrays_update_alike():
    frame = pd.DataFrame(X, columns=["a", "b"])
    model = Ridge().fit(frame[OLD], Y[OLD])
    expected = sp.update(model, frame[NEW], Y[NEW] + 1).predict(frame)
    for few in (frame[NEW][["b", "a"]], X[NEW]):
        np.testing.assert_allclose(sp.update(model, few, Y[NEW] + 1).predict(frame), expected)


def test_a_refit_keeps_pandas_categories():
    frame = pd.DataFrame({"x": X[:, 0], "town": pd.Categorical(np.where(X[:, 1] > 0, "a", "b"))})
    model = lgb.LGBMRegressor(n_jobs=1, n_estimators=10, verbosity=-1).fit(frame[OLD], Y[OLD])
    better = sp.update(model, frame[NEW], Y[NEW] + 3, old=(frame[OLD], Y[OLD]))
    assert better.predict(frame).mean() == pytest.approx(3, abs=0.4)


def test_a_stream_that_turns_negative_is_still_covered():
    model = sp.RobustConformal(Ridge(), "kl:0").fit(X, Y + 10)
    for start in range(0, 900, 100):
        model.adapt_coverage(X[start : start + 100], Y[start : start + 100])
    low, high = model.predict_interval(X[900:]).T
    assert np.mean((low <= Y[900:]) & (Y[900:] <= high)) > 0.7


def test_an_updated_quantile_is_monitored_at_its_own_level():
    better = updated(QuantileRegressor(quantile=0.9, alpha=0), Y)
    assert not sp.monitor(better, Y[LATER], X=X[LATER]).breached


def test_a_tweedie_model_keeps_its_power():
    model = lgb.LGBMRegressor(n_jobs=1, objective="tweedie", tweedie_variance_power=1.1)
    assert regression_loss_of(model).power == 1.1


def test_rows_without_a_unit_are_each_their_own():
    frame = pl.DataFrame({"x": X[:, 0], "y": Y + 2 * (np.arange(1000) >= 300)})
    model = Ridge().fit(frame[OLD][["x"]], frame[OLD]["y"])
    new = frame[NEW].with_columns(patient=pl.lit(None, pl.String))
    better = sp.update_table(model, new, target="y", unit="patient")
    assert better.predict(frame[LATER][["x"]]).mean() == pytest.approx(2, abs=0.4)
    with pytest.raises(sp.InputError, match="unit"):
        sp.update_table(model, new, target="y", unit="nobody")
