"""A model's risk on a new table in words: why it changed, or its estimate without labels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from ..._audit.wording.verdict import NEXT_STEP, update_call
from ..._render.document import Chart, Document, Headline, Section, TextTable, Tone, Verdict
from ..._render.words import Words, percent, shortened
from ..._text import counted
from . import charts

if TYPE_CHECKING:
    from ..decomposition import MovedRegion, RiskChange
if TYPE_CHECKING:
    from ..risk_estimate import RiskEstimate

_SOURCES = {"confidence": "the model's confidence", "importance": "reweighted old rows"}


def risk_change_document(change: RiskChange) -> Document:
    """The cause first, then where it lies."""
    tone: Tone = "good"
    conclusion = "The model does no worse on the new rows"
    if change.change_interval[0] > 0:
        tone = "bad"
        conclusion = "The model does worse on the new rows"
    return Document(
        title="Why the risk changed",
        subtitle="old against new rows",
        verdict=Verdict(conclusion, tone, {"Why": why(change), NEXT_STEP: change_step(change)}),
        headlines=[change_headline(change)],
        cautions=[],
        brief=[],
        sections=partial(change_sections, change),
    )


def change_words(change: RiskChange) -> Words:
    """The vocabulary of the loss."""
    return Words(change.measure, "sample", None)


def why(change: RiskChange) -> str:
    """One sentence on the change and its two parts."""
    words = change_words(change)
    text = (
        f"Its {words.noun} went from {words.risk(change.old_risk)} to {words.risk(change.new_risk)}"
    )
    if change.inputs is None or change.relation is None:
        return f"{text}, but the new rows are too unlike the old ones to say why."
    return (
        f"{text}: {words.effect(change.inputs)} because the inputs moved, and "
        f"{words.effect(change.relation)} because the same inputs now lead to other outcomes."
    )


def change_step(change: RiskChange) -> str:
    """What the cause calls for."""
    if change.change_interval[0] <= 0:
        return "Keep the model, and compare again when more labelled rows arrive."
    if change.inputs is None or change.relation is None:
        return (
            f"Correct the model with the new rows: {update_call()}. To learn the cause, leave out "
            "the columns that tell the tables apart by themselves."
        )
    if change.relation > change.inputs:
        return (
            f"Old labels now mislead, so correct the model with the new rows: {update_call()}. "
            f"Then look for a missing column{_above_all(change.changed_regions)}."
        )
    return (
        f"Label more rows like the new ones{_above_all(change.grown_regions)}, and correct the "
        f"model with them: {update_call()}."
    )


def change_headline(change: RiskChange) -> Headline:
    """The new risk beside the old one."""
    words = change_words(change)
    return Headline(
        "On the new rows",
        words.risk(change.new_risk),
        f"{words.risk(change.old_risk)} on old rows",
        f"The model's {words.noun}. Lower is better.",
        "bad" if change.change_interval[0] > 0 else "plain",
    )


def change_sections(change: RiskChange) -> Iterator[Section]:
    """The two causes, and the regions of each."""
    words = change_words(change)
    parts = {
        "The inputs moved": (change.inputs, change.inputs_interval),
        "The relation changed": (change.relation, change.relation_interval),
        "Both together": (change.change, change.change_interval),
    }
    rows = [
        (name, words.change(value), words.changes(span))
        for name, (value, span) in parts.items()
        if value is not None and span is not None
    ]
    if change.relation is not None:
        note = "A cause is beyond chance if its interval leaves out zero."
        table = TextTable(("Cause", f"Change in {words.noun}", "Interval"), rows, note=note)
        note = (
            "Moved inputs make hard rows more or less common. A changed relation makes the model "
            "do differently on rows that look the same."
        )
        draw = partial(charts.waterfall, change, words)
        chart = Chart("From the old rows to the new", note, draw, 2.1, wide=True)
        yield Section(f"Why the {words.noun} changed", charts=[chart], tables=[table])
    for heading, regions in (
        ("Where the relation changed", change.changed_regions),
        ("Which rows became more common", change.grown_regions),
    ):
        if regions:
            yield Section(heading, tables=[_region_table(regions, words)])


def _region_table(regions: Sequence[MovedRegion], words: Words) -> TextTable:
    rows = [
        (
            each.rule,
            f"{percent(each.old_share)} → {percent(each.new_share)}",
            f"{words.risk(each.old_risk)} → {words.risk(each.new_risk)}",
        )
        for each in regions
    ]
    note = "Each figure goes from old to new, on rows that did not find the rule. Bars are shares."
    return TextTable(
        ("Rows where", "Share of rows", words.column),
        rows,
        bars=[each.new_share for each in regions],
        note=note,
    )


def _above_all(regions: Sequence[MovedRegion]) -> str:
    return f", above all where {shortened(regions[0].rule, 120)}" if regions else ""


def risk_estimate_document(estimate: RiskEstimate) -> Document:
    """The estimate beside the measured figure, and what it assumes."""
    words = Words(estimate.measure, "sample", None)
    sentences = {
        "Assumption": estimate_caution(estimate),
        NEXT_STEP: "Label about 100 random new rows, and audit the model on them.",
    }
    conclusion = f"If its assumption holds, the {words.noun} is about {words.risk(estimate.risk)}"
    return Document(
        title="Estimate without labels",
        subtitle=counted(estimate.new_rows, "new row"),
        verdict=Verdict(conclusion, "plain", sentences),
        headlines=[estimate_headline(estimate)],
        cautions=[],
        brief=[],
        sections=tuple,
    )


def estimate_headline(estimate: RiskEstimate) -> Headline:
    """The estimate, and the risk on the old rows."""
    words = Words(estimate.measure, "sample", None)
    return Headline(
        f"Estimated {words.noun}",
        words.risk(estimate.risk),
        f"{words.risk(estimate.old_risk)} on old rows",
        "An estimate for the new rows that uses none of their labels.",
    )


def estimate_caution(estimate: RiskEstimate) -> str:
    """Where the estimate comes from, and when it is wrong."""
    return (
        f"The estimate comes from {_SOURCES[estimate.method]}. {estimate.assumption} Only new "
        "labels can check that."
    )
