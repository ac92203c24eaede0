"""The verdict on a model: how good it is, how bad it may get, and what to do next."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..._losses.regression import Absolute, Huber
from ..._render.document import Tone, Verdict
from ..._render.words import Words, joined, number, percent, quoted, shortened
from ..._spelling import as_typed, option
from ..._text import counted
from ..grade import AVERAGE_MISS, CONSTANT, Grade
from ..weakness import WEAK
from .grade import bias_of, cases_found, graded, how_good

if TYPE_CHECKING:
    from ..report import AuditReport

HOW_GOOD = "How good"
HOW_BAD = "How bad"
BIAS = "Bias"
NEXT_STEP = "Next step"
NO_SKILL_STEP = "Add columns that say more about the target, or more rows, and train again."

_TONES: dict[str, Tone] = {"weak": "warn", "fair": "plain", "good": "good", "excellent": "good"}


@dataclass(frozen=True)
class Advice:
    """A conclusion, and the step that follows from it."""

    conclusion: str
    tone: Tone
    step: str


def update_call(model: str | None = None, data: Sequence[str] = (), *, refit: bool = False) -> str:
    """How to correct a model with recent rows, with the names of the files if they are known."""
    output = "NEW"
    if model is not None:
        output = str(Path(model).with_stem(f"{Path(model).stem}-updated"))
    command = ("update", model or "MODEL", *(data or ["DATA"]), "-o", output)
    if refit:
        call = "sp.update(model, X, y, old=(X_old, y_old))"
        return f"`{as_typed(call, *command, '--old', 'EARLIER')}`"
    return f"`{as_typed('sp.update(model, X, y)', *command)}`"


def audit_verdict(
    report: AuditReport, words: Words, grade: Grade | None, *, advice: Sequence[Advice] = ()
) -> Verdict:
    """How good the model is, any bias, how bad it may get, and the next step.

    The caller's ``advice`` sets the conclusion, unless a naive rule does as well as the model.
    """
    first = next(_advice(report, words, grade, advice))
    sentences = {HOW_GOOD: how_good(report, words, grade)}
    if bias := bias_of(report):
        sentences[BIAS] = bias.sentence
    sentences[HOW_BAD] = _how_bad(report, words, grade)
    sentences[NEXT_STEP] = first.step
    return Verdict(first.conclusion, first.tone, sentences)


def shows_worst_case(report: AuditReport) -> bool:
    """Whether the verdict has the worst case: it was asked for, or nothing else tells how bad."""
    has_parts = report.classes is not None or report.diagnostics.residuals is not None
    return not has_parts or (report.worst_case_asked and not report.shift.is_plain)


def worst_case(report: AuditReport, words: Words) -> str:
    """The worst case, and the change that would bring it about."""
    if report.by != "sample" and len(report.labels) == 1:
        return "All rows are in one group, so there is no mix that could change."
    if report.shift.is_plain:
        return "No change in the mix of rows was allowed for."
    now = words.risk(report.ordinary_risk)
    worst = words.risk(report.worst_case_risk)
    if worst == now:
        return f"The {words.noun} stays at {now} under the tested changes in {words.mix}."
    return (
        f"If only the mix of rows changes, the {words.noun} could rise from {now} to {worst}. "
        f"That takes {_worst_change(report, words)}."
    )


def _how_bad(report: AuditReport, words: Words, grade: Grade | None) -> str:
    """The worst case, or else the part of the rows on which the model does worst."""
    if shows_worst_case(report):
        return worst_case(report, words)
    if (found := report.diagnostics.residuals) is not None:
        text = f"The worst tenth of its predictions miss by {number(found.worst_tenth)} on average"
        if grade is not None and grade.figure == AVERAGE_MISS:
            return f"{text}."
        return f"{text}, against {number(found.mean_size)} for all."
    assert report.hardest_class is not None
    label, risk = report.hardest_class
    if words.loss.is_rate:
        return f"It gets {words.risk(risk)} of the {quoted(label)} rows wrong."
    return f"On the {quoted(label)} rows, the {words.noun} is {words.risk(risk)}."


def _worst_change(report: AuditReport, words: Words) -> str:
    """The worst case's mix, by its largest moves."""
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
        found = max(report.slices, key=lambda each: each.ratio or each.interval[0])
        step = f"Add data or a manual check for rows where {shortened(found.rule, 120)}"
        if found.ratio is not None:
            return f"{step}. They miss by {found.ratio:.1f} times what is usual for their size."
        part = {"low": found.interval[0], "risk": found.risk, "rows": found.rows}
    elif _groups_are_comparable(report):
        index = int(report.groups["low"].to_numpy().argmax())
        step = f"Add training rows for {words.name(report.labels[index])}"
        part = report.groups.row(index, named=True)
    else:
        return None
    if part["low"] <= report.ordinary_risk + (WEAK - 1) * abs(report.ordinary_risk):
        return None
    size = counted(int(part["rows"]), "row")
    return f"{step}. The {words.noun} is {words.risk(part['risk'])} on those {size}."


