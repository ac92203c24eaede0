"""The audit of a table in words: what the gate and the monitor said, the backtest and the audit."""

from dataclasses import replace

from .._deployment.table_audit import TableAudit
from .._spelling import option
from .audit import audit_document
from .backtest import backtest_document
from .document import Document
from .wording import Words

_TESTED = {
    "lower": "the lower end of the worst case's interval",
    "estimate": "the estimate of the worst case",
    "upper": "the upper end of the worst case's interval",
}


def table_audit_document(result: TableAudit) -> Document:
    """A backtest comes before the audit, because it is what happened."""
    document = audit_document(result.report)
    if result.backtest is not None:
        whole = replace(document, title="Audit of all these rows")
        document = backtest_document(result.backtest).followed_by(whole)
    title = f"{document.title}: {result.columns['target']}"
    return replace(document, title=title, summary=[*alarms(result), *document.summary])


def alarms(result: TableAudit) -> list[str]:
    """What the monitor and the gate said, if they were asked."""
    sentences = []
    if result.monitored and result.backtest is not None:
        outcome = "breached" if result.backtest.breached else "not breached"
        sentences.append(f"Monitor: the worst case was {outcome}.")
    if gate := result.gate:
        words = Words(result.report.measure, result.report.by, None)
        sentences.append(
            f"Gate {'failed' if gate.failed else 'passed'}: {_TESTED[gate.tested]}, "
            f"{words.risk(gate.value)}, is {'above' if gate.failed else 'not above'} "
            f"{words.risk(gate.limit)} ({option('gate', gate.tested)})."
        )
    return sentences
