"""How good a model is, in one figure: the grade, its comparison, and any bias."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..._render.document import Headline
from ..._render.words import Words, number, percent, quoted
from ..diagnostics import ScoreTable
from ..grade import AVERAGE_MISS, CONSTANT, Grade, aims_off_centre

if TYPE_CHECKING:
    from ..report import AuditReport

# A bias is named if it is so many standard errors, and either so much of the average miss or large.
_CLEAR_BIAS = 3.0
_SHARE_OF_MISS = 0.25
# A large bias is this share of the mean target, or of the rarer class's share.
_LARGE_BIAS = 0.05
_LARGE_CLASS_BIAS = 0.15


@dataclass(frozen=True)
class Bias:
    """A sentence on a bias and, if it is large, a clause for the conclusion."""

    sentence: str
    clause: str | None = None


def graded(grade: Grade) -> str:
    """The level and the gain, as in "Good: 48% less error than a constant"."""
    saved = "lower cost" if grade.figure == "mean cost" else "less error"
    gain = f"{grade.gain:.0%}"
    if grade.gain < 0.01:
        gain = "under 1%"
    elif 0.99 < grade.gain < 1:
        gain = "over 99%"
    return f"{grade.level.capitalize()}: {gain} {saved} than {grade.rule}"


def how_good(report: AuditReport, words: Words, grade: Grade | None) -> str:
    """The one figure, beside that of the naive rule."""
    if grade is None:
        return f"Its {words.noun} is {words.risk(report.ordinary_risk)}."
    only_ranks = report.skill == "ranking" and grade.rule == CONSTANT
    if only_ranks and (found := cases_found(report)):
        return f"{found} Its answers are not clearly better than {doing_nothing(report)}."
    rival = f"{words.risk(grade.naive_value)} for {naive_rule(report, grade)}"
    text = f"{figure_of(grade, words)}, against {rival}."
    if only_ranks:
        text += " Yet it tells the classes apart better than guessing does."
    elif grade.gain > 0 and not grade.clear:
        text += " So small a gap may be chance."
    return text


def figure_of(grade: Grade, words: Words) -> str:
    """The model's figure, as the start of a sentence."""
    if words.loss.is_rate:
        return f"It gets {words.risk(grade.value)} of the rows wrong"
    if grade.figure == AVERAGE_MISS:
        return f"It misses by {number(grade.value)} on average"
    return f"Its {grade.figure} is {words.risk(grade.value)}"


def naive_rule(report: AuditReport, grade: Grade) -> str:
    """The rule that the model is graded against."""
    return doing_nothing(report) if grade.rule == CONSTANT else grade.rule


def doing_nothing(report: AuditReport) -> str:
    """What the best constant model does, as in "always predicting “no”"."""
    assert report.constant is not None
    answer = report.constant.prediction
    if answer is None:
        return "always predicting the class shares"
    return f"always predicting {number(answer) if report.classes is None else quoted(answer)}"


def cases_found(report: AuditReport) -> str | None:
    """How much of the positive class, or of a rare other, lies in its likeliest tenth of rows."""
    table = _two_class_scores(report)
    if table is None or report.classes is None:
        return None
    label = report.pos_label
    found = table.lift(0.1) / 10
    if table.base_rate > 0.75:
        label = next(each for each in report.classes.tolist() if each != label)
        found = 1 - np.interp(0.9, np.r_[0, table.flagged], np.r_[0, table.false_positive_rate])
    return f"Checking the likeliest 10% of the rows finds {found:.0%} of the {quoted(label)} cases."


def bias_of(report: AuditReport) -> Bias | None:
    """The bias of a regression, or of the probabilities of two classes, if it is clear."""
    if (table := _two_class_scores(report)) is not None:
        expected = float(table.expected.sum() / (table.positives + table.negatives).sum())
        rate = table.base_rate
        error = np.sqrt(rate * (1 - rate) / report.rows)
        least = max(_CLEAR_BIAS * error, _LARGE_CLASS_BIAS * min(rate, 1 - rate))
        if abs(expected - rate) <= least:
            return None
        return Bias(
            f"By its probabilities, {percent(expected)} of the rows should be "
            f"{quoted(report.pos_label)}. In fact {percent(rate)} are."
        )
    found = report.diagnostics.residuals
    if found is None or abs(found.mean) <= _CLEAR_BIAS * found.mean_error:
        return None
    share = abs(found.mean) / found.mean_target if found.mean_target else 0.0
    if share < _LARGE_BIAS and abs(found.mean) < _SHARE_OF_MISS * found.mean_size:
        return None
    side = "low" if found.mean > 0 else "high"
    sentence = f"Its predictions are {number(abs(found.mean))} too {side} on average"
    if not share:
        return Bias(f"{sentence}.")
    is_fault = share >= _LARGE_BIAS and not aims_off_centre(report.measure)
    return Bias(
        f"{sentence}, so their total is {percent(share)} too {side}.",
        f"it predicts {share:.0%} too {side}" if is_fault else None,
    )


def grade_headlines(report: AuditReport, words: Words, grade: Grade | None) -> Iterator[Headline]:
    """The model's figure, the naive rule's, and any AUC."""
    if grade is None or grade.figure == words.noun:
        # The interval is that of the report's rows, which a grade from validation is not of.
        value = words.risk(report.ordinary_risk if grade is None else grade.value)
        detail = words.interval(report.ordinary_interval, report.confidence)
        detail = detail if value == words.risk(report.ordinary_risk) else "in validation"
        yield Headline(words.title, value, detail, f"{words.meaning} Lower is better.")
    else:
        detail = "in the units of the target"
        if grade.mean_target:
            detail = f"{percent(grade.value / grade.mean_target)} of the average value"
        meaning = "How far a prediction is from the truth. Lower is better."
        yield Headline(grade.figure.capitalize(), number(grade.value), detail, meaning)
    if grade is not None:
        rival = "constant" if grade.rule == CONSTANT else "rule that needs no model"
        meaning = f"The same figure for the best {rival}."
        value = words.risk(grade.naive_value)
        yield Headline("Without a model", value, naive_rule(report, grade), meaning)
    if report.auc is not None:
        meaning = "How often a row of a class scores above a row that is not of it."
        value = ">0.999" if 0.9995 <= report.auc < 1 else f"{report.auc:.3f}"
        yield Headline("AUC", value, "0.5 is guessing, 1 is perfect", meaning)


def _two_class_scores(report: AuditReport) -> ScoreTable | None:
    if report.classes is None or len(report.classes) != 2:
        return None
    return next(iter(report.diagnostics.scores.values()), None)
