"""An audit in words, for a reader who has never heard of a divergence."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import polars as pl

from ..._render.document import Document, Headline, Section, TextTable
from ..._render.words import Words, quoted
from ..._shifts.base import Shift
from ..._spelling import option
from ..._text import counted
from ..grade import LEVELS, Grade
from ..intervals import SMALL_GROUP
from .grade import grade_headlines
from .mix import mix_sections, worst_case_cautions
from .predictions import prediction_sections
from .verdict import audit_verdict, shows_worst_case, worst_case
from .weak_spots import brief_weak_spots, group_sections, slice_sections

if TYPE_CHECKING:
    from ..report import AuditReport


def audit_document(
    report: AuditReport,
    grade: Grade | None,
    columns: Callable[[], Iterable[Section]] = tuple,
    outlook: Sequence[str] = (),
) -> Document:
    """The verdict, the weak spots, the predictions, any ``columns``, and the worst case.

    The ``outlook`` is what else the caller knows of the worst case. Only its first paragraph is in
    the brief.
    """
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
            mix_sections(report, words, outlook),
            [_method(report, words, grade)],
        )

    brief = [replace(each, heading="", findings=()) for each in _difference(report, words)]
    brief = brief or list(brief_weak_spots(report, words))
    cautions = list(report.notes)
    below = list(outlook[:1])
    if shows_worst_case(report):
        cautions += worst_case_cautions(report)
    elif not report.shift.is_plain:
        below.insert(0, worst_case(report, words))
    if below:
        brief.append(Section("Worst case", [" ".join(below)]))
    return Document(
        title="Model audit",
        subtitle=subtitle,
        verdict=audit_verdict(report, words, grade),
        headlines=list(_headlines(report, words, grade)),
        cautions=cautions,
        brief=brief,
        sections=sections,
    )


def words_of(report: AuditReport) -> Words:
    """The vocabulary of a report's loss and grouping."""
    return Words(report.measure, report.by, report.group_name)


def exposure_notes(columns: Mapping[str, Any]) -> list[str]:
    """With a column of exposure, that the figures are rates."""
    name = columns.get("exposure")
    return [] if name is None else [f"All figures are per unit of {quoted(name)}."]


def _headlines(report: AuditReport, words: Words, grade: Grade | None) -> Iterator[Headline]:
    yield from grade_headlines(report, words, grade)
    if shows_worst_case(report) and not report.shift.is_plain:
        now = words.risk(report.ordinary_risk)
        yield Headline(
            "Worst case",
            words.risk(report.worst_case_risk),
            words.interval(report.interval, report.confidence),
            f"The {words.noun}, now {now}, if {words.mix} changes for the worse.",
            "warn",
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


def _method(report: AuditReport, words: Words, grade: Grade | None) -> Section:
    unchanged = "new rows resemble these" if report.by == "sample" else "each group stays as it is"
    setting = option("shift", shift_text(report.shift))
    interval = words.interval(report.ordinary_interval, report.confidence)
    findings = [f"The {words.noun} is {words.risk(report.ordinary_risk)}, with the {interval}."]
    if grade is not None:
        findings[0] += (
            f" The grade is the share of a naive rule's {grade.figure} that the model removes. It "
            f"is fair from {LEVELS['fair']:.0%}, good from {LEVELS['good']:.0%} and excellent from "
            f"{LEVELS['excellent']:.0%}. Whether that is enough depends on what a mistake costs."
        )
    findings += [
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


def shift_text(shift: Shift) -> str:
    """A shift's text form, with a radius of readable length."""
    radius = shift.size
    return str(shift) if radius is None else f"{shift.name}:{abs(radius):.3g}"
