"""The worst case in words: which mix brings it about, and what it stands beside."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from ..._render.axes import (
    GREY,
    ORANGE,
    RED,
    dot,
    legend,
    paired_bars,
    percent_axis,
    risk_axis,
)
from ..._render.document import Chart, Section, TextTable
from ..._render.words import Words, percent
from .grade import doing_nothing
from .verdict import shows_worst_case, worst_case

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..report import AuditReport


def mix_sections(
    report: AuditReport, words: Words, outlook: Sequence[str] = ()
) -> Iterator[Section]:
    """The worst mix, the worst case at other sizes of shift, and other worst cases for scale.

    The caller's ``outlook`` follows the worst case.
    """
    findings = [worst_case(report, words), *outlook]
    if not shows_worst_case(report):
        findings += worst_case_cautions(report)
    charts = []
    if report.by != "sample" and len(report.labels) > 1:
        findings[0] += " Ask whether that could happen where the model will be used."
        charts.append(_shares(report))
    if report.shift.has_curve:
        note = "The flatter the curve, the less the model depends on the mix."
        draw = partial(_draw_growing_shift, report, words)
        charts.append(Chart("If the change is smaller or larger", note, draw, wide=not charts))
        if report.limit is not None:
            findings.append(_breaking_point(report, report.limit, words))
    yield Section("If the mix changes", findings, charts, _scale(report, words))


def worst_case_cautions(report: AuditReport) -> Iterator[str]:
    """What qualifies the worst case: that a constant does as well, or that it is mostly noise."""
    constant = report.constant
    beaten = constant is not None and constant.worst_case_risk <= report.worst_case_risk
    if beaten and report.worst_case_risk > report.ordinary_risk and report.skill != "none":
        yield "In the worst case, the model does no better than one that ignores its input."
    shuffled = report.shuffled_risk
    if shuffled is not None and report.sensitivity > 1e-9 * abs(report.ordinary_risk):
        by_class = report.worst_case_by.get("class") if report.by == "group_and_class" else None
        base = report.ordinary_risk if by_class is None else by_class
        if shuffled - base > 0.25 * report.sensitivity:
            yield (
                "Groups this small differ by luck alone, so the worst case is probably too high. "
                "Fewer, larger groups give a sharper figure."
            )


def _breaking_point(report: AuditReport, limit: float, words: Words) -> str:
    shift = report.breaking_point(limit)
    if shift is None:
        return f"No change of this mix takes the {words.noun} to the limit of {words.risk(limit)}."
    if report.ordinary_risk >= limit:
        return f"The limit of {words.risk(limit)} is reached already, without any change."
    moved = report.curve([shift.size])["moved"][0]
    return (
        f"The limit of {words.risk(limit)} is reached once {percent(moved)} of the rows are "
        "replaced by harder ones."
    )


def _shares(report: AuditReport) -> Chart:
    gain = pl.col("worst_case_share") - pl.col("share")
    shown = report.groups.sort(gain, descending=True).select("group", "share", "worst_case_share")
    if len(shown) > 8:
        rest = shown.slice(6)
        others = [
            part.sum().with_columns(group=pl.lit(f"{len(part):,} more that {verb}"))
            for part, verb in ((rest.filter(gain > 0), "grow"), (rest.filter(gain <= 0), "shrink"))
            if len(part)
        ]
        shown = pl.concat([shown.head(6), *others])
    shares = {"Now": shown["share"], "Worst mix": shown["worst_case_share"]}
    return Chart(
        "What the worst case looks like",
        "Groups that the model finds hard grow at the expense of easy ones.",
        lambda ax: paired_bars(ax, shown["group"].to_list(), shares),
        max(1.0 + 0.34 * len(shown), 3.2),
    )


def _scale(report: AuditReport, words: Words) -> list[TextTable]:
    ordinary = words.risk(report.ordinary_risk)
    rows: list[tuple[str, ...]] = [
        (f"This model, if {replace(words, by=by).mix} changes", ordinary, words.risk(risk))
        for by, risk in report.worst_case_by.items()
    ]
    note = "Each line allows a change of the same size."
    if report.shuffled_risk is not None:
        rows.append(("This model, with random groups", ordinary, words.risk(report.shuffled_risk)))
        note += " Random groups differ only by chance, so they show what noise alone gives."
        if report.by == "group_and_class":
            note += " Rows keep their class."
    if constant := report.constant:
        risks = map(words.risk, (constant.ordinary_risk, constant.worst_case_risk))
        rows.append((f"No model, {doing_nothing(report)}", *risks))
    return [TextTable((words.title, "Now", "Worst case"), rows, note=note)] if len(rows) > 1 else []


def _draw_growing_shift(report: AuditReport, words: Words, ax: Axes) -> None:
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
