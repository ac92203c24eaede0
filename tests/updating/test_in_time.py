"""Updates of a model that was fitted in time, judged in the period that they serve."""

import numpy as np
import polars as pl
import pytest

import shiftproof as sp

ROWS = 200


def months(first, last, level, seed=0, rows=ROWS):
    """y = 2x + the month's level + the shop's + noise of variance 1."""
    rng = np.random.default_rng([seed, first])
    month = np.repeat(np.arange(first, last), rows)
    shop, (x, noise) = rng.integers(10, size=len(month)), rng.normal(size=(2, len(month)))
    table = pl.DataFrame({"month": month, "shop": [f"s{k}" for k in shop], "x": x})
    return table.with_columns(y=2 * x + level(month, shop) + shop / 3 + noise)


def steady(month, shop):
    return 0 * month


def jump(month, shop):
    return 8 * (month >= 20)


def fitted(table, **options):
    options = {"learner": "linear", "delay": 1} | options
    return sp.fit_table(table, target="y", time="month", **options).model


def risk(model, table):
    return float(((model.predict(table) - table["y"].to_numpy()) ** 2).mean())


@pytest.fixture(scope="module")
def model():
    return fitted(months(0, 20, steady))


def test_shocks_that_passed_before_are_hardly_followed():
    shocks = np.random.default_rng(1).normal(size=40)

    def level(month, shop):
        return shocks[month]

    current = first = fitted(months(0, 24, level))
    alone, kept_up, promised = [], [], []
    for month in range(24, 38):
        current = sp.update_table(current, months(month, month + 1, level))
        served = months(month + 2, month + 3, level)
        alone.append(risk(first, served))
        kept_up.append(risk(current, served))
        promised.append(current.update_.expected_gain)
    # Following each shock whole would add half to the risk, and promise to remove a third.
    assert np.mean(kept_up) < 1.08 * np.mean(alone)
    assert np.mean(promised) < 0.1


def test_a_level_that_wandered_before_is_followed():
    walk = np.random.default_rng(2).normal(size=40).cumsum()

    def level(month, shop):
        return walk[month]

    current = first = fitted(months(0, 24, level), delay=None, learner="boosting")
    alone, kept_up = [], []
    for month in range(24, 38):
        current = sp.update_table(current, months(month, month + 1, level))
        served = months(month + 1, month + 2, level)
        alone.append(risk(first, served))
        kept_up.append(risk(current, served))
    assert np.mean(kept_up) < 0.9 * np.mean(alone)
    assert len(current.model_.corrections) == 1


def test_a_change_beyond_all_past_ones_is_followed_as_promised(model):
    better, served = sp.update_table(model, months(20, 21, jump)), months(22, 23, jump, rows=2000)
    gain = 1 - risk(better, served) / risk(model, served)
    assert gain > 0.95
    assert better.update_.expected_gain == pytest.approx(gain, abs=0.03)
    low, high = better.predict_interval(served).T
    assert served["y"].is_between(pl.Series(low), pl.Series(high)).mean() > 0.85


def test_a_change_that_has_passed_leaves_the_model(model):
    shocked = sp.update_table(model, months(20, 21, jump))
    assert risk(sp.update_table(shocked, months(21, 22, steady)), months(23, 24, steady)) < 1.3


def test_no_change_leaves_the_predictions_and_says_so(model):
    same, served = sp.update_table(model, months(20, 21, steady)), months(22, 23, steady)
    assert (same.predict(served) == model.predict(served)).all()
    assert "stay as they were" in str(same.update_)


def test_each_entity_gets_its_new_level():
    walks = np.random.default_rng(3).normal(size=(30, 10)).cumsum(axis=0)

    def level(month, shop):
        return walks[month, shop] - walks[month].mean(axis=1) + 10 * shop

    first = fitted(months(0, 20, level), delay=None, learner="auto")
    better, served = sp.update_table(first, months(27, 28, level)), months(28, 29, level)
    assert better.update_.changes["levels of entities"] > 0.5
    assert risk(better, served) < 0.5 * risk(first, served)


def test_old_and_repeated_rows_change_nothing(model):
    new, served = months(20, 21, jump), months(22, 23, jump)
    once = sp.update_table(model, new)
    with_history = sp.update_table(model, pl.concat([months(0, 20, steady), new]))
    twice = sp.update_table(once, new.sample(fraction=1, shuffle=True, seed=0))
    for other in (with_history, twice):
        np.testing.assert_allclose(other.predict(served), once.predict(served))
        assert "before" in other.update_.notes[0]


def test_a_growing_log_gives_what_its_parts_give(model):
    parts = [months(month, month + 1, jump) for month in (20, 21, 22)]
    by_parts = by_log = model
    for count, part in enumerate(parts, 1):
        by_parts = sp.update_table(by_parts, part)
        by_log = sp.update_table(by_log, pl.concat(parts[:count]))
    served = months(24, 25, jump)
    assert risk(by_log, served) == pytest.approx(risk(by_parts, served), rel=0.05)


def test_labels_of_one_shop_move_only_that_shop():
    first = fitted(months(0, 20, lambda month, shop: 3 * shop))
    new = months(20, 21, lambda month, shop: 3 * shop + 8, rows=1500).filter(shop="s4")
    better, served = sp.update_table(first, new), months(22, 23, steady)
    moves = better.predict(served) - first.predict(served)
    is_labelled = (served["shop"] == "s4").to_numpy()
    assert moves[is_labelled].mean() == pytest.approx(8, abs=0.7)
    assert not moves[~is_labelled].any()


