"""The roles of columns, the task, and the spelling of labels."""

import polars as pl
import pytest

import shiftproof as sp
from shiftproof._data.roles import Roles
from shiftproof._tables.dataset import labels_of, make_dataset
from shiftproof._tables.options import Schema
from shiftproof._tables.tables import Table


def dataset(y, **options):
    return make_dataset(Table(pl.DataFrame({"x": 1, "y": y}), Schema()), Roles("y"), **options)


@pytest.mark.parametrize(
    ("y", "classification"),
    [
        (["a", "b"], True),
        ([True, False], True),
        ([2.0, 4.0], True),
        ([0, 1, 2, 3], True),
        ([3, 4, 5, 6], False),
        (list(range(11)), False),
        ([0.5, 1.5], False),
    ],
)
def test_the_task_is_inferred_and_can_be_overridden(y, classification):
    assert dataset(y).classification == classification
    assert dataset(y, task="classification").classification


def test_a_target_of_numbers_with_a_word_is_refused():
    with pytest.raises(sp.InputError, match="holds numbers, but also 'lots'"):
        dataset([*map(str, range(50)), "lots"])


def test_spellings_of_a_label_are_one_unless_case_matters():
    y = ["Café", "Café", "cafe\u0301 ", "tea"]
    assert dataset(y).target.tolist() == ["Café"] * 3 + ["tea"]
    assert len(set(dataset(["25 - 45", "25 – 45"]).target)) == 1
    assert len(set(dataset(["a", "A"], match_case=True).target)) == 2
    assert labels_of(pl.Series(y), ["TEA", "milk"]).to_list() == ["Café"] * 3 + ["TEA"]


def test_a_label_with_a_stray_full_stop_is_pointed_out(caplog):
    assert dataset(["no", "yes", "yes."]).target.tolist() == ["no", "yes", "yes."]
    assert "'yes' and 'yes.'" in caplog.text


@pytest.mark.parametrize(
    ("written", "classes"), [([1, 0], [True, False]), (["TRUE", "no"], [1, 0]), ([7.0], ["007"])]
)
def test_a_target_is_spelled_as_the_models_classes(written, classes):
    assert repr(labels_of(pl.Series(written), classes).to_list()) == repr(classes)
