"""The usual statistics of each column, for all new rows and period by period."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import polars as pl

from ..._render.document import Chart, Section, TextTable
from . import charts

if TYPE_CHECKING:
    from ..comparison import Comparison

_HEADER = ("PSI", "Kolmogorov–Smirnov", "Jensen–Shannon")
_NAMES = ("psi", "kolmogorov_smirnov", "jensen_shannon")
_NOTE = (
    "By custom, a population stability index (PSI) above 0.1 is a moderate change and above 0.25 a "
    "large one. The other two run from 0 to 1. None allows for chance, so few rows raise them all."
)
_LINES = 4


def statistics_sections(result: Comparison) -> Iterator[Section]:
    """Each column over all the new rows."""
    rows = [[each.column, *_cells(vars(each))] for each in result.changes if each.psi is not None]
    if rows:
        table = TextTable(("Column", *_HEADER), rows, text_rows=len(rows), note=_NOTE)
        yield Section("The usual statistics", tables=[table])


def period_sections(result: Comparison) -> Iterator[Section]:
    """The column that moved most in each period, and the course of the leading ones."""
    if result.periods is None or (periods := result.periods.drop_nulls("psi")).is_empty():
        return
    leading = periods.group_by("period", maintain_order=True).agg(pl.all().sort_by("psi").last())
    rows = [
        [each["period"], f"{each['rows']:,}", each["column"], *_cells(each)]
        for each in leading.to_dicts()
    ]
    header = ("Period", "Rows", "Moved most", *_HEADER)
    # The latest periods come first, since a terminal shows only a few.
    table = TextTable(header, rows[::-1], (0, 2), text_rows=60, note=_NOTE)
    names = periods.sort("psi", descending=True)["column"].unique(maintain_order=True)
    shown = periods.filter(pl.col("column").is_in(names[:_LINES].to_list()))
    note = "The columns that moved most. Each period is compared with the old table."
    chart = Chart("PSI over time", note, partial(charts.stability, shown), wide=True)
    yield Section("Period by period", charts=[chart], tables=[table])


def _cells(figures: dict[str, Any]) -> list[str]:
    return ["–" if figures[name] is None else f"{figures[name]:.3f}" for name in _NAMES]
