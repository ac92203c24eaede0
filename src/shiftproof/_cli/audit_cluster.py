"""``shiftproof audit --scheduler``."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from .._evaluation.audit import audit
from .._evaluation.audit_report import AuditReport
from .._io.options import Schema
from .._io.parquet import Piece
from .._io.partitions import PieceReader, open_partitions
from .._io.table_model import TableModel
from .._solvers.cluster import ClusterData
from .._solvers.cluster_arrays import as_arrays
from .audit_inputs import Request, class_named, open_model, parse_costs, predictions_of
from .cluster import refuse


def judge(
    request: Request, check_groups: Callable[[Request, Sequence[str]], None]
) -> tuple[Schema, AuditReport]:
    """Predict and tally on the cluster that is connected."""
    refuse({"--time": request.time, "--periods": request.periods, "--reference": request.reference})
    model, roles = open_model(request, None)
    like = model.schema if model else None
    table = open_partitions(request.data, request.reading, like=like, **roles)
    check_groups(request, table.roles.groups)
    classes = roles["classes"] or table.classes or []
    parts = ClusterData().keep(
        _arrays,
        request,
        model,
        table.read,
        table.pieces,
        nbytes=table.rows * 8 * (8 + len(classes)),
    )
    report = audit(
        **as_arrays(parts),
        labels=roles["classes"],
        shift=request.shift,
        by=request.by,
        loss=request.loss or ("zero_one" if classes else "squared_error"),
        cost=parse_costs(request.costs, classes),
        pos_label=request.positive and class_named(request.positive, classes, "--positive"),
        limit=request.fail_above,
        confidence=request.confidence,
    )
    schema = Schema(target=table.roles.target, groups=table.roles.groups)
    return schema, replace(report, group_name=" × ".join(schema.groups) or None)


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
