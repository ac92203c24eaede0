"""Every form of one column of times gives the same order and the same periods."""

import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator, RegressorMixin

import shiftproof as sp
from shiftproof._data.instants import time_order

ZONES = ["Europe/Berlin", "America/Sao_Paulo", "Asia/Kolkata", "Pacific/Auckland"]
# Within days of this, Berlin's clocks go back, São Paulo's have gone forward, and a month ends.
START = dt.datetime(2017, 10, 28, 22, tzinfo=dt.UTC)


def random_times(seed, size=120):
    """Aware times in no order, many of them in the hour that repeats in Berlin."""
    rng = np.random.default_rng(seed)
    near = rng.choice(300, size // 2, replace=False)
    far = 300 + rng.choice(8000, size // 2, replace=False)
    minutes = rng.permutation(np.r_[near, far])
    zone = ZoneInfo(ZONES[seed % len(ZONES)])
    return minutes, [(START + dt.timedelta(minutes=int(m))).astimezone(zone) for m in minutes]


def forms(times):
    series = pd.Series(pd.to_datetime(times, utc=True)).dt.tz_convert(times[0].tzinfo)
    text = [time.isoformat() for time in times]
    written = [time.strftime("%d %b %Y %I:%M %p %z") for time in times]
    polars = pl.from_pandas(series)
    from_pandas = [series, series.array, pd.Index(series), series.to_frame(), series.astype(object)]
    return [times, text, written, pd.Series(text), pl.Series(text), polars, *from_pandas]


class LeakMeter(RegressorMixin, BaseEstimator):
    """Predicts 1 for a row that is earlier than one of its training rows."""

    def fit(self, X, y):
        self.latest_ = X.max()
        return self

    def predict(self, X):
        return 1.0 * (X[:, 0] < self.latest_)


@pytest.mark.parametrize("seed", range(4))
def test_every_form_has_the_true_order_and_the_local_days(seed):
    minutes, times = random_times(seed)
    for form in forms(times):
        assert_array_equal(time_order(form).codes, np.argsort(np.argsort(minutes)))
        assert sp.periods(form, every="day").tolist() == [f"{time:%F}" for time in times]


@pytest.mark.parametrize("seed", range(4))
def test_validation_never_trains_on_the_future(seed):
    minutes, times = random_times(seed)
    mixed = [time.astimezone(ZoneInfo(ZONES[i % 4])).isoformat() for i, time in enumerate(times)]
    for form in [*forms(times), mixed]:
        X, y = minutes[:, None], np.zeros(len(minutes))
        assert sp.cross_val_audit(LeakMeter(), X, y, time=form, cv=20).ordinary_risk == 0
    days = sp.periods(mixed, every="day")[np.argsort(minutes)].tolist()
    assert days == sorted(days)


@pytest.mark.parametrize("seed", range(4))
def test_files_frames_and_arrays_make_the_same_periods(tmp_path, seed):
    _, times = random_times(seed)
    y, predicted = np.random.default_rng(seed).integers(2, size=(2, len(times)))
    frame = pd.DataFrame({"t": forms(times)[6], "y": y, "p": predicted})
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_parquet(tmp_path / "t.parquet")
    expected = sp.backtest(y, predicted, times, every="day").periods.select("period", "rows")
    for data in (tmp_path / "t.csv", tmp_path / "t.parquet", frame, pl.from_pandas(frame)):
        result = sp.audit_table(data, target="y", prediction="p", time="t", periods="day")
        assert result.backtest.periods.select("period", "rows").equals(expected)
    radii = [sp.suggest_radius(y, period=form, every="day").radius for form in forms(times)]
    assert len(set(radii)) == 1


@pytest.mark.parametrize(
    "earliest_first",
    [
        ["Dec 2023", "February 2024", "Sept 2024"],
        ["2023 Dec", "2024 Apr", "2024 Aug"],
        ["2023-9", "2023-10", "2024-1"],
        ["2023/9/30", "2023/10/1", "2024/1/1"],
        ["March 9, 2024", "March 10, 2024", "April 1, 2024"],
        ["2024-01-01 9:00 AM", "2024-01-01 12:30 PM", "2024-01-01 1:00 PM"],
        ["Q4 2023", "Q1 2024", "Q3 2024"],
        ["11/2023", "04/2024", "05/2024"],
        ["-1", "0.5", "10"],
        pd.period_range("2023Q4", periods=3, freq="Q"),
        pd.cut([1, 9, 11], [0, 2, 10, 20]),
    ],
)
def test_labels_that_show_their_time_may_come_in_any_order(earliest_first):
    rank = np.array([2, 0, 1, 2, 1])
    assert_array_equal(time_order(pd.Series(earliest_first).iloc[rank]).codes, rank)


@pytest.mark.parametrize(
    "earliest_first",
    [
        ["Nov", "Dec", "Jan"],
        ["Monday", "Tuesday", "Thursday"],
        ["Apr-24", "May-24", "Jun-24"],
        ["1/20/2024 9:00", "1/20/2024 10:00", "1/20/2024 11:00"],
    ],
)
def test_other_labels_are_refused_if_newest_first(earliest_first):
    assert time_order(earliest_first).codes.tolist() == [0, 1, 2]
    with pytest.raises(sp.InputError, match="order in time"):
        time_order(earliest_first[::-1])


def test_an_order_that_cannot_be_checked_is_pointed_out():
    with pytest.warns(sp.ShiftproofWarning, match="'Herbst' is the earliest"):
        sp.periods(["Herbst", "Sommer"])


def test_months_as_text_or_periods_make_quarters():
    for months in (["Apr 2024", "Mar 2024"], pd.PeriodIndex(["2024-04", "2024-03"], freq="M")):
        assert sp.periods(months, every="quarter").tolist() == ["2024-Q2", "2024-Q1"]
