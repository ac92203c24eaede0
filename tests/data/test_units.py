"""Rows that belong together stay in one fold."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.neighbors import KNeighborsClassifier

import shiftproof as sp
from shiftproof._data.folds import make_folds
from shiftproof._data.rows import Rows


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, pl.DataFrame, sparse.csr_array])
@pytest.mark.parametrize("columns", [5, 30])
def test_copies_of_coin_flips_show_no_skill(form, columns):
    rng = np.random.default_rng(0)
    copy = rng.permutation(600) % 150
    X, y = rng.normal(size=(150, columns))[copy], rng.integers(2, size=150)[copy]
    assert sp.cross_val_audit(KNeighborsClassifier(1), form(X), y).ordinary_risk > 0.38


def test_rows_that_repeat_by_chance_are_shuffled():
    X = np.random.default_rng(0).integers(3, size=(900, 2))
    assert sp.cross_val_audit(KNeighborsClassifier(1), X, X.sum(axis=1) % 2).ordinary_risk == 0


@pytest.mark.parametrize("scheme", ["rows", "group", "time"])
def test_no_unit_is_on_both_sides_of_a_split(scheme):
    rng = np.random.default_rng(0)
    unit = rng.integers(150, size=300)
    X, y = rng.normal(size=(300, 1)), rng.integers(2, size=300)
    rows = Rows(X, y, sample_group=np.arange(300) % 4, sample_unit=unit)
    for train, test in make_folds(scheme, rows, classification=True).splits:
        assert len(test)
        assert not set(unit[train]) & set(unit[test])


def test_a_copy_links_two_units():
    X = np.random.default_rng(0).normal(size=(200, 1))
    X[199] = X[0]
    units = Rows(X, np.zeros(200), sample_unit=np.arange(200) // 2).units
    assert len(set(units[[0, 1, 198, 199]])) == 1
    assert len(set(units)) == 99


def test_units_that_span_all_periods_are_refused():
    rows = Rows(np.arange(60.0)[:, None], np.zeros(60), sample_unit=np.arange(60) % 3)
    with pytest.raises(sp.InputError, match="also has training rows"):
        make_folds("time", rows, classification=False)
