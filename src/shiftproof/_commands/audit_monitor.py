"""The monitor of `audit_table`: its reference, and the file that carries a sequential test."""

import hashlib
import json
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._atomic import atomic_write
from .._audit.report import AuditReport
from .._data.exposure import as_totals
from .._errors import InputError
from .._features.hashing import row_hashes
from .._monitor.backtest import Backtest
from .._monitor.monitor import coverage_of, monitor_batch
from .._monitor.reference import Reference, as_reference, own_reference, read_saved
from .._monitor.sequential import not_a_test, resume
from .._monitor.table_audit import TableAudit
from .._spelling import option
from .._tables.locate import PathLike
from .._tables.options import log
from .audit_inputs import AuditRequest, JudgedRows, units_of
from .inputs import numbers_in, paths_of
from .table_model import as_table_model


def read_reference(earlier: Any) -> tuple[Reference, dict[str, Any]]:
    """The figures of a model or an earlier audit, and the names of the columns that it used."""
    if isinstance(earlier, AuditReport):
        return as_reference(earlier), {}
    if isinstance(earlier, TableAudit):
        return as_reference(earlier.report), earlier.columns
    is_file = bool(paths_of(earlier))
    if hasattr(earlier, "predict") or (is_file and _is_model_file(earlier)):
        model = as_table_model(earlier)
        reference = as_reference(model.estimator)
        columns = model.roles.to_dict()
    else:
        saved = read_saved(earlier) if is_file else earlier
        reference = as_reference(saved, str(earlier) if is_file else None)
        saved = saved.to_dict() if hasattr(saved, "to_dict") else saved
        columns = {"target": saved.get("target")} | saved.get("columns", {})
    return reference.for_batch(has_groups=bool(columns.get("groups"))), columns


def _is_model_file(path: PathLike) -> bool:
    return Path(path).is_file() and zipfile.is_zipfile(path)  # a pipe can be read only once


def monitor_by_model(
    request: AuditRequest, rows: JudgedRows, state: PathLike | None
) -> Backtest | None:
    """Judge the rows as the model's own figures were judged, whatever the audit's options are."""
    try:
        reference = None if rows.model is None else own_reference(rows.model.estimator)
        if reference is not None:
            return monitor_rows(reference, request, _as_in_training(request, rows), state)
    except InputError as error:
        if state is not None:
            raise
        log.warning(f"The model was not monitored. {error}")
    if state is not None:
        raise InputError(
            f"{option('sequential')} needs a model that holds its own figures, or "
            f"{option('reference')}."
        )
    return None


def _as_in_training(request: AuditRequest, rows: JudgedRows) -> JudgedRows:
    """The rows with the weights of the model's fit, and without any groups but its own."""
    model = rows.model
    assert model is not None
    if tuple(rows.data.roles.groups) != tuple(model.roles.groups):
        rows = replace(rows, data=replace(rows.data, groups=None))
    weight = model.roles.weight
    if model.roles.target is None or (weight is None) == (request.roles.weight is None):
        return rows
    if weight is None:
        return replace(rows, weights=rows.exposure)
    weights = numbers_in(rows.frame, weight, option("weight"))
    return replace(rows, weights=weights if rows.exposure is None else weights * rows.exposure)


def monitor_rows(
    reference: Reference, request: AuditRequest, rows: JudgedRows, state: PathLike | None
) -> Backtest:
    """Judge the batch. With a ``state`` file, add it to the sequential test there."""
    per_row: dict[str, Any] = {
        "y_true": rows.data.target,
        "y_pred": rows.judged(reference.measure),
        "sample_group": rows.data.groups,
        "sample_weight": rows.weights,
        "sample_unit": units_of(request, rows),
        "covered": _covered(reference, rows),
    }
    settings: dict[str, Any] = {"labels": rows.labels, "confidence": request.terms.confidence}
    result = monitor_batch(reference, **per_row, **settings)
    if state is None:
        return result

    earlier, batches = _read_state(state)
    test = resume(earlier, reference, request.terms.confidence)
    hashes = row_hashes(rows.frame)
    seen = _rows_seen(hashes, batches)
    if seen:
        which = "These" if seen == len(hashes) else f"The first {seen:,}"
        log.info(f"{which} rows are in the sequential test already, and do not count again.")
    if seen < len(hashes):
        fresh: dict[str, Any] = {
            name: None if each is None else each[seen:] for name, each in per_row.items()
        }
        found = monitor_batch(reference, **fresh, **settings, sequential=earlier).sequential
        assert found is not None
        test = found
        saved = test.to_dict() | {"seen": batches | {_digest(hashes): len(hashes)}}
        with atomic_write(state) as stream:
            stream.write(json.dumps(saved, indent=2).encode())
    return replace(result, sequential=test, signals=())


def _covered(reference: Reference, rows: JudgedRows) -> np.ndarray | None:
    """Whether the model's own intervals or sets hold each row, if it is held to its own limits."""
    model = rows.model
    if model is None or reference.expectation is None:
        return None
    X = model.select(rows.frame if model.features else rows.data.features)
    totals = as_totals(rows.data.target, rows.exposure)
    return coverage_of(model.estimator, X, totals, exposure=rows.exposure)


def _read_state(path: PathLike) -> tuple[Any, dict[str, int]]:
    """The saved test, or True for a new one, and the size of each batch under its digest."""
    if not Path(path).exists():
        return True, {}
    try:
        saved = json.loads(Path(path).read_bytes())
        return saved, {digest: int(size) for digest, size in saved["seen"].items()}
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise not_a_test() from error


def _rows_seen(hashes: np.ndarray, batches: dict[str, int]) -> int:
    """How many of the first rows were a batch before, as in a repeated run or a growing file."""
    sizes = sorted({size for size in batches.values() if size <= len(hashes)}, reverse=True)
    return next((size for size in sizes if _digest(hashes[:size]) in batches), 0)


def _digest(hashes: np.ndarray) -> str:
    return hashlib.sha256(hashes.tobytes()).hexdigest()[:16]
