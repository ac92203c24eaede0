"""Charts of a model's predictions: how they rank, how well they are calibrated, how they miss."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..._data.labels import label_text
from ..._render.axes import (
    BLUE,
    GREY,
    ORANGE,
    PALE,
    RED,
    is_narrow,
    legend,
    name_columns,
    name_rows,
    number_axis,
    percent_axis,
    value_axis,
)
from ..._render.words import shortened
from ..._text import printable
from ..._typing import Floats
from ..diagnostics import Residuals, ScoreTable
from ..effects import ColumnEffect

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def roc(table: ScoreTable, ax: "Axes", others: Sequence[ScoreTable] = ()) -> None:
    """Recall against the false-positive rate. ``others`` are further classes, drawn faintly."""
    for place, other in enumerate(others):
        label = None if place else "Other classes"
        ax.plot(*_from_origin(other.false_positive_rate, other.recall), color=PALE, label=label)
    curve = _from_origin(table.false_positive_rate, table.recall)
    ax.plot(*curve, color=BLUE, linewidth=2, label="Hardest class" if others else "The model")
    ax.plot([0, 1], [0, 1], "--", color=GREY, label="Guessing")
    _unit_square(ax, "Other rows flagged (false alarms)", "Found (recall)")


def precision_recall(table: ScoreTable, ax: "Axes") -> None:
    """Precision against recall."""
    found = table.recall > 0
    recall = np.r_[0, table.recall[found]]
    precision = table.precision[found]
    ax.step(recall, np.r_[precision[0], precision], color=BLUE, linewidth=2, label="The model")
    ax.axhline(table.base_rate, linestyle="--", color=GREY, label="Guessing")
    _unit_square(ax, "Found (recall)", "Right when flagged (precision)")


def lift(table: ScoreTable, ax: "Axes") -> None:
    """How much richer in positives each tenth of the rows is, from the highest scores down."""
    found = [share * table.lift(share) for share in np.arange(1, 11) / 10]
    bars = ax.bar(range(1, 11), 10 * np.diff(np.r_[0, found]), 0.7, color=BLUE, label="The model")
    backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.4}
    ax.bar_label(bars, fmt="{:.1f}", padding=2, fontsize=8, color="#566270", bbox=backing)
    ax.axhline(1, linestyle="--", color=GREY, label="Guessing")
    ax.set_xticks(range(1, 11))
    ax.set_xlabel("Tenth of the rows, highest scores first")
    ax.set_ylabel("Times the average rate")
    ax.margins(y=0.1)
    ax.grid(False, axis="x")
    legend(ax)


def calibration(table: ScoreTable, outcome: str, ax: "Axes") -> None:
    """How often the ``outcome`` occurs, against the probability that was given."""
    expected, observed, _ = table.calibration()
    ends = [0, min(1.15 * max(expected.max(), observed.max(), 1e-3), 1.0)]
    ax.plot(expected, observed, "o-", color=BLUE, clip_on=False, label="The model")
    ax.plot(ends, ends, "--", color=GREY, label="Perfect")
    percent_axis(ax.xaxis, "Probability given")
    percent_axis(ax.yaxis, outcome)
    legend(ax)


def threshold_costs(
    thresholds: Floats, misses: Floats, alarms: Floats, label: str | None, ax: "Axes"
) -> None:
    """The cost of each threshold and its two parts. Without a ``label`` they are error rates."""
    total = misses + alarms
    best = int(total.argmin())
    ax.plot(thresholds, total, color=BLUE, linewidth=2.2, label="Both")
    ax.plot(thresholds, misses, "--", color=RED, linewidth=1.3, label="Misses")
    ax.plot(thresholds, alarms, ":", color=ORANGE, linewidth=1.6, label="False alarms")
    ax.plot(thresholds[best], total[best], "o", color=BLUE, markersize=8, mec="w", label="Lowest")
    # Flagging nearly every row costs so much that it would hide the differences that matter.
    ax.set_ylim(0, min(total.max(), 2.5 * min(total[0], total[-1])) * 1.05 or None)
    ax.set_xlim(0, 1)
    percent_axis(ax.xaxis, "Flag rows from this probability")
    if label is None:
        percent_axis(ax.yaxis, "Error rate")
    else:
        number_axis(ax.yaxis, label)
    legend(ax)


def confusion(shares: Floats, names: Sequence[str], ax: "Axes") -> None:
    """For each true class, the share of its rows that get each label."""
    totals = shares.sum(axis=1, keepdims=True)
    rates = np.divide(shares, totals, out=np.zeros_like(shares), where=totals > 0)
    edges = np.arange(len(names) + 1) - 0.5
    ax.pcolormesh(edges, edges, rates, cmap="Blues", vmin=0, vmax=1, edgecolors="white", lw=0.5)
    if len(names) <= (12 if is_narrow(ax) else 30):
        for row, column in np.argwhere(rates >= 0.005):
            rate = rates[row, column]
            color = "white" if rate > 0.55 else "#1d2733"
            ax.text(column, row, f"{100 * rate:.0f}", ha="center", va="center", size=8, c=color)
    short = [shortened(printable(name), 14 if is_narrow(ax) else 28) for name in names]
    name_rows(ax, short)
    name_columns(ax, short)
    ax.set_xlabel("Predicted class")
    ax.set_ylabel("True class")


def truth_by_prediction(residuals: Residuals, ax: "Axes") -> None:
    """The mean and spread of the truth at each level of the prediction."""
    predicted, truth, low, high = residuals.bands.T
    ax.fill_between(predicted, low, high, color=BLUE, alpha=0.15, lw=0, label="8 in 10 rows")
    ax.plot(predicted, truth, "o-", color=BLUE, markersize=4, label="Mean")
    ax.plot(predicted[[0, -1]], predicted[[0, -1]], "--", color=GREY, label="Perfect")
    number_axis(ax.xaxis, "Prediction")
    number_axis(ax.yaxis, "True value")
    legend(ax)


def residual_histogram(residuals: Residuals, ax: "Axes") -> None:
    """How large the misses are, and to which side."""
    ax.stairs(residuals.shares, residuals.edges, fill=True, color=BLUE, alpha=0.7)
    ax.axvline(0, linestyle="--", color="#1d2733", linewidth=1, label="No miss")
    number_axis(ax.xaxis, "True value minus prediction")
    percent_axis(ax.yaxis, "Share of the rows")
    legend(ax)


def importance(names: Sequence[str], overall: Floats, parts: Floats, part: str, ax: "Axes") -> None:
    """A bar for each column, and a mark for each environment, which is called ``part``."""
    y = np.arange(len(names))
    ax.barh(y, overall, 0.62, color="#9dbce0", label="All rows")
    if parts.size:
        rows = np.repeat(y, parts.shape[1])
        ax.plot(parts.ravel(), rows, "|", color="#1d2733", markersize=8, label=f"One {part}")
    ax.axvline(0, color=GREY, linewidth=1)
    ax.use_sticky_edges = False
    name_rows(ax, names)
    percent_axis(ax.xaxis, "Rise in loss when shuffled")
    legend(ax)


def effect(found: ColumnEffect, ax: "Axes") -> None:
    """The mean prediction along a column of numbers, or for each of its commonest categories."""
    label = "Mean prediction" if found.label is None else "Mean probability"
    if found.is_numeric:
        ax.plot(np.array(found.values, float), found.means, "o-", color=BLUE, markersize=4)
        number_axis(ax.xaxis, shortened(printable(found.column), 36))
        value_axis(ax.yaxis, label, found.label)
        return
    order = np.argsort(-found.means, kind="stable")
    ax.plot(found.means[order], np.arange(len(order)), "o", color=BLUE)
    name_rows(ax, [label_text(found.values[place]) for place in order])
    ax.grid(True, axis="y")
    value_axis(ax.xaxis, label, found.label)


def _from_origin(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    return np.r_[0, x], np.r_[0, y]


def _unit_square(ax: "Axes", x_label: str, y_label: str) -> None:
    ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.02))
    percent_axis(ax.xaxis, x_label)
    percent_axis(ax.yaxis, y_label)
    legend(ax)
