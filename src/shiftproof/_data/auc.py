"""The area under the ROC curve."""

from typing import Any

import numpy as np

from .._typing import Floats, Indices


def auc_by_group(
    score: Floats, is_positive: Any, codes: Indices, w: Floats, n_groups: int
) -> Floats:
    """The chance that a positive row outscores a negative one of its group; a tie counts half."""
    order = np.argsort(score)
    # NumPy sorts short integers by radix, in linear time.
    order = order[np.argsort(codes[order].astype(np.min_scalar_type(n_groups)), kind="stable")]
    score = score[order]
    codes = codes[order]
    ties = np.flatnonzero(np.r_[True, (np.diff(score) != 0) | (np.diff(codes) != 0)])
    positive = np.add.reduceat((w * is_positive)[order], ties)
    negative = np.add.reduceat((w * ~is_positive)[order], ties)
    group = codes[ties]
    positives, negatives = (np.bincount(group, x, n_groups) for x in (positive, negative))
    below = np.cumsum(negative) - negative / 2 - (np.cumsum(negatives) - negatives)[group]
    wins, pairs = np.bincount(group, positive * below, n_groups), positives * negatives
    return np.asarray(np.divide(wins, pairs, out=np.full(n_groups, np.nan), where=pairs > 0))
