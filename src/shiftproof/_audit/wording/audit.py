"""An audit in words, for a reader who has never heard of a divergence."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

import polars as pl

from ..._render.document import Document, Headline, Section, TextTable
from ..._render.words import Words
from ..._shifts.base import Shift
from ..._spelling import option
from ..._text import counted
from ..intervals import SMALL_GROUP
from .mix import mix_sections
from .predictions import prediction_sections
from .verdict import audit_verdict, doing_nothing
from .weak_spots import brief_weak_spots, group_sections, slice_sections

if TYPE_CHECKING:
    from ..report import AuditReport


def audit_document(
    report: AuditReport, columns: Callable[[], Iterable[Section]] = tuple
) -> Document:
    """The verdict, the weak spots, the predictions, any ``columns``, and the worst case."""
    words = words_of(report)
    subtitle = counted(report.rows, "row")
    if "group" in report.by and report.group_name:
        subtitle += f", grouped by {words.parts()}"
    if report.validation:
        subtitle += f", judged by {report.validation}"

    def sections() -> Iterator[Section]:
        return chain(
            _difference(report, words),
            slice_sections(report, words),
            prediction_sections(report, words),
            columns(),
            group_sections(report, words),
            mix_sections(report, words),
            [_method(report, words)],
        )

    brief = [replace(each, heading="", findings=()) for each in _difference(report, words)]
    return Document(
        title="Model audit",
        subtitle=subtitle,
        verdict=audit_verdict(report, words),
        headlines=list(_headlines(report, words)),
        cautions=list(_cautions(report)),
        brief=brief or list(brief_weak_spots(report, words)),
        sections=sections,
    )


def words_of(report: AuditReport) -> Words:
    """The vocabulary of a report's loss and grouping."""
    return Words(report.measure, report.by, report.group_name)


def _headlines(report: AuditReport, words: Words) -> Iterator[Headline]:
    yield Headline(
        words.title,
        words.risk(report.ordinary_risk),
        words.interval(report.ordinary_interval, report.confidence),
        f"{words.meaning} Lower is better.",
    )
    if report.constant is not None:
        yield Headline(
            "Without a model",
            words.risk(report.constant.ordinary_risk),
            doing_nothing(report),
            "The best that can be done by ignoring every column.",
        )
    if not report.shift.is_plain:
        yield Headline(
            "Worst case",
            words.risk(report.worst_case_risk),
            words.interval(report.interval, report.confidence),
            f"If {words.mix} changes for the worse.",
            "warn",
        )
    residuals = report.diagnostics.residuals
    if report.auc is not None:
        meaning = "How often a row of a class scores above a row that is not of it."
        value = ">0.999" if 0.9995 <= report.auc < 1 else f"{report.auc:.3f}"
        yield Headline("AUC", value, "0.5 is guessing, 1 is perfect", meaning)
    elif residuals is not None and residuals.explained is not None:
        meaning = "The share of the target's variation that the model explains."
        yield Headline("R²", f"{residuals.explained:.3f}", "0 is no model, 1 is perfect", meaning)


def _cautions(report: AuditReport) -> Iterator[str]:
    yield from report.notes
    constant = report.constant
    beaten = constant is not None and constant.worst_case_risk <= report.worst_case_risk
    if beaten and report.worst_case_risk > report.ordinary_risk and report.skill != "none":
        yield "In the worst case, the model does no better than one that ignores its input."
    shuffled = report.shuffled_risk
    if shuffled is not None and report.sensitivity > 1e-9 * abs(report.ordinary_risk):
        by_class = report.worst_case_by.get("class") if report.by == "group_and_class" else None
        base = report.ordinary_risk if by_class is None else by_class
        noise = min(shuffled, report.worst_case_risk) - base
        if noise > 0.25 * report.sensitivity:
            yield (
                f"About {noise / report.sensitivity:.0%} of the rise to the worst case would "
                "appear by chance among groups of these sizes. Fewer, larger groups give a sharper "
                "figure."
            )


def _difference(report: AuditReport, words: Words) -> Iterator[Section]:
    difference = report.difference
    if difference is None:
        return
    figures = {
        "Average": (
            report.ordinary_risk,
            difference.other_ordinary_risk,
            difference.ordinary_interval,
        ),
        "Worst case": (
            report.worst_case_risk,
            difference.other_worst_case_risk,
            difference.worst_case_interval,
        ),
    }
    rows = [
        (
            name,
            words.risk(ours),
            words.risk(theirs),
            words.change(ours - theirs),
            words.changes(span),
        )
        for name, (ours, theirs, span) in figures.items()
    ]
    header = (words.title, "This model", "The other", "Difference", "Interval")
    note = (
        "A difference below zero favours this model, and is beyond chance if its whole interval "
        "is. Both models are judged on the same rows, which makes the comparison sharper."
    )
    yield Section("Against the other model", tables=[TextTable(header, rows, note=note)])


def _method(report: AuditReport, words: Words) -> Section:
    unchanged = "new rows resemble these" if report.by == "sample" else "each group stays as it is"
    setting = option("shift", _shift_text(report.shift))
    findings = [
        f"The worst case is the highest {words.noun} among all mixes within a set distance of the "
        f"present one. That distance is a setting, here {setting}. The worst case assumes that "
        f"{unchanged}. If that fails, the {words.noun} can be higher, so check it against later "
        "data.",
        f"An interval shows how far a figure may be off because only so many rows were seen. It "
        f"holds the true value about {100 * report.confidence:g} times in 100.",
    ]
    if report.shift.needs_features and report.by == "sample":
        findings.append("The worst case's interval covers only the noise in this one mix of rows.")
    elif math.isinf(report.loss_ceiling):
        few = report.groups.filter(pl.col("rows") < SMALL_GROUP)["worst_case_share"].sum()
        if report.by == "sample" or few > 0.1:
            findings.append(
                "This loss has no ceiling, so rare large misses can exceed the interval."
            )
    return Section("How this was measured", findings)


def _shift_text(shift: Shift) -> str:
    """A shift's text form, with a radius of readable length."""
    radius = shift.size
    return str(shift) if radius is None else f"{shift.name}:{abs(radius):.3g}"
