"""Deviances of counts and amounts, with the log link.

A deviance is twice the log-likelihood that a prediction loses against a perfect one. It is zero at
the target, so groups' losses can be compared. Likelihoods cannot: their constants differ by group.
"""

from dataclasses import dataclass

import numpy as np

from .._errors import InputError
from .._spelling import option
from .._typing import Floats, Targets
from .base import Expansion, Loss
from .links import SMALLEST_MEAN

# A trial step may overshoot. Its loss must then be huge, but its square still finite.
_MAX_EXPONENT = 200.0


@dataclass(frozen=True)
class Tweedie(Loss):
    """The deviance of a variance that grows as mean^power, for a power between 1 and 2."""

    power: float = 1.5

    name = "tweedie"
    link = "log"

    def __str__(self) -> str:
        return self.name if self == type(self)() else f"{self.name}:{self.power:.15g}"

    @property
    def noun(self) -> str:
        return f"mean Tweedie deviance at power {self.power:g}"

    def expand(self, scores: Floats, y: Targets, smoothing: float) -> Expansion:
        up = 2 - self.power
        down = self.power - 1
        rising = _exp(up * scores)
        falling = y * _exp(-down * scores)
        value = rising[0] / up + falling[0] / down - y**up / (up * down)
        return _doubled(value, rising - falling, up * rising + down * falling)

    def best_constant(self, y: Floats, weights: Floats | None) -> float:
        return float(np.average(y, weights=weights))

    def check_targets(self, y: Floats, name: str = "y") -> Floats:
        if y.min() < 0:
            raise InputError(
                f"{name} has {np.count_nonzero(y < 0)} negative values, which "
                f"{option('loss', str(self))} cannot take. Correct them, or use 'squared_error'."
            )
        return y

    def check_predictions(self, predicted: Floats, name: str = "y_pred") -> Floats:
        if predicted.min() <= 0:
            raise InputError(
                f"{name} has {np.count_nonzero(predicted <= 0)} values of zero or less, but "
                f"{option('loss', str(self))} needs positive predictions. Train with this loss, "
                "or judge by 'squared_error'."
            )
        return predicted


@dataclass(frozen=True)
class Poisson(Tweedie):
    """2·(y·log(y/μ) − y + μ) for the prediction μ."""

    power: float = 1.0

    name = "poisson"
    noun = "mean Poisson deviance"

    def expand(self, scores: Floats, y: Targets, smoothing: float) -> Expansion:
        mean = _exp(scores)
        excess = mean - y
        value = np.maximum(y, SMALLEST_MEAN)
        np.log(value, out=value)
        value -= scores[0]
        value *= y
        value += excess[0]
        return _doubled(value, excess, mean)


@dataclass(frozen=True)
class Gamma(Tweedie):
    """2·(log(μ/y) + y/μ − 1) for the prediction μ."""

    power: float = 2.0

    name = "gamma"
    noun = "mean gamma deviance"

    def expand(self, scores: Floats, y: Targets, smoothing: float) -> Expansion:
        log_ratio = np.log(y) - scores
        ratio = _exp(log_ratio)
        return _doubled(ratio[0] - 1 - log_ratio[0], 1 - ratio, ratio)

    def check_targets(self, y: Floats, name: str = "y") -> Floats:
        if y.min() <= 0:
            raise InputError(
                f"{name} has {np.count_nonzero(y <= 0)} values of zero or less, which "
                f"{option('loss', self.name)} cannot take. For amounts with zeros use 'tweedie'."
            )
        return y


def _exp(exponent: Floats) -> Floats:
    capped: Floats = exponent.clip(-2 * _MAX_EXPONENT, _MAX_EXPONENT)
    return np.exp(capped, out=capped)


def _doubled(value: Floats, gradient: Floats, curvature: Floats) -> Expansion:
    """The deviance's expansion, from that of half the deviance. The arrays are overwritten."""
    np.abs(value, out=value)  # rounding may have left it just below zero
    for term in (value, gradient, curvature):
        term *= 2
    return Expansion(value, gradient, curvature)
