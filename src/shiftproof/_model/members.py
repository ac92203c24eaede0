"""The fitted models in a blend. They hold no training rows.

A prediction is one value per row, or one row of probabilities. Scores have shape (K, n).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from .._data.arrays import count_rows
from .._estimators.encoding import Encoded
from .._estimators.threshold import class_scores
from .._losses.links import LINKS
from .._typing import Floats, Labels, Matrix

# Features are clipped to their training range, widened by this share of it on each side.
_MARGIN = 0.1


@dataclass(frozen=True, eq=False)
class FeatureRange:
    """The limits that keep a linear model from extrapolating far. Sparse features have none."""

    low: Floats | None
    high: Floats | None

    @classmethod
    def of(cls, matrix: Matrix) -> "FeatureRange":
        if sparse.issparse(matrix):
            return cls(None, None)
        low, high = matrix.min(axis=0), matrix.max(axis=0)
        return cls(low - _MARGIN * (high - low), high + _MARGIN * (high - low))

    def clip(self, matrix: Matrix) -> Matrix:
        return matrix if self.low is None else np.clip(matrix, self.low, self.high)


@dataclass(frozen=True, eq=False)
class LinearTerm:
    """Clipped features times ``coef``, of shape (features, K)."""

    limits: FeatureRange
    coef: Floats

    def scores(self, features: Encoded) -> Floats:
        return np.asarray(self.limits.clip(features.linear) @ self.coef).T


@dataclass(frozen=True, eq=False)
class KernelTerm:
    """The kernel exp(−gamma·‖x − centre‖²) times ``coef``. A centre is a mean of many rows."""

    centres: Floats
    gamma: float
    coef: Floats

    def scores(self, features: Encoded) -> Floats:
        X = features.linear
        centre_norms = np.vecdot(self.centres, self.centres)
        parts = []
        for start in range(0, len(X), 2048):
            block = X[start : start + 2048]
            squares = np.vecdot(block, block)[:, None] - 2 * (block @ self.centres.T) + centre_norms
            parts.append(np.exp(-self.gamma * np.maximum(squares, 0)) @ self.coef)
        return np.concatenate(parts).T


@dataclass(frozen=True, eq=False)
class TreeTerm:
    """The sum of a LightGBM booster's first ``rounds``."""

    booster: Any
    rounds: int

    def scores(self, features: Encoded) -> Floats:
        sums = self.booster.predict(features.trees, raw_score=True, num_iteration=self.rounds)
        return np.atleast_2d(sums.T)


@dataclass(frozen=True, eq=False)
class AdditiveModel:
    """An intercept plus terms, through a link. Scores stop at ``ceiling``, lest exp explode."""

    link: str
    intercept: Floats
    terms: tuple[LinearTerm | KernelTerm | TreeTerm, ...]
    ceiling: float = np.inf
    slope: Floats | None = None  # of a trend in time, which the intercept has followed already

    def scores(self, features: Encoded) -> Floats:
        return np.asarray(self.intercept[:, None] + sum(t.scores(features) for t in self.terms))

    def predictions(self, features: Encoded) -> Floats:
        return self.through_link(self.scores(features))

    def through_link(self, scores: Floats) -> Floats:
        return LINKS[self.link].predictions(np.minimum(scores, self.ceiling))


@dataclass(frozen=True, eq=False)
class OwnModel:
    """A user's fitted estimator, which reads the table as it was given."""

    estimator: Any
    classes: Labels | None

    def predictions(self, features: Encoded) -> Floats:
        X = own_columns(self.estimator, features.X)
        if self.classes is None:
            return np.asarray(self.estimator.predict(X), dtype=np.float64).ravel()
        return np.asarray(softmax(class_scores(self.estimator, X, self.classes).T, axis=1))


@dataclass(frozen=True, eq=False)
class ConstantModel:
    """One value for all rows, or the same probabilities."""

    prediction: Floats

    def predictions(self, features: Encoded) -> Floats:
        return np.repeat(np.asarray(self.prediction)[None], count_rows(features.X) or 0, axis=0)


Member = AdditiveModel | OwnModel | ConstantModel


def own_columns(model: Any, X: Any) -> Any:
    """The columns of X that the model was fitted on, in their order."""
    names = list(getattr(model, "feature_names_in_", ()))
    return X[names] if names and set(names) <= set(getattr(X, "columns", ())) else X
