"""The result of auditing a table: the audit, and the backtest and gate if they were asked for."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import polars as pl

from .._audit.effects import ColumnEffect
from .._audit.jsonable import jsonable
from .._audit.over_time import MeansOverTime
from .._audit.provenance import Provenance
from .._audit.report import AuditReport
from .._render.document import Document
from .._render.presentable import Presentable
from .backtest import Backtest
from .wording.table_audit import table_audit_document


@dataclass(frozen=True)
class Gate:
    """A test of the worst case against a limit. ``tested`` names the figure that ``value`` is."""

    limit: float
    tested: str
    value: float
    failed: bool


@dataclass(frozen=True, repr=False, eq=False)
class TableAudit(Presentable):
    """What `audit_table` found.

    Attributes
    ----------
    report : AuditReport
        The audit of all rows.
    columns : dict
        The names of the ``target``, the ``groups`` and the ``weight``.
    backtest : Backtest or None
        Each period, or with a reference the whole batch, against the reference's limit.
    monitored : bool
        Whether a breach counts as a failure: the reference was an earlier audit, or the model's
        own figures where no gate was set.
    gate : Gate or None
        The ``limit``, the figure ``tested``, its ``value``, and whether it ``failed``.
    provenance : object
        The names of the ``model`` and ``data`` files, the model's ``version`` and the data's
        ``span``.
    """

    report: AuditReport
    columns: dict[str, Any]
    backtest: Backtest | None = None
    monitored: bool = False
    gate: Gate | None = None
    environment: str = "group"
    model_path: str | None = None
    data_paths: tuple[str, ...] = ()
    measure_importance: Callable[[], pl.DataFrame | None] | None = None
    measure_effects: Callable[[pl.DataFrame | None], tuple[ColumnEffect, ...]] | None = None
    over_time: MeansOverTime | None = None
    provenance: Provenance = field(default_factory=Provenance)
    checksum: str | None = None

    @cached_property
    def importance(self) -> pl.DataFrame | None:
        """How much a model relies on each ``column``, worked out when it is first read.

        ``importance`` is the rise in loss, as a share of it, when the column is shuffled, and
        ``margin`` its margin of error. ``by_environment`` lists it for each of the
        ``environments``, which are periods or else groups. ``hurts`` counts those in which it is
        clearly below zero.
        """
        return self.measure_importance() if self.measure_importance else None

    @cached_property
    def effects(self) -> tuple[ColumnEffect, ...]:
        """How the prediction moves with each of the most important columns.

        Each effect has a ``column``, some of its ``values``, the ``means`` of the prediction if all
        rows had those values, and a ``direction``.
        """
        return self.measure_effects(self.importance) if self.measure_effects else ()

    @property
    def failed(self) -> bool:
        """Whether the gate or the monitor fired. The command then exits with status 1."""
        breached = self.monitored and self.backtest is not None and self.backtest.breached
        return breached or (self.gate is not None and self.gate.failed)

    def document(self) -> Document:
        """The result in words, tables and charts."""
        return table_audit_document(self)

    def to_dict(self) -> dict[str, Any]:
        """The figures as JSON types. Saved, they serve as a later audit's reference."""
        figures = self.report.to_dict()
        figures["task"] = "regression" if self.report.classes is None else "classification"
        figures["columns"] = jsonable(self.columns)
        figures["provenance"] = self.provenance.to_dict()
        if self.backtest is not None:
            figures["backtest"] = self.backtest.to_dict()
        if self.gate is not None:
            figures["gate"] = jsonable(self.gate)
        return figures
