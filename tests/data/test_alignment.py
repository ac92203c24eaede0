"""Every entry point takes pandas' and SciPy's objects alike, and notices names that disagree."""

import datetime as dt
import decimal
import uuid
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import shiftproof as sp

pytestmark = pytest.mark.filterwarnings("ignore::shiftproof.CollapseWarning")

N = 120
RNG = np.random.default_rng(0)
X = RNG.normal(size=(N, 2))
Y = (X[:, 0] + RNG.normal(size=N) > 0).astype(int)
GUESS = (X[:, 0] > 0).astype(int)
CODES = RNG.integers(3, size=N)
PERIOD = np.arange(N) // 60


def linear():
    return sp.RobustClassifier("kl:0.05")


ESTIMATORS = {
    "linear": linear,
    "cv": lambda: sp.RobustClassifierCV("kl:0.05", alphas=[0.1], cv=2),
    "boosting": lambda: sp.RobustBoostingClassifier(n_estimators=3),
    "threshold": lambda: sp.RobustThresholdClassifier(linear(), cv=2),
    "auto": lambda: sp.RobustAutoClassifier("kl:0.05", learners=["linear"], alpha=0.1, cv=2),
}


def fitting(make):
    return lambda X, y, g: make().fit(X, y, sample_group=g).predict_proba(X)


# Each takes features, labels and groups, and gives numbers.
ENTRY_POINTS = {
    **{name: fitting(make) for name, make in ESTIMATORS.items()},
    "fit_path": lambda X, y, g: sp.fit_path(linear(), X, y, alphas=[1], sample_group=g)[0].coef_,
    "audit": lambda X, y, g: sp.audit(y, GUESS, sample_group=g).to_dict()["interval"],
    "cross_val_audit": lambda X, y, g: (
        sp.cross_val_audit(linear(), X, y, sample_group=g, cv=2).worst_case_risk
    ),
    "tradeoff": lambda X, y, g: sp.tradeoff(
        linear(), X, y, sample_group=g, radii=[0.1], cv=2
    ).table["worst_case_risk"],
    "select_model": lambda X, y, g: (
        sp.select_model(
            X, y, classification=True, sample_group=g, learner="linear", alpha=0.1, cv=2
        ).best.worst_case_risk
    ),
    "backtest": lambda X, y, g: sp.backtest(y, GUESS, PERIOD, sample_group=g).to_dict()["periods"][
        0
    ]["mix_effect"],
    "monitor": lambda X, y, g: sp.monitor(sp.audit(Y, GUESS), y, GUESS, sample_group=g).periods[
        "risk"
    ],
    "suggest_radius": lambda X, y, g: sp.suggest_radius(g, period=y).radius,
}
TEXT = np.array(["a", "b", "c"])[CODES]
GROUPS = {
    "text array": pd.array(TEXT, dtype="str"),
    "index": pd.Index(TEXT),
    "categorical": pd.Categorical(TEXT),
    "bins": pd.cut(CODES, 3),
    "series of bins": pd.Series(pd.cut(CODES, 3)),
    "periods": pd.period_range("2024-01", periods=3, freq="M")[CODES],
    "zoned times": pd.date_range("2024-01-01", periods=3, tz="Asia/Tokyo")[CODES],
    "durations": pd.to_timedelta(CODES, "D"),
    "nullable": pd.array(CODES, dtype="Int64"),
    "arrow": pa.chunked_array([TEXT]),
    "arrow series": pd.Series(TEXT, dtype="string[pyarrow]"),
    "multi-index": pd.MultiIndex.from_arrays([TEXT, CODES]),
    "enum": pl.Series(TEXT, dtype=pl.Enum(["a", "b", "c"])),
    "tuple": tuple(TEXT),
    "clock": [dt.time(code) for code in CODES],
    "decimals": [decimal.Decimal(int(code)) for code in CODES],
    "uuids": [uuid.UUID(int=int(code)) for code in CODES],
    "bytes": TEXT.astype("S"),
}


@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_groups_of_any_type_give_the_same_result(name):
    expected = ENTRY_POINTS[name](X, Y, CODES)
    for form, groups in GROUPS.items():
        assert_allclose(ENTRY_POINTS[name](X, Y, groups), expected, atol=1e-9, err_msg=form)


@pytest.mark.parametrize("form", GROUPS)
def test_groups_of_any_type_are_saved(tmp_path, form):
    model = linear().fit(X, Y, sample_group=GROUPS[form])
    sp.save(model, tmp_path / "m")
    assert sp.load(tmp_path / "m").groups_.tolist() == model.groups_.tolist()


@pytest.mark.parametrize("name", ESTIMATORS)
def test_bins_may_be_the_classes(tmp_path, name):
    bands = pd.cut(Y, 2)
    sp.save(ESTIMATORS[name]().fit(X, bands), tmp_path / "m")
    expected = ESTIMATORS[name]().fit(X, Y).predict(X)
    assert sp.load(tmp_path / "m").predict(X).tolist() == bands.categories[expected].tolist()


