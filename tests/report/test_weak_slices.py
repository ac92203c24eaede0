"""A report's slices are weak for their scale, and can recur."""

import re

import numpy as np
import polars as pl
import pytest

import shiftproof as sp

LEVELS = {"a": 10, "b": 30, "c": 100, "d": 300, "e": 3000}
QUICK = {"target": "y", "learner": "linear", "alpha": 0.001}


@pytest.mark.parametrize("power", [0, 0.5, 1])
def test_the_largest_station_is_not_weak_but_a_noisy_small_one_is(power):
    rng = np.random.default_rng(0)
    station = rng.choice(list(LEVELS), 6000)
    X = pl.DataFrame({"station": station, "hour": rng.integers(24, size=6000)})
    mean = np.array([LEVELS[each] for each in station]) * rng.uniform(0.8, 1.2, 6000)
    noise = 0.1 * mean**power * rng.normal(size=6000)
    assert sp.audit(mean + noise, mean, loss="squared_error", X=X).slices == ()
    noise[station == "b"] *= 4
    report = sp.audit(mean + noise, mean, loss="squared_error", X=X)
    (found,) = report.slices
    assert found.rule == "station = b"
    assert found.risk == pytest.approx(np.mean(noise[station == "b"] ** 2), rel=0.15)
    assert f"station = b. They miss by {found.ratio:.1f} times" in " ".join(str(report).split())


def a_bad_stretch():
    rng = np.random.default_rng(0)
    day = np.arange(4000) // 20
    shop = rng.choice(list("abcd"), 4000)
    x = rng.normal(size=4000)
    spread = np.where((day > 140) & (day <= 170), 4, 1) * np.where(shop == "c", 3, 1)
    columns = {"day": day, "date": np.datetime64("2024-01-01") + day, "shop": shop, "x": x}
    return pl.DataFrame(columns | {"y": 50 + x + spread * rng.normal(size=4000)})


@pytest.mark.parametrize(
    "options", [{"time": "day"}, {"time": "date"}, {"time": "day", "cv": "rows"}]
)
def test_no_slice_of_a_fit_is_a_stretch_of_the_past(options):
    table = a_bad_stretch()
    unchecked = sp.find_slices(table.drop("y"), (table["y"] - 50).abs())
    assert re.search("day|date", unchecked[0].rule)
    result = sp.fit_table(table, **options, **QUICK)
    assert [each.rule for each in result.report.slices] == ["shop = c"]
    if options["time"] == "day":
        audit = sp.audit_table(table, model=result.model)
        assert [each.rule for each in audit.report.slices] == ["shop = c"]


def test_a_rule_on_float32_is_true_as_it_is_written():
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"dose": rng.choice([0.1, 0.2, 0.3, 0.7], 3000)})
    wrong = rng.random(3000) < np.where(table["dose"] > 0.25, 0.6, 0.1)
    (found,) = sp.find_slices(table.cast(pl.Float32), wrong)
    assert found.rule == "dose > 0.2"
    assert found.rows == found.mask(table).sum() == found.mask(table.cast(pl.Float32)).sum()


def test_relative_losses_are_sizes():
    with pytest.raises(sp.InputError, match="relative_losses has values below zero"):
        sp.find_slices([[1], [2]], [1, 2], relative_losses=[1, -1])
