"""The worst case of a linear model when features move: a function of its scores and of ‖coef‖."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ..._losses.base import Loss
from ..._typing import Floats, Targets
from .transform import kernel_transform


class Risk(NamedTuple):
    """The worst case as a function of the scores s and the norm a, to second order.

    The Hessian in s is diag(``in_ss``) − ``low_rank``·``low_rank``ᵀ.
    """

    value: float
    slack: float
    in_s: Floats
    in_a: float
    in_ss: Floats
    in_sa: Floats
    in_aa: float
    low_rank: Floats


class MovedRisk(Protocol):
    """The worst case of one loss on rows with targets ``y`` and the mix ``p``."""

    @property
    def distance(self) -> float:
        """About how far a row moves."""

    def expand(self, scores: Floats, norm: float, temperature: float, rounding: float) -> Risk:
        """Kinks are rounded off over ``temperature`` in the loss, or ``rounding`` in a score."""

    def exact(self, scores: Floats, norm: float) -> float:
        """The worst case without rounding."""


@dataclass(frozen=True, eq=False)
class _Rows:
    distance: float
    loss: Loss
    y: Targets
    p: Floats


class SmoothingRisk(_Rows):
    """The mean kernel transform, at a bandwidth of ``distance``²."""

    def expand(self, scores: Floats, norm: float, temperature: float, rounding: float) -> Risk:
        p = self.p
        rows = kernel_transform(self.loss, scores, self.y, norm, self.distance**2, temperature)
        return Risk(
            value=float(p @ rows.value),
            slack=float(p @ rows.slack),
            in_s=p * rows.gradient[0],
            in_a=p @ rows.gradient[1],
            in_ss=p * rows.hessian[0, 0],
            in_sa=p * rows.hessian[0, 1],
            in_aa=p @ rows.hessian[1, 1],
            low_rank=np.zeros(len(scores)),
        )

    def exact(self, scores: Floats, norm: float) -> float:
        return self.expand(scores, norm, 0.0, 0.0).value


class FirstOrderRisk(_Rows):
    """Under the Wasserstein distance of order 1: mean loss + distance · largest slope · norm."""

    def expand(self, scores: Floats, norm: float, temperature: float, rounding: float) -> Risk:
        p = self.p
        plain = self.loss.expand(scores[None], self.y, temperature)
        price = self.distance * self.loss.max_slope
        return Risk(
            value=float(p @ plain.value) + price * norm,
            slack=0.0 if plain.slack is None else float(p @ plain.slack),
            in_s=p * plain.gradient[0],
            in_a=price,
            in_ss=p * plain.curvature[0],
            in_sa=np.zeros(len(scores)),
            in_aa=0.0,
            low_rank=np.zeros(len(scores)),
        )

    def exact(self, scores: Floats, norm: float) -> float:
        plain = float(self.p @ self.loss.value(scores[None], self.y))
        return plain + self.distance * self.loss.max_slope * norm


class SecondOrderRisk(_Rows):
    """Under that of order 2, for the squared error: (root mean loss + distance · norm)²."""

    def expand(self, scores: Floats, norm: float, temperature: float, rounding: float) -> Risk:
        error = math.sqrt(self.p @ (scores - self.y) ** 2 + rounding**2)
        slope = self.p * (scores - self.y) / error
        root = error + self.distance * norm
        return Risk(
            value=root**2,
            slack=2 * root * rounding**2 / error,
            in_s=2 * root * slope,
            in_a=2 * root * self.distance,
            in_ss=2 * root / error * self.p,
            in_sa=2 * self.distance * slope,
            in_aa=2 * self.distance**2,
            low_rank=math.sqrt(2 * self.distance * norm / error) * slope,
        )

    def exact(self, scores: Floats, norm: float) -> float:
        return (math.sqrt(self.p @ (scores - self.y) ** 2) + self.distance * norm) ** 2
