"""The verdict on a model: how good it is, how bad it may get, and what to do next."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..._render.document import Tone, Verdict
from ..._render.words import Words, joined, number, percent, quoted, shortened
from ..._spelling import as_typed
from ..._text import counted

if TYPE_CHECKING:
    from ..report import AuditReport

HOW_GOOD = "How good"
HOW_BAD = "How bad"
NEXT_STEP = "Next step"

# A part of the data is called weak if its risk is surely this many times the overall one.
_WEAK = 1.25


@dataclass(frozen=True)
class Advice:
    """A conclusion, and the step that follows from it."""

    conclusion: str
    tone: Tone
    step: str


def update_call(model: str | None = None, data: Sequence[str] = ()) -> str:
    """How to correct a model with recent rows, with the names of the files if they are known."""
    output = "NEW"
    if model is not None:
        output = str(Path(model).with_stem(f"{Path(model).stem}-updated"))
    command = ("update", model or "MODEL", *(data or ["DATA"]), "-o", output)
    return f"`{as_typed('sp.update(model, X, y)', *command)}`"


def audit_verdict(
    report: AuditReport,
    words: Words,
    *,
    advice: Sequence[Advice] = (),
) -> Verdict:
    """How good the model is, how bad it may get, and the next step.

    The caller's ``advice`` sets the conclusion, unless the model shows no skill.
    """
    first = next(_advice(report, words, advice))
    sentences = {
        HOW_GOOD: how_good(report, words),
        HOW_BAD: how_bad(report, words),
        NEXT_STEP: first.step,
    }
    return Verdict(first.conclusion, first.tone, sentences)


def how_good(report: AuditReport, words: Words, plain_risk: float | None = None) -> str:
    """The risk, beside those of doing nothing and of any other model."""
    text = f"The model's {words.noun} is {words.risk(report.ordinary_risk)}"
    if report.measure.root_noun:
        text += f" (a typical miss of {number(math.sqrt(report.ordinary_risk))})"
    rivals = []
    if report.constant is not None:
        rivals.append(f"{words.risk(report.constant.ordinary_risk)} for {doing_nothing(report)}")
    if plain_risk is not None:
        rivals.append(f"{words.risk(plain_risk)} for the best plain model")
    if report.difference is not None:
        rivals.append(f"{words.risk(report.difference.other_ordinary_risk)} for the other model")
    if rivals:
        text += f", against {joined(rivals)}"
    if report.skill == "none":
        text += ", so it shows no skill"
    elif report.skill == "ranking":
        text += ", yet it tells the classes apart better than chance"
    return f"{text}."


def doing_nothing(report: AuditReport) -> str:
    """What the best constant model does, as in "always predicting “no”"."""
    assert report.constant is not None
    answer = report.constant.prediction
    if answer is None:
        return "always predicting the class shares"
    return f"always predicting {number(answer) if report.classes is None else quoted(answer)}"


def how_bad(report: AuditReport, words: Words) -> str:
    """The worst case, and the change that would bring it about."""
    if report.by != "sample" and len(report.labels) == 1:
        return "All rows are in one group, so there is no mix that could change."
    if report.shift.is_plain:
        return "No change in the mix of rows was allowed for."
    worst = words.risk(report.worst_case_risk)
    if worst == words.risk(report.ordinary_risk):
        return f"It stays at {worst} under the changes in {words.mix} that were tested."
    change = _worst_change(report, words)
    return f"If only the mix of rows changes, it could reach {worst}, with {change}."


def _worst_change(report: AuditReport, words: Words) -> str:
    """The worst case's mix, by its largest moves, as the words after "with"."""
    if report.by == "sample":
        return f"the hardest tenth of the rows growing to {report.hardest_tenth:.0%}"
    labels = report.labels.tolist()
    axes = {report.by: labels}
    if report.by == "group_and_class":
        axes = {"class": [x[-1] for x in labels], "group": [x[:-1] for x in labels]}
    moves = []
    for by, names in axes.items():
        label, before, after = _largest_growth(report, names)
        name = Words(words.loss, by, words.group_name).name(label)
        moves.append((after - before, name, _from_to(before, after)))
    (_, name, span), *others = sorted(moves, reverse=True)
    text = f"{name} growing {span} of the rows"
    for growth, name, span in others:
        if growth >= 0.03:
            text += f" and {name} {span}"
    return text if len(labels) == 2 else f"{text}, among other moves"


