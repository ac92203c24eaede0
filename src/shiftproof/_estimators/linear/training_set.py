"""The checked rows that a linear estimator fits, and their summary statistics."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import assert_all_finite

from ..._data.targets import label_rows
from ..._solvers.data import Held, LocalData
from ..._solvers.sample import Sample
from ..._solvers.threads import threads_in_place_of_blas
from ..._typing import Floats, Labels, Matrix

# What scikit-learn's validation should make of X. Float32 is kept, to spare a copy.
FEATURES: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}
_CHECKED_AT_ONCE = 1 << 22  # entries


@dataclass(frozen=True)
class Summary:
    """The labels in a training set, and the rows and weight of each group, or else of all."""

    classes: Labels | None
    groups: Labels | None
    sizes: Floats
    weights: Floats

    @classmethod
    def of(cls, rows: Sample) -> "Summary":
        """Count the rows and their weight."""
        if rows.groups is None:
            size = np.array([float(len(rows))])
            weight = size if rows.weights is None else rows.weights.sum(keepdims=True)
            return cls(rows.classes, None, size, weight)
        sizes = rows.groups.sums()
        weights = sizes if rows.weights is None else rows.groups.sums(rows.weights)
        return cls(rows.classes, rows.groups.labels, sizes, weights)


def require_finite(X: Matrix, estimator_name: str) -> None:
    """scikit-learn's check for NaN and infinity, with large arrays shared among threads."""
    count = 1 if sparse.issparse(X) else min(1 + X.size // _CHECKED_AT_ONCE, len(X))
    parts = Held([X] if count == 1 else np.array_split(X, count))
    check = partial(assert_all_finite, estimator_name=estimator_name, input_name="X")
    with threads_in_place_of_blas(count) as threads:
        LocalData(threads).collect(check, parts)


def training_set(
    X: Matrix,
    y: Labels,
    weights: Floats | None,
    sample_group: Any,
    by: str,
    *,
    classification: bool,
) -> Sample:
    """Encode the classes and groups, and drop the rows of zero weight."""
    rows, kept = label_rows(y, weights, sample_group, by, classification=classification)
    return Sample(X if kept is None else X[kept], rows.y, rows.weights, rows.groups, rows.classes)
