"""The sections that modellers look for first: ranking, calibration, thresholds and residuals."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ..._data.labels import label_texts
from ..._render.document import Chart, Section, TextTable
from ..._render.words import Words, number, percent, quoted
from ..._typing import Floats
from ..diagnostics import Residuals, ScoreTable
from . import score_charts
from .verdict import Advice

if TYPE_CHECKING:
    from ..report import AuditReport


def prediction_sections(report: AuditReport, words: Words) -> Iterator[Section]:
    """The sections that the kind of prediction allows."""
    found = report.diagnostics
    if found.residuals is not None:
        yield _residuals(found.residuals)
    classes = [] if report.classes is None else report.classes.tolist()
    if found.confusion is not None:
        yield _classes(report, found.confusion)
    if report.pos_label is None:
        return
    if table := found.scores.get(classes.index(report.pos_label)):
        yield _ranking(table, quoted(report.pos_label))
        if len(classes) == 2:
            yield _thresholds(report, table, words)


def _ranking(table: ScoreTable, name: str) -> Section:
    findings = [
        f"{percent(table.base_rate)} of the rows are {name}. The tenth that the model scores "
        f"highest holds {table.lift(0.1) / 10:.0%} of them, {table.lift(0.1):.1f} times as many as "
        f"a random tenth would. {_calibration_finding(table, f'of {name}')}"
    ]
    charts = [
        Chart(
            f"ROC curve, area {table.auc:.3f}",
            f"The nearer the top left corner, the more {name} rows are found for few false alarms.",
            partial(score_charts.roc, table),
        ),
        Chart(
            f"Precision and recall, area {table.average_precision:.3f}",
            f"The more {name} rows you want to find, the more of the flagged rows are wrong.",
            partial(score_charts.precision_recall, table),
        ),
        Chart(
            "Lift",
            f"How common {name} is in each tenth of the rows. A steep fall is a good ranking.",
            partial(score_charts.lift, table),
        ),
        Chart(
            "Calibration",
            "On the dashed line, a probability of 20% comes true in 20% of the rows.",
            partial(score_charts.calibration, table, "How often it came true"),
        ),
    ]
    return Section(f"How well it finds {name}", findings, charts)


def _calibration_finding(table: ScoreTable, subject: str) -> str:
    expected, observed, shares = table.calibration()
    gap = 100 * shares @ np.abs(expected - observed)
    return (
        f"The probability {subject} averages {percent(float(shares @ expected))}, where the true "
        f"share is {percent(table.base_rate)}, and is typically off by {gap:.1f} points."
    )


def threshold_advice(report: AuditReport, words: Words) -> Iterator[Advice]:
    """Where costs were stated, a threshold that would clearly lower them."""
    tables = list(report.diagnostics.scores.values())
    two_classes = report.classes is not None and len(report.classes) == 2
    if not (tables and two_classes and report.measure.costs):
        return
    thresholds, misses, alarms = _threshold_costs(report, tables[0])
    best = int((misses + alarms).argmin())
    cost = misses[best] + alarms[best]
    if best and cost < 0.95 * report.ordinary_interval[0]:
        yield Advice(
            "Move the threshold before deploying",
            "warn",
            f"Predict {quoted(report.pos_label)} from a probability of "
            f"{percent(thresholds[best])}, which lowers the {words.noun} on these rows to "
            f"{words.risk(cost)}.",
        )


def _prices(report: AuditReport) -> tuple[float, float]:
    """The cost of a miss and of a false alarm, with two classes."""
    prices = {true: cost for true, guess, cost in report.measure.costs if true != guess}
    miss = prices.pop(report.pos_label, 1.0)
    return miss, next(iter(prices.values()), 1.0)


def _threshold_costs(report: AuditReport, table: ScoreTable) -> tuple[Floats, Floats, Floats]:
    """The thresholds, and the mean cost of misses and of false alarms at each."""
    miss_price, alarm_price = _prices(report)
    # The first threshold is above every score, and flags nothing.
    misses = miss_price * table.base_rate * (1 - np.r_[0, table.recall])
    alarms = alarm_price * (1 - table.base_rate) * np.r_[0, table.false_positive_rate]
    return np.r_[1.0, table.thresholds], misses, alarms


def _thresholds(report: AuditReport, table: ScoreTable, words: Words) -> Section:
    positive = report.pos_label
    miss_price, alarm_price = _prices(report)
    thresholds, misses, alarms = _threshold_costs(report, table)
    costs = misses + alarms
    priced = bool(report.measure.costs)
    noun = words.noun if priced else "error rate"
    text = number if priced else percent
    best = int(costs.argmin())
    choice = "flagging no rows"
    if best:
        choice = f"flagging rows from a probability of {percent(thresholds[best])}"
    finding = (
        f"On these rows the {noun} is lowest, at {text(costs[best])}, when {choice}. That counts "
        f"{miss_price:g} for a missed {quoted(positive)} and {alarm_price:g} for a false alarm. "
        "If a miss costs more, a lower threshold is better."
    )
    rows = []
    for level in (0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9):
        if reached := int(np.count_nonzero(table.thresholds >= level)):
            rates = (table.flagged, table.recall, table.precision)
            cells = [percent(rate[reached - 1]) for rate in rates]
            rows.append((f"{level:.0%}", *cells, text(costs[reached])))
    header = ("Threshold", "Flagged", "Found", "Right", "Cost" if priced else "Error")
    note = (
        f"“Found” is the share of {quoted(positive)} rows that are flagged (recall), and “right” "
        f"the share of flagged rows that are {quoted(positive)} (precision)."
    )
    chart = Chart(
        "The cost of each threshold",
        "A lower threshold misses fewer rows and raises more false alarms.",
        partial(
            score_charts.threshold_costs,
            thresholds,
            misses,
            alarms,
            words.title if priced else None,
        ),
        wide=True,
    )
    tables = [TextTable(header, rows, words=(), note=note)] if rows else []
    return Section("Where to draw the line", [finding], [chart], tables)


def _classes(report: AuditReport, shares: Floats) -> Section:
    assert report.classes is not None
    found = report.diagnostics
    names = label_texts(report.classes)
    mistakes = shares * (1 - np.eye(len(names)))
    true, guess = np.unravel_index(mistakes.argmax(), mistakes.shape)
    findings = []
    if mistakes.any():
        findings.append(
            f"The most common mistake is to take {quoted(names[true])} for {quoted(names[guess])}: "
            f"it makes up {mistakes.max() / mistakes.sum():.0%} of all mistakes."
        )
    charts = [
        Chart(
            "Which classes are confused",
            "Each line shows what one class is taken for, in percent. The diagonal is right.",
            partial(score_charts.confusion, shares, names),
            height=max(1.4 + 0.24 * len(names), 2.8),
            wide=True,
        )
    ]
    if found.scores and found.confidence is not None:
        findings.append(_calibration_finding(found.confidence, "of the likeliest class"))
        hardest = min(found.scores, key=lambda code: found.scores[code].auc)
        others = [table for code, table in found.scores.items() if code != hardest]
        charts += [
            Chart(
                "ROC curve of each class",
                f"Nearer the top left is better. The hardest class is {quoted(names[hardest])}.",
                partial(score_charts.roc, found.scores[hardest], others=others),
            ),
            Chart(
                "Calibration",
                "On the dashed line, a model that is 80% sure is right in 80% of the rows.",
                partial(score_charts.calibration, found.confidence, "How often it was right"),
            ),
        ]
    rows = []
    for code, name in enumerate(names):
        totals = shares[code].sum(), shares[:, code].sum()
        rates = [percent(shares[code, code] / total if total else None) for total in totals]
        row = [name, percent(totals[0]), *rates]
        if found.scores:
            row.append(f"{found.scores[code].auc:.3f}" if code in found.scores else "–")
        rows.append(row)
    header = ["Class", "Share", "Found", "Right", "AUC"][: len(rows[0])]
    note = (
        "“Found” is the share of a class's rows that get its label (recall), and “right” how often "
        "that label is correct (precision)."
    )
    return Section(
        "How it does on each class", findings, charts, [TextTable(header, rows, note=note)]
    )


def _residuals(residuals: Residuals) -> Section:
    side = "low" if residuals.mean > 0 else "high"
    finding = (
        f"Half of the predictions are within {number(residuals.median_size)} of the truth. On "
        f"average they are {number(abs(residuals.mean))} too {side}."
    )
    if residuals.explained is not None:
        finding += f" R² is {residuals.explained:.3f}, where 0 is a constant and 1 is perfect."
    charts = [
        Chart(
            "Truth against prediction",
            "Above the dashed line the model predicts too little, and below it too much.",
            partial(score_charts.truth_by_prediction, residuals),
        ),
        Chart(
            "Residuals",
            "A narrow peak at zero is good. The most extreme 1% of the misses are left out.",
            partial(score_charts.residual_histogram, residuals),
        ),
    ]
    return Section("How it misses", [finding], charts)
