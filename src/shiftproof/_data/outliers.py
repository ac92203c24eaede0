"""Values that stand far apart from all others, as codes for "unknown" do."""

import numpy as np

from .._typing import Floats

_GAP = 20
_MOST_CODES = 5
_FEWEST_OTHERS = 10


def far_values(column: Floats) -> Floats:
    """The few distinct values, if any, that lie 20 times farther out than all the rest."""
    values = np.unique(column[np.isfinite(column)])
    if len(values) <= _FEWEST_OTHERS:
        return values[:0]
    distances = np.abs(values - np.median(values))
    order = np.argsort(distances)
    ranked = distances[order]
    first = max(len(values) - max(_MOST_CODES, len(values) // 100), _FEWEST_OTHERS)
    jumps = np.flatnonzero(ranked[first:] > _GAP * ranked[first - 1 : -1])
    return values[order[first + jumps[0] :]] if len(jumps) else values[:0]


def far_value_remark(column: Floats, subject: str) -> str | None:
    """A sentence on the column's `far_values`, without a remedy."""
    if not len(far := far_values(column)):
        return None
    is_far = np.isin(column, far)
    others = column[~is_far & np.isfinite(column)]
    return (
        f"{subject} holds {far[-1]:.10g} or the like in {is_far.sum():,} of {len(column):,} rows, "
        f"while all others run from {others.min():.4g} to {others.max():.4g}."
    )
