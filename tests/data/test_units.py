"""Rows that belong together claim no skill, and no false certainty."""

import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import cdist
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import shiftproof as sp
from shiftproof._data.units import find_traits
from shiftproof._features.dependence import repeat_remarks, unit_remarks

pytestmark = pytest.mark.filterwarnings("ignore::shiftproof.CollapseWarning")


def visits(seed, *, copies=False, units=100, each=6):
    """Features that identify a unit, whose label is a coin flip."""
    rng = np.random.default_rng(seed)
    unit = rng.permutation(np.repeat(np.arange(units), each))
    X = rng.normal(size=(units, 4))[unit]
    X[:, 3] += 0 if copies else 0.01 * rng.normal(size=len(unit))
    return X, rng.integers(2, size=units)[unit], unit


def trees():
    return sp.RobustBoostingClassifier(n_estimators=30, learning_rate=0.5)


def as_table(X, y, unit):
    return pl.DataFrame(X).with_columns(y=y, who=unit if unit is not None else 0)


def fit_table(learner):
    def error(X, y, unit):
        options = {
            "target": "y",
            "learner": learner,
            "folds": 2,
            "unit": None if unit is None else "who",
        }
        return sp.fit_table(as_table(X, y, unit), **options).report.ordinary_risk

    return error


NEAREST = KNeighborsClassifier(1)
# Each gives the error that it claims for new rows.
ENTRY_POINTS = {
    "cross_val_audit": lambda X, y, u: (
        sp.cross_val_audit(NEAREST, X, y, sample_unit=u).ordinary_risk
    ),
    "tradeoff": lambda X, y, u: (
        sp.tradeoff(trees(), X, y, sample_unit=u, radii=[0.1], cv=2).table["ordinary_risk"].min()
    ),
    "boosting": lambda X, y, u: trees().fit(X, y, sample_unit=u).group_losses_.mean(),
    "threshold": lambda X, y, u: (
        sp.RobustThresholdClassifier(NEAREST).fit(X, y, sample_unit=u).group_losses_.mean()
    ),
    "select_model": lambda X, y, u: (
        sp.select_model(
            X,
            y,
            classification=True,
            learner=[DecisionTreeClassifier(random_state=0)],
            sample_unit=u,
        ).best.ordinary_risk
    ),
    "auto": lambda X, y, u: (
        sp.RobustAutoClassifier(cv=2).fit(X, y, sample_unit=u).report_.ordinary_risk
    ),
    "fit_table": fit_table("boosting"),
}


@pytest.mark.parametrize("copies", [False, True])
@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_coin_flips_are_not_learned(name, copies):
    X, y, unit = visits(int(copies), copies=copies)
    assert ENTRY_POINTS[name](X, y, None if copies else unit) > 0.3


def readings(seed):
    """Machines without names. The target is a coin flip for each, and the load varies."""
    rng = np.random.default_rng(seed)
    machine = rng.permutation(np.repeat(np.arange(60), 10))
    fixed = np.column_stack([rng.uniform(50, 90, 60).round(2), rng.integers(1000, 9000, 60)])
    X = np.column_stack([fixed[machine], rng.normal(size=600)])
    return X, rng.integers(2, size=60)[machine], machine


@pytest.mark.parametrize("name", ["auto", "fit_table"])
def test_units_without_a_name_are_held_out_whole(name):
    X, y, _ = readings(0)
    assert ENTRY_POINTS[name](X, y, None) > 0.3


def test_units_without_a_name_are_no_weak_slices():
    X, y, _ = readings(0)
    assert sp.find_slices(X, y) == []


def test_functions_of_a_column_and_named_entities_are_no_units():
    X, _, machine = readings(0)
    assert len(np.unique(find_traits(X))) == 60
    assert find_traits(np.column_stack([X[:, 0], (X[:, 0] - 70) ** 2, X[:, 2]])) is None
    assert find_traits(pl.DataFrame(X).with_columns(shop=machine.astype(str))) is None


def test_a_model_holds_nothing_of_a_single_unit():
    X, _, machine = readings(0)
    frame = pl.DataFrame(X[:, :2]).with_columns(
        hour=np.arange(600) % 2 / 10, street=pl.Series([f"Elm {m}" for m in machine])
    )
    model = sp.RobustAutoRegressor(learners=["kernel"], cv=2)
    model.fit(frame, np.sin(X[:, 0] / 4), sample_unit=machine)
    assert model.encoder_.unused_columns_ == ["street"]
    fixed = model.encoder_.transform(frame)[:, :2]
    (member,) = model.model_.blend.members
    assert cdist(member.terms[0].centres[:, :2], fixed).min() > 1e-3


