"""The checked rows that a linear estimator fits, and their summary statistics."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._data.targets import label_rows
from ..._solvers.sample import Sample
from ..._typing import Floats, Labels, Matrix

# What scikit-learn's validation should make of X. Float32 is kept, to spare a copy.
FEATURES: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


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
