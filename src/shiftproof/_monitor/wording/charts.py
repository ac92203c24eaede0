"""Charts of what changed: between periods, and between two tables."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from ..._render.axes import (
    BLUE,
    GREY,
    ORANGE,
    PALE,
    PURPLE,
    RED,
    STRIPED,
    legend,
    name_columns,
    name_rows,
    number_axis,
    paired_bars,
    percent_axis,
    risk_axis,
)
from ..._render.words import Words, shortened
from ..._text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..backtest import Backtest
    from ..comparison import Distribution
    from ..decomposition import RiskChange


def risk_over_time(result: Backtest, words: Words, ax: Axes) -> None:
    """Each period's risk beside the reference's worst case."""
    periods = result.periods.with_row_index("x")
    reference = result.reference
    ax.axhline(reference.ordinary_risk, color=GREY, linestyle="--", label="Before")
    label = "Worst case" if reference.expectation is None else "Limit"
    ax.axhline(reference.limit, color=ORANGE, label=label)
    if np.isfinite(reference.limit_interval[1]):
        ax.axhspan(*reference.limit_interval, color=ORANGE, alpha=0.12, linewidth=0)
    ax.plot(periods["x"], periods["risk"], color=PALE, linewidth=1)
    for verdict, color, marker in (
        ("held", BLUE, "o"),
        ("unclear", GREY, "s"),
        ("breached", RED, "^"),
    ):
        if len(part := periods.filter(pl.col("verdict") == verdict)):
            ax.vlines(part["x"], part["low"], part["high"], color=color, alpha=0.35, linewidth=4)
            ax.plot(part["x"], part["risk"], marker, color=color, label=verdict.capitalize())
    ax.set_ylim(bottom=min(ax.get_ylim()[0], 0) if reference.measure.is_given else 0)
    name_columns(ax, periods["period"].to_list())
    risk_axis(ax.yaxis, words)
    legend(ax)


def stability(periods: pl.DataFrame, ax: Axes) -> None:
    """The population stability index of a few columns, from period to period."""
    columns = periods.partition_by("column")
    for part, color, marker in zip(columns, (BLUE, ORANGE, RED, GREY), "os^D", strict=False):
        # The space keeps a name that starts with an underscore in the legend.
        label = " " + shortened(printable(part["column"][0]), 18)
        ax.plot(part["psi"], color=color, marker=marker, label=label)
    ax.set_ylim(bottom=0)
    name_columns(ax, columns[0]["period"].to_list())
    legend(ax)


def causes(result: Backtest, words: Words, ax: Axes) -> None:
    """Each period's change in risk, stacked by cause."""
    periods = result.periods
    above = np.zeros(len(periods))
    below = np.zeros(len(periods))
    for column, style, label in (
        ("mix_effect", {"color": BLUE}, "The mix"),
        ("within_effect", STRIPED, "Within groups"),
        (
            "unseen_effect",
            {"facecolor": "white", "edgecolor": PURPLE, "hatch": "..."},
            "New groups",
        ),
    ):
        effect = periods[column].to_numpy()
        if effect.any() or column != "unseen_effect":
            bottom = np.where(effect > 0, above, below)
            width = min(0.6, 0.2 * len(effect))
            ax.bar(range(len(effect)), effect, width, bottom=bottom, label=label, lw=0.6, **style)
            above = above + np.maximum(effect, 0)
            below = below + np.minimum(effect, 0)
    ax.use_sticky_edges = False
    ax.axhline(0, color=GREY, linewidth=1)
    name_columns(ax, periods["period"].to_list())
    risk_axis(ax.yaxis, words, f"Change in {words.noun}")
    legend(ax)


def waterfall(change: RiskChange, words: Words, ax: Axes) -> None:
    """From the old risk to the new one, by way of both causes."""
    assert change.inputs is not None
    assert change.relation is not None
    totals = ax.barh([0, 3], [change.old_risk, change.new_risk], 0.6, color=BLUE)
    ax.bar_label(totals, [words.risk(change.old_risk), words.risk(change.new_risk)], padding=4)
    start = change.old_risk
    for place, step in ((1, change.inputs), (2, change.relation)):
        bars = ax.barh(place, abs(step), 0.6, left=min(start, start + step), lw=0.6, **STRIPED)
        ax.bar_label(bars, [words.change(step)], padding=4)
        start += step
    ax.set_xlim(right=ax.get_xlim()[1] + 0.2 * np.ptp(ax.get_xlim()))
    name_rows(ax, ["Old rows", "Inputs moved", "Relation changed", "New rows"])
    risk_axis(ax.xaxis, words)


def distribution(shares: Distribution, ax: Axes) -> None:
    """A column in both tables: a histogram of numbers, or bars for its values."""
    if not shares.edges:
        paired_bars(ax, shares.labels, {"Old": shares.old, "New": shares.new})
        ax.set_xlabel("")
        return
    ax.stairs(shares.old, shares.edges, fill=True, color=BLUE, alpha=0.45, label="Old")
    ax.stairs(shares.new, shares.edges, color=ORANGE, linewidth=2, label="New")
    number_axis(ax.xaxis, "")
    percent_axis(ax.yaxis, "Share of the rows")
    legend(ax)