def test_a_penalty_is_chosen_on_whole_units():
    rng = np.random.default_rng(0)
    unit = np.repeat(np.arange(30), 8)
    X = rng.normal(size=(30, 40))[unit] + 0.01 * rng.normal(size=(240, 40))
    y = rng.normal(size=30)[unit]
    model = sp.RobustRegressorCV("kl:0", alphas=[1e-3, 100])
    assert (model.fit(X, y).alpha_, model.fit(X, y, sample_unit=unit).alpha_) == (1e-3, 100)


def test_a_splitter_that_parts_copies_gets_a_note():
    X, y, _ = visits(0, copies=True)
    assert "repeat a training row" in sp.cross_val_audit(NEAREST, X, y, cv=KFold(3)).notes[0]


@pytest.mark.parametrize("by", ["group", "sample"])
def test_intervals_cover_when_units_differ(by):
    rng = np.random.default_rng(0)
    unit = np.repeat(np.arange(60), 20)
    shift = sp.ChiSquare(0.1)
    truth = shift.worst_case([0, 1], [0.7, 0.3]).risk if by == "sample" else 0.3
    covered = np.zeros(2)
    for _ in range(60):
        errors = 1.0 * (rng.random(len(unit)) < rng.beta(0.6, 1.4, 60)[unit])
        options = {"losses": errors, "sample_group": unit % 3, "by": by, "shift": shift}
        for j, units in enumerate((unit, None)):
            low, high = sp.audit(**options, sample_unit=units).interval
            covered[j] += low <= truth <= high
    assert covered[0] >= 55 > 45 >= covered[1]


def test_copies_give_the_interval_of_their_originals_and_idle_units_cost_little():
    rng = np.random.default_rng(0)
    y, guess, other = rng.integers(2, size=(3, 200))
    six = np.tile(np.arange(200), 6)
    once = sp.audit(y, guess, against=other)
    repeated = sp.audit(y[six], guess[six], against=other[six], sample_unit=six)
    assert repeated.interval == pytest.approx(once.interval, abs=0.005)
    assert repeated.difference.ordinary_interval == pytest.approx(
        once.difference.ordinary_interval, abs=0.01
    )
    idle = sp.audit(y, guess, sample_unit=np.arange(200) // 4)
    assert np.ptp(idle.interval) < 1.3 * np.ptp(once.interval)

    batches = [
        sp.monitor(once, y, guess),
        sp.monitor(once, y[six], guess[six], sample_unit=six),
        sp.backtest(y[six], guess[six], 1200, every=2, sample_unit=six),
    ]
    table = pl.DataFrame({"y": y[six], "p": guess[six], "who": six})
    batches.append(
        sp.audit_table(table, target="y", prediction="p", unit="who", periods=2).backtest
    )
    lows = [batch.periods["low"][0] for batch in batches]
    assert lows == pytest.approx([lows[0]] * 4, abs=0.003)


def test_one_bad_unit_is_no_weak_slice():
    rng = np.random.default_rng(0)
    unit = np.repeat(np.arange(40), 100)
    frame = pl.DataFrame({"x": rng.normal(size=40)[unit]})
    losses = rng.integers(2, size=40)[unit]
    assert sp.find_slices(frame, losses)
    assert sp.find_slices(frame, losses, sample_unit=unit) == []


@pytest.mark.parametrize("name", ["patient_id", "who"])
def test_a_dropped_column_of_units_is_noticed(name):
    table = as_table(*visits(0)).rename({"who": name})
    result = sp.fit_table(table, target="y", drop=name, learner="linear", alpha=0.1, folds=2)
    assert f"unit={name!r}" in " ".join(result.report.notes)


def test_ordinary_categories_are_not_taken_for_units():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {"age": rng.integers(20, 70, 2000), "shop_id": rng.integers(99, size=2000)}
    )
    y = frame["age"].to_numpy() + rng.normal(0, 10, 2000)
    assert list(unit_remarks(frame, y, classification=False)) == []


@pytest.mark.parametrize("share", [0, 0.1, 1])
def test_test_rows_that_were_trained_on_are_noticed(share):
    rng = np.random.default_rng(0)
    table = pl.DataFrame(rng.normal(size=(400, 2))).with_columns(y=rng.integers(2, size=400))
    start = 300 - int(100 * share)
    result = sp.fit_table(
        table[:300], test=table[start : start + 100], target="y", learner="linear", alpha=0.1
    )
    assert (f"{int(100 * share)} of the 100 rows" in " ".join(result.report.notes)) == (share > 0)


def test_coarse_rows_may_repeat_by_chance():
    table = pl.DataFrame(np.random.default_rng(0).integers(5, size=(1500, 5)))
    assert list(repeat_remarks(table[:1000], table[1000:])) == []


def test_folds_do_not_depend_on_the_order_of_the_columns():
    X, y, _ = visits(0, copies=True)
    risks = [sp.cross_val_audit(NEAREST, table, y).ordinary_risk for table in (X, X[:, ::-1])]
    assert risks[0] == risks[1]
