"""A comparison of two tables in words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import polars as pl

from ..._audit.wording.verdict import NEXT_STEP
from ..._render.axes import paired_bars
from ..._render.document import Chart, Document, Headline, Section, TextTable, Tone, Verdict
from ..._render.words import joined, percent, quoted
from ..._spelling import option
from ..._tables.derived_groups import short_name
from . import charts
from .risk import (
    change_headline,
    change_sections,
    change_step,
    change_words,
    estimate_caution,
    estimate_headline,
    why,
)

if TYPE_CHECKING:
    from ..comparison import ColumnChange, Comparison

_SHOWN = 10
_BRIEF_ROWS = 5
_MOST_CHARTED = 60
_STATISTICS_HEADER = ("PSI", "Kolmogorov–Smirnov", "Jensen–Shannon")
_STATISTICS = ("psi", "kolmogorov_smirnov", "jensen_shannon")
_STATISTICS_NOTE = (
    "By custom, a population stability index (PSI) above 0.1 is a moderate change and above 0.25 a "
    "large one. The other two run from 0 to 1. None allows for chance, so few rows raise them all."
)
_MOST_LINES = 4


def comparison_document(result: Comparison) -> Document:
    """The verdict, then the risk, columns, groups and classes that moved."""
    moved = [*_columns(result), *_groups(result), *_class_mix(result)]
    periods = list(_period_sections(result))

    def sections() -> Iterator[Section]:
        if result.risk_change is not None:
            yield from change_sections(result.risk_change)
        yield from moved
        yield from _statistics_sections(result)
        yield from periods
        yield from _distributions(result)
        yield _method(result)

    cautions = [estimate_caution(result.risk_estimate)] if result.risk_estimate else []
    if not result.shifted and min(result.old_rows, result.new_rows) < 200:
        cautions.append("So few rows can hide a shift that matters.")
    if unseen := [group for group in result.groups if group.old_share == 0]:
        count = round(result.new_rows * sum(group.new_share for group in unseen))
        cautions.append(
            f"New rows in groups that the old table lacks, such as {quoted(unseen[0].group)}: "
            f"{count:,}. No worst case covers those. Train on rows from them, or merge them with "
            "a known group."
        )
    return Document(
        title="Comparison of two tables",
        subtitle=f"{result.old_rows:,} old and {result.new_rows:,} new rows",
        verdict=_verdict(result),
        headlines=list(_headlines(result)),
        cautions=cautions,
        brief=[_shortened(section) for section in moved + periods if section.tables],
        sections=sections,
    )


def _shortened(section: Section) -> Section:
    return Section("", tables=[replace(table, text_rows=_BRIEF_ROWS) for table in section.tables])


def _changed(result: Comparison) -> list[ColumnChange]:
    return [each for each in result.changes if each.pvalue <= result.level]


def _verdict(result: Comparison) -> Verdict:
    tone: Tone = "good"
    conclusion = "No shift was found"
    step = "Nothing needs doing; compare again when more data arrives."
    if result.matters:
        tone = "warn"
        conclusion = "The data has shifted, by enough to matter"
        step = (
            "Check these columns for a fault in the data; if the change is real, label some new "
            "rows and audit the model on them."
        )
    elif result.shifted:
        conclusion = "The data has shifted, but by too little to matter"
    sentences = {"What moved": _what_moved(result), "The model": _effect_on_model(result)}
    change = result.risk_change
    if change is not None and change.change_interval[0] > 0:
        words = change_words(change)
        conclusion += f"{', and' if result.matters else ', yet'} the {words.noun} has risen"
        tone = "bad"
    if change is not None and (result.matters or tone == "bad"):
        step = change_step(change)
    return Verdict(conclusion, tone, sentences | {NEXT_STEP: step})


def _what_moved(result: Comparison) -> str:
    if not result.shifted:
        return "The tables differ by no more than two random samples of the same data would."
    changed = sorted(_changed(result), key=lambda each: -each.effect_size)
    if not changed:
        return "No column changed clearly by itself: the shift is in how they go together."
    most = changed[0]
    detail = f" ({most.change})" if most.change else ""
    return (
        f"{len(changed)} of {len(result.changes)} columns changed, most of all "
        f"{quoted(most.column)}{detail}."
    )


def _effect_on_model(result: Comparison) -> str:
    if result.risk_change is not None:
        return why(result.risk_change)
    if all(each.importance is None for each in result.changes):
        return f"Pass one with {option('model')} to see whether it depends on what moved."
    large = [each for each in _changed(result) if each.effect_size >= result.threshold]
    used = [each for each in large if each.importance]
    if not used:
        return "No column that it relies on has moved much."
    share = sum(each.importance or 0.0 for each in used)
    names = joined(quoted(each.column) for each in used[:3])
    return f"Columns that moved, such as {names}, account for {share:.0%} of what it relies on."


def _headlines(result: Comparison) -> Iterator[Headline]:
    yield Headline(
        "Size of the shift",
        f"{result.effect_size:.2f}",
        f"it matters from {result.threshold:g}",
        "0 is no change, 0.1 small, 0.3 medium, 0.5 large, and 1 has nothing in common.",
        "warn" if result.matters else "plain",
    )
    yield Headline(
        "Columns that changed",
        str(len(_changed(result))),
        f"of {len(result.changes)} compared",
        "Those that differ by more than chance would explain.",
    )
    if result.risk_change is not None:
        yield change_headline(result.risk_change)
    if result.risk_estimate is not None:
        yield estimate_headline(result.risk_estimate)


def _columns(result: Comparison) -> Iterator[Section]:
    changed = _changed(result)
    if not changed:
        return
    header = ["Column", "Change", "Size"]
    rows = [[each.column, each.change, f"{each.effect_size:.2f}"] for each in changed]
    note = "The size runs from 0, for no change, to 1, for values with nothing in common."
    if any(each.importance is not None for each in result.changes):
        header.append("Importance")
        note += (
            " Importance is the column's share of what moves the model's predictions, and sets the "
            "order."
        )
        for row, each in zip(rows, changed, strict=True):
            row.append("unused" if each.importance == 0 else percent(each.importance))
    bars = [each.effect_size for each in changed]
    table = TextTable(header, rows, (0, 1), text_rows=len(rows), bars=bars, note=note)
    numbers = ", ".join(str(each.row) for each in result.shifted_rows[:5])
    finding = f"The new rows most typical of the shift, counting from 1, are {numbers}."
    yield Section("Columns that changed", [finding] if numbers else [], tables=[table])


def _distributions(result: Comparison) -> Iterator[Section]:
    drawn = []
    for each in result.changes[:_MOST_CHARTED]:
        if (shares := each.distribution) is not None:
            note = f"Changed: {each.change}." if each.pvalue <= result.level else "No clear change."
            gaps = shares.old_missing or shares.new_missing
            if shares.edges and gaps and "missing" not in note:
                note += f" Missing: {percent(shares.old_missing)} → {percent(shares.new_missing)}."
            if each.importance == 0:
                note += " The model does not use it."
            height = max(0.7 + 0.3 * len(shares.labels), 2.2)
            drawn.append(Chart(each.column, note, partial(charts.distribution, shares), height))
    findings = []
    if len(result.changes) > _MOST_CHARTED:
        findings.append(f"These are the first {_MOST_CHARTED} of {len(result.changes):,} columns.")
    if drawn:
        yield Section("Each column, old and new", findings, drawn)


def _groups(result: Comparison) -> Iterator[Section]:
    if not result.groups:
        return
    name = " × ".join(map(short_name, result.group_columns))
    rows = [(g.group, percent(g.old_share), percent(g.new_share)) for g in result.groups]
    moved = sum(abs(g.new_share - g.old_share) for g in result.groups) / 2
    finding = f"The new mix differs from the old one in {percent(moved)} of the rows."
    finding += _covering(result.covering_shifts)
    shown = result.groups[:_SHOWN]
    shares = {"Old": [g.old_share for g in shown], "New": [g.new_share for g in shown]}
    chart = Chart(
        "Share of each group",
        "The groups whose share changed most come first.",
        lambda ax: paired_bars(ax, [g.group for g in shown], shares),
        1.1 + 0.34 * len(shown),
        wide=True,
    )
    table = TextTable((name, "old", "new"), rows, text_rows=_SHOWN)
    yield Section(f"The mix by {name}", [finding], [chart], [table])


def _class_mix(result: Comparison) -> Iterator[Section]:
    mix = result.class_mix
    if mix is None or not mix.observed or result.risk_change is not None:
        return
    tables = []
    if mix.estimated is not None and mix.margins is not None:
        rows = [
            (str(label), percent(share), f"{mix.estimated[label]:.1%} ± {mix.margins[label]:.1%}")
            for label, share in mix.observed.items()
        ]
        note = "The estimate comes from the model's probabilities, and uses no new labels."
        tables.append(TextTable(("class", "old", "new, estimated"), rows, note=note))
    yield Section(
        "The mix of classes", [mix.reason + _covering(result.class_shifts)], tables=tables
    )


def _covering(shifts: Sequence[str]) -> str:
    if not shifts:
        return ""
    return f" To audit or train against a change of that size, pass {option('shift', shifts[0])}."


def _method(result: Comparison) -> Section:
    rows = "All rows"
    if result.tested_rows < result.old_rows + result.new_rows:
        rows = f"{result.tested_rows:,} rows, drawn at random,"
    finding = (
        f"{rows} were dealt into two tables many times over. The chance that such a deal differs "
        f"as much as the real tables is {result.pvalue:.1%}, and up to {result.level:.1%} counts "
        "as a shift. That chance allows for looking at many columns."
    )
    if result.sampled_rows is not None:
        old, new = result.sampled_rows
        finding += (
            f" All but the groups' shares comes from {old:,} old and {new:,} new random rows."
        )
    return Section("How this was measured", [finding])


def _statistics_sections(result: Comparison) -> Iterator[Section]:
    """Each column over all the new rows."""
    rows = [[each.column, *_cells(vars(each))] for each in result.changes if each.psi is not None]
    if rows:
        table = TextTable(
            ("Column", *_STATISTICS_HEADER), rows, text_rows=len(rows), note=_STATISTICS_NOTE
        )
        yield Section("The usual statistics", tables=[table])


def _period_sections(result: Comparison) -> Iterator[Section]:
    """The column that moved most in each period, and the course of the leading ones."""
    if result.periods is None or (periods := result.periods.drop_nulls("psi")).is_empty():
        return
    leading = periods.group_by("period", maintain_order=True).agg(pl.all().sort_by("psi").last())
    rows = [
        [each["period"], f"{each['rows']:,}", each["column"], *_cells(each)]
        for each in leading.to_dicts()
    ]
    header = ("Period", "Rows", "Moved most", *_STATISTICS_HEADER)
    # The latest periods come first, since a terminal shows only a few.
    table = TextTable(header, rows[::-1], (0, 2), text_rows=60, note=_STATISTICS_NOTE)
    names = periods.sort("psi", descending=True)["column"].unique(maintain_order=True)
    shown = periods.filter(pl.col("column").is_in(names[:_MOST_LINES].to_list()))
    note = "The columns that moved most. Each period is compared with the old table."
    chart = Chart("PSI over time", note, partial(charts.stability, shown), wide=True)
    yield Section("Period by period", charts=[chart], tables=[table])


def _cells(figures: dict[str, Any]) -> list[str]:
    return ["–" if figures[name] is None else f"{figures[name]:.3f}" for name in _STATISTICS]
