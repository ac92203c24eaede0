"""Audit a model on a table: read, predict, audit, backtest and test the gate."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from .._audit.audit import audit
from .._audit.importance import feature_importance, smooth_losses
from .._audit.outcomes import evaluate
from .._audit.provenance import Provenance
from .._audit.report import AuditReport
from .._audit.terms import Terms
from .._audit.weakness import clock_columns, weak_slices
from .._cluster.connection import connect
from .._data.labels import sorted_union
from .._data.periods import drift_note
from .._data.periods import periods as periods_of
from .._data.roles import Roles
from .._data.rows import Rows
from .._errors import InputError
from .._features.encoder import TableEncoder
from .._losses import as_measure
from .._losses.measure import Measure, ZeroOne
from .._monitor.backtest import Backtest, backtest
from .._monitor.history import checksum
from .._monitor.reference import Reference
from .._monitor.table_audit import Gate, TableAudit
from .._shifts.base import Shift
from .._shifts.text import as_shift
from .._spelling import option
from .._tables.derived_groups import source_columns
from .._tables.locate import PathLike, check_outputs
from .._tables.names import match_columns
from .._text import listing
from .._typing import Floats, Indices
from .._validation import check_choice
from .audit_charts import effects_of, instants_of, over_time_of
from .audit_inputs import (
    AuditRequest,
    JudgedRows,
    features_of,
    judged_columns,
    on_own_terms,
    other_predictions,
    read_rows,
    units_of,
)
from .audit_monitor import monitor_by_model, monitor_rows, read_reference
from .class_options import with_classes
from .history import check_history, record_audit
from .inputs import Data, Names, Reading, names, paths_of, read_options
from .shared import check_by, check_report, check_shift, period_unit, with_group_names


def audit_table(
    data: Data,
    *,
    target: str | None = None,
    model: Any = None,
    against: Any = None,
    prediction: str | None = None,
    probability: Names = (),
    labels: Names = (),
    group: Names = (),
    by: str = "auto",
    shift: Shift | str = "auto",
    loss: Measure | str | None = None,
    task: str | None = None,
    cost: Mapping[Any, float] | Names = (),
    positive: Any = None,
    weight: str | None = None,
    exposure: str | None = None,
    unit: str | None = None,
    confidence: float = 0.95,
    time: str | None = None,
    periods: str | int | None = None,
    baseline: Names = (),
    reference: Any = None,
    monitor: bool = True,
    sequential: PathLike | None = None,
    fail_above: float | None = None,
    gate: str | None = None,
    history: PathLike | None = None,
    report: PathLike | None = None,
    scheduler: str | None = None,
    **reading: Unpack[Reading],
) -> TableAudit:
    """Judge a model on a table, as ``shiftproof audit`` does.

    Parameters
    ----------
    data : path, list of paths or DataFrame
        Rows that did not train the model.
    target : str, optional
        The column of true values. By default that of the model or the reference.
    model : estimator or path, optional
        A fitted model, or its file.
    against : estimator, path or str, optional
        Another model, its file, or the column of its predictions, to compare with.
    prediction : str, optional
        In place of a model, the column that holds its predictions.
    probability : str or list of str
        The column of the second class's probability, or one for each class. Columns that are
        named for their classes, such as ``p_yes``, may come in any order; others must be sorted.
    labels : str or list of str
        All classes, in the order of the ``probability`` columns, if the table lacks some.
    group : str or list of str
        The columns whose mix may change. By default those of the model or the reference. A
        column of many numbers is cut into ranges, and the rule of a `Slice` is a group too.
    by, shift, confidence
        As in `audit`.
    loss : str, optional
        As in `audit`. By default that of the model, with its costs. Without one it is the error
        rate for classes, and else squared error.
    task : {"classification", "regression"}, optional
        By default it is inferred from the model, the loss or the target.
    cost : dict, str or list of str
        The cost of each kind of error: as in `audit`, or as text such as ``"yes=5"``.
    positive : optional
        The class of recall and precision.
    weight : str, optional
        A column of row weights. By default the model's, if the table has it. So is ``unit``.
    exposure : str, optional
        The column of exposure, as in `audit`. By default that of the model or the reference.
    unit : str, optional
        A column that names rows which belong together. Intervals count each unit as one draw.
    time : str, optional
        Backtest each period of this column.
    periods : str or int, optional
        The length or number of the periods, as ``every`` in `periods`.
    baseline : str or list of str
        The periods that the others are judged against. By default the first.
    reference : TableAudit, TableFit, AuditReport, estimator, dict or path, optional
        An earlier audit, a fit or a model to monitor against. It sets the shift, the loss and the
        columns.
    monitor : bool
        Whether, without ``reference`` or periods, to hold the rows against the figures that
        ``model`` carries; see `monitor`. With ``fail_above``, only the gate can fail.
    sequential : path, optional
        A file that carries a sequential test from batch to batch. It is created if it is absent.
    fail_above : float, optional
        The limit of a gate on the worst case.
    gate : {"lower", "estimate", "upper"}, optional
        The figure that the gate tests; see `AuditReport.exceeds`.
    history : path, optional
        A file of JSON lines to which this audit is added. The page then shows all of it.
    report : path, optional
        Where to write the page.
    scheduler : str, optional
        Work on Parquet files with Dask: a scheduler's address, or ``"local"``.
    **reading
        The keywords of `read_table`, and ``match_case``.

    Returns
    -------
    TableAudit

    Examples
    --------
    >>> import polars as pl, shiftproof as sp
    >>> table = pl.DataFrame({"paid": ["no", "yes"] * 50, "guess": ["no", "yes", "no", "no"] * 25})
    >>> result = sp.audit_table(table, target="paid", prediction="guess", fail_above=0.1)
    >>> result.report.ordinary_risk, result.failed
    (0.25, True)
    """
    request = AuditRequest(
        data=data,
        roles=Roles(target, names(group), time, unit, weight, exposure),
        terms=Terms(
            shift, by, "auto" if loss is None else as_measure(loss), cost, positive, confidence
        ),
        model=model,
        against=against,
        prediction=prediction,
        probability=names(probability),
        task=task,
        labels=names(labels),
        periods=periods,
        baseline=names(baseline),
        fail_above=fail_above,
        reading=read_options(reading),
    )
    is_file = isinstance(against, str | os.PathLike) and Path(against).exists()
    check_report(report, paths_of(data, model, reference, against if is_file else None))
    _check(request, gate, has_reference=reference is not None)
    if sequential is not None:
        _check_sequential(request, sequential, monitor=monitor, scheduler=scheduler)
        check_outputs([sequential, report], paths_of(data, model, reference))
    check_history(history, [sequential, report], paths_of(data, model, reference))
    if history is not None and scheduler is not None:
        raise InputError(f"{option('history')} cannot go with {option('scheduler')}.")
    if not monitor and reference is not None:
        raise InputError(f"{option('reference')} cannot go with {option('monitor', False)}.")
    if reference is None:
        request = on_own_terms(request)
    if scheduler is None:
        result = _audit_in_memory(request, reference, sequential, monitor=monitor)
    else:
        with connect(scheduler):
            from .audit_cluster import audit_on_cluster

            result = audit_on_cluster(request, has_reference=reference is not None, monitor=monitor)
    model_path = next(map(str, paths_of(model)), None)
    content = None if model_path is None else Path(model_path).read_bytes()
    provenance = Provenance.of(model_path, content, paths_of(data), None)
    result = replace(
        result,
        provenance=replace(provenance, span=result.provenance.span),
        model_path=model_path,
        data_paths=tuple(map(str, paths_of(data))),
    )
    if fail_above is not None:
        tested = gate or "lower"
        failed = result.report.exceeds(fail_above, on=tested)
        value = result.report.gated_risk(tested)
        # Whoever sets a gate has named the limit that counts, unless they asked for a monitor too.
        monitored = reference is not None or sequential is not None
        result = replace(result, gate=Gate(fail_above, tested, value, failed), monitored=monitored)
    shown = result if history is None else record_audit(history, result, model)
    if report is not None:
        shown.to_html(report)
    return result


def _check(request: AuditRequest, gate: str | None, *, has_reference: bool) -> None:
    """Refuse what can be refused before reading anything."""
    check_shift(request.terms.shift)
    period_unit(request.periods, request.roles.time)
    if request.task is not None:
        check_choice(request.task, "task", ("classification", "regression"))
    if gate and request.fail_above is None:
        limit = option("fail_above")
        raise InputError(f"{option('gate')} chooses what {limit} tests. Pass {limit} too.")
    if request.baseline and (has_reference or not (request.roles.time or request.periods)):
        raise InputError(
            f"{option('baseline')} names periods of {option('time')} or {option('periods')}, "
            f"without {option('reference')}."
        )


def _check_sequential(
    request: AuditRequest, path: PathLike, *, monitor: bool, scheduler: str | None
) -> None:
    if not paths_of(path) or path == "-":
        raise InputError(f"{option('sequential')} keeps its test in a file. Name one.")
    others = {
        option("time"): request.roles.time,
        option("periods"): request.periods,
        option("scheduler"): scheduler,
        option("monitor", False): not monitor,
    }
    if given := [name for name, value in others.items() if value]:
        raise InputError(f"{option('sequential')} judges one batch. Leave out {given[0]}.")


def _audit_in_memory(
    request: AuditRequest, earlier: Any, sequential: PathLike | None, *, monitor: bool
) -> TableAudit:
    reference = None
    saved_columns: dict[str, Any] = {}
    if earlier is not None:
        reference, saved_columns = read_reference(earlier)
        request = _inherit(request, reference, saved_columns)
    request, rows = read_rows(request, reference)
    _check_groups(request.terms.by, rows.data.roles.groups, saved_columns.get("groups"))
    report, history = _judge(request, rows, reference)
    by_period = history is not None
    if reference is not None and not by_period:
        history = monitor_rows(reference, request, rows, sequential)
    elif monitor and not by_period:
        history = monitor_by_model(request, rows, sequential)
    instants = instants_of(rows)
    return TableAudit(
        report,
        judged_columns(request, rows.model, rows.data.roles),
        history,
        monitored=reference is not None or (history is not None and not by_period),
        environment="period"
        if request.roles.time or request.periods
        else report.group_name or "group",
        measure_importance=partial(_importance, request, rows, report.measure),
        measure_effects=partial(effects_of, rows, report),
        over_time=None if instants is None else over_time_of(rows, report, instants),
        provenance=Provenance.of(None, None, (), instants),
        checksum=checksum(rows.data.target),
    )


def _inherit(request: AuditRequest, reference: Reference, columns: dict[str, Any]) -> AuditRequest:
    """Take the settings of the reference, so that the batch is judged as it was."""
    if reference.measure.is_given:
        raise InputError("The reference has a loss of its own. Use sp.monitor with losses=.")
    loss = ZeroOne() if reference.measure.reads == "labels" else reference.measure  # without costs
    conflicts = {
        "shift": request.terms.shift != "auto" and as_shift(request.terms.shift) != reference.shift,
        "by": request.terms.by not in ("auto", reference.by),
        "loss": request.loss not in (None, loss),
        "cost": bool(request.terms.cost),
    }
    if others := [option(name) for name, differs in conflicts.items() if differs]:
        raise InputError(
            f"The reference measured {reference.loss} under {reference.shift} by {reference.by}, "
            f"and a batch is judged alike. Leave out {' and '.join(others)}, or save a new "
            "reference."
        )
    given = request.roles
    roles = replace(
        given,
        target=given.target or columns.get("target"),
        groups=given.groups or tuple(columns.get("groups", ())),
        weight=given.weight or columns.get("weight"),
        exposure=given.exposure or columns.get("exposure"),
        unit=given.unit or columns.get("unit"),
    )
    terms = replace(request.terms, shift=reference.shift, by=reference.by, loss=loss)
    return replace(request, roles=roles, terms=terms)


def _check_groups(by: str, groups: Sequence[str], before: Sequence[str] | None) -> None:
    """Refuse groups other than the reference's."""
    check_by(by, has_groups=bool(groups))
    if not before or "group" not in by:
        return
    matched = list(match_columns(groups, before).values())
    if len(before) != len(groups) or matched != list(groups):
        raise InputError(
            f"The reference is grouped by {listing(before)}, but this batch by {listing(groups)}. "
            f"Leave out {option('group')}, or save a new reference."
        )