def split_entries():
    """X in CSR form, with each value as two entries, in falling order and with 64-bit indices."""
    data = np.repeat(X[:, ::-1] / 2, 2)
    matrix = sparse.csr_array((data, np.tile([1, 1, 0, 0], N), 4 * np.arange(N + 1)))
    matrix.indices = matrix.indices.astype(np.int64)
    matrix.indptr = matrix.indptr.astype(np.int64)
    return matrix


@pytest.mark.parametrize("name", [*ESTIMATORS, "fit_path", "cross_val_audit", "select_model"])
def test_sparse_matrices_of_any_form_give_the_same_result(name):
    run = ENTRY_POINTS[name]
    expected = run(sparse.csr_matrix(X), Y, CODES)
    odd = split_entries()
    for matrix in (odd, split_entries().tocoo(), sparse.lil_array(X), sparse.csc_matrix(X)):
        assert_allclose(run(matrix, Y, CODES), expected, atol=1e-4)


@pytest.mark.parametrize("form", [f for f in GROUPS if f not in ("multi-index", "arrow", "bytes")])
def test_columns_of_any_type_are_features(form):
    column = GROUPS[form]
    frame = pd.DataFrame({"x": column.to_pandas() if form == "enum" else column})
    features = sp.TableEncoder().fit_transform(frame)
    assert len(np.unique(np.column_stack([features, CODES]), axis=0)) == 3
    assert len(np.unique(features, axis=0)) == 3


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_indexes_in_different_orders_are_pointed_out(name, seed):
    index = np.random.default_rng(seed).permutation(N) + 1000 * seed
    frame, y, groups = pd.DataFrame(X, index), pd.Series(Y, index), pd.Series(CODES, index)
    with warnings.catch_warnings(action="error", category=sp.ShiftproofWarning):
        warnings.simplefilter("ignore", sp.CollapseWarning)
        with pytest.raises(sp.ShiftproofWarning, match="different orders"):
            ENTRY_POINTS[name](frame, y, groups.sort_index())
        ENTRY_POINTS[name](frame, y, groups)


def test_a_fresh_index_beside_a_test_set_is_no_mismatch():
    assert sp.audit(pd.Series(Y, 3 * np.arange(N)), pd.Series(Y)).ordinary_risk == 0


def test_group_losses_and_counts_in_different_orders_are_pointed_out():
    losses = pd.Series({"a": 1.0, "b": 2.0})
    with pytest.warns(sp.ShiftproofWarning, match="different orders"):
        sp.KL(0.1).worst_case(losses, pd.Series({"b": 9, "a": 1}))
    with pytest.warns(sp.ShiftproofWarning, match="different orders"):
        sp.KL(0.1).distance(losses, pd.Series({"b": 9, "a": 1}))


def test_the_columns_of_two_samples_are_matched_by_name():
    frame = pd.DataFrame(X * [1, 5], columns=["a", "b"])
    kernel = sp.Gaussian(1.0)
    assert_allclose(kernel(frame, frame[["b", "a"]]), kernel(frame, frame))
    with pytest.raises(sp.InputError, match="same order"):
        sp.mmd_test(frame, frame[["b", "a"]])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("template", ["{}", "p_{}", "P({})", "prob{}", "{} score"])
@pytest.mark.parametrize("classes", [["low", "medium", "very high"], [1, 2, 10], ["<=5", ">5"]])
def test_probability_columns_are_matched_by_name(seed, template, classes):
    order = np.random.default_rng(seed).permutation(len(classes))
    y = np.array(classes)[np.arange(60) % len(classes)]
    table = pl.DataFrame({template.format(classes[j]): 1.0 * (y == classes[j]) for j in order})
    reference = sp.audit(y, y)
    assert sp.audit(y, table).ordinary_risk == 0
    assert sp.audit(y, table.to_pandas(), loss="brier").ordinary_risk == 0
    assert sp.backtest(y, table, 60, every=2).periods["risk"].to_list() == [0]
    assert sp.monitor(reference, y, table).periods["risk"].to_list() == [0]
    result = sp.audit_table(table.with_columns(y=y), target="y", probability=table.columns)
    assert result.report.ordinary_risk == 0


def test_one_column_may_be_named_for_the_first_class():
    y = np.array(["churn", "stay"] * 20)
    assert (
        sp.audit(y, pd.Series(1.0 * (y == "churn"), name="p_churn"), loss="brier").ordinary_risk
        == 0
    )


def test_labels_that_contradict_the_names_are_refused():
    table = pl.DataFrame({"b": [0.0, 1.0], "a": [1.0, 0.0]})
    with pytest.raises(sp.InputError, match="named for 'b', 'a'"):
        sp.audit(["a", "b"], table, labels=["a", "b"])


def test_a_frame_of_costs_is_read_by_its_labels():
    cost = pd.DataFrame([[0, 5], [1, 0]], index=["yes", "no"], columns=["yes", "no"])
    assert sp.audit(["yes", "no"], ["no", "no"], cost=cost).ordinary_risk == 2.5
