"""``shiftproof audit --scheduler``."""

from typing import Any

from .._audit.audit import audit
from .._audit.report import AuditReport
from .._distributed.arrays import as_arrays
from .._distributed.cluster import ClusterData
from .._tables.options import Schema
from .._tables.parquet import Piece
from .._tables.partitions import PieceReader, open_partitions
from .._workflows.shared import check_by, refuse, with_group_names
from .._workflows.table_model import TableModel
from .audit_inputs import Request, class_named, find_subject, parse_costs, predictions_of


def judge(request: Request) -> tuple[Schema, AuditReport]:
    """Predict and tally on the cluster that is connected."""
    refuse({"--time": request.time, "--periods": request.periods, "--reference": request.reference})
    subject = find_subject(request)
    table = open_partitions(
        request.data,
        request.reading,
        subject.columns,
        like=subject.like,
        task=subject.task,
        classes=subject.classes,
    )
    check_by(request.by, has_groups=bool(table.roles.groups))
    classes = subject.classes or table.classes or []
    parts = ClusterData().keep(
        _arrays,
        request,
        subject.model,
        table.read,
        table.pieces,
        nbytes=table.rows * 8 * (8 + len(classes)),
    )
    report = audit(
        **as_arrays(parts),
        labels=subject.classes,
        shift=request.shift,
        by=request.by,
        loss=request.loss or ("zero_one" if classes else "squared_error"),
        cost=parse_costs(request.costs, classes),
        pos_label=request.positive and class_named(request.positive, classes, "--positive"),
        limit=request.fail_above,
        confidence=request.confidence,
    )
    schema = Schema(target=table.roles.target, groups=table.roles.groups)
    return schema, with_group_names(report, schema.groups)


def _arrays(
    request: Request, model: TableModel | None, read: PieceReader, piece: Piece
) -> dict[str, Any]:
    table, data = read(piece)
    if not len(data):
        return {}
    rows = predictions_of(request, model, table.frame[data.rows], data, None)
    arrays = {
        "y_true": data.target,
        "y_pred": rows.predicted,
        "probabilities": rows.probabilities,
        "sample_group": None if data.groups is None else data.groups.to_numpy(),
        "sample_weight": rows.weights,
    }
    return {name: array for name, array in arrays.items() if array is not None}