def _judge(
    request: AuditRequest, rows: JudgedRows, reference: Reference | None
) -> tuple[AuditReport, Backtest | None]:
    """Audit the rows, and backtest them if periods were asked for."""
    data = rows.data
    loss = request.loss or as_measure("auto", classification=data.classification)
    named = (data.target, rows.predicted, rows.labels) if data.classification else ()
    classes = sorted_union(*(part.tolist() for part in named if part is not None)).tolist()
    terms = with_classes(request.terms, classes)
    cost = reference.costs if reference else terms.cost
    units = units_of(request, rows)
    shared: dict[str, Any] = {
        "sample_group": data.groups,
        "labels": rows.labels,
        "sample_weight": rows.weights,
        "sample_unit": units,
        "confidence": request.terms.confidence,
    }
    settings: dict[str, Any] = {
        "shift": request.terms.shift,
        "by": request.terms.by,
        "loss": loss,
        "cost": cost,
    }
    report = audit(
        data.target,
        rows.predicted,
        probabilities=rows.probabilities,
        pos_label=terms.pos_label,
        limit=request.fail_above,
        X=_points(request, rows) if request.shift_needs_features else None,
        against=other_predictions(request, rows, loss),
        **shared,
        **settings,
    )
    predicted = rows.judged(loss)
    judged = evaluate(data.target, predicted, loss=loss, labels=rows.labels, cost=cost)
    report = with_group_names(report, data.roles.groups)
    columns = _slice_columns(request, rows)
    times = (data.roles.time, None if rows.model is None else rows.model.roles.time)
    clocks = [*match_columns(columns.columns, filter(None, times)).values()]
    clocks += clock_columns(Rows(columns, data.target, time=data.time))
    slices = weak_slices(columns, judged, rows.weights, request.terms.confidence, units, clocks)
    report = replace(report, slices=slices)
    if request.roles.time or request.periods:
        return report, backtest(
            data.target,
            predicted,
            len(data) if data.time is None else data.time,
            every=period_unit(request.periods, request.roles.time),
            reference=reference or list(request.baseline) or None,
            **shared,
            **({} if reference else settings),
        )
    knows_time = rows.model is not None and rows.model.roles.time is not None
    if not knows_time and drift_note(data.target, classification=data.classification):
        advice = (
            "The target drifts with the order of the rows. If that is the order in time, backtest "
            f"the worst case with {option('time', 'COL')} or {option('periods', 'auto')}."
        )
        report = replace(report, notes=(*report.notes, advice))
    return report, None


