"""The charts. Each draws on the axes that it is given."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from .._audit.report import AuditReport
from .._audit.tradeoff import Tradeoff
from .._deployment.backtest import Backtest
from .._text import printable
from .wording import Words, shift_text, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BLUE = "#2563a8"
ORANGE = "#d9711c"
RED = "#b4232c"
GREY = "#8994a2"
PURPLE = "#7a55a8"


def group_risks(report: AuditReport, shown: pl.DataFrame, words: Words, ax: "Axes") -> None:
    """A dot and an interval for each group."""
    y = np.arange(len(shown))
    risk, low, high = shown.select("risk", "low", "high").to_numpy().T
    ax.hlines(y, low, high, color=BLUE, alpha=0.3, linewidth=5)
    ax.plot(
        risk, y, "o", color=BLUE, clip_on=False, label=f"Group, {report.confidence:.0%} interval"
    )
    ax.axvline(report.ordinary_risk, color=GREY, linestyle="--", label="All rows")
    ax.axvline(report.worst_case_risk, color=ORANGE, label="Worst case")
    # One tiny group's interval must not squeeze the others into a corner.
    top = max(float(risk.max()), report.worst_case_risk)
    ax.set_xlim(
        min(float(low.min()), 0.0), min(ax.get_xlim()[1], top + 1.5 * abs(top)) if top else None
    )
    _names(ax, shown["group"].to_list())
    _risk_axis(ax.xaxis, words)
    _legend(ax)


def all_groups(report: AuditReport, words: Words, ax: "Axes") -> None:
    """Every group's risk against its size."""
    groups = report.groups.gather_every(1 + len(report.groups) // 3000)
    worse = pl.col("low") > report.ordinary_risk
    for part, color, label in (
        (groups.filter(~worse), BLUE, "Group"),
        (groups.filter(worse), ORANGE, "Clearly worse than all rows"),
    ):
        ax.scatter(part["rows"], part["risk"], 14, color, alpha=0.55, linewidths=0, label=label)
    ax.axhline(report.ordinary_risk, color=GREY, linestyle="--", label="All rows")
    if np.ptp(np.log10(np.maximum(groups["rows"].to_numpy(), 1))) > 1.5:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.set_xlabel("Rows in the group")
    _risk_axis(ax.yaxis, words)
    _legend(ax)


def mixes(shown: pl.DataFrame, ax: "Axes") -> None:
    """Observed and worst-case shares, as pairs of bars."""
    y = np.arange(len(shown))
    for offset, column, color, label in (
        (-0.2, "share", BLUE, "Observed mix"),
        (0.2, "worst_case_share", ORANGE, "Worst-case mix"),
    ):
        bars = ax.barh(y + offset, shown[column], 0.38, color=color, label=label)
        ax.bar_label(bars, fmt="{:.1%}", padding=3, fontsize=8.5, color="#5a6675")
    ax.margins(x=0.09)
    ax.xaxis.set_major_formatter(lambda value, _: f"{100 * value:.4g}%")
    ax.set_xlabel("Share of the data")
    _names(ax, shown["group"].to_list())
    _legend(ax)


def radius_curve(report: AuditReport, words: Words, ax: "Axes") -> None:
    """The worst case against the radius, around the one that was chosen."""
    whole = report.curve()
    chosen = report.shift.size
    radii = whole["radius"].to_numpy()
    risks = whole["worst_case_risk"].to_numpy()
    breaking = None if report.limit is None else report.breaking_point(report.limit)
    marks = [radius or 0.0 for radius in (chosen, breaking and breaking.size)]
    fraction = report.shift.size_falls
    # Stop where the curve levels off, or soon after the radii that matter.
    end = radii[np.argmax(risks >= risks[0] + 0.995 * (risks[-1] - risks[0]))] or radii[-1]
    if fraction:
        end = min(end, chosen or end)
    elif max(marks):
        end = max(min(end, max(4 * marks[0], 1.5 * marks[1])), 1.2 * max(marks))
    steps = np.linspace(0, 1, 12 if report.shift.needs_features else 60) ** (1 if fraction else 2)
    curve = report.curve(radii[0] + (end - radii[0]) * steps)
    ax.plot(
        curve["radius"], curve["worst_case_risk"], color=ORANGE, linewidth=2, label="Worst case"
    )
    ax.axhline(report.ordinary_risk, color=GREY, linestyle="--", label="Observed mix")
    if chosen is not None:
        label = f"This report, {shift_text(report.shift)}"
        _dot(ax, chosen, report.worst_case_risk, report.interval, ORANGE, label)
    if report.limit is not None:
        ax.axhline(report.limit, color=RED, linestyle=":", label="Limit")
    if fraction:
        ax.invert_xaxis()
        ax.set_xlabel("Hardest fraction of the data that remains (cvar)")
    else:
        ax.set_xlabel(f"Size of the shift ({'tv' if chosen is None else report.shift.name} radius)")
    _risk_axis(ax.yaxis, words)
    _legend(ax)


def risk_over_time(result: Backtest, words: Words, ax: "Axes") -> None:
    """Each period's risk beside the reference's worst case."""
    periods = result.periods.with_row_index("x")
    reference = result.reference
    ax.axhline(reference.ordinary_risk, color=GREY, linestyle="--", label="Reference")
    ax.axhline(reference.worst_case_risk, color=ORANGE, label="Reference worst case")
    if np.isfinite(reference.interval[1]):
        ax.axhspan(*reference.interval, color=ORANGE, alpha=0.12, linewidth=0)
    ax.plot(periods["x"], periods["risk"], color="#c5ccd5", linewidth=1)
    for verdict, color, marker in (
        ("held", BLUE, "o"),
        ("unclear", GREY, "s"),
        ("breached", RED, "^"),
    ):
        if len(part := periods.filter(pl.col("verdict") == verdict)):
            ax.vlines(part["x"], part["low"], part["high"], color=color, alpha=0.35, linewidth=4)
            ax.plot(part["x"], part["risk"], marker, color=color, label=verdict.capitalize())
    ax.set_ylim(bottom=min(ax.get_ylim()[0], 0) if reference.measure.is_given else 0)
    _periods(ax, periods["period"].to_list())
    _risk_axis(ax.yaxis, words)
    _legend(ax)


def causes(result: Backtest, words: Words, ax: "Axes") -> None:
    """Each period's change in risk, stacked by cause."""
    periods = result.periods
    above = np.zeros(len(periods))
    below = np.zeros(len(periods))
    for column, color, label in (
        ("mix_effect", BLUE, "From the mix"),
        ("within_effect", RED, "From within the groups"),
        ("unseen_effect", PURPLE, "From new groups"),
    ):
        effect = periods[column].to_numpy()
        if effect.any() or column != "unseen_effect":
            bottom = np.where(effect > 0, above, below)
            ax.bar(np.arange(len(effect)), effect, 0.6, bottom=bottom, color=color, label=label)
            above = above + np.maximum(effect, 0)
            below = below + np.minimum(effect, 0)
    ax.use_sticky_edges = False
    ax.axhline(0, color=GREY, linewidth=1)
    _periods(ax, periods["period"].to_list())
    _risk_axis(ax.yaxis, words)
    ax.set_ylabel(f"Change in {words.noun}")
    _legend(ax)


def frontier(result: Tradeoff, words: Words, ax: "Axes") -> None:
    """Worst-case against ordinary risk, one point per model."""
    robust = result.table.drop_nulls("radius").sort("radius")
    x = robust["ordinary_risk"].to_numpy()
    y = robust["worst_case_risk"].to_numpy()
    ax.plot(x, y, "o-", color=ORANGE, label="Robust, by training radius")
    for name, color in (("plain", BLUE), ("reweighted", PURPLE)):
        if report := result.reports.get(name):
            _dot(
                ax,
                report.ordinary_risk,
                report.worst_case_risk,
                report.interval,
                color,
                name.title(),
            )
    ax.margins(0.08)
    places = np.column_stack([x / np.ptp(ax.get_xlim()), y / np.ptp(ax.get_ylim())])
    labelled: list[int] = []
    for i, radius in enumerate(robust["radius"]):
        if (np.abs(places[labelled] - places[i]).max(axis=1) > 0.045).all():
            backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}
            ax.annotate(
                f"{radius:g}", (x[i], y[i]), (8, 6), textcoords="offset points", bbox=backing
            )
            labelled.append(i)
    _risk_axis(ax.xaxis, words, ", observed mix")
    _risk_axis(ax.yaxis, words, ", worst case")
    _legend(ax)


