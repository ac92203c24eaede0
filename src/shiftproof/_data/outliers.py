"""Values that stand far apart from all others, as codes for "unknown" do."""

import re

import numpy as np

from .._errors import InputError
from .._spelling import option
from .._typing import Floats

_GAP = 20
_MOST_CODES = 5
_FEWEST_OTHERS = 10
# The usual codes: runs of one digit such as -999, 9998 or 999.9, and the limits of integer types.
_CODE = re.compile(r"-?(9{2,}([78]|\.9+|\.25)?|8{3,}|7{3,}|3276[78]|65535|214748364[78])")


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


def refuse_sentinels(target: Floats, subject: str) -> None:
    """Refuse a regression's target that holds a code for "unknown", such as -999.

    ``subject`` names the target in the message. Gaps are ignored.
    """
    if not len(codes := _sentinels(target[np.isfinite(target)])):
        return
    is_code = np.isin(target, codes)
    others = target[~is_code & np.isfinite(target)]
    code = f"{codes[0]:.15g}"
    raise InputError(
        f"{subject} holds {code} or the like in {is_code.sum():,} of {len(target):,} rows, while "
        f"all others run from {others.min():.4g} to {others.max():.4g}. If it stands for a gap, "
        f"remove those rows, or read the file with {option('missing', code)}. If it is a true "
        "value, change it by a trifle, such as 0.001."
    )


def _sentinels(target: Floats) -> Floats:
    """The values that both look like a code and stand apart from the rest."""
    values, counts = np.unique(target, return_counts=True)
    is_extreme = np.minimum(np.arange(len(values)), np.arange(len(values))[::-1]) < _MOST_CODES
    looks = np.zeros(len(values), dtype=bool)
    looks[is_extreme] = [bool(_CODE.fullmatch(f"{x:.15g}")) for x in values[is_extreme]]
    others = values[~looks]
    if len(others) < 2:
        return values[:0]
    low, high = others[0], others[-1]
    # A heavy tail reaches 99 by chance far more often than 999, and few rows show little of it.
    ranges = np.where((values == 99) | (len(target) < 2 * _FEWEST_OTHERS), 3, 1)
    is_apart = np.maximum(low - values, values - high) > ranges * (high - low)
    is_apart |= (values < 0) & (low >= 0) & (len(target) >= 2 * _FEWEST_OTHERS)
    is_code = looks & is_apart
    # Any whole number will do as a code if it recurs far out, or alone below positive amounts.
    recurs = (counts >= 3) & (values % 1 == 0)
    is_code |= recurs & np.isin(values, far_values(values))
    if len(values) > 2 * _FEWEST_OTHERS and values[0] in (-1, -9) and values[1] >= 0:
        is_code[0] |= recurs[0] and (values[1] >= 5 or (values % 1).any())
    return np.asarray(values[is_code])
