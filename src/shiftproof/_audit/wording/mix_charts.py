"""Charts of groups, and of the worst case over their mix."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from ..._render.axes import (
    BLUE,
    GREY,
    ORANGE,
    PURPLE,
    RED,
    dot,
    legend,
    name_rows,
    percent_axis,
    risk_axis,
)
from ..._render.words import Words

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..report import AuditReport
    from ..tradeoff import Tradeoff

_MOST_DOTS = 2000


def group_risks(report: AuditReport, shown: pl.DataFrame, words: Words, ax: Axes) -> None:
    """A dot and an interval for each group."""
    y = np.arange(len(shown))
    risk, low, high = shown.select("risk", "low", "high").to_numpy().T
    ax.hlines(y, low, high, color=BLUE, alpha=0.3, linewidth=5)
    ax.plot(risk, y, "o", color=BLUE, clip_on=False)
    ax.axvline(report.ordinary_risk, color=GREY, linestyle="--", label="All rows")
    ax.axvline(report.worst_case_risk, color=ORANGE, label="Worst case")
    # One tiny group's interval must not squeeze the others into a corner.
    top = max(float(risk.max()), report.worst_case_risk)
    right = min(ax.get_xlim()[1], top + 1.5 * abs(top)) if top else None
    ax.set_xlim(min(float(low.min()), 0.0), right)
    name_rows(ax, shown["group"].to_list())
    risk_axis(ax.xaxis, words)
    legend(ax)


def all_groups(report: AuditReport, words: Words, ax: Axes) -> None:
    """Every group's risk against its size."""
    groups = report.groups
    is_weak = pl.col("low") > report.ordinary_risk
    for part, size, color, marker, alpha, label in (
        (groups.filter(~is_weak), 18, BLUE, "o", 0.5, "Group"),
        (groups.filter(is_weak), 44, ORANGE, "^", 1.0, "Clearly weak"),
    ):
        shown = part.gather_every(1 + len(part) // _MOST_DOTS)
        rows, risks = shown["rows"], shown["risk"]
        ax.scatter(rows, risks, size, color, marker=marker, alpha=alpha, lw=0, label=label)
    ax.axhline(report.ordinary_risk, color=GREY, linestyle="--", label="All rows")
    if np.ptp(np.log10(np.maximum(groups["rows"].to_numpy(), 1))) > 1.5:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.set_xlabel("Rows in the group")
    risk_axis(ax.yaxis, words)
    legend(ax)


def growing_shift(report: AuditReport, words: Words, ax: Axes) -> None:
    """The worst case against the share of the rows that ever larger shifts replace."""
    curve = report.curve()
    moved = curve["moved"].to_numpy()
    risks = curve["worst_case_risk"].to_numpy()
    here = None if report.shift.size is None else report.curve([report.shift.size])["moved"][0]
    if here:
        # The far end, where a few rows make up all the data, would flatten the rest.
        at_limit = 0.0 if report.limit is None else np.interp(report.limit, risks, moved)
        end = max(2.5 * here, at_limit)
        last = min(int(np.searchsorted(moved, end)), len(moved) - 1)
        radii = curve["radius"].to_numpy()
        steps = np.linspace(0, 1, 12 if report.shift.needs_features else 50) ** 2
        curve = report.curve(radii[0] + (radii[last] - radii[0]) * steps)
    ax.plot(curve["moved"], curve["worst_case_risk"], color=ORANGE, linewidth=2, label="Worst case")
    ax.axhline(report.ordinary_risk, color=GREY, linestyle="--", label="No change")
    if here is not None:
        dot(ax, here, report.worst_case_risk, report.interval, color=ORANGE, label="This report")
    if report.limit is not None:
        ax.axhline(report.limit, color=RED, linestyle=":", label="Limit")
    percent_axis(ax.xaxis, "Share of the rows replaced by harder ones")
    risk_axis(ax.yaxis, words)
    legend(ax)


def frontier(result: Tradeoff, words: Words, ax: Axes) -> None:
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
