"""The checked rows that a linear estimator hands to the method that fits it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets

from .._groups import Groups, encode, group_rows
from .._losses.base import Targets
from .._typing import Floats, Labels, Matrix
from .._validation import check_vector

# What scikit-learn's validation should make of X. Float32 is kept, to spare a copy.
FEATURES: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


@dataclass(frozen=True)
class TrainingSet:
    """Validated rows, all of positive weight.

    ``X`` is dense or CSR, in float32 or float64. ``y`` holds floats, or codes into ``classes``.
    ``groups`` is None when every row stands alone.
    """

    X: Matrix
    y: Targets
    weights: Floats | None
    groups: Groups | None
    classes: Labels | None


@dataclass(frozen=True)
class Census:
    """The labels in a training set, and the rows and weight of each group, or else of all."""

    classes: Labels | None
    groups: Labels | None
    sizes: Floats
    weights: Floats


def training_set(
    X: Matrix,
    y: Labels,
    weights: Floats | None,
    sample_group: Any,
    by: str,
    *,
    classification: bool,
) -> TrainingSet:
    """Encode the classes and groups, and drop the rows of zero weight."""
    classes = encode(y, "y") if classification else None
    if classes is None:
        y = check_vector(y, "y")
    elif y.dtype.kind in "fO" or len(classes) > 20:
        check_classification_targets(classes.labels if len(classes) <= 20 else y)
    groups = group_rows(by, classes, sample_group, len(y))
    if weights is not None and not weights.all():
        kept = np.flatnonzero(weights)
        X, y, weights = X[kept], y[kept], weights[kept]
        classes, groups = (None if part is None else part.take(kept) for part in (classes, groups))
    if classes is None:
        return TrainingSet(X, y, weights, groups, None)
    return TrainingSet(X, classes.codes, weights, groups, classes.labels)


def census_of(rows: TrainingSet) -> Census:
    """Count the rows and their weight."""
    if rows.groups is None:
        size = np.array([float(len(rows.y))])
        weight = size if rows.weights is None else rows.weights.sum(keepdims=True)
        return Census(rows.classes, None, size, weight)
    sizes = rows.groups.sums()
    weights = sizes if rows.weights is None else rows.groups.sums(rows.weights)
    return Census(rows.classes, rows.groups.labels, sizes, weights)
