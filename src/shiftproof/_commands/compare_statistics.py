"""Add the usual statistics of each column to a comparison, for all rows and period by period."""

from dataclasses import replace
from itertools import chain

import numpy as np
import polars as pl

from .._data.groups import Groups
from .._data.labels import label_texts
from .._monitor.column_statistics import OldColumn, Statistics
from .._monitor.comparison import Comparison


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
