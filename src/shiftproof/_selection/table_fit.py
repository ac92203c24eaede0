"""The result of fitting a table: the model, its audit, and how it was chosen."""

from dataclasses import dataclass
from typing import Any

from .._audit.presentation import Presentable
from .._audit.report import AuditReport
from .._deployment.table_audit import TableAudit
from .result import Selection


@dataclass(frozen=True, repr=False, eq=False)
class TableFit(Presentable):
    """What `fit_table` made.

    Attributes
    ----------
    model : sklearn.pipeline.Pipeline
        It predicts from a raw frame.
    report : AuditReport
        Its figures on rows that did not train it.
    selection : Selection
        What was compared.
    training_rows : int
    columns : dict
        The names of the ``target``, the ``groups`` and the ``weight``.
    doubts : tuple of str
        Columns that look like identifiers or give the target away. They are among the report's
        notes too.
    """

    model: Any
    report: AuditReport
    selection: Selection
    training_rows: int
    columns: dict[str, Any]
    doubts: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """The figures as JSON types."""
        figures = TableAudit(self.report, self.columns).to_dict()
        figures["training_rows"] = self.training_rows
        figures["selection"] = self.selection.to_dict()
        return figures
