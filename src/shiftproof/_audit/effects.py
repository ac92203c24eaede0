"""Partial dependence: the mean prediction when one column is set to each of a few values."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from .._typing import Floats, Indices, Labels
from .over_time import FEWEST_ROWS

# Each row's value, or its probability of each class, given altered rows and their places.
RowScores = Callable[[pl.DataFrame, Indices], Floats]

_MOST_COLUMNS = 6
_MOST_NUMBERS = 12
_MOST_CATEGORIES = 8
_ROWS = 250
# A move against the main direction counts if it is this share of the curve's range.
_TURN = 0.2


@dataclass(frozen=True)
class ColumnEffect:
    """The mean prediction if all rows had each of some ``values`` in one ``column``.

    For a classifier, ``means`` are probabilities of the class ``label``. A column of two numbers,
    such as a flag, counts as categories.
    """

    column: str
    values: list[Any]
    means: Floats
    is_numeric: bool
    label: Any = None

    @property
    def direction(self) -> str | None:
        """For numbers: "rises", "falls" or "rises and falls"."""
        if not self.is_numeric:
            return None
        rise = (self.means - np.minimum.accumulate(self.means)).max()
        fall = (np.maximum.accumulate(self.means) - self.means).max()
        if min(rise, fall) > _TURN * max(rise, fall):
            return "rises and falls"
        return "rises" if rise > fall else "falls"


def column_effects(
    frame: pl.DataFrame,
    scores_of: RowScores,
    importance: pl.DataFrame | None,
    weights: Floats | None,
    classes: Labels | None,
    pos_label: Any,
) -> tuple[ColumnEffect, ...]:
    """The effects of the most important columns of numbers or categories.

    Without a ``pos_label``, each follows the class whose probability the column moves most.
    """
    if importance is None:
        return ()
    used = importance.filter(pl.col("importance") > pl.col("margin"))["column"]
    weights = np.ones(len(frame)) if weights is None else weights
    rows = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(weights))[:_ROWS])
    sample = frame[rows]
    effects: list[ColumnEffect] = []
    for name in used:
        grid = _grid(frame[name])
        if len(grid) < 2:
            continue
        copies = [sample.with_columns(grid.gather([i] * len(rows))) for i in range(len(grid))]
        scores = scores_of(pl.concat(copies), np.tile(rows, len(grid)))
        means = np.average(scores.reshape(len(grid), len(rows), -1), axis=1, weights=weights[rows])
        labels = [None] if classes is None else classes.tolist()
        code = int(np.ptp(means, axis=0).argmax()) if pos_label is None else labels.index(pos_label)
        if np.ptp(means[:, code]):
            is_numeric = grid.dtype.is_numeric() and len(grid) > 2
            effects.append(
                ColumnEffect(name, grid.to_list(), means[:, code], is_numeric, labels[code])
            )
        if len(effects) == _MOST_COLUMNS:
            break
    return tuple(effects)


def _grid(column: pl.Series) -> pl.Series:
    """The values to try, each of which stands for many rows. Dates get none."""
    known = column.drop_nulls()
    if column.dtype.is_float():
        known = known.filter(known.is_finite())
    if column.dtype.is_temporal() or column.dtype.is_nested() or column.dtype == pl.Object:
        return column.clear()
    if column.dtype.is_numeric() and known.n_unique() > _MOST_NUMBERS:
        count = min(_MOST_NUMBERS, max(len(known) // FEWEST_ROWS, 1))
        parts = np.array_split(np.sort(known.cast(pl.Float64).to_numpy()), count)
        means = pl.Series(column.name, [part.mean() for part in parts])
        means = means.round() if column.dtype.is_integer() else means
        return means.cast(column.dtype).unique().sort()
    counts = known.alias("value").value_counts().filter(pl.col("count") >= FEWEST_ROWS)
    frequent = counts.sort("count", "value", descending=[True, False])["value"].alias(column.name)
    return frequent.sort() if column.dtype.is_numeric() else frequent.head(_MOST_CATEGORIES)
