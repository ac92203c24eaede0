"""Recall, false-positive rate, precision and AUC of each group."""

from typing import Any

import numpy as np
import polars as pl

from .._data.auc import auc_by_group
from .._data.groups import Groups
from .._data.labels import label_texts
from .._errors import InputError
from .._typing import Floats, Labels
from .outcomes import Outcomes
from .tally import Tally


def positive_class(classes: Labels | None, pos_label: Any) -> int | None:
    """The index of the class that the rates are about. ``None`` averages over classes."""
    known = [] if classes is None else classes.tolist()
    if pos_label is None:
        return 1 if len(known) == 2 else None
    if pos_label not in known:
        raise InputError(f"pos_label={pos_label!r} is not a class. Pass one of {known[:10]}.")
    return known.index(pos_label)


def group_metrics(tally: Tally, positive: int | None, auc: Floats | None) -> pl.DataFrame | None:
    """One row per group. A rate without rows to measure it on is null."""
    sums = tally.sums
    if not sums.predicted.any():
        return None
    negatives = sums.w.sum(axis=1, keepdims=True) - sums.w
    false_alarms = np.maximum(sums.predicted - sums.correct, 0.0)
    rates = {
        "recall": _ratio(sums.correct, sums.w),
        "false_positive_rate": _ratio(false_alarms, negatives),
        "precision": _ratio(sums.correct, sums.predicted),
        "auc": np.full(sums.w.shape, np.nan) if auc is None else auc,
    }
    columns = {
        "group": ["all rows"] if tally.groups is None else label_texts(tally.groups),
        "rows": np.rint(sums.rows.sum(axis=1)).astype(np.int64),
        "risk": _ratio(sums.wl.sum(axis=1), sums.w.sum(axis=1)),
    }
    for name, rate in rates.items():
        average = _ratio(np.nansum(rate, axis=1), np.isfinite(rate).sum(axis=1))
        columns[name] = average if positive is None else rate[:, positive]
    return pl.DataFrame(columns).fill_nan(None).filter(pl.Series(sums.w.sum(axis=1) > 0))


def group_auc(
    outcomes: Outcomes, groups: Groups | None, weights: Floats | None, positive: int | None
) -> Floats | None:
    """Each class's AUC against the rest, of shape (groups, classes). It is not additive."""
    scores = outcomes.probabilities
    if scores is None:
        return None
    codes = np.zeros(outcomes.n_rows, dtype=np.intp) if groups is None else groups.codes
    w = np.ones(outcomes.n_rows) if weights is None else weights
    auc = np.full((1 if groups is None else len(groups), scores.shape[1]), np.nan)
    for code in range(scores.shape[1]) if positive is None else [positive]:
        auc[:, code] = auc_by_group(scores[:, code], outcomes.true == code, codes, w, len(auc))
    return auc


def _ratio(part: Any, whole: Any) -> Floats:
    return np.asarray(np.divide(part, whole, out=np.full(whole.shape, np.nan), where=whole > 0))
