"""`compare` fires on faults in the data, and not on time passing or on rows that repeat."""

import datetime as dt

import numpy as np
import polars as pl
import pytest

import shiftproof as sp

ROW = pl.int_range(pl.len())


def sales(seed, rows=400):
    rng = np.random.default_rng(seed)
    size, age, noise = rng.normal(size=(3, rows)).round(2)
    kind = rng.choice(["flat", "house"], rows)
    price = 2 * size + 3 * (kind == "house") + 2 * age**2 + noise / 2
    built = np.datetime64("1985-01-01") + rng.integers(9000, size=rows)
    return pl.DataFrame({"size": size, "age": age, "kind": kind, "built": built, "price": price})


def machines(seed, count=30, readings=12):
    """Each has fixed features, a name, and an offset of its own in the target."""
    rng = np.random.default_rng(seed)
    which = np.repeat(np.arange(count), readings)
    table = pl.DataFrame(rng.normal(size=(count, 3))[which], schema=["bore", "mass", "offset"])
    return table.with_columns(load=rng.normal(size=len(which)), name=count * seed + which)


FAULTS = {
    "misjoined number": ("size", pl.col("size").shuffle(1)),
    "misjoined, with a link like a U": ("age", pl.col("age").shuffle(1)),
    "misjoined category": ("kind", pl.col("kind").shuffle(1)),
    "code": ("size", pl.when(ROW % 20 == 0).then(-999).otherwise("size")),
    "zeros": ("price", pl.when(ROW % 12 == 0).then(0).otherwise("price")),
    "epoch": ("built", pl.date(1970, 1, 1) + pl.duration(days=ROW % 20)),
    "end of time": ("built", pl.date(9999, 12, 31)),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_matters_and_its_column_is_named(fault):
    column, values = FAULTS[fault]
    found = sp.compare(sales(0, 1200), sales(1, 1200).with_columns(values.alias(column)))
    assert found.matters
    assert found.changes[0].column == column


@pytest.mark.parametrize(
    "order",
    [
        lambda start: start + ROW // 3,
        lambda start: 7 * (start + ROW // 2),
        lambda start: (start + ROW // 2).shuffle(0),
        lambda start: pl.format("INV-{}", (start + ROW // 2).shuffle(0)),
        lambda start: pl.format("{}f", (start + ROW // 2) * 7919 % 10_007),
    ],
)
def test_order_numbers_run_on(order):
    old, new = (sales(k).with_columns(order=order(1000 + 200 * k)) for k in (0, 1))
    assert not sp.compare(old, new).matters


def test_a_season_is_no_shift_but_a_change_within_it_is():
    def weather(start, days, warming=0):
        day = pl.Series(np.datetime64(start) + np.repeat(np.arange(days), 3))
        usual = -10 * np.cos(2 * np.pi * day.dt.ordinal_day().to_numpy() / 365)
        heat = usual + warming + np.random.default_rng(days).normal(size=len(day))
        return pl.DataFrame({"day": day, "month": day.dt.month(), "heat": heat})

    year = weather(dt.date(2022, 1, 1), 365)
    assert not sp.compare(year, weather(dt.date(2023, 1, 1), 31)).matters
    assert sp.compare(year, weather(dt.date(2023, 1, 1), 31, warming=4)).matters


@pytest.mark.parametrize("named", [False, True])
def test_other_units_of_the_same_kind_are_no_shift(named):
    tables = [machines(seed) for seed in range(6)]
    if named:  # no value repeats, so only the name tells
        tables = [t.with_columns(pl.exclude("name", "load") + 0.1 * t["load"]) for t in tables]
    options = {"unit": "name"} if named else {"drop": "name"}
    assert not any(sp.compare(*tables[k : k + 2], **options).matters for k in (0, 2, 4))
    loaded = tables[1].with_columns(pl.col("load") + 0.7)
    assert sp.compare(tables[0], loaded, **options).matters


def test_the_change_in_risk_allows_for_units():
    covered = 0
    for seed in range(0, 20, 2):
        old, new = machines(seed), machines(seed + 1)
        sides = [part for t in (old, new) for part in (t[["load"]], t["offset"].abs())]
        found = sp.explain_change(*sides, old_unit=old["name"], new_unit=new["name"])
        covered += found.change_interval[0] < 0 < found.change_interval[1]
    assert covered >= 9


def test_new_rows_beyond_the_old_ones_get_no_estimate():
    old = sales(0).drop("built")
    X = old.drop("price")
    model = sp.RobustAutoRegressor(learners="linear", alpha=0.01).fit(X, old["price"])
    for far in (pl.col("size") + 20 * (ROW < 60), pl.lit("barn").alias("kind")):
        with pytest.raises(sp.InputError, match="unlike any of the old rows"):
            sp.estimate_risk(model, X, old["price"], X.with_columns(far))


@pytest.mark.parametrize("start", ["2023-01-01", "2024-01-01"])
@pytest.mark.parametrize("placeholder", ["1970-01-01", "1899-12-30"])
def test_a_few_placeholder_dates_matter(start, placeholder):
    rng = np.random.default_rng(0)
    old_days, new_days = rng.integers(365, size=(2, 600))
    old = pl.DataFrame({"day": np.datetime64("2023-01-01") + old_days, "x": rng.normal(size=600)})
    days = np.datetime64(start) + new_days
    new = pl.DataFrame({"day": days.copy(), "x": rng.normal(size=600)})
    assert not sp.compare(old, new).matters
    days[:30] = np.datetime64(placeholder)
    assert sp.compare(old, new.with_columns(day=days)).matters
