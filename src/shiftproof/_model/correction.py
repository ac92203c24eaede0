"""What an update adds to a model's scores. It holds none of the rows that taught it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._estimators.encoding import Encoding, Features
from .._typing import Floats
from .members import LinearTerm, TreeTerm


@dataclass(frozen=True, eq=False)
class Correction:
    """Scores become scores + ``level`` + ``slope`` · scores + weighted ``terms`` of features."""

    level: Floats
    slope: float
    encoding: Encoding | None = None
    terms: tuple[tuple[float, LinearTerm | TreeTerm], ...] = ()

    def apply(self, scores: Floats, X: Any) -> Floats:
        corrected = (1 + self.slope) * scores + self.level[:, None]
        if self.encoding is None:
            return corrected
        return corrected + self.of_features(Features(X, self.encoding))

    def of_features(self, features: Any) -> Floats | float:
        return sum((weight * term.scores(features) for weight, term in self.terms), 0.0)


def mean_correction(corrections: list[Correction], weights: Floats, encoding: Any) -> Correction:
    """The weighted mean of corrections that share one encoding."""
    pairs = list(zip(corrections, weights.tolist(), strict=True))
    terms = tuple((weight * own, term) for each, weight in pairs for own, term in each.terms)
    return Correction(
        np.sum([weight * each.level for each, weight in pairs], axis=0),
        sum(weight * each.slope for each, weight in pairs),
        encoding if terms else None,
        terms,
    )
