"""An update in words: what changed, and what that should gain."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._audit.wording.verdict import NEXT_STEP
from .._losses import measure_named
from .._render.document import Document, Headline, Section, TextTable, Tone, Verdict
from .._render.words import Words, number, percent
from .._text import counted

if TYPE_CHECKING:
    from .result import Update


def update_document(update: Update) -> Document:
    """The gain first, then what brings it."""
    words = Words(measure_named(update.loss), "sample", None)
    in_time = update.past_periods is not None
    low, high = update.gain_interval
    tone: Tone = "good"
    conclusion = f"Updated: expect the {words.noun} to fall by {update.expected_gain:.0%}"
    step = "Use the new model, and audit it on rows that did not update it."
    if not update.changes:
        tone, conclusion = "plain", "The predictions stay as they were"
        step = "Keep the model. Its intervals and sets now follow these rows."
        if not update.rows:
            step = "Keep the model, and update it when there are new labels."
    elif in_time and update.expected_gain < 0.005:
        tone, conclusion = "plain", "Updated, though little gain is expected"
    elif low <= 0 and not in_time:
        tone, conclusion = "plain", "Updated with caution: these rows show no clear gain"
        step = "Either model will do. Update again when more rows have labels."
    before, after = words.risk(update.risk_before), words.risk(update.risk_after)
    gain = (
        f"On rows that the correction had not seen, the {words.noun} goes from {before} to {after}."
    )
    if in_time:
        gain = (
            f"In the period that the new model will serve, expect the {words.noun} to be about "
            f"{after} in place of {before}. A single period may differ much from that."
        )
    if not update.changes:
        gain = f"None. On these rows the {words.noun} is {before}."
    headlines = [
        Headline(
            f"{words.title} after",
            words.risk(update.risk_after),
            f"before {words.risk(update.risk_before)}",
            words.meaning,
        ),
        Headline(
            "Gain",
            words.change(update.risk_before - update.risk_after),
            f"95% interval {words.changes((low, high))}" if low <= high else "an estimate",
            "How much lower that is. A gain above zero is an improvement.",
        ),
    ]
    if update.error_after is not None:
        before = f"before {percent(update.error_before)}"
        meaning = "The share of the rows that get a wrong answer."
        headlines.append(Headline("Error rate after", percent(update.error_after), before, meaning))
    rows = [(kind, f"{weight:.0%}") for kind, weight in update.changes.items()]
    note = "The correction is a mean of these, weighted by how well each did on held-out rows."
    if in_time:
        note = "The weight is the share of each change that is expected to last."
    table = TextTable(("Change", "Weight"), rows, note=note)
    changes = Section("What changed", [_prior(update)], tables=[table] if rows else [])
    return Document(
        title="Update",
        subtitle=f"from {counted(update.rows, 'labelled row')}",
        verdict=Verdict(
            conclusion,
            tone,
            {"What changed": _changed(update), "Expected gain": gain, NEXT_STEP: step},
        ),
        headlines=headlines,
        cautions=list(update.notes),
        brief=[],
        sections=lambda: [changes],
    )


def _changed(update: Update) -> str:
    if not update.changes:
        if not update.rows:
            return "None of the rows could correct the model."
        if update.past_periods is not None:
            return "These rows show no change of a kind that lasted in the past."
        return "Validation on the new rows supported no correction."
    kinds = sorted(update.changes, key=lambda kind: -update.changes[kind])
    text = f"The model takes these changes: {'; '.join(kinds)}."
    if update.mean_before is None:
        return text
    what, show = ("prediction", number) if update.error_after is None else ("probability", percent)
    return (
        f"{text} The mean {what} moves from {show(update.mean_before)} to "
        f"{show(update.mean_after)}, where the latest rows have {show(update.mean_observed)}."
    )


def _prior(update: Update) -> str:
    if update.past_periods is not None:
        return f"Whether a change lasts was tried on {counted(update.past_periods, 'past period')}."
    source = "a default, since the model knows no past periods or domains"
    if update.prior_environments:
        source = f"how much {update.prior_environments} past periods or domains differed"
    return f"How far a few rows can move the model was set by {source}."
