"""A dict, or a list of them, is predicted as the same rows in a frame."""

import datetime as dt
import pickle
from unittest import mock

import numpy as np
import polars as pl
import pytest
from sklearn.exceptions import NotFittedError

import shiftproof as sp
from tests.shipping.models import NAMES, fitted, new_rows, outputs, updated


@pytest.mark.parametrize("make", [fitted, updated])
@pytest.mark.parametrize("name", NAMES)
def test_plain_dicts_are_predicted_as_a_frame_is_without_making_one(name, make):
    model, X = make(name), new_rows(name)
    expected, decisions, rows = outputs(model, X), model.predict(X), X.to_dicts()
    with mock.patch("shiftproof._model.estimator.records_frame", side_effect=AssertionError):
        np.testing.assert_allclose(outputs(model, rows), expected, rtol=1e-9)
        one_by_one = np.concatenate([outputs(model, row) for row in rows])
        np.testing.assert_allclose(one_by_one, expected, rtol=1e-9)
        assert model.predict(rows).tolist() == pytest.approx(decisions.tolist())


ROW = {
    "date": dt.datetime(2023, 7, 4, 6),
    "shop": "Café B",
    "till": 20,
    "debt": 0.5,
    "visits": None,
    "member": True,
    "opened": dt.date(2016, 2, 29),
    "note": "red hat",
}


@pytest.mark.parametrize(
    "other",
    [
        {"date": "2023-07-04T06:00:00", "opened": "2016-02-29"},
        {"date": np.datetime64("2023-07-04T06:00"), "visits": np.nan},
        {"date": np.datetime64("2023-07-04T06:00", "ns")},
        {"debt": "0.5", "visits": "", "member": "yes"},
        {"till": np.int8(20), "unused": [1, 2]},
    ],
)
def test_values_may_come_as_json_or_a_form_gives_them(other):
    model = fitted("amounts")
    expected = model.predict(pl.DataFrame([ROW]))
    np.testing.assert_allclose(model.predict(ROW | other), expected)
    np.testing.assert_allclose(model.predict({k.upper(): v for k, v in ROW.items()}), expected)


def test_many_dicts_and_dates_beyond_the_calendar_take_the_way_of_frames():
    model, X = fitted("amounts"), new_rows("amounts", 300)
    np.testing.assert_allclose(model.predict(X.to_dicts()), model.predict(X))
    for year in (1900, 2200):
        row = ROW | {"date": dt.datetime(year, 1, 1)}
        np.testing.assert_allclose(model.predict(row), model.predict(pl.DataFrame([row])))


def test_the_other_methods_take_a_dict_too_and_the_model_still_pickles():
    model, X = fitted("amounts"), pl.DataFrame([ROW])
    assert model.explain(ROW).equals(model.explain(X))
    np.testing.assert_allclose(model.predict_interval(ROW), model.predict_interval(X))
    assert model.predict(ROW) == pickle.loads(pickle.dumps(model)).predict(ROW)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({k: v for k, v in ROW.items() if k != "debt"}, "lacks 1 column .* 'debt'"),
        (ROW | {"debt": "much"}, "'debt' held numbers in training"),
        (ROW | {"date": None}, "have no 'date'"),
        (ROW | {"opened": "2016-02-30"}, "'opened' held dates in training"),
        ({}, "at least one row and one column"),
    ],
)
def test_a_bad_dict_is_refused_with_its_cause(row, message):
    with pytest.raises(sp.InputError, match=message):
        fitted("amounts").predict(row)


def test_a_dict_needs_a_model_that_knows_the_names_of_its_columns():
    model = sp.RobustAutoRegressor(learners="linear")
    with pytest.raises(NotFittedError):
        model.predict({"x": 1})
    with pytest.raises(sp.InputError, match="without the names of its columns"):
        model.fit(np.arange(50.0)[:, None], np.arange(50.0)).predict({"x": 1})