def _slice_columns(request: AuditRequest, rows: JudgedRows) -> pl.DataFrame:
    """The columns in which slices are sought: the model's inputs, and those of the groups."""
    features = features_of(request, rows)
    if rows.model is not None and rows.model.features:
        features = rows.model.inputs(rows.frame)
    columns = rows.frame.columns
    sources = (name for group in rows.data.roles.groups for name in source_columns(columns, group))
    grouping = set(match_columns(columns, sources).values()) - {rows.data.roles.target}
    return rows.frame[[name for name in columns if name in grouping or name in features.columns]]


def _importance(request: AuditRequest, rows: JudgedRows, measure: Measure) -> pl.DataFrame | None:
    """What the model relies on, over all rows and in each period or group."""
    model = rows.model
    data = rows.data
    if model is None:
        return None
    environments: Any = data.groups
    if request.roles.time or request.periods:
        time = len(data) if data.time is None else data.time
        environments = periods_of(time, every=period_unit(request.periods, request.roles.time))

    def losses_of(frame: pl.DataFrame, places: Indices) -> Floats:
        return smooth_losses(model.scores(frame), data.target[places], model.classes, measure)

    features = model.inputs(rows.frame if model.features else data.features)
    return feature_importance(features, losses_of, environments, rows.weights)


def _points(request: AuditRequest, rows: JudgedRows) -> Any:
    """The features as the shift takes them, without the columns that hold the model's output."""
    features = features_of(request, rows)
    if not features.width:
        raise InputError(
            f"{option('shift', str(request.terms.shift))} compares rows by their features, and the "
            "table has none."
        )
    if as_shift(request.terms.shift).reads_table:
        return _slice_columns(request, rows)
    return TableEncoder(output="linear").fit_transform(features)
