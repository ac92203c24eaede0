"""The result of fitting a table: the model, its audit, and how it was chosen."""

import warnings
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from .._audit.effects import ColumnEffect, column_effects
from .._audit.grade import CONSTANT, Grade
from .._audit.importance import feature_importance, smooth_losses
from .._audit.jsonable import jsonable
from .._audit.over_time import MeansOverTime, means_over_time
from .._audit.provenance import Provenance
from .._audit.report import AuditReport
from .._errors import ShiftproofWarning
from .._model.forecast import Forecast
from .._monitor.table_audit import TableAudit
from .._render.document import Document
from .._render.presentable import Presentable
from .._typing import Floats, Indices
from .fit_wording import fit_document
from .held_out import HeldOut
from .naive_grade import grade_against_rules
from .selection import Selection


@dataclass(frozen=True, repr=False, eq=False)
class TableFit(Presentable):
    """What `fit_table` made.

    Attributes
    ----------
    model : RobustAutoClassifier or RobustAutoRegressor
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
    held_out : object
        The held-out rows, and the models that predicted them.
    provenance : object
        The names of the ``model`` and ``data`` files, the model's ``version`` and the data's
        ``span``.
    """

    model: Any
    report: AuditReport
    selection: Selection
    training_rows: int
    columns: dict[str, Any]
    doubts: tuple[str, ...]
    held_out: HeldOut
    provenance: Provenance = field(default_factory=Provenance)

    @cached_property
    def grade(self) -> Grade | None:
        """The model against the best naive rule, such as a constant or a series' last value."""
        risk = self.selection.best.ordinary_risk
        return grade_against_rules(self.held_out, self.report, risk, self.model.model_.decision)

    @cached_property
    def full_sets(self) -> float | None:
        """The share of the held-out rows whose set of classes, at a coverage of 90%, has all."""
        if self.report.classes is None:
            return None
        with warnings.catch_warnings(action="ignore", category=ShiftproofWarning):
            sets = self.model.model_.intervals.sets(self.held_out.predictions, 0.9)
        return float(np.average(sets.all(axis=1), weights=self.held_out.weights))

    @property
    def forecast(self) -> Forecast | None:
        """The risk to expect in the next period or domain, if whole ones were held out."""
        forecast: Forecast | None = self.model.forecast_
        return forecast

    @property
    def shuffled_report(self) -> AuditReport | None:
        """Where whole environments were held out, the audit on shuffled rows of the others."""
        report: AuditReport | None = self.model.shuffled_report_
        return report

    @property
    def environments(self) -> pl.DataFrame | None:
        """The ``rows`` and ``risk`` of each held-out ``environment``."""
        table: pl.DataFrame | None = self.model.environments_
        return table

    @cached_property
    def importance(self) -> pl.DataFrame | None:
        """As `TableAudit.importance`, on the held-out rows."""
        held_out = self.held_out
        shape = held_out.predictions.shape
        codes = np.arange(shape[1]) if len(shape) == 2 else None

        def losses_of(frame: pl.DataFrame, rows: Indices) -> Floats:
            scores = held_out.predict(frame, rows)
            return smooth_losses(scores, held_out.target[rows], codes, held_out.measure)

        parts = held_out.groups if held_out.environment is None else held_out.environment
        return feature_importance(held_out.X, losses_of, parts, held_out.weights)

    @cached_property
    def effects(self) -> tuple[ColumnEffect, ...]:
        """As `TableAudit.effects`, on the held-out rows."""
        held_out = self.held_out
        return column_effects(
            held_out.X,
            held_out.predict,
            self.importance,
            held_out.weights,
            self.model.model_.classes,
            self.report.pos_label,
        )

    @cached_property
    def over_time(self) -> MeansOverTime | None:
        """The truth, the model and any naive rule that it is graded by, in the held-out periods."""
        held_out = self.held_out
        if held_out.instants is None:
            return None
        predictions = {"The model": held_out.predictions}
        if self.grade is not None and self.grade.rule != CONSTANT:
            predictions["The naive rule"] = held_out.naive[self.grade.rule]
        classes = self.model.model_.classes
        truth = held_out.target if classes is None else classes[held_out.target]
        return means_over_time(
            held_out.instants, truth, predictions, held_out.weights, classes, self.report.pos_label
        )

    def document(self) -> Document:
        """The result in words, tables and charts."""
        return fit_document(self)

    def to_dict(self) -> dict[str, Any]:
        """The figures as JSON types."""
        figures = TableAudit(self.report, self.columns, provenance=self.provenance).to_dict()
        figures["grade"] = self.grade and self.grade.to_dict()
        figures["full_sets"] = self.full_sets
        figures["training_rows"] = self.training_rows
        figures["selection"] = self.selection.to_dict()
        figures["forecast"] = self.forecast and self.forecast.to_dict()
        figures["limits"] = jsonable(vars(self.model.card_.limits))
        environments = self.environments
        figures["environments"] = None if environments is None else environments.to_dicts()
        figures["shuffled_rows"] = self.shuffled_report and self.shuffled_report.to_dict()
        return figures
