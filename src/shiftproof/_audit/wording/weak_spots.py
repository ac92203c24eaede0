"""Where a model is weak: the slices that were found, and the groups that were named."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from ..._render.axes import (
    BLUE,
    GREY,
    ORANGE,
    legend,
    name_rows,
    risk_axis,
)
from ..._render.document import Chart, Section, TextTable
from ..._render.words import Words, percent, quoted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..report import AuditReport
    from ..slices import Slice

_MOST_CHARTED = 24
_BRIEF_ROWS = 3
_MOST_DOTS = 2000


def brief_weak_spots(report: AuditReport, words: Words) -> Iterator[Section]:
    """The few weakest slices or, without any, groups."""
    if sized := _sized_slices(report):
        header = ("Miss for size", "Of rows", "Weak where")
        cells = [(_times(ratio), percent(each.share), each.rule) for ratio, each in sized]
        yield Section("", tables=[TextTable(header, cells[:_BRIEF_ROWS], words=(2,))])
        return
    spots = [(each.risk, each.share, each.rule) for each in report.slices or ()]
    title = "Weak where"
    if not spots and report.by != "sample" and len(report.labels) > 1:
        surest = report.groups.sort("low", descending=True, maintain_order=True).head(_BRIEF_ROWS)
        spots = surest.sort("risk", descending=True).select("risk", "share", "group").rows()
        title = f"{'Highest' if report.classes is None else 'Weakest'} by {words.parts()}"
    rows = [(words.risk(risk), percent(share), name) for risk, share, name in spots[:_BRIEF_ROWS]]
    if rows:
        yield Section("", tables=[TextTable((words.column, "Of rows", title), rows, words=(2,))])


def slice_sections(report: AuditReport, words: Words) -> Iterator[Section]:
    """The slices, if they were looked for."""
    heading = "Where it is weak"
    if report.slices is None:
        return
    if not report.slices:
        weakness = f"a clearly higher {words.noun}"
        if report.diagnostics.residuals is not None:
            weakness = "clearly larger misses than is usual for their size"
        finding = (
            f"A search of the columns found no simple rule that picks rows with {weakness}. With "
            "few rows, a weak spot can stay hidden."
        )
        yield Section(heading, [finding])
        return
    note = (
        "Each rule was found on some rows and measured on others, so the search does not inflate "
        "its figure. To follow a rule or to train against it, give it as a group."
    )
    if sized := _sized_slices(report):
        finding = (
            "Large values usually have large misses. A search of the columns found these kinds of "
            "row, which miss by clearly more than other predictions of their size."
        )
        cells = [(each.rule, _times(ratio), percent(each.share)) for ratio, each in sized]
        names = ("Rows where", "Miss for size", "Of rows")
        table = TextTable(names, cells, bars=[ratio for ratio, _ in sized], note=note)
        yield Section(heading, [finding], tables=[table])
        return
    rows = [
        (each.rule, words.risk(each.risk), percent(each.share), words.span(*each.interval))
        for each in report.slices
    ]
    overall = words.risk(report.ordinary_risk)
    rows.append(("All rows", overall, "100%", words.span(*report.ordinary_interval)))
    finding = (
        f"A search of the columns found these kinds of row, on which the {words.noun} is clearly "
        f"above the overall {overall}."
    )
    bars = [*(each.risk for each in report.slices), report.ordinary_risk]
    header = ("Rows where", words.column, "Of rows", "Interval")
    yield Section(heading, [finding], tables=[TextTable(header, rows, bars=bars, note=note)])


def _sized_slices(report: AuditReport) -> list[tuple[float, Slice]]:
    """A regression's slices, each with its miss over the usual one for its size."""
    return [(each.ratio, each) for each in report.slices or () if each.ratio is not None]


def _times(ratio: float) -> str:
    return f"{ratio:,.1f} × usual"


def group_sections(report: AuditReport, words: Words) -> Iterator[Section]:
    """The risk of each group that shifts, and a classifier's rates in each group."""
    if report.by == "sample":
        if rates := _rates(report, words):
            yield Section("How often it finds each class", tables=rates)
        return
    many = len(report.labels) > _MOST_CHARTED
    # Among many groups, the highest estimates are mostly small groups with bad luck.
    ranked = report.groups.sort("low" if many else "risk", descending=True, maintain_order=True)
    shown = ranked.head(15).sort("risk", descending=True) if many else ranked
    note = f"Each dot is a group's {words.noun}. The longer its bar, the less sure the figure."
    if many:
        note += f" These are the 15 of {len(ranked):,} groups that are most surely weak."
    draw = partial(_draw_group_risks, report, shown, words)
    charts = [Chart(f"{words.title} of each group", note, draw, 1.1 + 0.25 * len(shown), wide=True)]
    if many:
        note = "Small groups scatter widely by chance. Triangles are weak beyond chance."
        draw = partial(_draw_all_groups, report, words)
        charts.append(Chart("All groups by size", note, draw, wide=True))
    tables = [_group_table(ranked, words), *_rates(report, words)]
    yield Section(f"Results by {words.parts()}", charts=charts, tables=tables)


def _group_table(ranked: pl.DataFrame, words: Words) -> TextTable:
    rows = [
        (
            group["group"],
            f"{group['rows']:,}",
            words.risk(group["risk"]),
            words.span(group["low"], group["high"]),
            *(percent(group[key]) for key in ("share", "worst_case_share", "largest_share")),
        )
        for group in ranked.iter_rows(named=True)
    ]
    header = (words.heading, "Rows", words.column, "Interval", "Share", "Worst mix", "Can reach")
    note = (
        "“Share” is a group's part of the rows now, “worst mix” its part in the worst case, and "
        "“can reach” the most that was allowed for it, if it alone grows."
    )
    return TextTable(header, rows, text_rows=_MOST_CHARTED, note=note)


def _rates(report: AuditReport, words: Words) -> list[TextTable]:
    if report.metrics is None:
        return []
    with_auc = report.metrics["auc"].is_not_null().any()
    header = [report.group_name or "Group", "Rows", words.column, "Found", "False alarms", "Right"]
    rows = []
    for group in report.metrics.sort("rows", descending=True, maintain_order=True).to_dicts():
        rates = [percent(group[key]) for key in ("recall", "false_positive_rate", "precision")]
        rows.append([group["group"], f"{group['rows']:,}", words.risk(group["risk"]), *rates])
        if with_auc:
            rows[-1].append("–" if group["auc"] is None else f"{group['auc']:.3f}")
    name = "a class" if report.pos_label is None else quoted(report.pos_label)
    note = (
        f"“Found” is the share of the rows of {name} that get that label (recall), “false alarms” "
        "the share of other rows that do, and “right” how often the label is correct (precision)."
    )
    if report.pos_label is None:
        note += " All are averaged over the classes."
    return [TextTable([*header, "AUC"] if with_auc else header, rows, note=note)]


def _draw_group_risks(report: AuditReport, shown: pl.DataFrame, words: Words, ax: Axes) -> None:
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


def _draw_all_groups(report: AuditReport, words: Words, ax: Axes) -> None:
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
