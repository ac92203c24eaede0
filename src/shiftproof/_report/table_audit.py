"""The audit of a table in words: the audit, with the backtest and the gate if there are any."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from .._deployment.table_audit import TableAudit
from .._spelling import option
from .audit import audit_document, words_of
from .backtest import backtest_advice, backtest_document, backtest_outcome
from .document import Document, Section
from .importance import importance_sections
from .predictions import threshold_advice
from .verdict import HOW_BAD, Advice, audit_verdict

_TESTED = {
    "lower": "the lower end of the worst case's interval",
    "estimate": "the estimate of the worst case",
    "upper": "the upper end of the worst case's interval",
}


def table_audit_document(result: TableAudit) -> Document:
    """A backtest takes the place of the worst case in the verdict, because it is what happened."""
    report = result.report
    words = words_of(report)

    def columns() -> Iterator[Section]:
        return importance_sections(result.importance, result.environment)

    whole = audit_document(report, columns)
    advice = []
    if result.gate is not None and result.gate.failed:
        step = "Decide whether such a change can happen; if so, train against it before release."
        advice.append(Advice("Do not release: the worst case fails the gate", "bad", step))
    if report.difference is None and result.backtest is None:
        advice += threshold_advice(report, words)
    settled = report.skill == "clear" and report.difference is None
    if result.backtest is not None and (result.backtest.breached or settled):
        advice.append(backtest_advice(result.backtest))
    document = replace(
        whole,
        title=f"Audit of the model for {result.columns['target']}",
        verdict=audit_verdict(report, words, advice=advice),
        cautions=[*alarms(result), *whole.cautions],
    )
    if result.backtest is None:
        return document
    later = backtest_document(result.backtest)
    sentences = document.verdict.sentences | {HOW_BAD: backtest_outcome(result.backtest)}
    others = [each for each in whole.headlines if each.label != "Worst case"]
    return replace(
        document,
        subtitle=later.subtitle,
        verdict=replace(document.verdict, sentences=sentences),
        headlines=[*([] if result.monitored else others[:1]), *later.headlines],
        cautions=[*alarms(result), *report.notes, *later.cautions],
        brief=later.brief,
        sections=lambda: chain(later.sections(), whole.sections()),
    )


def alarms(result: TableAudit) -> list[str]:
    """What the monitor and the gate said, if they were asked."""
    sentences = []
    if result.monitored and result.backtest is not None:
        outcome = "breached" if result.backtest.breached else "not breached"
        sentences.append(f"Monitor: the worst case was {outcome}.")
    if gate := result.gate:
        words = words_of(result.report)
        sentences.append(
            f"Gate {'failed' if gate.failed else 'passed'}: {_TESTED[gate.tested]}, "
            f"{words.risk(gate.value)}, is {'above' if gate.failed else 'not above'} "
            f"{words.risk(gate.limit)} ({option('gate', gate.tested)})."
        )
    return sentences
