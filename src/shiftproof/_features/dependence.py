"""Doubts that rows are independent: columns that name units, and test rows that were trained on."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from scipy.stats import binom

from .._data.units import FEWEST_UNITS, ID_NAME, find_copies
from .._spelling import option
from .._tables.kinds import kind_of
from .._typing import Indices

_SAMPLE = 20_000
_ROWS_PER_UNIT = 1.2
_UNIT_NAME = re.compile(
    r"(?i)^(patient|subject|person|participant|customer|client|user|member|account|household|"
    r"student|employee|device|session)([\W_]*(name|no|nr|number|code))?$"
)


def unit_remarks(frame: pl.DataFrame, y: Any, *, classification: bool) -> Iterator[str]:
    """A sentence on the column that most looks as if it names units, such as patients.

    Such a column has many labels that each recur, and a label's rows share their target or some
    measurement far more often than chance would have it.
    """
    target = pl.Series(np.asarray(y).tolist())
    rows = len(frame)
    found = {}
    for column in frame:
        labels = column.drop_nulls().n_unique() if _may_name_units(column) else 0
        if not FEWEST_UNITS <= labels <= column.count() / _ROWS_PER_UNIT:
            continue
        first, second = _pairs_within(column)
        traits = sum(
            _agreement(other, first, second) > 0.95
            for other in frame
            if other.name != column.name and _is_fine_grained(other, labels)
        )
        similarity = _agreement if classification else _correlation
        shared = similarity(target, first, second)
        is_named = ID_NAME.search(column.name) or _UNIT_NAME.search(column.name)
        # A number without such a name may be a measurement that predicts well.
        is_decisive = shared > 0.9 and (traits or column.dtype == pl.String)
        if (is_named and (traits or shared > 0.1)) or (traits > 1 and shared > 0.3) or is_decisive:
            found[column.name] = (bool(is_named), traits, labels)
    if found:
        name = max(found, key=found.__getitem__)
        yield (
            f"{name!r} looks as if it names units: its {found[name][2]:,} values recur in {rows:,} "
            "rows, and the rows of one value resemble each other. If the model is meant for new "
            f"ones, these figures flatter it: pass {option('unit', name)}."
        )


def _may_name_units(column: pl.Series) -> bool:
    return column.dtype == pl.String or column.dtype.is_integer()


def _is_fine_grained(column: pl.Series, labels: int) -> bool:
    """Whether a column has enough values to help tell ``labels`` units apart."""
    is_plain = kind_of(column.dtype) not in (None, "sparse")
    return is_plain and column.head(_SAMPLE).n_unique() >= min(labels / 4, FEWEST_UNITS)


def _pairs_within(column: pl.Series) -> tuple[Indices, Indices]:
    """Pairs of rows with the same label."""
    shuffled = np.random.default_rng(0).permutation(np.flatnonzero(column.is_not_null()))
    rows = shuffled[column[shuffled].arg_sort().to_numpy()]
    same = np.flatnonzero(column[rows[1:]] == column[rows[:-1]])
    chosen = same[:: 1 + len(same) // _SAMPLE]
    return rows[chosen], rows[chosen + 1]


def _agreement(column: pl.Series, first: Indices, second: Indices) -> float:
    """Cohen's kappa: how much more often than by chance the pairs have equal values."""
    observed = column[first].eq_missing(column[second]).to_numpy().mean()
    chance = np.square(column[first].unique_counts().to_numpy() / len(first)).sum()
    return float((observed - chance) / (1 - chance)) if chance < 1 else 0.0


def _correlation(column: pl.Series, first: Indices, second: Indices) -> float:
    ranks = column.rank().to_numpy()
    left, right = ranks[first], ranks[second]
    return float(np.corrcoef(left, right)[0, 1]) if np.ptp(left) and np.ptp(right) else 0.0


def repeat_remarks(train: pl.DataFrame, test: pl.DataFrame) -> Iterator[str]:
    """A sentence if test rows are copies of training rows. Both frames include the target.

    Coarse columns repeat rows by chance, about as often as training rows repeat each other.
    """
    both = pl.concat([train, test.select(train.columns)], how="vertical_relaxed")
    keys = both.hash_rows().to_numpy()
    seen = np.isin(keys[len(train) :], keys[: len(train)])
    by_chance = float(train.is_duplicated().to_numpy().mean())
    count = int(seen.sum())
    if binom.sf(count - 1, len(test), min(by_chance + 3 / len(train), 1.0)) > 1e-4:
        copies = find_copies(both) if train.width > 3 else None
        count = 0
        if copies is not None:
            count = int(np.isin(copies[len(train) :], copies[: len(train)]).sum())
    if count > len(test) / 100:
        yield (
            f"{count:,} of the {len(test):,} rows of {option('test')} repeat training rows, so the "
            "figures flatter the model. Remove them from one table."
        )
