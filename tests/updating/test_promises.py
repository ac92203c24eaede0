"""Intervals, forecasts and alarms come true in simulation."""

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import RepeatedKFold

import shiftproof as sp


def line(rows, seed, noise=1.0):
    rng = np.random.default_rng(seed)
    X = pl.DataFrame(rng.normal(size=(rows, 2)), schema=["u", "v"])
    return X, 20 + 4 * X["u"].to_numpy() + noise * rng.normal(size=rows)


def coverage(model, X, y, **options):
    low, high = model.predict_interval(X, **options).T
    return np.mean((low <= y) & (y <= high))


@pytest.fixture(scope="module")
def trees():
    return sp.RobustAutoRegressor(learners="boosting").fit(*line(800, 0))


def test_intervals_widen_for_a_feature_far_out_of_range(trees):
    X, y = line(500, 1)
    assert coverage(trees, X.with_columns(pl.col("u") + 6), y + 24) > 0.6


@pytest.mark.parametrize("as_given", [lambda X: X, pl.DataFrame.to_pandas])
def test_intervals_widen_only_for_an_empty_column_that_matters(trees, as_given):
    X, y = line(1000, 1)
    without = {
        name: as_given(X.with_columns(pl.lit(None, pl.Float64).alias(name))) for name in "uv"
    }
    assert coverage(trees, without["u"], y) > 0.85
    widths = [np.diff(trees.predict_interval(each)).mean() for each in (X, without["v"])]
    assert widths[1] < 1.25 * widths[0]


def test_intervals_hold_for_each_entity_and_widen_with_time():
    rng = np.random.default_rng(0)
    day, station = np.divmod(np.arange(400 * 30), 30)
    X = pl.DataFrame({"day": day, "station": [f"s{k}" for k in station]})
    y = station + np.where(station % 10 == 3, 6, 1) * rng.normal(size=len(day))
    model = sp.RobustAutoRegressor(learners="linear").fit(X[:9000], y[:9000], time="day")
    shares = [coverage(model, X[9000 + k :: 30], y[9000 + k :: 30]) for k in range(30)]
    assert min(shares) > 0.75
    widths = np.diff(
        model.predict_interval(pl.DataFrame({"day": [301, 390, 2000], "station": "s0"}))
    )
    assert widths[0] < widths[1] < widths[2]


def test_a_stream_in_large_batches_keeps_its_coverage():
    model = sp.RobustConformal(LinearRegression(), "kl:0").fit(*line(200, 0))
    shares = []
    for seed in range(1, 80):
        X, y = line(400, seed, noise=1 + 4 * (seed % 3 == 0))
        shares.append(coverage(model, X, y))
        model.adapt_coverage(X, y)
    assert np.mean(shares[20:]) == pytest.approx(0.9, abs=0.02)


def test_a_stream_widens_from_a_width_of_zero():
    X, _ = line(200, 0)
    exact = sp.RobustAutoRegressor(learners="linear").fit(X, np.r_[1.0, np.zeros(199)])
    y = np.random.default_rng(0).poisson(2, 200)
    shares = [coverage(exact.adapt_coverage(X, y), X, y) for _ in range(60)]
    assert np.mean(shares[30:]) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("repeats", [False, True])
def test_units_and_repeated_folds_count_once(repeats):
    rng, shares = np.random.default_rng(0), []
    for seed in range(8):
        X, y = line(60, seed)
        unit = np.arange(60).repeat(1 if repeats else 20)
        cv = RepeatedKFold(n_repeats=6, random_state=0) if repeats else 5
        model = sp.RobustConformal(LinearRegression(), "kl:0", cv=cv)
        rows = X[unit].to_numpy() + 0.01 * rng.normal(size=(len(unit), 2))
        model.fit(rows, y[unit], sample_unit=None if repeats else unit)
        new, truth = line(500, 99)
        shares.append(coverage(model, new.to_numpy(), truth))
    assert np.mean(shares) > 0.87