def _dot(ax: "Axes", x: float, y: float, span: tuple[float, float], color: str, label: str) -> None:
    ax.vlines(
        x, span[0], span[1] if np.isfinite(span[1]) else y, color=color, alpha=0.35, linewidth=5
    )
    ax.plot(x, y, "o", color=color, markersize=8, markeredgecolor="white", label=label)


def _risk_axis(axis: Any, words: Words, suffix: str = "") -> None:
    scale, unit = (100, "%") if words.loss.is_rate else (1, "")
    axis.set_major_formatter(lambda value, _: f"{scale * value + 0:,.8g}{unit}")
    axis.set_label_text(words.title + suffix)


def _names(ax: "Axes", names: Sequence[str]) -> None:
    texts = [shortened(printable(name), 36) for name in names]
    ax.set_yticks(range(len(names)), texts, parse_math=False, usetex=False)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0, pad=7)
    ax.grid(False, axis="y")


def _periods(ax: "Axes", names: Sequence[str]) -> None:
    ticks = range(0, len(names), 1 + len(names) // 32)
    texts = [shortened(printable(names[i]), 28) for i in ticks]
    crowded = len(texts) * max(map(len, texts)) > 70
    slant: dict[str, Any] = (
        {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    )
    ax.set_xticks(ticks, texts, parse_math=False, usetex=False, **slant)
    margin = max(0.7, (6 - len(names)) / 2)
    ax.set_xlim(-margin, len(names) - 1 + margin)
    ax.grid(False, axis="x")


def _legend(ax: "Axes") -> None:
    ax.legend(
        loc="lower right", bbox_to_anchor=(1, 1), ncols=5, borderaxespad=0.2, columnspacing=1.4
    )