@pytest.mark.parametrize("drop", [(), "month"])
def test_a_refit_learns_a_new_shop_and_survives_saving(drop, tmp_path):
    past = months(0, 20, lambda month, shop: 4 * (shop == 9)).filter(pl.col("shop") != "s9")
    new, served = (months(m, m + 2, lambda month, shop: 4 * (shop == 9)) for m in (20, 23))
    sp.save(fitted(past, learner="auto", drop=drop), tmp_path / "m")
    better = sp.update_table(tmp_path / "m", new, old=past, output=tmp_path / "m")
    assert "refit with the old rows" in better.update_.changes
    assert risk(sp.load(tmp_path / "m"), served.drop(drop)) < 1.35


def test_a_refit_on_the_same_rows_is_the_same_model():
    from shiftproof._data.rows import Rows
    from shiftproof._update.batch import Batch
    from shiftproof._update.refit import in_time

    past = months(0, 20, steady)
    first = sp.RobustAutoRegressor().fit(past.drop("y"), past["y"], time="month")
    old, new = (Rows.checked(part.drop("y"), part["y"]) for part in (past[:3000], past[3000:]))
    blend, served = in_time(Batch.of(first, new, []), old).blend, months(20, 22, steady)
    np.testing.assert_allclose(blend.predict(served), first.predict(served), atol=1e-6)


def test_old_rows_that_lack_the_past_are_not_used(model):
    better = sp.update_table(model, months(20, 21, steady), old=months(18, 20, steady))
    assert "refit with the old rows" not in better.update_.changes
    assert "lack part" in better.update_.notes[0]


def test_a_log_given_as_both_new_and_old_counts_once(model):
    log = pl.concat([months(0, 20, steady), months(20, 22, steady)])
    assert sp.update_table(model, log, old=log).card_.recipe.rows == len(log)


def test_one_bad_month_of_labels_does_not_dull_the_monitor(model):
    noisy = months(20, 21, steady).with_columns(pl.col("y") * 5)
    worse = months(22, 23, lambda month, shop: 2.0 * (shop % 2) - 1, rows=500)
    after = sp.update_table(sp.update_table(model, noisy), months(21, 22, steady))
    assert sp.monitor(after, worse["y"], X=worse).breached


def test_a_mistyped_time_does_not_stop_later_updates(model):
    new = months(20, 21, steady)
    new[3, "month"] = 200
    after = sp.update_table(model, new)
    assert "far after" in after.update_.notes[0]
    assert sp.update_table(after, months(21, 22, jump)).update_.expected_gain > 0.9


def test_a_wild_label_stays_out_of_later_refits_and_of_the_notes(model):
    wild = months(20, 21, steady)
    wild[3, "y"] = 4321.5
    after = sp.update_table(model, wild)
    assert "4321" not in str(after.update_)
    old = pl.concat([months(0, 20, steady), wild])
    refitted = sp.update_table(after, months(21, 22, steady), old=old)
    assert refitted.card_.recipe.rows == 22 * ROWS - 1


@pytest.mark.parametrize("with_old", [False, True])
@pytest.mark.parametrize("column", [(), "shop"])
def test_a_later_update_keeps_what_an_earlier_one_learned_of_one_shop(column, with_old):
    def level(month, shop):
        return 15 * ((shop == 2) & (month >= 20))

    past, served = months(0, 20, level), months(23, 24, level)
    first = fitted(past, drop=column)
    once = sp.update_table(first, months(20, 21, level), column=column)
    old = pl.concat([past, months(20, 21, level)]) if with_old else None
    twice = sp.update_table(once, months(21, 22, level), old=old)
    assert risk(twice, served) < 1.1 * risk(once, served) < 0.75 * risk(first, served)


def test_a_refit_keeps_the_zone_of_times_beside_the_rows():
    table = months(0, 22, steady)
    days = pl.Series(
        np.datetime64("2024-01-01T00", "us") + table["month"].to_numpy() * 86_400_000_000
    )
    X, y, time, n = table[["x"]], table["y"], days.dt.replace_time_zone("Asia/Tokyo"), 20 * ROWS
    first = sp.RobustAutoRegressor(learners="linear").fit(X[:n], y[:n], time=time[:n])
    better = sp.update(first, X[n:], y[n:], time=time[n:], old=(X[:n], y[:n], None, time[:n]))
    assert "refit with the old rows" in better.update_.changes
    assert better.predict(X, time=time) == pytest.approx(first.predict(X, time=time), abs=0.3)


def test_a_long_month_is_one_period():
    def dated(first, last):
        days = months(first, last, steady, rows=12)
        return days.with_columns(month=pl.date(2022, 1, 1) + pl.duration(days="month"))

    model = sp.fit_table(dated(0, 730), target="y", time="month", learner="linear").model
    january = dated(730, 761)
    assert sp.update_table(model, january).update_.risk_before == pytest.approx(
        risk(model, january)
    )


def test_an_audit_does_not_grade_a_series_against_a_constant(model):
    text = str(sp.audit_table(months(20, 21, steady).sort("y"), model=model))
    assert text.count("No breach was found") == 1
    assert "less error than a constant" not in text
    assert "drifts with the order" not in text
