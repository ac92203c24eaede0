"""Which columns a model relies on, and whether they help in every environment."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from ..._render.document import Chart, Section, TextTable
from ..._render.words import joined, quoted, shortened
from . import score_charts

_CHARTED = 12


def importance_sections(importance: pl.DataFrame | None, part: str) -> Iterator[Section]:
    """The result of `feature_importance`. ``part`` is what an environment is, such as "month"."""
    if importance is None:
        return
    part = shortened(part, 24)
    count = len(importance["environments"][0])
    used = importance.filter(pl.col("importance") > pl.col("margin"))
    finding = "No column clearly helps the model on these rows."
    if len(used):
        finding = f"The model relies most on {joined(map(quoted, used['column'].head(3)))}."
        if idle := len(importance) - len(used):
            finding += f" There is no measurable gain from {idle} of its {len(importance)} columns."
    harmful = importance.filter(pl.col("hurts") > 0)["column"]
    if len(harmful):
        finding += (
            f" In at least one {part}, it does better without "
            f"{joined(map(quoted, harmful.head(3)))}: such an effect may not last."
        )
    shown = importance.head(_CHARTED)
    parts = np.array(shown["by_environment"].to_list())
    note = "How much worse the model does on unseen rows when a column's values are shuffled."
    if count:
        note += " Marks far apart mean that the column's worth is unstable."
    if len(importance) > _CHARTED:
        note += f" These are the first {_CHARTED} of {len(importance):,} columns."
    draw = partial(
        score_charts.importance,
        shown["column"].to_list(),
        shown["importance"].to_numpy(),
        parts,
        part,
    )
    chart = Chart("Importance of each column", note, draw, 1.1 + 0.27 * len(shown), wide=True)
    header = ["Column", "Importance"]
    rows = [[each["column"], _rise(each["importance"])] for each in importance.to_dicts()]
    note = "Columns that carry the same information hide each other's importance."
    if count:
        header.append(f"From one {part} to another")
        for row, each in zip(rows, importance.to_dicts(), strict=True):
            row.append(_stability(each, count))
    table = TextTable(header, rows, words=(0, 2), text_rows=_CHARTED, note=note)
    yield Section("Which columns matter", [finding], [chart], [table])


def _rise(value: float) -> str:
    return f"{value:+,.0%}" if abs(value) >= 1 else f"{value:+z.1%}"


def _stability(column: dict[str, Any], count: int) -> str:
    values = np.array(column["by_environment"])
    helps = f"helps in {np.count_nonzero(values > 0)} of {count}"
    if column["hurts"]:
        return f"Unstable: {helps}, clearly hurts in {column['hurts']}"
    if column["importance"] <= column["margin"]:
        return "No clear effect"
    steady = np.mean(values > 0) >= 0.8 and values.std() < values.mean()
    return f"{'Steady' if steady else 'Uneven'}: {helps}"
