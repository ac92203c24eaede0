"""Time is a fact of each row."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from holidays import country_holidays
from sklearn.dummy import DummyRegressor

import shiftproof as sp
from shiftproof._data.times import read_span, round_span, span_text

START = np.datetime64("2021-01-01")


def daily(days, level, seed=0, per_day=1):
    rng = np.random.default_rng(seed)
    day = np.repeat(days, per_day)
    x, noise = rng.normal(size=(2, len(day)))
    return pl.DataFrame({"date": START + day, "x": x}), level(day) + 3 * x + noise


def growth(day):
    return 100 + day / 15


@pytest.fixture(scope="module")
def growing():
    return sp.RobustAutoRegressor().fit(*daily(np.arange(1095), growth), time="date")


@pytest.mark.parametrize("first", [0, 500, 1095, 1400])
def test_each_row_is_predicted_for_its_own_date(growing, first):
    X, y = daily(np.arange(first, first + 30), growth, seed=1, per_day=10)
    assert np.mean((growing.predict(X) - y) ** 2) < 1.5
    lower, upper = growing.predict_interval(X, 0.9).T
    assert 0.82 < np.mean((lower <= y) & (y <= upper)) < 0.99


def test_beyond_the_horizon_the_trend_stops_and_the_intervals_reach_further(growing):
    X, y = daily(np.arange(2000, 2030), growth, seed=1, per_day=10)
    assert np.mean(growing.predict(X) - y) == pytest.approx(growth(1460) - growth(2015), abs=1.5)
    lower, upper = growing.predict_interval(X, 0.9).T
    assert np.mean((lower <= y) & (y <= upper)) > 0.85
    assert "up to 1 year past its last label" in " ".join(growing.notes_)


def test_a_trend_that_did_not_last_is_not_followed():
    def stalls(day):
        return 100 + np.minimum(day, 300) / 5

    model = sp.RobustAutoRegressor().fit(*daily(np.arange(800), stalls), time="date")
    X, y = daily(np.arange(800, 1060), stalls, seed=1)
    assert abs(np.mean(model.predict(X) - y)) < 1.5


def test_rows_without_a_date_are_refused(growing):
    X, _ = daily(np.arange(1100, 1103), growth)
    for rows in (X.drop("date"), X.with_columns(date=pl.Series([None, *X["date"][1:]]))):
        with pytest.raises(sp.InputError, match=r"have no 'date'.*Fill in"):
            growing.predict(rows)


def test_dates_as_text_or_in_pandas_predict_alike(growing):
    X, _ = daily(np.arange(1100, 1110), growth)
    for other in (X.to_pandas(), X.with_columns(pl.col("date").cast(str))):
        np.testing.assert_allclose(growing.predict(other), growing.predict(X))


def test_times_beside_the_table_default_to_the_next_period():
    X, y = daily(np.arange(720), growth)
    model = sp.RobustAutoRegressor(learners="linear").fit(X[["x"]], y, time=X["date"])
    row = pl.DataFrame({"x": [0.0]})
    assert model.predict(row)[0] == pytest.approx(growth(735), abs=0.5)
    assert model.predict(row, time=[START + 900])[0] == pytest.approx(growth(900), abs=0.5)
    trend = sp.coefficients(model).filter(feature="(time: trend)")["coefficient"].item()
    assert trend == pytest.approx(1 / 15, rel=0.02)
    with pytest.raises(sp.InputError, match="needs a date"):
        model.predict(row, time=[3])


def test_the_hour_and_the_weekday_are_those_of_the_local_clock():
    rng = np.random.default_rng(0)
    hours = np.arange(24 * 70)
    local = pl.Series("at", np.datetime64("2024-04-01T00", "us") + hours * np.timedelta64(1, "h"))
    y = 50.0 * ((hours % 24 >= 9) & (hours % 24 < 17) & (hours // 24 % 7 < 5)) + rng.normal(
        size=1680
    )
    zoned = local.dt.replace_time_zone("America/New_York")
    model = sp.RobustAutoRegressor().fit(zoned[:1300].to_frame(), y[:1300], time="at")
    for later in (local, zoned, zoned.dt.convert_time_zone("Asia/Tokyo")):
        assert np.mean((model.predict(later[1300:].to_frame()) - y[1300:]) ** 2) < 2


def test_holidays_move_with_the_calendar():
    easter_mondays = [dt.date(2021, 4, 5), dt.date(2022, 4, 18), dt.date(2023, 4, 10)]
    X, y = daily(np.arange(900), lambda day: 100.0, per_day=3)
    closed = X["date"].is_in(list(country_holidays("DE", years=range(2021, 2024))))
    assert X.filter(closed)["date"].is_in(easter_mondays).sum() == 9
    model = sp.RobustAutoRegressor(learners="linear", holidays="DE")
    model.fit(X, y - 40 * closed.to_numpy(), time="date")
    later = pl.DataFrame({"date": [dt.date(2024, 4, 1), dt.date(2024, 4, 8)], "x": 0.0})
    np.testing.assert_allclose(model.predict(later), [60, 100], atol=1)


def test_other_dates_count_by_their_age():
    def orders(days, seed):
        X, y = daily(days, lambda day: 0.0, seed, per_day=3)
        age = np.random.default_rng(seed).integers(60, size=len(X))
        return X.with_columns(joined=X["date"].to_numpy() - age), y + 20 * (age < 14)

    model = sp.RobustAutoRegressor(learners="boosting").fit(*orders(np.arange(300), 0), time="date")
    X, y = orders(np.arange(300, 400), 1)
    assert np.mean((model.predict(X) - y) ** 2) < 3


def test_a_feature_that_keeps_growing_is_followed():
    def table(days):
        noise = np.random.default_rng(0).normal(size=(2, len(days)))
        users = days + 10 * noise[0]
        return pl.DataFrame({"day": days, "users": users}), 2 * users + noise[1]

    model = sp.RobustAutoRegressor(learners="linear").fit(*table(np.arange(600)), time="day")
    X, y = table(np.arange(750, 790))
    assert np.mean((model.predict(X) - y) ** 2) < 4


def test_a_gap_and_a_mistyped_year_do_no_harm():
    X, y = daily(np.r_[0:200, 500:700], growth)
    X[100, "date"] = dt.date(2031, 4, 11)
    model = sp.RobustAutoRegressor(learners="linear").fit(X, y, time="date")
    assert "Left out 1 row whose time, such as 2031-04-11," in " ".join(model.notes_)
    later, truth = daily(np.arange(700, 800), growth, seed=1)
    assert np.mean((model.predict(later) - truth) ** 2) < 1.5


def test_the_horizon_and_the_delay_set_the_rows_that_are_judged():
    class Spy(sp.Learner):
        name = "spy"

        def cross_validate(self, folds):
            seen.extend((fold.train.X["date"], fold.test.X["date"]) for fold in folds)
            return super().cross_validate(folds)

        def fit(self, rows, setting):
            return DummyRegressor().fit(rows.X, rows.y)

    seen = []
    model = sp.RobustAutoRegressor(learners=[Spy()], horizon="8w", delay="30d")
    model.fit(*daily(np.arange(730), growth, per_day=4), time="date")
    assert len(seen) == 3
    for train, test in seen:
        assert (test.min() - train.max()).days == 31
        assert (test.max() - test.min()).days == 55
    assert seen[-1][1].max() == dt.date(2022, 12, 31)


@pytest.mark.parametrize(
    ("options", "time", "message"),
    [
        ({"horizon": "8w"}, None, "needs validation in time"),
        ({"horizon": 8}, "date", "holds dates, so pass a span"),
        ({"delay": "8w"}, np.arange(100), "holds numbers, so pass a number"),
        ({"horizon": "soon"}, "date", "not valid"),
        ({"horizon": "0d"}, "date", "is empty"),
        ({"delay": "1y"}, "date", "too few rows"),
        ({"holidays": "Atlantis"}, "date", "not known"),
        ({"holidays": "US"}, np.arange(100), "needs dates"),
        ({}, "dtae", "dtae"),
    ],
)
def test_options_of_time_that_cannot_apply_are_refused(options, time, message):
    with pytest.raises(sp.InputError, match=message):
        sp.RobustAutoRegressor(**options).fit(*daily(np.arange(100), growth), time=time)


def test_spans():
    assert [read_span(x, "horizon", "day") for x in ("12h", "8w", dt.timedelta(3))] == [0.5, 56, 3]
    texts = [span_text(round_span(days, "day"), "day") for days in (0.3, 10, 30, 122, 365, 2700)]
    assert texts == ["7 hours", "10 days", "4 weeks", "4 months", "1 year", "7 years"]


def weekend(day):
    return 10.0 * ((day + 4) % 7 >= 5)


def test_a_horizon_that_no_fold_can_judge_is_shortened():
    X, y = daily(np.arange(200), growth, per_day=3)
    model = sp.RobustAutoRegressor(horizon="10y", learners="linear").fit(X, y, time="date")
    far, _ = daily(np.array([400, 3000]), growth)
    assert np.ptp(model.predict(far.with_columns(x=0.0))) < 1
    assert "months past its last label" in " ".join(model.notes_)


@pytest.mark.parametrize(
    "spell",
    [
        lambda d: d.dt.to_string("%Y%m%d").cast(pl.Int64),
        lambda d: d.dt.to_string("%Y%m").cast(pl.Int64),
        lambda d: d.dt.to_string("%G-W%V"),
        lambda d: pl.format("{}-Q{}", d.dt.year(), d.dt.quarter()),
        lambda d: pl.format("Q{} {}", d.dt.quarter(), d.dt.year()),
        lambda d: d.dt.to_string("%m/%d/%Y"),
        lambda d: d.dt.to_string("%d/%m/%Y"),
    ],
)
def test_usual_spellings_of_periods_are_dates(spell):
    X, y = daily(np.arange(1400), growth)
    X = X.with_columns(date=spell(pl.col("date")))
    model = sp.RobustAutoRegressor(learners="linear").fit(X, y, time="date")
    assert np.mean((model.predict(X) - y) ** 2) < 5
    # 6 July and 7 June, which alone would not show whether the day comes first.
    assert model.predict(X[[186, 157]]) == pytest.approx(model.predict(X)[[186, 157]])


def test_text_whose_day_and_month_are_in_doubt_is_refused(growing):
    rows = pl.DataFrame({"date": ["06/03/2023"], "x": [0.0]})
    with pytest.raises(sp.InputError, match="day or its month first"):
        growing.predict(rows)


@pytest.mark.parametrize("trained_on", ["csv", "parquet", "pandas"])
def test_an_instant_is_predicted_alike_in_every_form(trained_on, tmp_path):
    X, y = daily(np.arange(300), weekend)
    midnights = pl.col("date").cast(pl.Datetime("us")).dt.replace_time_zone("Europe/Berlin")
    table = X.with_columns(midnights, y=y)
    forms = {"csv": tmp_path / "t.csv", "parquet": tmp_path / "t.parquet"}
    table.write_csv(forms["csv"])
    table.write_parquet(forms["parquet"])
    forms["pandas"] = table.to_pandas()
    forms["utc"] = table.with_columns(pl.col("date").dt.convert_time_zone("UTC"))
    forms["local"] = table.with_columns(pl.col("date").dt.replace_time_zone(None))
    model = sp.fit_table(forms[trained_on], target="y", time="date", learner="linear").model
    for form in forms.values():
        assert (
            np.mean((sp.predict_table(model, form).table["prediction"].to_numpy() - y) ** 2) < 1.5
        )
    effects = dict(sp.coefficients(model).select("feature", "coefficient").rows())
    assert effects["(time: weekday 7)"] - effects["(time: weekday 5)"] == pytest.approx(10, abs=1)


def test_zoned_times_are_refused_by_a_model_that_knows_no_zone(growing):
    rows = pl.DataFrame({"date": ["2023-06-03T00:00+02:00"], "x": [0.0]})
    with pytest.raises(sp.InputError, match="those of training had none"):
        growing.predict(rows)


def test_a_model_under_a_transport_shift_has_its_trend():
    model = sp.RobustAutoRegressor("wasserstein:0.01")
    model.fit(*daily(np.arange(700), growth), time="date")
    X, y = daily(np.arange(700, 730), growth, seed=1, per_day=10)
    assert np.mean((model.predict(X) - y) ** 2) < 5


def test_a_table_in_which_only_the_time_varies_has_coefficients_and_updates():
    X, y = daily(np.arange(330), weekend)
    X, y = X.select("date", site=pl.lit("a")), y - 3 * X["x"].to_numpy()
    model = sp.RobustAutoRegressor(learners="linear").fit(X[:300], y[:300], time="date")
    effects = dict(sp.coefficients(model).select("feature", "coefficient").rows())
    assert effects["(time: weekday 6)"] - effects["(time: weekday 1)"] == pytest.approx(10, abs=1)
    updated = sp.update(model, X[300:], y[300:] + 5)
    assert np.mean(updated.predict(X[300:]) - y[300:]) == pytest.approx(5, abs=1)


def test_an_update_takes_the_time_beside_the_rows_and_counts_the_trend_once():
    month = np.repeat(np.arange(31), 30)
    x, noise = np.random.default_rng(0).normal(size=(2, len(month)))
    X, y, old = x[:, None], month + noise, month < 24
    model = sp.RobustAutoRegressor(learners="linear").fit(X[old], y[old], time=month[old])
    dated = sp.update(model, X[-30:], y[-30:], time=month[-30:])
    assert dated.predict([[0.0]], time=[30]) == pytest.approx(30, abs=1)
    undated = sp.update(model, X[-30:], y[-30:])
    assert undated.predict([[0.0]]) == pytest.approx(30, abs=1)
    with pytest.raises(sp.InputError, match="only for the next period"):
        undated.predict([[0.0]], time=[30])


def test_a_refit_is_not_judged_on_rows_between_its_training_rows():
    walk = np.cumsum(np.random.default_rng(0).normal(0, 3, 600))
    X, y = daily(np.arange(600), lambda day: walk[day], per_day=3)
    model = sp.RobustAutoRegressor().fit(X[:1200], y[:1200], time="date")
    updated = sp.update(model, X[1200:], y[1200:], old=(X[:1200], y[:1200]))
    # Tomorrow's step alone has a variance of 9, and a walk of 80 days has many times that.
    assert updated.update_.risk_after > 40


def test_the_notes_say_how_the_time_is_read(growing):
    assert "'date' by its order in time, weekday, day of the month, season, trend" in " ".join(
        growing.notes_
    )


def test_one_dotted_month_is_a_date_to_a_model_of_such_months(tmp_path):
    rng = np.random.default_rng(0)
    place = np.arange(720) // 20
    x, noise = rng.normal(size=(2, 720))
    months = [f"{each % 12 + 1:02}.{2018 + each // 12}" for each in place]
    table = pl.DataFrame({"month": months, "x": x, "y": x + place / 5 + noise / 5})
    model = sp.fit_table(table, target="y", time="month").model
    expected = model.predict(table)
    for month in ("09.2020", "10.2020", "11.2019"):
        is_chosen = table["month"] == month
        table.filter(is_chosen).write_csv(tmp_path / "month.csv")
        predicted = sp.predict_table(model, tmp_path / "month.csv").table["prediction"]
        np.testing.assert_allclose(predicted, expected[is_chosen.to_numpy()])
        as_numbers = table.filter(is_chosen).cast({"month": pl.Float64})
        np.testing.assert_allclose(model.predict(as_numbers), predicted)
