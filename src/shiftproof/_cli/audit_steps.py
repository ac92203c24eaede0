"""``shiftproof audit``: audit, backtest, print and set the exit status."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .._audit.audit import audit
from .._audit.report import AuditReport
from .._data.labels import sorted_union
from .._data.periods import drift_note
from .._deployment.backtest import Backtest, backtest, monitor
from .._deployment.reference import Reference, as_reference, read_saved
from .._distributed.connection import connect
from .._errors import InputError
from .._features.encoder import TableEncoder
from .._report import describe, to_page, to_text
from .._report.wording import Words
from .._shifts.text import as_shift
from .._tables.names import match_columns
from .._tables.sources import check_outputs
from .._text import listing
from .._workflows.shared import check_by, check_shift, figures_of, period_unit
from .audit_inputs import Predictions, Request, class_named, parse_costs, read_predictions
from .terminal import echo, echo_json, note

_TESTED = {
    "lower": "the lower end of the worst case's interval",
    "estimate": "the estimate of the worst case",
    "upper": "the upper end of the worst case's interval",
}


def run(request: Request) -> None:
    """Do what ``shiftproof audit`` is asked to."""
    _check(request)
    saved = read_saved(request.reference) if request.reference else None
    promise = None if saved is None else as_reference(saved, request.reference)
    if saved is not None and promise is not None:
        request = _inherit(request, saved, promise)
    if request.scheduler is None:
        rows = read_predictions(request, promise.classes if promise else None)
        schema = rows.data.schema
        _check_groups(request, schema.groups, saved)
        report, history = _judge(request, rows, promise)
    else:
        with connect(request.scheduler):
            from .audit_cluster import judge

            (schema, report), history = judge(request), None

    figures, document = figures_of(report, schema, request.weight), describe(report)
    verdicts, failed = [], False
    if history is not None:
        figures["backtest"], later = history.to_dict(), describe(history)
        document = later.followed_by(replace(document, title="Audit of all these rows"))
        if promise is not None:
            failed = history.breached
            verdicts.append(f"Monitor: the worst case was {'' if failed else 'not '}breached.")
    if request.fail_above is not None:
        figures["gate"], sentence = _gate(report, request.fail_above, request.gate or "lower")
        verdicts.append(sentence)
        failed |= figures["gate"]["failed"]
    if request.report:
        page = replace(document, summary=[*verdicts, *document.summary])
        to_page(page, request.report, title=f"{document.title}: {schema.target}")
        note(f"Wrote the report to {request.report}.")
    if request.as_json:
        for line in (*report.notes, *verdicts):
            note(line)
        echo_json(figures)
    else:
        echo("\n\n".join([*map(to_text, filter(None, (report, history))), *verdicts]))
    if failed:
        sys.exit(1)


def _check(request: Request) -> None:
    """Refuse what can be refused before reading anything."""
    if request.report == "-":
        raise InputError("The report cannot go to standard output. Name a file.")
    check_outputs([request.report], [*request.data, request.model, request.reference])
    check_shift(request.shift)
    period_unit(request.periods, request.time)
    if request.gate and request.fail_above is None:
        raise InputError("--gate chooses what --fail-above tests. Pass --fail-above too.")
    if request.baseline and (request.reference or not (request.time or request.periods)):
        raise InputError("--baseline names periods of --time or --periods, without --reference.")


def _inherit(request: Request, saved: dict[str, Any], promise: Reference) -> Request:
    """A batch is judged as its reference was."""
    if promise.loss == "custom":
        raise InputError("The reference has a loss of its own. Use sp.monitor with losses=.")
    loss = "zero_one" if promise.loss == "cost" else promise.loss
    conflicts = {
        "--shift": request.shift != "auto" and as_shift(request.shift) != promise.shift,
        "--by": request.by not in ("auto", promise.by),
        "--loss": request.loss not in (None, loss),
        "--cost": bool(request.costs),
    }
    if flags := [flag for flag, differs in conflicts.items() if differs]:
        raise InputError(
            f"The reference measured {promise.loss} under {promise.shift} by {promise.by}, and a "
            f"batch is judged alike. Leave out {' and '.join(flags)}, or save a new reference."
        )
    columns = saved.get("columns", {})
    return replace(
        request,
        target=request.target or columns.get("target") or saved.get("target"),
        groups=request.groups or tuple(columns.get("groups", ())),
        weight=request.weight or columns.get("weight"),
        shift=str(promise.shift),
        by=promise.by,
        loss=loss,
    )


def _check_groups(request: Request, groups: Sequence[str], saved: dict[str, Any] | None) -> None:
    used = list(groups)
    check_by(request.by, has_groups=bool(used))
    before = saved.get("columns", {}).get("groups") if saved and "group" in request.by else None
    if before and (len(before) != len(used) or list(match_columns(used, before).values()) != used):
        raise InputError(
            f"The reference is grouped by {listing(before)}, but this batch by {listing(used)}. "
            "Leave out --group, or save a new reference."
        )


def _judge(
    request: Request, rows: Predictions, promise: Reference | None
) -> tuple[AuditReport, Backtest | None]:
    data = rows.data
    loss = request.loss or ("zero_one" if data.classification else "squared_error")
    named = (data.target, rows.predicted, rows.labels) if data.classification else ()
    classes = sorted_union(*(part.tolist() for part in named if part is not None)).tolist()
    cost = promise.costs if promise else parse_costs(request.costs, classes)
    kernel = request.shift != "auto" and as_shift(request.shift).kind == "kernel"
    shared: dict[str, Any] = {
        "sample_group": data.groups,
        "labels": rows.labels,
        "sample_weight": rows.weights,
        "confidence": request.confidence,
    }
    settings: dict[str, Any] = {
        "shift": request.shift,
        "by": request.by,
        "loss": loss,
        "cost": cost,
    }
    report = audit(
        data.target,
        rows.predicted,
        probabilities=rows.probabilities,
        pos_label=class_named(request.positive, classes, "--positive")
        if request.positive
        else None,
        limit=request.fail_above,
        X=_points(request, rows) if kernel else None,
        **shared,
        **settings,
    )
    soft = loss in ("log_loss", "brier") or rows.predicted is None
    predicted = rows.probabilities if soft else rows.predicted
    if request.time or request.periods:
        return report, backtest(
            data.target,
            predicted,
            len(data) if data.time is None else data.time,
            every=period_unit(request.periods, request.time),
            reference=promise or list(request.baseline) or None,
            **shared,
            **({} if promise else settings),
        )
    if drift_note(data.target, classification=data.classification):
        advice = (
            "The target drifts with the order of the rows. If that is the order in time, backtest "
            "the worst case with --time COL or --periods auto."
        )
        report = replace(report, notes=(advice,))
    return report, None if promise is None else monitor(promise, data.target, predicted, **shared)


def _points(request: Request, rows: Predictions) -> Any:
    """The encoded features, without the columns that hold the model's output."""
    features = rows.data.features
    outputs = [
        name for name in (request.prediction, request.weight, *request.probabilities) if name
    ]
    features = features.drop(match_columns(features.columns, outputs).values())
    if not features.width:
        raise InputError(f"--shift {request.shift} compares rows by their features. DATA has none.")
    return TableEncoder(output="linear").fit_transform(features)


def _gate(report: AuditReport, limit: float, on: str) -> tuple[dict[str, Any], str]:
    value = report.gated_risk(on)
    failed, words = report.exceeds(limit, on=on), Words(report.loss, report.by, None)
    sentence = (
        f"Gate {'failed' if failed else 'passed'}: {_TESTED[on]}, {words.risk(value)}, is "
        f"{'above' if failed else 'not above'} {words.risk(limit)} (--gate {on})."
    )
    return {"limit": limit, "tested": on, "value": value, "failed": failed}, sentence
