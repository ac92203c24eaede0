"""The fitted models in a blend. They hold no training rows.

A prediction is one value per row, or one row of probabilities. Scores have shape (K, n).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from .._data.arrays import count_rows
from .._estimators.encoding import Encoded, with_columns
from .._losses.links import LINKS
from .._typing import Floats, Indices, Labels, Matrix
from .entities import History, LookupTerm

# Features are clipped to their training range, widened by this share of it on each side.
_MARGIN = 0.1
# A text's words share a length of one. This lets each have as large an effect as a category.
WORD_SCALE = 2.0


@dataclass(frozen=True, eq=False)
class FeatureRange:
    """The limits that keep a linear model from extrapolating far.

    Contributions are measured from the ``means`` of the training rows, or else from zero.
    """

    low: Floats | None
    high: Floats | None
    means: Floats | None = None

    @classmethod
    def of(cls, matrix: Matrix) -> "FeatureRange":
        low, high = (_dense(each) for each in (matrix.min(axis=0), matrix.max(axis=0)))
        margin = _MARGIN * (high - low)
        return cls(low - margin, high + margin, column_means(matrix))

    def clip(self, matrix: Matrix) -> Matrix:
        if self.low is None or self.high is None:
            return matrix
        if not sparse.issparse(matrix):
            return np.clip(matrix, self.low, self.high)
        data = np.maximum(matrix.data, self.low[matrix.indices])
        np.minimum(data, self.high[matrix.indices], out=data)
        return sparse.csr_matrix((data, matrix.indices.copy(), matrix.indptr), matrix.shape)


@dataclass(frozen=True, eq=False)
class LinearTerm:
    """Clipped features times ``coef``, of shape (features, K)."""

    limits: FeatureRange
    coef: Floats

    def scores(self, features: Encoded) -> Floats:
        return np.asarray(self.limits.clip(features.linear) @ self.coef).T

    def withheld(self, features: Encoded) -> Floats:
        """What the scores would gain if the features were not clipped."""
        matrix = features.linear
        return np.asarray((matrix - self.limits.clip(matrix)) @ self.coef).T


@dataclass(frozen=True, eq=False)
class TrendTerm:
    """A ``slope`` in time, which is followed from ``first`` to ``last``. There its value is zero.

    Validation has judged the model up to the time ``end``.
    """

    first: float
    last: float
    end: float
    slope: Floats

    def scores(self, features: Encoded) -> Floats:
        return np.outer(self.slope, np.clip(features.times, self.first, self.last) - self.last)

    def withheld(self, features: Encoded) -> Floats:
        """What the scores would gain if the trend went on beyond the times that were judged."""
        return np.outer(self.slope, features.times - np.clip(features.times, self.first, self.end))


@dataclass(frozen=True, eq=False)
class Basis:
    """A sparse basis of the trees' features and the words, for a model that adds up their effects.

    The column ``columns[j]`` has an indicator for each of its ``knots[j]`` if ``is_category[j]``.
    Otherwise it is a linear spline with those knots, and a last indicator for gaps.
    """

    columns: Indices
    knots: tuple[Floats, ...]
    is_category: tuple[bool, ...]

    @property
    def widths(self) -> list[int]:
        """How many functions each of the columns has."""
        pairs = zip(self.knots, self.is_category, strict=True)
        return [len(knots) + (not is_category) for knots, is_category in pairs]

    def matrix(self, features: Encoded) -> Matrix:
        trees = features.trees
        # Each row has one entry for a category, and two for a spline.
        shape = len(trees), 2 * len(self.columns) - sum(self.is_category)
        places, values = np.empty(shape, np.int32), np.empty(shape)
        start = entry = 0
        for column, knots, is_category in zip(
            self.columns, self.knots, self.is_category, strict=True
        ):
            x = trees[:, column]
            if is_category:
                place = np.searchsorted(knots, x).clip(max=len(knots) - 1)
                places[:, entry], values[:, entry] = start + place, knots[place] == x
            else:
                position = np.nan_to_num(np.interp(x, knots, np.arange(len(knots))), nan=len(knots))
                below = position.astype(np.intp)
                above = np.minimum(below + 1, len(knots))
                places[:, entry], values[:, entry] = start + below, 1 - (position - below)
                places[:, entry + 1], values[:, entry + 1] = start + above, position - below
            start += len(knots) + (not is_category)
            entry += 1 + (not is_category)
        starts = entry * np.arange(len(trees) + 1)
        matrix = sparse.csr_matrix((values.ravel(), places.ravel(), starts), (len(trees), start))
        matrix.eliminate_zeros()
        return sparse.hstack([matrix, WORD_SCALE * features.words], format="csr")


@dataclass(frozen=True, eq=False)
class BasisTerm:
    """A `Basis` times ``coef``, of shape (functions, K). ``means`` is as in `FeatureRange`."""

    basis: Basis
    coef: Floats
    means: Floats | None = None

    def scores(self, features: Encoded) -> Floats:
        return np.asarray(self.basis.matrix(features) @ self.coef).T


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
    """The sum of a LightGBM booster's first ``rounds``. It also reads the scores of ``inputs``."""

    booster: Any
    rounds: int
    inputs: tuple[History, ...] = ()

    def scores(self, features: Encoded) -> Floats:
        return self.sums(self.matrix(features))

    def matrix(self, features: Encoded) -> Matrix:
        """All that the booster reads."""
        more = [line for each in self.inputs for line in each.scores(features)]
        return with_columns(features.trees, more)

    def sums(self, matrix: Matrix) -> Floats:
        sums = self.booster.predict(matrix, raw_score=True, num_iteration=self.rounds)
        return np.atleast_2d(sums.T)


Term = LinearTerm | TrendTerm | BasisTerm | LookupTerm | KernelTerm | TreeTerm


@dataclass(frozen=True, eq=False)
class AdditiveModel:
    """An intercept plus terms, through a link. Scores stop at ``ceiling``, lest exp explode."""

    link: str
    intercept: Floats
    terms: tuple[Term, ...]
    ceiling: float = np.inf

    def scores(self, features: Encoded) -> Floats:
        return np.asarray(self.intercept[:, None] + sum(t.scores(features) for t in self.terms))

    def withheld(self, features: Encoded) -> Floats | float:
        """What the scores would gain if features and time were followed without limits."""
        limited = (each for each in self.terms if isinstance(each, LinearTerm | TrendTerm))
        return sum((each.withheld(features) for each in limited), 0.0)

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
        from .._estimators.threshold import class_scores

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


def column_means(matrix: Matrix) -> Floats:
    """The mean of each column of a dense or sparse matrix."""
    return np.ravel(np.asarray(matrix.sum(axis=0) / matrix.shape[0]))


def _dense(line: Any) -> Floats:
    return np.asarray(line.toarray().ravel() if sparse.issparse(line) else line)
