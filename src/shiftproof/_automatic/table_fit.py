"""The result of fitting a table: the model, its audit, and how it was chosen."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from .._audit.presentation import Presentable
from .._audit.report import AuditReport
from .._deployment.forecast import Forecast
from .._deployment.table_audit import TableAudit
from .._selection.result import Selection
from .held_out import HeldOut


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
    held_out : object or None
        With the default learner, the held-out rows and the models that predicted them.
    """

    model: Any
    report: AuditReport
    selection: Selection
    training_rows: int
    columns: dict[str, Any]
    doubts: tuple[str, ...] = ()
    held_out: HeldOut | None = None

    @property
    def forecast(self) -> Forecast | None:
        """The risk to expect in the next period or domain, if whole ones were held out."""
        return getattr(self.model, "forecast_", None)

    @property
    def shuffled_report(self) -> AuditReport | None:
        """Where whole environments were held out, the audit on shuffled rows of the others."""
        return getattr(self.model, "shuffled_report_", None)

    @property
    def environments(self) -> pl.DataFrame | None:
        """The ``rows`` and ``risk`` of each held-out ``environment``."""
        return getattr(self.model, "environments_", None)

    def to_dict(self) -> dict[str, Any]:
        """The figures as JSON types."""
        figures = TableAudit(self.report, self.columns).to_dict()
        figures["training_rows"] = self.training_rows
        figures["selection"] = self.selection.to_dict()
        figures["forecast"] = self.forecast and self.forecast.to_dict()
        environments, shuffled = self.environments, self.shuffled_report
        figures["environments"] = None if environments is None else environments.to_dicts()
        figures["shuffled_rows"] = None if shuffled is None else shuffled.to_dict()
        return figures
