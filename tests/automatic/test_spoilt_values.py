"""Values that would spoil a model in silence are refused, and their harmless likes are not."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import shiftproof as sp
from shiftproof._data.outliers import refuse_sentinels

RNG = np.random.default_rng(0)
X = RNG.normal(size=120).round(3)
TABLE = pl.DataFrame({"x": X, "y": 20 + 3 * X + 0.1 * RNG.normal(size=120)})
QUICK = {"target": "y", "learner": "linear", "alpha": 1e-4}
TARGETS = {
    "level": TABLE["y"].to_numpy(),
    "price": RNG.lognormal(10, 1, 120).round(2),
    "count": 1.0 * RNG.poisson(2, 120),
}


@pytest.mark.parametrize(
    ("target", "code"),
    [
        ("level", -999.25),
        ("level", 99),
        ("level", 9998),
        ("level", -5000),
        ("price", -999),
        ("price", -1),
        ("price", 9999999),
        ("count", 99),
        ("count", -99),
    ],
)
def test_a_code_in_the_target_is_refused(target, code):
    with pytest.raises(sp.InputError, match=f"y holds {code} .* 3 of 123 rows"):
        sp.RobustAutoRegressor().fit(np.r_[X, 0, 0, 0][:, None], np.r_[TARGETS[target], [code] * 3])


def test_true_values_are_not_taken_for_codes():
    rng = np.random.default_rng(1)
    for _ in range(100):
        refuse_sentinels(rng.lognormal(2, 1.5, 200).round(), "y")
        refuse_sentinels(rng.normal(4, 2, 200).round(), "y")
        refuse_sentinels(rng.choice([9.99, 19.99, 49.99, 99.99], 50) * rng.integers(1, 4, 50), "y")


def test_the_remedies_for_a_code_work(tmp_path):
    pl.concat([TABLE, pl.DataFrame({"x": [0.0], "y": [-9999.0]})]).write_csv(tmp_path / "t.csv")
    with pytest.raises(sp.InputError, match="missing='-9999'"):
        sp.fit_table(tmp_path / "t.csv", **QUICK)
    assert sp.fit_table(tmp_path / "t.csv", missing="-9999", **QUICK).report.ordinary_risk < 0.02
    refuse_sentinels(np.r_[TARGETS["level"], -9999.001], "y")


@pytest.mark.parametrize(("word", "rows"), [("pending", 1), (">3", 30)])
def test_a_word_among_measurements_is_refused(tmp_path, word, rows):
    spoilt = TABLE.with_columns(x=pl.Series([word] * rows + list(map(str, X[rows:]))), z=X[::-1])
    spoilt.write_csv(path := tmp_path / "t.csv")
    for data in (path, spoilt):
        with pytest.raises(sp.InputError, match=f"'x' .* '{word}' in {rows} row"):
            sp.fit_table(data, **QUICK)
    frame = pd.DataFrame({"x": [word] * rows + list(X[rows:]), "z": X[::-1]})
    model = sp.RobustAutoRegressor(learners="linear", alpha=0.1)
    with pytest.raises(sp.InputError, match="make the column categorical"):
        model.fit(frame, TABLE["y"].to_numpy())
    model.fit(frame.astype({"x": "category"}), TABLE["y"].to_numpy())
    assert "x" in sp.fit_table(path, missing=word, **QUICK).model.encoder_.feature_columns_
    sp.fit_table(path, text="x", **QUICK)


def test_codes_and_short_scales_stay_text():
    codes = [f"V{i}" if i % 10 == 0 else str(400 + i % 40) for i in range(120)]
    sp.fit_table(
        TABLE.with_columns(code=pl.Series(codes), n=pl.Series(["1", "2", "3+"] * 40)), **QUICK
    )


@pytest.mark.parametrize("output", ["linear", "trees"])
def test_times_stay_on_the_clock_of_training(output):
    times = pl.datetime_range(dt.datetime(2024, 6, 1), dt.datetime(2024, 6, 4), "5h", eager=True)
    local = pl.DataFrame({"at": times})
    zoned = local.with_columns(pl.col("at").dt.replace_time_zone("Asia/Tokyo"))
    encoder = sp.TableEncoder(output=output).fit(zoned)
    np.testing.assert_array_equal(encoder.transform(local), encoder.transform(zoned))
    with pytest.raises(sp.InputError, match="training had none"):
        encoder.fit(local).transform(zoned)
    offsets = zoned.with_columns(pl.col("at").dt.convert_time_zone("UTC"))
    with pytest.raises(sp.InputError, match="have no zone"):
        encoder.fit(offsets).transform(local)


@pytest.mark.parametrize("own", [{"learners": [Ridge()]}, {"encoder": StandardScaler()}])
def test_dates_that_an_own_part_cannot_take_are_named(own):
    frame = pd.DataFrame({"x": X, "day": pd.date_range("2024-01-01", periods=120)})
    with pytest.raises(sp.InputError, match="cannot take the dates in 'day'"):
        sp.RobustAutoRegressor(**own).fit(frame, TABLE["y"].to_numpy(), time="day")
    remedied = [make_pipeline(sp.TableEncoder(warn=False), Ridge())]
    sp.RobustAutoRegressor(learners=remedied).fit(frame, TABLE["y"].to_numpy(), time="day")


@pytest.mark.parametrize("column", ["x", "shop"])
def test_intervals_allow_for_a_column_that_arrives_empty(column):
    rng = np.random.default_rng(1)
    x, z, noise = rng.normal(size=(3, 900))
    frame = pl.DataFrame({"x": x, "z": z, "shop": rng.choice(["a", "b", "c"], 900)})
    y = 3 * x + z + 8 * (frame["shop"] == "b").to_numpy() + noise
    model = sp.RobustAutoRegressor(learners="linear").fit(frame[:300], y[:300])
    blank = frame[300:].with_columns(pl.lit(None, frame[column].dtype).alias(column))
    lower, upper = model.predict_interval(blank, coverage=0.9).T
    assert np.mean((lower < y[300:]) & (y[300:] < upper)) > 0.88
    assert np.mean(upper - lower) < 15
