"""The models that were compared, in words."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from .._audit.wording.audit import shift_text
from .._losses import MEASURES
from .._losses.measure import Given
from .._model.card import Candidate
from .._render.document import Document, Section, TextTable, Verdict
from .._render.words import Words, joined, quoted
from .._spelling import option

if TYPE_CHECKING:
    from .selection import Selection

_MOST_GROUPS = 5
_TRAININGS = {
    "robust": "trained against the worst mix",
    "reweighted": "with equal group weights",
    "guarded": "tuned for the worst mix",
    "unconstrained": "no monotone columns",
}


def selection_document(selection: Selection) -> Document:
    """The choice, what it cost and bought, and all candidates."""
    words = Words(MEASURES.get(selection.loss, Given()), selection.by, None)
    sentences = {"Effect": _effect(selection, words)}
    if worse := _worse_groups(selection, words):
        sentences["Groups"] = worse
    section = Section("All models", tables=[_leaderboard(selection, words)])
    return Document(
        title="Choice of model",
        subtitle=f"{words.noun} on {selection.held_out_rows:,} held-out rows",
        verdict=Verdict(f"Chose {_name(selection.best)}", "plain", sentences),
        headlines=[],
        cautions=selection.notes,
        brief=[section],
        sections=lambda: [section],
    )


def selection_sections(selection: Selection, words: Words) -> Iterator[Section]:
    """What was compared, and what the choice cost and bought."""
    how = f"Each learner was judged on {selection.held_out_rows:,} rows that did not train it. "
    if any(each.weight == 1 for each in selection.candidates):
        how += "The saved model is the best of them."
    else:
        how += (
            "The saved model blends their predictions with the weights shown, which is usually "
            "safer than picking the one that happened to do best."
        )
    findings = [f"{how} {_effect(selection, words)}", _worse_groups(selection, words)]
    table = _leaderboard(selection, words)
    yield Section("How the model was chosen", list(filter(None, findings)), tables=[table])


def guarding(selection: Selection, words: Words, *, named: bool) -> str | None:
    """What guarding against a ``named`` shift did, or else what it would buy and cost."""
    best = selection.best
    guarded = selection.guarded
    if named:
        return None if selection.shift.is_plain else _effect(selection, words)
    flag = option("shift", shift_text(selection.shift))
    if best.offsets:
        return f"The model guards against that, as with {flag}."
    if guarded is None:
        return f"To train against that, pass {flag}."
    before = words.risk(best.worst_case_risk)
    after = words.risk(guarded.worst_case_risk)
    if guarded.worst_case_risk > best.worst_case_risk or after == before:
        return f"Tuning for it did not lower it in validation. To train against it, pass {flag}."
    cost = _change(words, best.ordinary_risk, guarded.ordinary_risk)
    return (
        f"Guarding with {flag} would lower the worst case from {before} to about {after}. "
        f"If nothing changes, the {words.noun} then {cost}."
    )


def against_plain(selection: Selection, words: Words) -> str:
    """The saved model's risk in validation, beside that of the best plain one."""
    return (
        f"The {words.noun} is {words.risk(selection.best.ordinary_risk)}, against "
        f"{words.risk(selection.plain.ordinary_risk)} for the best plain model."
    )


def _change(words: Words, before: float, after: float) -> str:
    old = words.risk(before)
    new = words.risk(after)
    return f"stays at {new}" if old == new else f"goes from {old} to {new}"


def _name(candidate: Candidate) -> str:
    parts = [candidate.learner]
    if candidate.training in _TRAININGS:
        parts.append(_TRAININGS[candidate.training])
    if candidate.offsets and candidate.training != "guarded":
        parts.append("thresholds tuned")
    # The members of a blend have names of their own.
    named = len(parts) > 1 or candidate.weight is not None
    return ", ".join(parts) if named else f"plain {candidate.learner}"


def _leaderboard(selection: Selection, words: Words) -> TextTable:
    header = ["Model", words.column, "Worst case", "Weight"]
    note = f"The bars show the {words.noun}. A plain model takes the rows as they come."
    if any(each.offsets for each in selection.candidates):
        note += " Tuned thresholds accept more errors now, in order to lower the worst case."
    rows = []
    for each in selection.candidates:
        name = _name(each) + " (chosen)" * (each is selection.best)
        weight = "" if each.weight is None else f"{each.weight:.0%}"
        rows.append(
            [name, words.risk(each.ordinary_risk), words.risk(each.worst_case_risk), weight]
        )
    bars = [each.ordinary_risk for each in selection.candidates]
    return TextTable(header, rows, text_rows=len(rows), bars=bars, note=note)


def _effect(selection: Selection, words: Words) -> str:
    best = selection.best
    plain = selection.plain
    if best.training == "plain" and best.worst_case_risk == plain.worst_case_risk:
        lowest = min(each.worst_case_risk for each in selection.candidates)
        if words.risk(lowest) == words.risk(best.worst_case_risk):
            return "No other model had a lower worst case."
        return f"It was chosen for its {words.noun} now. Another model had a lower worst case."

    return (
        f"Against the best plain model ({plain.learner}), the {words.noun} "
        f"{_change(words, plain.ordinary_risk, best.ordinary_risk)}. The worst case "
        f"{_change(words, plain.worst_case_risk, best.worst_case_risk)}."
    )


def _worse_groups(selection: Selection, words: Words) -> str | None:
    # A rise that rounding hides is not worth naming.
    worse = [
        f"{quoted(group)} ({words.span(before, after)})"
        for group, before, after in selection.worse_groups()
        if words.risk(before) != words.risk(after)
    ]
    if not worse or selection.groups is None:
        return None
    most = ", most of all" if len(worse) > _MOST_GROUPS else ":"
    named = joined(worse[:_MOST_GROUPS])
    return f"{len(worse)} of {len(selection.groups)} groups got worse{most} {named}."
