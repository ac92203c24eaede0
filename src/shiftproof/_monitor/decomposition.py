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
from .._losses.measure import Given, Measure
from .._render.document import Document
from .._render.presentable import Presentable
from .._typing import Floats, Mask
from .._validation import check_confidence, check_vector
from .density_ratio import LEAST_OVERLAP, MOST_ROWS, alike_frames, cross_fitted, for_trees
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
    old: Any, old_losses: Any, new: Any, new_losses: Any, *, confidence: float = 0.95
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
    before, after = alike_frames(old, new)
    old_losses = check_vector(old_losses, "old_losses", size=len(before))
    new_losses = check_vector(new_losses, "new_losses", size=len(after))
    rng = np.random.default_rng(0)
    old_rows = rng.permutation(len(before))[:MOST_ROWS]
    new_rows = rng.permutation(len(after))[:MOST_ROWS]
    frame = pl.concat([before[old_rows], after[new_rows]], how="vertical_relaxed")
    losses = np.concatenate([old_losses[old_rows], new_losses[new_rows]])
    is_new = np.arange(len(frame)) >= len(old_rows)
    weights = np.where(is_new, 0.5 / len(new_rows), 0.5 / len(old_rows))

    encoded = for_trees(frame)
    table_residuals = is_new - cross_fitted(encoded, is_new.astype(np.float64), weights, "binary")
    loss_residuals = losses - cross_fitted(encoded, losses, weights, "regression")
    information = float(weights @ table_residuals**2)
    change = float(new_losses.mean() - old_losses.mean())
    change_error = np.sqrt(old_losses.var() / len(before) + new_losses.var() / len(after))

    def regions(slices: list[Slice]) -> tuple[MovedRegion, ...]:
        measured = split_rows(weights)[1]
        rows = frame[measured]
        return tuple(_region(each, rows, losses[measured], is_new[measured]) for each in slices)

    figures: dict[str, Any] = {
        "old_risk": float(old_losses.mean()),
        "new_risk": float(new_losses.mean()),
        "change": change,
        "change_interval": _around(change, z * change_error),
        "overlap": min(4 * information, 1.0),
        "grown_regions": regions(find_slices(frame, is_new, sample_weight=weights, max_slices=3)),
        "confidence": confidence,
    }
    if figures["overlap"] < LEAST_OVERLAP:
        return RiskChange(**figures)

    products = table_residuals * loss_residuals
    relation = float(weights @ products) / information
    # Each row's influence on the two estimates gives their standard errors.
    unexplained = loss_residuals - relation * table_residuals
    on_relation = weights * table_residuals * unexplained / information
    centred = np.where(is_new, losses - new_losses.mean(), old_losses.mean() - losses)
    on_change = centred / np.where(is_new, len(after), len(before))
    unsampled = max(change_error**2 - on_change @ on_change, 0.0)
    inputs_error = np.sqrt(np.sum((on_change - on_relation) ** 2) + unsampled)
    worse = find_slices(frame, products, sample_weight=weights, max_slices=3)
    return RiskChange(
        inputs=change - relation,
        inputs_interval=_around(change - relation, z * inputs_error),
        relation=relation,
        relation_interval=_around(relation, z * np.linalg.norm(on_relation)),
        changed_regions=regions([each for each in worse if each.interval[0] > 0]),
        **figures,
    )


def _region(found: Slice, frame: pl.DataFrame, losses: Floats, is_new: Mask) -> MovedRegion:
    inside = found.mask(frame)
    old = losses[inside & ~is_new]
    new = losses[inside & is_new]
    return MovedRegion(
        found.rule,
        old_share=len(old) / int(np.count_nonzero(~is_new)),
        new_share=len(new) / int(np.count_nonzero(is_new)),
        old_risk=float(old.mean()) if len(old) else None,
        new_risk=float(new.mean()) if len(new) else None,
    )


def _around(estimate: float, margin: Any) -> Interval:
    return estimate - float(margin), estimate + float(margin)
