"""Covariate shifts read each column as its type, and find the one that matters among many."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest

import shiftproof as sp


@pytest.mark.parametrize(
    "shop", [pd.Categorical([1, 2, 3] * 10), ["1.0", "2.0", "3.0"] * 10, ["7", "8", "9"] * 10]
)
def test_numbered_categories_keep_their_shares(shop):
    losses = np.tile([0, 1, 0], 10)
    report = sp.audit(losses=losses, X=pd.DataFrame({"shop": shop}), shift="conditional-cvar:0.5")
    assert report.worst_case_risk == pytest.approx(1 / 3, abs=1e-3)


@pytest.mark.parametrize(
    "when",
    [
        pd.date_range("2023-05-01", periods=400, freq="D", tz="Europe/Oslo"),
        [dt.date(2023, 5, 1) + dt.timedelta(day) for day in range(400)],
        pd.to_timedelta(np.arange(400), unit="h"),
    ],
)
def test_times_keep_their_order(when):
    losses = 1.0 * (np.arange(400) < 100)
    report = sp.audit(losses=losses, X=pd.DataFrame({"when": when}), shift="marginal-cvar:0.25")
    assert report.worst_case_risk == pytest.approx(1)


def test_the_worst_subpopulation_is_found_among_many_columns_and_noise_is_not():
    rng = np.random.default_rng(0)
    X = pl.DataFrame(rng.normal(size=(3000, 12))).with_columns(rural=rng.random(3000) < 0.3)
    is_weak = (X["rural"] & (X["column_9"] > 0)).to_numpy()
    chances = rng.random(3000)
    found, noise = (
        sp.audit(losses=1.0 * (chances < risk), X=X, shift="marginal-cvar:0.1").interval
        for risk in (np.where(is_weak, 0.6, 0.1), 0.1)
    )
    assert 0.3 < found[0] < 0.6 < found[1]
    assert noise[0] < 0.1
