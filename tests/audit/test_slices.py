import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import shiftproof as sp


def draw(rows, rng):
    columns = {
        "x": rng.normal(size=rows),
        "z": rng.normal(size=rows),
        "shop": rng.choice(list("abcde"), rows),
        "gappy": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows)),
        "day": np.datetime64("2024-01-01") + rng.integers(0, 360, rows),
    }
    return pl.DataFrame(columns).fill_nan(None)


def errors(table, weak, rng, rate=0.4):
    inside = table.select(weak).to_series().fill_null(False).to_numpy()
    return rng.random(len(table)) < np.where(inside, rate, 0.1), inside


@pytest.mark.parametrize(
    "weak",
    [
        (pl.col("x") > 0.5) & (pl.col("shop") == "c"),
        pl.col("gappy").is_null() & (pl.col("z") < 0),
        pl.col("shop").is_in(["a", "e"]) & pl.col("x").is_between(0, 0.5),
        pl.col("day").dt.month() == 7,
    ],
)
def test_a_planted_slice_comes_first_and_holds_on_fresh_rows(weak):
    rng = np.random.default_rng(0)
    table = draw(20_000, rng)
    (found,) = sp.find_slices(table, errors(table, weak, rng)[0])
    assert found.rows == found.mask(table).sum()
    fresh = draw(20_000, rng)
    mask = found.mask(fresh)
    inside = errors(fresh, weak, rng)[1]
    assert (mask & inside).sum() > 0.8 * (mask | inside).sum()


def test_noise_is_rarely_a_slice_and_intervals_cover():
    rng = np.random.default_rng(1)
    table = draw(2000, rng)[["x", "shop"]]
    alarms = sum(bool(sp.find_slices(table, rng.exponential(size=2000))) for _ in range(60))
    assert alarms <= 3
    covered = []
    for _ in range(80):
        wrong, inside = errors(table, pl.col("x") > 1, rng)
        for each in sp.find_slices(table, wrong):
            truth = 0.1 + 0.3 * inside[each.mask(table)].mean()
            covered.append(each.interval[0] <= truth <= each.interval[1])
    assert len(covered) >= 75
    assert np.mean(covered) >= 0.9


def test_slices_are_apart_and_the_worst_comes_first():
    rng = np.random.default_rng(0)
    table = draw(20_000, rng)
    losses = (
        rng.normal(size=20_000)
        + (table["shop"] == "a").to_numpy()
        + 2 * (table["x"] > 1.5).to_numpy()
    )
    first, second, *_ = sp.find_slices(table, losses)
    assert (first.rule, second.rule) == ("x > 1.5", "x <= 1.5 and shop = a")
    assert first.risk == pytest.approx(2.2, abs=0.15)


def test_weights_decide_which_rows_count():
    rng = np.random.default_rng(0)
    table = draw(8000, rng)
    counted = np.arange(8000) < 4000
    losses = np.where(counted, table["shop"] == "a", table["shop"] == "b")
    (found,) = sp.find_slices(table, losses, sample_weight=3.0 * counted)
    assert (found.rule, found.risk) == ("shop = a", 1.0)


def test_a_slice_is_a_group_and_an_audit_with_features_has_slices():
    rng = np.random.default_rng(0)
    table = draw(4000, rng)
    wrong, _ = errors(table, pl.col("shop") == "b", rng)
    frame = pd.DataFrame({"x": table["x"].to_numpy(), "shop": table["shop"].to_list()})
    report = sp.audit(losses=wrong, X=frame)
    assert report.to_dict()["slices"][0]["rule"] == "shop = b"
    grouped = sp.audit(losses=wrong, sample_group=report.slices[0].mask(frame))
    assert grouped.groups["rows"].min() == report.slices[0].rows
    with pytest.warns(sp.ShiftproofWarning, match="X has no effect"):
        assert sp.audit(losses=wrong, X=sparse.eye_array(4000).tocsr()).slices is None


@pytest.mark.parametrize("rows", [1, 2, 50])
def test_tiny_and_constant_tables_have_no_slices(rows):
    table = pl.DataFrame({"k": [1] * rows, "gap": [None] * rows, "far": [np.inf] * rows})
    assert sp.find_slices(table, np.arange(rows)) == []
    assert sp.find_slices(np.arange(rows)[:, None], np.ones(rows)) == []


def test_measurements_as_groups_are_cut_into_ranges():
    rng = np.random.default_rng(0)
    report = sp.audit(losses=rng.random(2000), sample_group=rng.uniform(0, 100, 2000))
    assert set(report.groups["group"]) >= {"up to 20", "over 20 to 40", "over 80"}
    assert "5 ranges" in report.notes[0]
