"""Rules print, parse and pick rows; numbers are cut at round places."""

from datetime import date

import numpy as np
import polars as pl
import pytest

import shiftproof as sp
from shiftproof._tables.bins import make_bins
from shiftproof._tables.rules import Condition, Rule, parse_rule

TABLE = pl.DataFrame(
    {
        "age": [20, 30, 40, None],
        "job": ["a", "b c", None, "a"],
        "day": [date(2024, month, 1) for month in (1, 2, 3, 4)],
    }
)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("age > 20", [1, 2]),
        ("AGE>=30", [1, 2]),
        ("20 < age <= 30", [1]),
        ("age is missing", [3]),
        ("job is not missing and age < 40", [0, 1]),
        ('job in (a, "b c")', [0, 1, 3]),
        ("job is not a", [1, 2]),
        ("job != a", [1, 2]),
        ("age = 30", [1]),
        ("day > 2024-02-01 and job = a", [3]),
    ],
)
def test_a_rule_picks_its_rows(text, rows):
    assert np.flatnonzero(parse_rule(text).mask(TABLE)).tolist() == rows


@pytest.mark.parametrize("text", ["", "age", "age >", "age > 1 and", "age > 1 or job = a"])
def test_other_text_is_no_rule(text):
    assert parse_rule(text) is None


@pytest.mark.parametrize("text", ["job > a", "age = old", "size > 1"])
def test_a_rule_that_does_not_fit_the_table_is_refused(text):
    with pytest.raises(sp.InputError, match="rule"):
        parse_rule(text).mask(TABLE)


@pytest.mark.parametrize(
    "word", ["and", "missing", "", 'a" and b = "c', "<b>\x1b\n", "東 京", "\\"]
)
def test_any_name_and_value_read_back_as_written(word):
    rule = Rule(
        (
            Condition(word, "not in", (word,)),
            Condition(f"{word}2", "in", (word, "x")),
            Condition(f"{word}3", ">", ("-1e-07",)),
            Condition(f"{word}3", "<=", ("2.5",)),
        )
    )
    assert parse_rule(str(rule)) == rule
    assert str(rule).isprintable()


def test_edges_are_round_and_ranges_about_equal():
    column = pl.Series(np.random.default_rng(0).uniform(0, 1000, 5000))
    bins = make_bins(column, 5)
    assert bins.edges.tolist() == [200, 400, 600, 800]
    assert np.bincount(bins.codes(column)).min() > 900
