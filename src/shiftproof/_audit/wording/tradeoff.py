"""A tradeoff in words: what robustness cost and bought."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ..._render.axes import (
    BLUE,
    ORANGE,
    PURPLE,
    dot,
    legend,
    risk_axis,
)
from ..._render.document import Chart, Document, Headline, Section, TextTable, Verdict
from ..._render.words import Words
from ..._text import counted
from .audit import words_of
from .verdict import NEXT_STEP

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..tradeoff import Tradeoff

_MEANINGS = {
    "plain": "Trained on the rows as they come.",
    "reweighted": "Trained with equal weight on each group.",
}


def tradeoff_document(result: Tradeoff) -> Document:
    """The best model against the plain one, then all of them."""
    plain = result.reports["plain"]
    words = words_of(plain)
    headlines = [
        Headline(
            f"Worst case, {name if name in _MEANINGS else 'best robust'}",
            words.risk(report.worst_case_risk),
            f"{words.risk(report.ordinary_risk)} if nothing changes",
            _MEANINGS.get(name, "Trained against the worst mix."),
            "good" if name == result.best else "plain",
        )
        for name, report in result.reports.items()
        if name in (*_MEANINGS, result.best)
    ]
    rows = [
        (name, *map(words.risk, (r.ordinary_risk, r.worst_case_risk)), words.span(*r.interval))
        for name, r in result.reports.items()
    ]
    note = (
        "Lower is safer, and farther left is better if nothing changes. Numbers mark the setting."
    )
    draw = partial(_draw_frontier, result, words)
    chart = Chart("Worst case against average", note, draw, 4.2, wide=True)
    header = ("Training", "No change", "Worst case", "Interval")
    note = "A robust model is named by the size of the change that it was trained against."
    section = Section(
        "All models", (), [chart], [TextTable(header, rows, text_rows=len(rows), note=note)]
    )
    return Document(
        title="The price of robustness",
        subtitle=f"{counted(plain.rows, 'row')}, judged by {plain.validation}",
        verdict=_verdict(result, words),
        headlines=headlines,
        cautions=plain.notes,
        brief=[section],
        sections=lambda: [section],
    )


def _verdict(result: Tradeoff, words: Words) -> Verdict:
    plain = result.reports["plain"]
    best = result.reports[result.best]
    if best is plain:
        gain = f"No model has a lower worst case than the plain one if {words.mix} changes."
        sentences = {"Gain": gain, NEXT_STEP: "Keep the plain model."}
        return Verdict("Robust training does not pay here", "plain", sentences)
    sentences = {
        "Gain": f"If {words.mix} changes, the best model ({result.best}) changes the worst case "
        f"by {words.effect(best.worst_case_risk - plain.worst_case_risk)} against the plain one.",
        "Price": f"If nothing changes, it changes the {words.noun} by "
        f"{words.effect(best.ordinary_risk - plain.ordinary_risk)}.",
        NEXT_STEP: "Use it if such a change is likely enough to be worth that.",
    }
    if best.worst_case_risk > plain.interval[0]:
        return Verdict("The gain in the worst case may be noise", "plain", sentences)
    return Verdict("The worst case can be lowered", "good", sentences)


def _draw_frontier(result: Tradeoff, words: Words, ax: Axes) -> None:
    """Worst-case against ordinary risk, one point per model."""
    robust = result.table.drop_nulls("radius").sort("radius")
    x = robust["ordinary_risk"].to_numpy()
    y = robust["worst_case_risk"].to_numpy()
    ax.plot(x, y, "o-", color=ORANGE, label="Robust")
    for name, color, marker in (("plain", BLUE, "s"), ("reweighted", PURPLE, "D")):
        if report := result.reports.get(name):
            place = report.ordinary_risk, report.worst_case_risk
            dot(ax, *place, report.interval, color=color, marker=marker, label=name.title())
    ax.margins(0.08)
    places = np.column_stack([x / np.ptp(ax.get_xlim()), y / np.ptp(ax.get_ylim())])
    labelled: list[int] = []
    for i, radius in enumerate(robust["radius"]):
        if (np.abs(places[labelled] - places[i]).max(axis=1) > 0.08).all():
            backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}
            ax.annotate(
                f"{radius:g}", (x[i], y[i]), (8, 6), textcoords="offset points", bbox=backing
            )
            labelled.append(i)
    risk_axis(ax.xaxis, words, f"{words.title} if nothing changes")
    risk_axis(ax.yaxis, words, "Worst case")
    legend(ax)