def test_a_model_of_rates_is_calibrated_with_its_exposure():
    rng = np.random.default_rng(0)
    X, years = rng.normal(size=(3000, 1)), rng.uniform(1, 40, 3000)
    y = rng.poisson(years * np.exp(X[:, 0] / 3))
    rates = sp.RobustRegressor("kl:0", loss="poisson").fit(X[:500], y[:500], exposure=years[:500])
    model = sp.RobustConformal(rates, "kl:0", cv="prefit")
    with pytest.raises(sp.InputError, match="exposure"):
        model.fit(X, y)
    model.fit(X[500:1500], y[500:1500], exposure=years[500:1500])
    assert coverage(model, X[1500:], y[1500:], exposure=years[1500:]) == pytest.approx(
        0.9, abs=0.04
    )
    with pytest.raises(sp.InputError, match="exposure"):
        model.adapt_coverage(X, y)


def test_the_forecast_holds_about_as_often_as_it_says_when_the_level_wanders():
    held, period = [], np.repeat(np.arange(20), 40)
    for seed in range(15):
        X, y = line(800, seed)
        y = y + np.random.default_rng(seed + 50).normal(size=20).cumsum()[period] / 2
        model = sp.RobustAutoRegressor(learners="linear").fit(X[:600], y[:600], time=period[:600])
        losses = (model.predict(X, time=period) - y) ** 2
        ahead = enumerate(model.forecast_.by_distance, 15)
        held += [losses[period == k].mean() <= upper for k, (_, upper) in ahead]
    assert len(held) == 75
    assert 0.8 < np.mean(held) < 0.99


def signals(result):
    return {each.name for each in result.signals}


def test_the_monitor_sees_a_doubled_risk_and_is_quiet_without(trees):
    def fired(noise):
        batches = (line(500, seed, noise) for seed in range(1, 21))
        return [sp.monitor(trees, y, X=X) for X, y in batches]

    assert not any(each.breached for each in fired(1.0))
    assert {each.remedy for each in fired(1.5)} == {"refit"}


def test_a_bias_asks_for_an_update_and_lost_skill_for_a_refit(trees):
    X, y = line(500, 1)
    biased = sp.monitor(trees, y + 0.8, X=X)
    assert "bias" in signals(biased)
    assert biased.remedy == "update"
    lost = sp.monitor(trees, y[::-1], X=X)
    assert {"naive", "coverage"} <= signals(lost)
    assert "Refit the model" in str(lost)


def test_counts_that_all_rise_alike_ask_for_an_update():
    X, mean = line(3000, 0, noise=0.0)
    rng, mean = np.random.default_rng(0), 10 * np.maximum(mean, 1)
    model = sp.RobustAutoRegressor(learners="linear").fit(X[:2000], rng.poisson(mean[:2000]))
    assert sp.monitor(model, rng.poisson(2 * mean[2000:]), X=X[2000:]).remedy == "update"


def test_the_monitor_sees_a_rare_class_vanish_from_the_answers():
    rng = np.random.default_rng(0)
    y = rng.random(6000) < 0.03
    X = rng.normal(size=(6000, 1)) + 3 * y[:, None]
    model = sp.RobustAutoClassifier(learners="linear").fit(X[:3000], y[:3000])
    assert not sp.monitor(model, y[3000:], X=X[3000:]).breached
    assert "recall" in signals(sp.monitor(model, y[3000:4000], X=rng.normal(size=(1000, 1))))


def test_one_bad_period_in_validation_does_not_raise_the_limit():
    X, y = line(2400, 0)
    month = np.arange(2400) // 100
    model = sp.RobustAutoRegressor(learners="linear").fit(X, y - 12 * (month == 23), time=month)
    assert model.report_.ordinary_risk > 10
    assert sp.monitor(model, y[:100], X=X[:100]).reference.limit < 2
