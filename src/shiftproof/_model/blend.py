"""A fitted blend: all that predicting needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._estimators.encoding import Encoded, Encoding, Features
from .._losses.links import LINKS
from .._typing import Floats
from .calibration import Calibration
from .members import Member


@dataclass(frozen=True, eq=False)
class Blend:
    """A weighted mean of the members' predictions, then perhaps a calibration of probabilities."""

    encoding: Encoding
    members: tuple[Member, ...]
    weights: Floats
    calibration: Calibration | None = None
    floor: float = -np.inf

    def predict(self, X: Any) -> Floats:
        """A value for each row of a raw table, or a row of probabilities."""
        return self.predictions(Features(X, self.encoding))

    def predictions(self, features: Encoded) -> Floats:
        blended = mix([member.predictions(features) for member in self.members], self.weights)
        return np.maximum(calibrated(blended, self.calibration), self.floor)


def mix(predictions: Sequence[Floats], weights: Floats) -> Floats:
    """The blend's predictions."""
    return np.asarray(sum(w * each for w, each in zip(weights, predictions, strict=True) if w))


def calibrated(predictions: Floats, calibration: Calibration | None) -> Floats:
    """Probabilities after a calibration of their logits, if there is one."""
    if calibration is None:
        return predictions
    return LINKS["logit"].predictions(calibration.apply(LINKS["logit"].scores(predictions)))
