"""Split a change in risk into what moved inputs explain, and what a changed relation does.

This is the decomposition of Cai, Namkoong and Yadlowsky (DISDE). Old and new rows are compared on
the inputs that both tables share, with density ∝ pq/(p + q). With D = 1 for a new row, π(x) its
probability between tables of equal weight, and m(x) the mean loss, the difference there is

    relation = E[(D − π)(loss − m)] / E[(D − π)²].

Errors in π and m enter only as a product, unlike in reweighting by π alone.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from .._audit.intervals import Interval, critical_value
from .._audit.jsonable import jsonable
from .._audit.slices import Slice, find_slices, split_rows
from .._data.groups import encode
from .._losses.measure import Given, Measure
from .._render.document import Document
from .._render.presentable import Presentable
from .._typing import Floats, Indices, Mask
from .._validation import check_confidence, check_vector
from .density_ratio import LEAST_OVERLAP, MOST_ROWS, Side, cross_fitted, for_trees, two_sides
from .wording.risk import risk_change_document


@dataclass(frozen=True)
class MovedRegion:
    """Rows that meet a ``rule``, with their share of each table and their risk in it."""

    rule: str
    old_share: float
    new_share: float
    old_risk: float | None
    new_risk: float | None


@dataclass(frozen=True, repr=False, eq=False)
class RiskChange(Presentable):
    """Why a model's mean loss differs between old and new rows.

    Attributes
    ----------
    old_risk, new_risk : float
    change, change_interval
        Their difference, and its interval.
    inputs, inputs_interval
        The part that comes from the features' distribution having moved.
    relation, relation_interval
        The part that remains between rows with the same features: the target now depends on them
        differently. The two parts add up to ``change``. Both are ``None`` if the tables have too
        little in common to tell.
    overlap : float
        1 if the features cannot tell the tables apart, and 0 if they always can.
    changed_regions : tuple
        Where the relation changed most for the worse. Each has a ``rule``, an ``old_share``, a
        ``new_share``, an ``old_risk`` and a ``new_risk``, from rows that did not find the rule.
    grown_regions : tuple
        The same, for the inputs that became more common.
    """

    old_risk: float
    new_risk: float
    change: float
    change_interval: Interval
    overlap: float
    grown_regions: tuple[MovedRegion, ...]
    inputs: float | None = None
    inputs_interval: Interval | None = None
    relation: float | None = None
    relation_interval: Interval | None = None
    changed_regions: tuple[MovedRegion, ...] = ()
    confidence: float = 0.95
    measure: Measure = field(default_factory=Given)

    def document(self) -> Document:
        """The result in words, tables and charts."""
        return risk_change_document(self)

    def to_dict(self) -> dict[str, Any]:
        """The figures as JSON types."""
        figures = {name: value for name, value in vars(self).items() if name != "measure"}
        return dict(jsonable(figures | {"loss": self.measure.name}))


def explain_change(
    old: Any,
    old_losses: Any,
    new: Any,
    new_losses: Any,
    *,
    old_weight: Any = None,
    new_weight: Any = None,
    old_unit: Any = None,
    new_unit: Any = None,
    confidence: float = 0.95,
) -> RiskChange:
    """Say whether a model got worse because its inputs moved or because the relation changed.

    No groups need be named. Moved inputs call for more training rows like the new ones. A changed
    relation calls for new labels, or for a feature that is missing.

    Parameters
    ----------
    old, new : DataFrame or array of shape (n_rows, n_columns)
        The features of both tables. Leave out the target, and any date or counter that tells the
        tables apart by itself.
    old_losses, new_losses : array-like of shape (n_rows,)
        The model's loss on each row. No row should have trained it.
    old_weight, new_weight : array-like of shape (n_rows,), optional
    old_unit, new_unit : array-like of shape (n_rows,), optional
        Rows that belong together, as ``sample_unit`` in `audit`. Pass both or neither.
    confidence : float
        The level of the intervals, which are asymptotic.

    Returns
    -------
    RiskChange

    Examples
    --------
    >>> import numpy as np, shiftproof as sp
    >>> old, new = np.random.default_rng(0).uniform(size=(2, 2000, 1))
    >>> found = sp.explain_change(old, old[:, 0], new, new[:, 0] + 0.5)
    >>> round(found.relation, 1), round(abs(found.inputs), 1)
    (0.5, 0.0)
    """
    z = critical_value(check_confidence(confidence))
    before, after = two_sides(old, new, (old_weight, new_weight), (old_unit, new_unit))
    old_losses = check_vector(old_losses, "old_losses", size=len(before))
    new_losses = check_vector(new_losses, "new_losses", size=len(after))
    old_risk, new_risk = float(before.shares @ old_losses), float(after.shares @ new_losses)
    change = new_risk - old_risk
    # Each row's influence on an estimate gives its standard error.
    on_old = before.shares * (old_risk - old_losses)
    on_new = after.shares * (new_losses - new_risk)
    change_error = _error(np.r_[on_old, on_new], np.r_[before.units, after.units])

    rng = np.random.default_rng(0)
    old_rows, new_rows = (rng.permutation(len(each))[:MOST_ROWS] for each in (before, after))
    before, after = before.take(old_rows), after.take(new_rows)
    frame = pl.concat([before.frame, after.frame], how="vertical_relaxed")
    both = Side(frame, np.r_[before.shares, after.shares] / 2, np.r_[before.units, after.units])
    weights, units = both.weights, both.units
    losses = np.concatenate([old_losses[old_rows], new_losses[new_rows]])
    is_new = np.arange(len(frame)) >= len(old_rows)

    encoded = for_trees(frame)
    table_residuals = is_new - cross_fitted(encoded, is_new.astype(float), weights, "binary", units)
    loss_residuals = losses - cross_fitted(encoded, losses, weights, "regression", units)
    information = float(weights @ table_residuals**2)
    shared_units = None if len(np.unique(units)) == len(units) else encode(units).codes

    def regions(values: Any, *, positive: bool = False) -> tuple[MovedRegion, ...]:
        slices = find_slices(
            frame, values, sample_weight=weights, sample_unit=shared_units, max_slices=3
        )
        rows = split_rows(weights, units=shared_units)[1]
        return tuple(
            _region(each, both.take(rows), losses[rows], is_new[rows])
            for each in slices
            if not positive or each.interval[0] > 0
        )

    figures: dict[str, Any] = {
        "old_risk": old_risk,
        "new_risk": new_risk,
        "change": change,
        "change_interval": _around(change, z * change_error),
        "overlap": min(4 * information, 1.0),
        "grown_regions": regions(is_new),
        "confidence": confidence,
    }
    if figures["overlap"] < LEAST_OVERLAP:
        return RiskChange(**figures)

    products = table_residuals * loss_residuals
    relation = float(weights @ products) / information
    unexplained = loss_residuals - relation * table_residuals
    on_relation = weights * table_residuals * unexplained / information
    on_change = np.r_[on_old[old_rows], on_new[new_rows]]
    unsampled = max(change_error**2 - _error(on_change, units) ** 2, 0.0)
    inputs_error = np.sqrt(_error(on_change - on_relation, units) ** 2 + unsampled)
    return RiskChange(
        inputs=change - relation,
        inputs_interval=_around(change - relation, z * inputs_error),
        relation=relation,
        relation_interval=_around(relation, z * _error(on_relation, units)),
        changed_regions=regions(products, positive=True),
        **figures,
    )


def _error(influences: Floats, units: Indices) -> float:
    """The standard error of a sum of the rows' influences, where only units are independent."""
    return float(np.linalg.norm(np.bincount(units, influences)))


def _region(found: Slice, rows: Side, losses: Floats, is_new: Mask) -> MovedRegion:
    inside = found.mask(rows.frame)
    old, new = (rows.weights * (inside & side) for side in (~is_new, is_new))
    return MovedRegion(
        found.rule,
        old_share=float(old.sum() / (rows.weights @ ~is_new)),
        new_share=float(new.sum() / (rows.weights @ is_new)),
        old_risk=float(np.average(losses, weights=old)) if old.any() else None,
        new_risk=float(np.average(losses, weights=new)) if new.any() else None,
    )


def _around(estimate: float, margin: Any) -> Interval:
    return estimate - float(margin), estimate + float(margin)
