"""A fitted model. It only predicts: `fit` makes one, and an update makes another from it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._losses.links import LINKS, SMALLEST_PROBABILITY
from .._typing import Floats, Labels
from .blend import Blend
from .card import Card
from .correction import Correction
from .decision import Decision
from .intervals.calibration import Conformal

# A forest or a separable class gives probabilities of 0, which no correction could move.
LARGEST_LOGIT = 12.0


@dataclass(frozen=True, eq=False)
class Model:
    """A blend, then the ``corrections`` of its scores under ``link``, then a classifier's decision.

    It holds no training rows, unless a user's own member does.
    """

    blend: Blend
    link: str
    card: Card
    classes: Labels | None = None
    decision: Decision | None = None
    intervals: Conformal | None = None
    corrections: tuple[Correction, ...] = ()

    def predict(self, X: Any) -> Labels:
        """A value for each row, or the class that the decision takes."""
        return self.decide(self.predictions(X))

    def decide(self, predictions: Floats) -> Labels:
        """The class that the decision takes for each row of probabilities. Values stay."""
        if self.classes is None or self.decision is None:
            return predictions
        labels: Labels = self.classes[self.decision.decide(predictions)]
        return labels

    def predictions(self, X: Any) -> Floats:
        """A value for each row, or a row of probabilities."""
        if self.corrections:
            predictions = LINKS[self.link].predictions(self.scores(X))
        else:
            predictions = self.blend.predict(X)
        return (
            predictions if self.intervals is None else np.maximum(predictions, self.intervals.floor)
        )

    def scores(self, X: Any) -> Floats:
        """The corrected scores, of shape (K, n_samples)."""
        scores = as_scores(self.blend.predict(X), self.link)
        for correction in self.corrections:
            scores = correction.apply(scores, X)
        return scores


def as_scores(predictions: Floats, link: str) -> Floats:
    """Predictions as the scores that a correction moves."""
    if link != "logit":
        return LINKS[link].scores(predictions)
    logarithms = np.log(np.maximum(predictions.T, SMALLEST_PROBABILITY))
    logits = np.maximum(logarithms - logarithms.max(axis=0), -LARGEST_LOGIT)
    return np.asarray(np.diff(logits, axis=0) if len(logits) == 2 else logits - logits.mean(axis=0))
