"""Which columns a model relies on, and whether they help in every environment."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from ..._render.document import Chart, Section, TextTable
from ..._render.words import joined, quoted, shortened
from ..effects import ColumnEffect
from . import score_charts

_CHARTED = 12


def importance_sections(
    importance: pl.DataFrame | None, effects: Sequence[ColumnEffect], part: str
) -> Iterator[Section]:
    """The importance and the effects of columns. ``part`` is an environment, such as "month"."""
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
    directions = {effect.column: _direction(effect) for effect in effects}
    labels = {effect.label for effect in effects}
    if len(labels) > 1:
        directions = {each.column: f"{quoted(each.label)}: {_direction(each)}" for each in effects}
    header = ["Column", "Importance", "Direction"]
    rows = [
        [name, _rise(rise), _capitalised(directions.get(name, "–"))]
        for name, rise in importance.select("column", "importance").iter_rows()
    ]
    note = "Columns that carry the same information hide each other's importance."
    if effects:
        moved = _subject(effects[0]) if len(labels) == 1 else "the probability of a class"
        note += f" “Direction” says how {moved} moves with the most important columns."
    if count:
        header.append(f"From one {part} to another")
        for row, each in zip(rows, importance.to_dicts(), strict=True):
            row.append(_stability(each, count))
    table = TextTable(header, rows, words=(0, 2, 3), text_rows=_CHARTED, note=note)
    yield Section("Which columns matter", [finding], [chart], [table])
    if effects:
        finding = (
            "Each chart shows the mean prediction if all rows had one value in a column, and kept "
            "the rest. Each has its own scale. They describe the model, and not what causes what."
        )
        charts = [
            Chart(
                f"The effect of {quoted(effect.column)}",
                _capitalised(_sentence(effect)),
                partial(score_charts.effect, effect),
                2.4,
            )
            for effect in effects
        ]
        yield Section("How they move the prediction", [finding], charts)


def _subject(effect: ColumnEffect) -> str:
    return (
        "the prediction" if effect.label is None else f"the probability of {quoted(effect.label)}"
    )


def _direction(effect: ColumnEffect) -> str:
    if effect.direction is not None:
        return effect.direction
    highest = quoted(effect.values[effect.means.argmax()])
    lowest = quoted(effect.values[effect.means.argmin()])
    return f"higher for {highest} than {lowest}"


def _sentence(effect: ColumnEffect) -> str:
    if effect.direction is None:
        return f"{_subject(effect)} is {_direction(effect)}."
    return f"{_subject(effect)} {effect.direction} as this column grows."


def _capitalised(text: str) -> str:
    return text[0].upper() + text[1:]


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
