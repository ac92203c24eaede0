"""Losses of the residual r = prediction − y."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .._typing import Floats, Targets
from .base import Branch, Expansion, Loss, Pieces, soft_hinge


@dataclass(frozen=True)
class Squared(Loss):
    """r²."""

    name = "squared_error"
    root_noun = "root mean squared error"
    closed_form = True

    def value(self, scores: Floats, y: Targets) -> Floats:
        residual: Floats = scores[0] - y
        return np.square(residual, out=residual)

    def best_constant(self, y: Floats, weights: Floats | None) -> float:
        return float(np.average(y, weights=weights))

    def branches(self, y: Targets) -> list[Branch]:
        return [Branch(sign, -sign * y, power=2) for sign in (1.0, -1.0)]

    def expand(self, scores: Floats, y: Targets, smoothing: float) -> Expansion:
        residual = scores - y
        return Expansion(residual[0] ** 2, 2 * residual, np.full_like(residual, 2.0))


@dataclass(frozen=True)
class Huber(Loss):
    """r²/2 while |r| ≤ epsilon, and epsilon·(|r| − epsilon/2) beyond."""

    epsilon: float

    name = "huber"
    smooth = False  # far from the fit it is the absolute loss, so its band starts out widened
    noun = "mean Huber loss"
    closed_form = True

    def branches(self, y: Targets) -> list[Branch]:
        return [Branch(sign, -sign * y, 2, 0.5, self.epsilon) for sign in (1.0, -1.0)]

    def expand(self, scores: Floats, y: Targets, smoothing: float) -> Expansion:
        residual = scores[0] - y
        widening = max(1.0, smoothing / self.epsilon**2)
        slope = np.clip(residual / widening, -self.epsilon, self.epsilon)
        slack = (widening - 1) * (self.epsilon**2 - slope**2) / 2
        # A trace of the secant's curvature keeps the Hessian definite if few rows are in the band.
        band = self.epsilon * widening
        size = np.abs(residual)
        curvature = np.where(size <= band, 1.0, 1e-6 * band / np.maximum(size, band)) / widening
        value = slope * (residual - slope / 2) + slack
        return Expansion(value, slope[None], curvature[None], slack)


@dataclass(frozen=True)
class Quantile(Loss):
    """The pinball loss: quantile·|r| where the prediction is too low, else (1 − quantile)·|r|."""

    quantile: float

    name = "quantile"
    smooth = False
    closed_form = True
    scale: ClassVar[float] = 1.0

    @property
    def noun(self) -> str:
        return f"mean pinball loss at {self.quantile:g}"

    def best_constant(self, y: Floats, weights: Floats | None) -> float:
        return float(np.quantile(y, self.quantile, weights=weights, method="inverted_cdf"))

    def branches(self, y: Targets) -> list[Branch]:
        over = Branch(1.0, -y, 1, self.scale * (1 - self.quantile))
        return [over, Branch(-1.0, y, 1, self.scale * self.quantile)]

    def value(self, scores: Floats, y: Targets) -> Floats:
        residual: Floats = self.scale * (scores[0] - y)
        return np.maximum(residual, 0.0) - self.quantile * residual

    def expand(self, scores: Floats, y: Targets, smoothing: float) -> Expansion:
        residual = self.scale * (scores[0] - y)
        value, slope, curvature, slack = soft_hinge(residual, smoothing)
        value -= self.quantile * residual
        slope = self.scale * (slope - self.quantile)
        return Expansion(value, slope[None], self.scale**2 * curvature[None], slack)

    def pieces(self, y: Targets) -> Pieces:
        slopes = self.scale * np.outer([-self.quantile, 1 - self.quantile], np.ones(len(y)))
        return Pieces(slopes[:, None], -slopes * y)


@dataclass(frozen=True)
class Absolute(Quantile):
    """|r|, which is twice the pinball loss at the median."""

    quantile: float = 0.5

    name = "absolute_error"
    noun = "mean absolute error"
    closed_form = True
    scale = 2.0

    def value(self, scores: Floats, y: Targets) -> Floats:
        residual: Floats = scores[0] - y
        return np.abs(residual, out=residual)