def _groups_are_comparable(report: AuditReport) -> bool:
    """Whether a high risk marks a weak group, and not only large values or a costly class."""
    if report.by == "sample" or (report.measure.costs and "class" in report.by):
        return False
    return report.classes is not None or report.measure.is_given


def _advice(
    report: AuditReport, words: Words, grade: Grade | None, given: Sequence[Advice]
) -> Iterator[Advice]:
    """All that applies, the most pressing first."""
    if grade is not None and grade.rule != CONSTANT and not grade.clear:
        outcome = "does worse than" if grade.gain < 0 else "does not clearly beat"
        step = f"Predict by {grade.rule} instead, or give the model columns that say more."
        yield Advice(f"Do not deploy: it {outcome} {grade.rule}", "bad", step)
    if report.skill == "none":
        yield Advice("Do not deploy: the model shows no skill", "bad", NO_SKILL_STEP)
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
        yield _ranking(report)
    yield by_grade(report, words, grade)


def by_grade(report: AuditReport, words: Words, grade: Grade | None) -> Advice:
    """The conclusion where nothing is more pressing: the grade, and any large bias."""
    trial = "Try it on later data, and audit each new batch."
    remedy = _remedy(report, words)
    if grade is None:
        if remedy:
            return Advice("Weak in places", "warn", remedy)
        return Advice("No baseline to compare with", "plain", trial)
    conclusion = graded(grade)
    tone = _TONES.get(grade.level, "bad")
    if (bias := bias_of(report)) and bias.clause:
        cure = f"correct it with recent rows: {update_call()}"
        if report.measure.name in (Absolute.name, Huber.name):
            cure = f"train for the mean with {option('loss', 'squared_error')}"
        step = f"Allow for the bias in any total, or {cure}."
        return Advice(f"{conclusion}, but {bias.clause}", "warn", step)
    if grade.level != "weak":
        return Advice(conclusion, tone, f"Try it on later data. {remedy}" if remedy else trial)
    if words.loss.is_rate and (found := cases_found(report)):
        return Advice(conclusion, tone, f"{found} {_ranking_step()}")
    step = "Ask whether so small a gain is worth running a model. Better columns may raise it."
    return Advice(conclusion, tone, step)


def _ranking(report: AuditReport) -> Advice:
    """What a model is good for that tells the classes apart, but does not beat a constant."""
    constant = report.constant
    assert constant is not None
    if shows_worst_case(report) and report.interval[1] < constant.worst_case_risk:
        step = "Use its answers if such a change is likely, and else only its ranking."
        return Advice("Only for ranking, unless the mix changes", "warn", step)
    step = "Use it to put cases in order." if report.measure.costs else _ranking_step()
    return Advice("Only for ranking: its answers do not beat a constant", "warn", step)


def _ranking_step() -> str:
    return f"Use it to put cases in order, or say what each mistake costs ({option('cost')})."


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
