"""What an update adds to a model's scores. It holds none of the rows that taught it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._estimators.encoding import Encoding, Features
from .._typing import Floats, Matrix
from .entities import LookupTerm
from .members import LinearTerm, TreeTerm


@dataclass(frozen=True, eq=False)
class Scope:
    """The rows that have one of the ``codes`` in a ``column`` of the trees' matrix."""

    encoding: Encoding
    column: int
    codes: Floats

    def holds(self, trees: Matrix) -> np.ndarray:
        return np.isin(codes_in(trees, self.column), self.codes)


@dataclass(frozen=True, eq=False)
class Correction:
    """Scores become scores + ``level`` + ``slope`` · scores + weighted ``terms`` of features.

    Rows outside the ``scope``, if there is one, keep their scores.
    """

    level: Floats
    slope: float
    encoding: Encoding | None = None
    terms: tuple[tuple[float, LinearTerm | LookupTerm | TreeTerm], ...] = ()
    scope: Scope | None = None

    def apply(self, scores: Floats, X: Any) -> Floats:
        features = None if self.encoding is None else Features(X, self.encoding)
        change = self.change(scores, features)
        if self.scope is not None:
            change = change * self.scope.holds(self.scope.encoding.trees(X))
        return scores + change

    def change(self, scores: Floats, features: Any) -> Floats:
        """What it adds to the ``scores`` of rows within its scope."""
        of_features = sum((weight * term.scores(features) for weight, term in self.terms), 0.0)
        return self.level[:, None] + self.slope * scores + of_features


def sum_corrections(corrections: list[Correction], weights: Floats, encoding: Any) -> Correction:
    """The weighted sum of corrections that share one encoding."""
    pairs = list(zip(corrections, weights.tolist(), strict=True))
    terms = tuple(
        (weight * own, term) for each, weight in pairs if weight for own, term in each.terms
    )
    return Correction(
        np.sum([weight * each.level for each, weight in pairs], axis=0),
        sum(weight * each.slope for each, weight in pairs),
        encoding if terms else None,
        terms,
    )


def chained(earlier: tuple[Correction, ...], last: Correction) -> tuple[Correction, ...]:
    """The corrections in turn. A last one of only level and slope joins the one before it."""
    if not (last.terms or last.slope or last.level.any()):
        return earlier
    if not earlier or last.terms or not _same_scope(earlier[-1].scope, last.scope):
        return (*earlier, last)
    before, factor = earlier[-1], 1 + last.slope
    joined = replace(
        before,
        level=factor * before.level + last.level,
        slope=factor * (1 + before.slope) - 1,
        terms=tuple((factor * weight, term) for weight, term in before.terms),
    )
    return (*earlier[:-1], joined)


def codes_in(trees: Matrix, column: int) -> Floats:
    """A column of the trees' matrix, with −1 for gaps and unknown categories."""
    return np.asarray(np.nan_to_num(trees[:, column], nan=-1.0))


def _same_scope(first: Scope | None, second: Scope | None) -> bool:
    if first is None or second is None:
        return first is second
    return first.column == second.column and np.array_equal(first.codes, second.codes)
