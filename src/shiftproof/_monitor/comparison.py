"""The result of comparing two tables."""

from dataclasses import dataclass, fields
from typing import Any

import polars as pl

from .._audit.jsonable import jsonable
from .._render.document import Document
from .._render.presentable import Presentable
from .class_mix import ClassMix
from .decomposition import RiskChange
from .risk_estimate import RiskEstimate
from .wording.comparison import comparison_document


@dataclass(frozen=True)
class Distribution:
    """A column's share of each table in bins: between ``edges``, or else under ``labels``."""

    old: list[float]
    new: list[float]
    old_missing: float
    new_missing: float
    edges: tuple[float, ...] = ()
    labels: tuple[str, ...] = ()


@dataclass(frozen=True)
class ColumnChange:
    """How far one column moved, and a summary of how, such as ``mean 3.1 → 4.2``."""

    column: str
    effect_size: float
    pvalue: float
    change: str
    distribution: Distribution | None = None
    importance: float | None = None
    psi: float | None = None
    kolmogorov_smirnov: float | None = None
    jensen_shannon: float | None = None


@dataclass(frozen=True)
class ShiftedRow:
    """A row of the new table, counted from 1, and the mass that was gained around it."""

    row: int
    witness: float


@dataclass(frozen=True)
class GroupMove:
    """A group's share of each table."""

    group: str
    old_share: float
    new_share: float


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Comparison(Presentable):
    """What `compare` found.

    Attributes
    ----------
    old_rows, new_rows, tested_rows : int
        The sizes of the tables, and of the random sample of both that was tested.
    sampled_rows : tuple or None
        On a cluster, the sizes of the random samples of both tables. They stand for the tables in
        all that follows, but for the ``groups``.
    level, threshold : float
        As they were passed.
    pvalue : float
        For the hypothesis that nothing changed.
    effect_size, table_effect_size : float
        Between 0 and 1. The second is that of whole rows, and the first the largest of that and
        those of the columns that changed beyond chance.
    radius : float
        The MMD between the tables, in their standardised columns.
    changes : tuple
        Each ``column`` with its ``effect_size``, ``pvalue`` and ``change``, the largest first,
        and its ``distribution``. With a model they are in order of ``importance``: the column's
        share of what moves the predictions. Those that it does not use come last. Each also has
        its ``psi``, ``kolmogorov_smirnov`` (for numbers and dates) and ``jensen_shannon``.
    periods : polars.DataFrame or None
        The same three for each ``period`` of the new table and each ``column``, with its ``rows``.
    shifted_rows : tuple
        Each ``row`` of the new table, counted from 1, that is most typical of the shift.
    group_columns : tuple of str
    groups : tuple
        Each ``group`` with its ``old_share`` and ``new_share``, the largest move first.
    covering_shifts : tuple of str
        The smallest shifts that allow the new mix of groups.
    class_mix : ClassMix or None
        With a model, the estimated classes of the new rows.
    class_shifts : tuple of str
        The smallest shifts that allow that mix of classes.
    risk_change : RiskChange or None
        With a model and labels in both tables, why its risk changed.
    risk_estimate : RiskEstimate or None
        If it was asked for, the model's risk on the new rows, estimated without their labels.
    """

    old_rows: int
    new_rows: int
    tested_rows: int
    level: float
    threshold: float
    sampled_rows: tuple[int, int] | None = None
    pvalue: float = 1.0
    effect_size: float = 0.0
    table_effect_size: float = 0.0
    radius: float = 0.0
    changes: tuple[ColumnChange, ...] = ()
    shifted_rows: tuple[ShiftedRow, ...] = ()
    group_columns: tuple[str, ...] = ()
    groups: tuple[GroupMove, ...] = ()
    covering_shifts: tuple[str, ...] = ()
    class_mix: ClassMix | None = None
    class_shifts: tuple[str, ...] = ()
    risk_change: RiskChange | None = None
    risk_estimate: RiskEstimate | None = None
    periods: pl.DataFrame | None = None

    @property
    def shifted(self) -> bool:
        """Whether the tables differ beyond chance."""
        return self.pvalue <= self.level

    @property
    def matters(self) -> bool:
        """Whether they differ beyond chance, and the effect size reaches the threshold."""
        return self.shifted and self.effect_size >= self.threshold

    def document(self) -> Document:
        """The result in words, tables and charts."""
        return comparison_document(self)

    def to_dict(self) -> dict[str, Any]:
        """The findings as JSON types."""
        figures: dict[str, Any] = {
            "rows": self.old_rows + self.new_rows,
            "shifted": self.shifted,
            "matters": self.matters,
        }
        figures |= {field.name: getattr(self, field.name) for field in fields(self)}
        figures["columns"] = {"groups": figures.pop("group_columns")}
        class_shifts = figures.pop("class_shifts")
        if self.class_mix is not None:
            figures["class_mix"] = self.class_mix.to_dict() | {"covering_shifts": class_shifts}
        figures["risk_change"] = self.risk_change and self.risk_change.to_dict()
        figures["risk_estimate"] = self.risk_estimate and self.risk_estimate.to_dict()
        figures["periods"] = None if self.periods is None else self.periods.to_dicts()
        return dict(jsonable(figures))
