"""The audit of a table in words: the audit, with the backtest and the gate if there are any."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

from ..._audit.wording.audit import audit_document, exposure_notes, words_of
from ..._audit.wording.grade import grade_headlines
from ..._audit.wording.importance import importance_sections
from ..._audit.wording.over_time import over_time_sections
from ..._audit.wording.predictions import threshold_advice
from ..._audit.wording.verdict import (
    HOW_BAD,
    NEXT_STEP,
    Advice,
    audit_verdict,
    by_grade,
)
from ..._render.document import Document, Section, Verdict
from ..._render.words import Words
from ..._spelling import option
from ..attribution import BATCH
from .backtest import backtest_advice, backtest_document, backtest_outcome, limit_noun

if TYPE_CHECKING:
    from ..table_audit import TableAudit

_TESTED = {
    "lower": "the lower end of the worst case's interval",
    "estimate": "the estimate of the worst case",
    "upper": "the upper end of the worst case's interval",
}


def table_audit_document(result: TableAudit) -> Document:
    """The audit, with any gate and backtest.

    A backtest takes the place of the worst case in the verdict, because it is what happened.
    """
    report = result.report
    words = words_of(report)

    def columns() -> Iterator[Section]:
        return importance_sections(result.importance, result.effects, result.environment)

    def over_time() -> Iterator[Section]:
        return over_time_sections(result.over_time, result.columns["target"])

    grade = report.grade
    whole = audit_document(report, grade, columns)
    advice = []
    if result.gate is not None and result.gate.failed:
        step = "Decide whether such a change can happen; if so, train against it before release."
        advice.append(Advice("Do not release: the worst case fails the gate", "bad", step))
    history = result.backtest if _leads(result) else None
    if report.difference is None and history is None:
        advice += threshold_advice(report, words)
    settled = report.skill == "clear" and report.difference is None
    verdict = audit_verdict(report, words, grade, advice=advice)
    if history is not None and (history.breached or settled):
        outcome = backtest_advice(history, result.model_path, result.data_paths)
        if not history.breached:
            # A limit that held does not make a weak model good, so the grade comes first.
            graded = by_grade(report, words, grade)
            tone = graded.tone if outcome.tone == "good" else outcome.tone
            outcome = Advice(f"{graded.conclusion}. {outcome.conclusion}", tone, outcome.step)
        verdict = audit_verdict(report, words, grade, advice=[*advice, outcome])
        if history.breached and not advice:
            # A model that has broken may show no skill, and an update is still the remedy.
            sentences = verdict.sentences | {NEXT_STEP: outcome.step}
            verdict = Verdict(outcome.conclusion, outcome.tone, sentences)
    if not advice and _too_few_for_skill(result):
        step = "Keep the model: it showed skill in validation, and this batch is too small to tell."
        verdict = Verdict("No breach was found", "plain", verdict.sentences | {NEXT_STEP: step})
    elif not advice and settled and _holds_as_series(result):
        step = "Its grade from validation still stands. Audit the next batch."
        verdict = Verdict("No breach was found", "plain", verdict.sentences | {NEXT_STEP: step})
    notes = [*alarms(result), *exposure_notes(result.columns)]
    document = replace(
        whole,
        title=f"Audit of the model for {result.columns['target']}",
        verdict=verdict,
        cautions=[*notes, *whole.cautions],
        sections=lambda: chain(over_time(), whole.sections()),
        facts=result.provenance.facts(),
    )
    if history is None:
        return document
    later = backtest_document(history)
    sentences = document.verdict.sentences | {HOW_BAD: backtest_outcome(history)}
    # The backtest's figures are risks, so the one beside them is too.
    overall = [] if result.monitored else [next(grade_headlines(report, words, None))]
    return replace(
        document,
        subtitle=later.subtitle,
        verdict=replace(document.verdict, sentences=sentences),
        headlines=[*overall, *later.headlines],
        cautions=[*notes, *report.notes, *later.cautions],
        brief=later.brief,
        sections=lambda: chain(over_time(), later.sections(), whole.sections()),
    )


def _too_few_for_skill(result: TableAudit) -> bool:
    """Whether a batch within the model's limit lacks only the rows to show the model's skill."""
    report, history = result.report, result.backtest
    if history is None or history.breached or report.difference is not None:
        return False
    reference = history.reference
    if reference.expectation is None or not reference.expectation.showed_skill:
        return False
    return report.skill == "none" and 2 * report.rows < float(reference.rows.sum())


def _holds_as_series(result: TableAudit) -> bool:
    """Whether a regression in time is within its limit.

    It gets no grade, since a batch lacks the past from which the naive rules of its fit predict.
    """
    history = result.backtest
    if history is None or _leads(result) or result.report.classes is not None:
        return False
    limits = history.reference.limits
    return limits is not None and limits.risk is not None


def _leads(result: TableAudit) -> bool:
    """Whether the backtest leads the verdict. A model's own limit does only if it matters."""
    history = result.backtest
    if history is None:
        return False
    asked = history.sequential is not None or history.periods["period"][0] != BATCH
    return asked or history.breached or history.reference.expectation is None


def alarms(result: TableAudit) -> list[str]:
    """What the monitor and the gate said, if they were asked."""
    sentences = []
    history = result.backtest
    if history is not None and (result.monitored or history.reference.expectation is not None):
        reference = history.reference
        limit = f"the {limit_noun(history)}"
        if reference.expectation is not None:
            own = Words(reference.measure, reference.by, None)
            limit = f"the model's limit for the {own.noun}, {own.risk(reference.limit)},"
        is_above = "breached" in history.periods["verdict"] if history.signals else history.breached
        outcome = f"Monitor: {limit} was {'breached' if is_above else 'not breached'}."
        if not is_above and history.periods["verdict"].to_list() == ["unclear"]:
            outcome = f"Monitor: {limit} was not breached by more than chance would explain."
        if history.signals and not is_above:
            outcome = "Monitor: the alarm sounded."
        sentences.append(" ".join([outcome, *(each.sentence for each in history.signals)]))
        if history.breached and not result.monitored:
            sentences[-1] += " The gate alone sets the exit status."
    if gate := result.gate:
        words = words_of(result.report)
        sentences.append(
            f"Gate {'failed' if gate.failed else 'passed'}: {_TESTED[gate.tested]}, "
            f"{words.risk(gate.value)}, is {'above' if gate.failed else 'not above'} "
            f"{words.risk(gate.limit)} ({option('gate', gate.tested)})."
        )
    return sentences
