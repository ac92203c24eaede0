"""What robustness costs and buys, across training radii."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from .._render.document import Document
from .._render.presentable import Presentable
from .._shifts.base import Shift
from .jsonable import jsonable
from .report import AuditReport
from .wording.tradeoff import tradeoff_document


@dataclass(frozen=True, repr=False, eq=False)
class Tradeoff(Presentable):
    """Models trained under different shifts, and all judged under one.

    Attributes
    ----------
    reports : dict of str to AuditReport
        The audit of ``"plain"``, ``"reweighted"`` and each training shift, by its text form.
        There is no ``"reweighted"`` over single rows, or if ``fit`` takes no weights.
    shifts : dict of str to Shift
        The training shifts.
    """

    reports: dict[str, AuditReport]
    shifts: dict[str, Shift]

    @property
    def table(self) -> pl.DataFrame:
        """Each ``model``'s training ``radius``, both risks, and the worst case's interval."""
        rows = [
            {
                "model": name,
                "radius": self.shifts[name].size if name in self.shifts else None,
                "ordinary_risk": report.ordinary_risk,
                "worst_case_risk": report.worst_case_risk,
                "low": report.interval[0],
                "high": report.interval[1],
            }
            for name, report in self.reports.items()
        ]
        return pl.DataFrame(rows, schema_overrides={"radius": pl.Float64})

    @property
    def best(self) -> str:
        """The model with the lowest worst case. Having been chosen, its figure is optimistic."""
        return min(self.reports, key=lambda name: self.reports[name].worst_case_risk)

    def document(self) -> Document:
        """The result in words, tables and charts."""
        return tradeoff_document(self)

    def to_dict(self) -> dict[str, Any]:
        """The figures as JSON types."""
        plain = self.reports["plain"]
        shared = {name: getattr(plain, name) for name in ("shift", "by", "loss", "validation")}
        return dict(jsonable(shared | {"best": self.best, "models": self.table.to_dicts()}))
