"""The usual measures of how far one column has moved: PSI, Kolmogorov–Smirnov, Jensen–Shannon."""

import math
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import polars as pl
from scipy.special import rel_entr

from .._data.groups import Groups
from .._data.labels import label_texts
from .._tables.bins import Categories, Ranges, can_bin, make_bins
from .._tables.rules import comparable
from .._typing import Floats
from .comparison import Comparison

_BINS = 10
_MOST_CATEGORIES = 50
# An empty bin would make the index infinite, so by convention no share is below this.
_LEAST_SHARE = 1e-4


@dataclass(frozen=True)
class Statistics:
    """The population stability index, the largest gap between CDFs, and a distance in base 2."""

    psi: float | None = None
    kolmogorov_smirnov: float | None = None
    jensen_shannon: float | None = None


class OldColumn:
    """An old column, to which new ones of its type are compared. Gaps have a bin of their own."""

    def __init__(self, column: pl.Series) -> None:
        self._bins: Ranges | Categories | None = None
        self._sorted = np.zeros(0)
        if not can_bin(column):
            return
        column = comparable(column)
        if column.dtype == pl.String:
            self._bins = make_bins(column, _MOST_CATEGORIES)
        else:
            self._sorted = _sorted_numbers(column)
            self._bins = Ranges(_edges(self._sorted), dated=False)
        self._shares = _shares(self._bins, column)

    def compare(self, column: pl.Series) -> Statistics:
        """The statistics of a new column."""
        if self._bins is None:
            return Statistics()
        old = self._shares
        new = _shares(self._bins, column)
        p = np.maximum(old, _LEAST_SHARE)
        q = np.maximum(new, _LEAST_SHARE)
        middle = (old + new) / 2
        bits = (rel_entr(old, middle) + rel_entr(new, middle)).sum() / (2 * math.log(2))
        return Statistics(
            psi=float((q - p) @ np.log(q / p)),
            kolmogorov_smirnov=self._largest_gap(column),
            jensen_shannon=math.sqrt(max(bits, 0.0)),
        )

    def _largest_gap(self, column: pl.Series) -> float | None:
        """The Kolmogorov–Smirnov statistic, or None if either column has no numbers."""
        old = self._sorted
        if not len(old) or not len(new := _sorted_numbers(comparable(column))):
            return None
        # The new CDF is flat between its values, so the gap peaks at or just before one.
        at = old.searchsorted(new, "right") / len(old) - new.searchsorted(new, "right") / len(new)
        before = old.searchsorted(new) / len(old) - new.searchsorted(new) / len(new)
        return float(max(np.abs(at).max(), np.abs(before).max()))


def _edges(ordered: Floats) -> Floats:
    """The deciles or, for a few values, a bin for each and for whatever lies between them."""
    distinct = np.unique(ordered)
    if len(distinct) <= _BINS:
        return np.unique([distinct, np.nextafter(distinct, -np.inf)])
    return np.unique(np.quantile(ordered, np.arange(1, _BINS) / _BINS, method="lower"))


def _shares(bins: Ranges | Categories, column: pl.Series) -> Floats:
    return np.asarray(np.bincount(bins.codes(column), minlength=len(bins) + 1) / len(column))


def _sorted_numbers(column: pl.Series) -> Floats:
    return np.sort(column.to_physical().cast(pl.Float64).drop_nulls().drop_nans().to_numpy())


def with_statistics(result: Comparison, both: pl.DataFrame, periods: Groups | None) -> Comparison:
    """The comparison with each column's statistics.

    ``both`` has the old rows and then the new ones. ``periods`` gives each new row's period.
    """
    old = both[: result.old_rows]
    new = both[result.old_rows :]
    members = {}
    if periods is not None:
        labels = label_texts(periods.labels)
        members = {label: np.flatnonzero(periods.codes == i) for i, label in enumerate(labels)}
    changes = []
    by_period: dict[str, list[dict[str, object]]] = {period: [] for period in members}
    for change in result.changes:
        name = change.column
        if name not in both.columns:
            changes.append(change)
            continue
        baseline = OldColumn(old[name])
        changes.append(replace(change, **vars(baseline.compare(new[name]))))
        for period, rows in members.items():
            found = vars(baseline.compare(new[name][rows]))
            by_period[period].append({"period": period, "rows": len(rows), "column": name} | found)
    result = replace(result, changes=tuple(changes))
    if periods is None:
        return result
    schema = {"period": pl.String, "rows": pl.Int64, "column": pl.String}
    schema |= dict.fromkeys(vars(Statistics()), pl.Float64)
    return replace(result, periods=pl.DataFrame(list(chain(*by_period.values())), schema))
