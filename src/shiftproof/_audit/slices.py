"""Find where a model is weak, without being told where to look."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from .._data.alignment import check_indexes
from .._data.arrays import take
from .._data.groups import unit_codes
from .._data.units import find_units
from .._errors import InputError
from .._tables.frames import as_frame
from .._tables.rules import Rule
from .._typing import Floats, Indices, Mask
from .._validation import check_confidence, check_count, check_number, check_vector, check_weights
from .clustering import with_units
from .intervals import Interval, mean_interval
from .jsonable import jsonable
from .outcomes import evaluate
from .slice_search import search_rules
from .tally import tally_rows

# Half of the rows find the rules, up to this many. More would cost time and change little.
_MOST_SEARCHED = 50_000
_FEWEST_ROWS = 15  # of a slice, among the rows that find it


@dataclass(frozen=True)
class Slice:
    """Rows on which the loss is clearly above its mean.

    Attributes
    ----------
    rule : str
        Such as ``age > 40 and job = student``. The commands take it in place of a group's column.
    rows : int
        How many rows of the table meet the rule.
    share : float
        Their share of the table, by weight if there are weights.
    risk : float
        Their mean loss, measured on those that had no part in finding the rule.
    interval : tuple of float
        The interval of ``risk``.
    ratio : float or None
        With ``relative_losses``, their mean in the slice over their mean in all rows.
    """

    rule: str
    rows: int
    share: float
    risk: float
    interval: Interval
    _rule: Rule = field(repr=False)
    ratio: float | None = None

    def mask(self, frame: Any) -> Mask:
        """Whether each row of a frame meets the rule. It can serve as ``sample_group``."""
        return self._rule.mask(frame)

    def to_dict(self) -> dict[str, Any]:
        """The attributes as JSON types."""
        names = ("rule", "rows", "share", "risk", "interval", "ratio")
        return {name: jsonable(getattr(self, name)) for name in names}


def find_slices(
    frame: Any,
    losses: Any,
    *,
    relative_losses: Any = None,
    sample_weight: Any = None,
    sample_unit: Any = None,
    max_slices: int = 5,
    max_columns: int = 4,
    min_share: float = 0.01,
    confidence: float = 0.95,
    random_state: Any = 0,
) -> list[Slice]:
    """Find short rules that pick the rows on which a model does worst.

    Rules are sought on a random half of the rows and measured on the others, so the search does
    not flatter them. Only those that the other rows confirm are returned: if the loss does not
    depend on the columns, the list is empty but for a chance of (1 − ``confidence``)/2.

    Parameters
    ----------
    frame : DataFrame or array of shape (n_rows, n_columns)
        Numbers, dates and categories, which may have gaps. Leave out the target and predictions.
    losses : array-like of shape (n_rows,)
        The loss of each row, such as ``y_true != y_pred``. No row should have trained the model.
    relative_losses : array-like of shape (n_rows,), optional
        Each row's error for its scale, such as a miss as a share of the prediction. Rules are then
        sought and confirmed by these, and ``losses`` only give the ``risk``.
    sample_weight : array-like of shape (n_rows,), optional
    sample_unit : array-like of shape (n_rows,), optional
        As in `audit`. A unit serves either to find the rules or to measure them. By default,
        rows that repeat the same measurements are one unit.
    max_slices : int
        The most slices to return. At most about a third of one lies within another.
    max_columns : int
        The most columns that one rule may test.
    min_share : float
        The smallest share of the rows that a slice may have.
    confidence : float
        The level of the intervals.
    random_state : int, RandomState or None
        Seeds the split of the rows.

    Returns
    -------
    list of Slice
        The highest ratio first, or else the highest risk.

    Examples
    --------
    >>> import numpy as np, polars as pl, shiftproof as sp
    >>> rng = np.random.default_rng(0)
    >>> table = pl.DataFrame({"age": rng.integers(20, 60, 4000), "shop": list("abcd") * 1000})
    >>> weak = ((table["age"] > 50) & (table["shop"] == "c")).to_numpy()
    >>> errors = rng.random(4000) < np.where(weak, 0.6, 0.1)
    >>> sp.find_slices(table, errors)[0].rule
    'age > 50 and shop = c'
    """
    check_indexes(frame=frame, losses=losses, sample_weight=sample_weight, sample_unit=sample_unit)
    table = as_frame(frame)
    units = unit_codes(sample_unit, len(table))
    if units is None and table.width > 1:  # the values of a single column repeat by nature
        units = find_units(table, None, len(table))
    losses = check_vector(losses, "losses", size=len(table))
    relative = None
    if relative_losses is not None:
        check_indexes(frame=frame, relative_losses=relative_losses)
        relative = check_vector(relative_losses, "relative_losses", size=len(table))
        if relative.min() < 0:
            raise InputError("relative_losses has values below zero. Pass the sizes of the errors.")
    weights = check_weights(sample_weight, len(table))
    if weights is None:
        weights = np.ones(len(table))
    confidence = check_confidence(confidence)
    if not table.width:
        raise InputError("The frame has no columns. Pass the features.")
    searched, measured = split_rows(weights, random_state, units)
    fewest_rows = check_number(min_share, "min_share", high=1.0) * len(searched)
    rules = search_rules(
        table[searched],
        (losses if relative is None else relative)[searched],
        weights[searched] / weights.max(),
        count=check_count(max_slices, "max_slices"),
        depth=check_count(max_columns, "max_columns"),
        fewest_rows=max(fewest_rows, _FEWEST_ROWS),
    )
    found = _confirmed(rules, table, losses, relative, weights, units, measured, confidence)
    return sorted(found, key=lambda each: -(each.ratio or each.risk))


def split_rows(
    weights: Floats, random_state: Any = 0, units: Indices | None = None
) -> tuple[Indices, Indices]:
    """The rows that find the rules, and those that measure them. Neither has a weight of zero."""
    from sklearn.utils import check_random_state  # slow to import, and most audits need none of it

    rows = check_random_state(random_state).permutation(np.flatnonzero(weights))
    size = min((len(rows) + 1) // 2, _MOST_SEARCHED)
    if units is None:
        return np.sort(rows[:size]), np.sort(rows[size:])
    rows = np.sort(rows)
    share = check_random_state(random_state).permutation(units.max() + 1) / (units.max() + 1)
    is_searched = share[units[rows]] < size / len(rows)
    return rows[is_searched], rows[~is_searched]


def _confirmed(
    rules: list[Rule],
    table: pl.DataFrame,
    losses: Floats,
    relative: Floats | None,
    weights: Floats,
    units: Indices | None,
    measured: Indices,
    confidence: float,
) -> list[Slice]:
    """The rules whose loss is clearly high on the rows ``measured``, and their figures there."""

    def mean(values: Floats, rows: Indices) -> float:
        return float(np.average(values[rows], weights=weights[rows]))

    def interval(values: Floats, rows: Indices, alpha: float) -> Interval:
        outcomes = evaluate(losses=values[rows])
        tally = tally_rows(outcomes, None, weights[rows])
        tally = with_units(tally, outcomes, None, weights[rows], take(units, rows))
        return mean_interval(tally, 1 - alpha)

    tested = losses if relative is None else relative
    alpha = (1 - confidence) / max(len(rules), 1)  # Bonferroni's correction
    kept = []
    taken = np.zeros(len(table), dtype=bool)
    for rule in rules:
        mask = rule.mask(table)
        # A rule must not pass on the strength of the rows that it shares with an earlier one.
        own = measured[(mask & ~taken)[measured]]
        if len(own) > 1 and interval(tested, own, alpha)[0] > mean(tested, measured):
            kept.append((rule, mask))
            taken |= mask
    found = []
    for rule, mask in kept:
        rows = measured[mask[measured]]
        share = float(weights[mask].sum() / weights.sum())
        # Benjamini and Yekutieli's level allows for showing only the rules that were confirmed.
        span = interval(losses, rows, alpha * len(kept))
        ratio = None if relative is None else mean(relative, rows) / mean(relative, measured)
        found.append(
            Slice(str(rule), int(mask.sum()), share, mean(losses, rows), span, rule, ratio)
        )
    return found
