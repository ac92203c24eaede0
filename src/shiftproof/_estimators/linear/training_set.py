"""The checked rows that a linear estimator hands to the method that fits it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._data.targets import Labelled, label_rows
from ..._solvers.linear.rows import Part
from ..._typing import Floats, Labels, Matrix

# What scikit-learn's validation should make of X. Float32 is kept, to spare a copy.
FEATURES: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


@dataclass(frozen=True)
class Census:
    """The labels in a training set, and the rows and weight of each group, or else of all."""

    classes: Labels | None
    groups: Labels | None
    sizes: Floats
    weights: Floats


@dataclass(frozen=True)
class TrainingSet(Labelled):
    """Labelled rows with their features, which are dense or CSR, in float32 or float64."""

    X: Matrix

    def part(self) -> Part:
        """The rows as the solver takes them."""
        return Part(self.X, self.y, self.weights, self.groups.codes if self.groups else None)

    def census(self) -> Census:
        """Count the rows and their weight."""
        if self.groups is None:
            size = np.array([float(len(self.y))])
            weight = size if self.weights is None else self.weights.sum(keepdims=True)
            return Census(self.classes, None, size, weight)
        sizes = self.groups.sums()
        weights = sizes if self.weights is None else self.groups.sums(self.weights)
        return Census(self.classes, self.groups.labels, sizes, weights)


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
    rows, kept = label_rows(y, weights, sample_group, by, classification=classification)
    return TrainingSet(**vars(rows), X=X if kept is None else X[kept])
