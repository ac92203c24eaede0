"""What `audit_table` and `update_table` add to a model's record."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .._audit.provenance import Provenance
from .._errors import InputError
from .._monitor.history import Entry, add_entry, read_history
from .._monitor.table_audit import TableAudit
from .._monitor.wording.history import WithHistory
from .._spelling import option
from .._store.model_file import as_bytes
from .._tables.locate import PathLike, check_outputs
from .._update.result import Update
from .inputs import paths_of


def check_history(path: PathLike | None, outputs: Sequence[Any], inputs: Sequence[Any]) -> None:
    """Refuse, before any work, a record that cannot be kept or is another kind of file."""
    if path is None:
        return
    if not paths_of(path) or path == "-":
        raise InputError(f"{option('history')} keeps its record in a file. Name one.")
    check_outputs([path, *outputs], inputs)
    read_history(path)


def version_of(model: Any) -> str | None:
    """The version of a model's file, or of the file that it would be saved as."""
    if paths_of(model):
        return Provenance.of(None, Path(model).read_bytes(), (), None).version
    if not hasattr(model, "card_"):
        return None
    return Provenance.of(None, as_bytes(model), (), None).version


def record_audit(path: PathLike, result: TableAudit, model: Any) -> WithHistory:
    """Add an audit, and return it with the whole record."""
    start, end = result.provenance.span or (None, None)
    report, monitored = result.report, result.backtest
    has_limit = monitored is not None and monitored.reference.loss == report.loss
    entry = Entry(
        step="audit",
        version=result.provenance.version or version_of(model),
        batch=str(result.checksum),
        start=start,
        end=end,
        rows=report.rows,
        loss=report.loss,
        risk=report.ordinary_risk,
        limit=monitored.reference.limit if monitored and has_limit else None,
        coverage=monitored.coverage if monitored else None,
        alarm=result.failed,
        remedy=monitored.remedy if monitored else None,
    )
    return WithHistory(result, add_entry(path, entry))


def record_update(
    path: PathLike, result: Update, before: Provenance, batch: str, new_version: str | None
) -> WithHistory:
    """Add an update of the model and rows of ``before``, and return it with the whole record."""
    start, end = before.span or (None, None)
    entry = Entry(
        step="update",
        version=before.version,
        batch=batch,
        start=start,
        end=end,
        rows=result.rows,
        loss=result.loss,
        risk=result.risk_before,
        new_version=new_version,
        expected_gain=result.expected_gain,
        changes=", ".join(result.changes) or None,
    )
    return WithHistory(result, add_entry(path, entry))