def _remedy(report: AuditReport, words: Words) -> str | None:
    """What to do about the slice or, without any, the group that is most surely weak."""
    if report.slices:
        found = max(report.slices, key=lambda each: each.interval[0])
        step = f"Add data or a manual check for rows where {shortened(found.rule, 120)}"
        part = {"low": found.interval[0], "risk": found.risk, "rows": found.rows}
    elif report.by != "sample":
        index = int(report.groups["low"].to_numpy().argmax())
        step = f"Add training rows for {words.name(report.labels[index])}"
        part = report.groups.row(index, named=True)
    else:
        return None
    if part["low"] <= report.ordinary_risk + (_WEAK - 1) * abs(report.ordinary_risk):
        return None
    size = counted(int(part["rows"]), "row")
    return f"{step} ({words.noun} {words.risk(part['risk'])} on {size})"


def _advice(report: AuditReport, words: Words, given: Sequence[Advice]) -> Iterator[Advice]:
    """All that applies, the most pressing first."""
    if report.skill == "none":
        yield Advice(
            "Do not deploy: the model shows no skill",
            "bad",
            "Add columns that say more about the target, or more rows, and train again.",
        )
    yield from given
    if report.limit is not None and report.exceeds(report.limit):
        yield Advice(
            "Not safe enough: the worst case is over the limit",
            "bad",
            f"Decide whether such a change can happen; if so, train against it until the worst "
            f"case is below {words.risk(report.limit)}.",
        )
    if report.difference is not None:
        yield _choice(report, words)
    if report.skill == "ranking":
        yield Advice(
            "Useful for ranking, but its answers do not beat a constant",
            "warn",
            "Use it to put cases in order, or set its threshold by what each kind of mistake "
            "costs.",
        )
    subject = "No baseline to compare with" if report.skill is None else "Fit for a trial"
    if remedy := _remedy(report, words):
        step = f"{remedy}, then try it on later data."
        yield Advice(
            f"{subject}, but weak in places" if report.skill else "Weak in places", "warn", step
        )
    step = "Try it on later data, and keep this audit to monitor each new batch against."
    yield Advice(subject, "good" if report.skill else "plain", step)


def _choice(report: AuditReport, words: Words) -> Advice:
    """Which of two models to use."""
    difference = report.difference
    assert difference is not None
    spans = {"on average": difference.ordinary_interval, "at worst": difference.worst_case_interval}
    wins = [name for name, (_, high) in spans.items() if high < 0]
    defeats = [name for name, (low, _) in spans.items() if low > 0]
    if wins and defeats:
        conclusion = f"Better than the other model {wins[0]}, but worse {defeats[0]}"
        keep = "this model" if wins[0] == "at worst" else "the other model"
        return Advice(conclusion, "warn", f"Choose {keep} if {words.mix} is likely to change.")
    if wins:
        step = "Prefer this model, and try it on later data."
        return Advice(f"Better than the other model {joined(wins)}", "good", step)
    if defeats:
        return Advice(
            f"Worse than the other model {joined(defeats)}", "bad", "Keep the other model."
        )
    step = "Keep whichever is simpler to run, or compare them on more rows."
    return Advice("No clear difference from the other model", "plain", step)


def _largest_growth(report: AuditReport, names: list[Any]) -> tuple[Any, float, float]:
    """Among the groups pooled by ``names``, the one that grows most, and both of its shares."""
    before: dict[Any, float] = defaultdict(float)
    after: dict[Any, float] = defaultdict(float)
    shares = report.groups.select("share", "worst_case_share").iter_rows()
    for name, (share, worst_share) in zip(names, shares, strict=True):
        before[name] += share
        after[name] += worst_share
    name = max(before, key=lambda each: after[each] - before[each])
    return name, before[name], after[name]


def _from_to(before: float, after: float) -> str:
    """Two shares, in whole percent unless either is near none or all."""
    if 0.02 <= before <= 0.98 and 0.02 <= after <= 0.98:
        return f"from {before:.0%} to {after:.0%}"
    return f"from {percent(before)} to {percent(after)}"
