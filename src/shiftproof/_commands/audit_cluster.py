"""Audit Parquet files on a Dask cluster."""

from dataclasses import replace
from typing import Any

from .._audit.audit import audit
from .._audit.report import AuditReport
from .._cluster.arrays import as_arrays
from .._cluster.cluster import ClusterData
from .._errors import InputError
from .._losses import as_measure
from .._monitor.backtest import Backtest
from .._monitor.monitor import monitor_report
from .._monitor.reference import own_reference
from .._monitor.table_audit import TableAudit
from .._spelling import option
from .._tables.options import log
from .._tables.parse.parquet import Piece
from .._tables.partitions import PieceReader, open_partitions, survey_table
from .audit_inputs import AuditRequest, find_subject, judged_columns, listed_classes, predictions_of
from .class_options import with_classes
from .inputs import files_for_cluster
from .shared import check_by, refuse, with_group_names
from .table_model import TableModel


def audit_on_cluster(request: AuditRequest, *, has_reference: bool, monitor: bool) -> TableAudit:
    """Predict and tally on the cluster that is connected."""
    refuse(
        {
            option("time"): request.roles.time,
            option("unit"): request.roles.unit,
            option("periods"): request.periods,
            option("against"): request.against is not None,
            option("reference"): has_reference,
        }
    )
    subject = find_subject(request)
    table = open_partitions(
        survey_table(files_for_cluster(request.data), request.reading, subject.like),
        subject.columns,
        cut_numbers=bool(request.roles.groups),
        task=subject.task,
        classes=subject.classes,
    )
    if subject.model is not None and request.roles.weight is None:
        weight = subject.model.own_column("weight", list(table.reader.schema.names))
        request = replace(request, roles=replace(request.roles, weight=weight))
    check_by(request.terms.by, has_groups=bool(table.groups))
    classes = subject.classes or table.classes or []
    # All pieces must agree on the classes, which one alone may lack.
    labels = subject.classes
    if subject.model is None and classes:
        sample, _ = table.read(table.pieces.parts[0])
        labels = listed_classes(request, sample.frame, classes) or labels
        classes = labels or classes
    parts = ClusterData().keep(
        _arrays,
        request,
        subject.model,
        table.read,
        table.pieces,
        nbytes=table.rows * 8 * (8 + len(classes)),
    )
    loss = request.loss or as_measure("auto", classification=bool(classes))
    terms = replace(with_classes(request.terms, classes), loss=loss)
    report = audit(**as_arrays(parts), labels=labels, limit=request.fail_above, **vars(terms))
    columns = judged_columns(request, subject.model, replace(table.roles, groups=table.groups))
    history = None
    if monitor and subject.model is not None:
        history = _monitor(subject.model, report, columns)
    report = with_group_names(report, table.groups)
    return TableAudit(report, columns, history, monitored=history is not None)


def _monitor(model: TableModel, report: AuditReport, columns: dict[str, Any]) -> Backtest | None:
    """The verdict by the model's own figures, if the audit measured what they do."""
    try:
        if (reference := own_reference(model.estimator)) is None:
            return None
        from_table = model.roles.target is not None
        if from_table and (model.roles.weight is None) != (columns["weight"] is None):
            raise InputError(f"Its own figures were taken with another {option('weight')}.")
        own_groups = tuple(model.roles.groups)
        has_groups = bool(own_groups) and tuple(columns["groups"]) == own_groups
        return monitor_report(reference, report, has_groups=has_groups)
    except InputError as error:
        log.warning(f"The model was not monitored. {error}")
        return None


def _arrays(
    request: AuditRequest, model: TableModel | None, read: PieceReader, piece: Piece
) -> dict[str, Any]:
    table, data = read(piece)
    if not len(data):
        return {}
    rows = predictions_of(request, model, table.frame[data.rows], data, None)
    arrays = {
        "y_true": rows.data.target,
        "y_pred": rows.predicted,
        "probabilities": rows.probabilities,
        "sample_group": None if data.groups is None else data.groups.to_numpy(),
        "sample_weight": rows.weights,
    }
    return {name: array for name, array in arrays.items() if array is not None}
