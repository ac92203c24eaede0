"""A fitted blend: all that predicting needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from .._estimators.encoding import Encoded, Encoding, Features
from .._losses.links import LINKS
from .._typing import Floats
from .calibration import Calibration
from .members import AdditiveModel, Member, OwnModel


@dataclass(frozen=True, eq=False)
class Blend:
    """A weighted mean of the members' predictions, then perhaps a calibration of probabilities.

    Rows that are no later than the last label have the ``past_weights``, if there are any. What
    serves the future best, such as a shop's latest level, is wrong for them.
    """

    encoding: Encoding
    members: tuple[Member, ...]
    weights: Floats
    calibration: Calibration | None = None
    floor: float = -np.inf
    past_weights: Floats | None = None

    @property
    def columns(self) -> list[str] | None:
        """The columns that it reads, or None if a part of the user's own may read any."""
        has_own = self.encoding.is_foreign or any(isinstance(x, OwnModel) for x in self.members)
        return None if has_own else sorted(self.encoding.kinds) or None

    def predict(self, X: Any) -> Floats:
        """A value for each row of a raw table, or a row of probabilities."""
        return self.predictions(Features(X, self.encoding))

    def predictions(self, features: Encoded) -> Floats:
        pairs = zip(self.members, self.row_weights(features), strict=True)
        blended = sum((member.predictions(features).T * w).T for member, w in pairs if np.any(w))
        return np.maximum(calibrated(np.asarray(blended), self.calibration), self.floor)

    def extrapolations(self, X: Any) -> Floats:
        """How far below and above the blend a member would go if nothing held it back.

        No validation has seen such rows, so a regression's intervals must reach that far too.
        """
        features = Features(X, self.encoding)
        predictions = cache(lambda: self.predictions(features))
        gaps = [np.zeros(features.n_rows)]
        for member, weight in zip(self.members, self.weights, strict=True):
            if (
                weight
                and isinstance(member, AdditiveModel)
                and np.any(more := member.withheld(features))
            ):
                free = member.through_link(member.scores(features) + more)
                gaps.append(np.where(np.ravel(more) != 0, free - predictions(), 0.0))
        return np.column_stack([np.min(gaps, axis=0), np.max(gaps, axis=0)])

    def row_weights(self, features: Encoded) -> Floats:
        """Each member's weight, or its weight in each row."""
        timeline = self.encoding.timeline
        if self.past_weights is None or timeline is None:
            return self.weights
        is_past = features.times <= timeline.last
        return np.where(is_past, self.past_weights[:, None], self.weights[:, None])


def mix(predictions: Sequence[Floats], weights: Floats) -> Floats:
    """The blend's predictions."""
    return np.asarray(sum(w * each for w, each in zip(weights, predictions, strict=True) if w))


def calibrated(predictions: Floats, calibration: Calibration | None) -> Floats:
    """Probabilities after a calibration of their logits, if there is one."""
    if calibration is None:
        return predictions
    return LINKS["logit"].predictions(calibration.apply(LINKS["logit"].scores(predictions)))
