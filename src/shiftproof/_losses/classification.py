"""Logistic and hinge losses, for two classes and for more."""

from dataclasses import dataclass

import numpy as np

from .._typing import Floats, Targets
from .base import Branch, Expansion, Loss, Pieces, exp_of_negative, soft_hinge, softplus
from .links import SMALLEST_PROBABILITY


@dataclass(frozen=True)
class Logistic(Loss):
    """log(1 + exp(−margin)), where the margin is the score, negated for class 0."""

    name = "log_loss"
    noun = "log loss"
    link = "logit"
    closed_form = True
    takes_single = True

    def with_classes(self, n_classes: int) -> Loss:
        return self if n_classes == 2 else Softmax(n_classes)

    def judge(self, predicted: Floats, y: Targets) -> Floats:
        right = predicted[np.arange(len(y)), y]
        return np.asarray(-np.log(np.clip(right, SMALLEST_PROBABILITY, 1.0)))

    def branches(self, y: Targets) -> list[Branch]:
        return [Branch(1.0 - 2.0 * y, 0.0, power=None)]

    def expand(self, scores: Floats, y: Targets, smoothing: float) -> Expansion:
        against = 1 - 2 * y.astype(scores.dtype)
        value, slope, curvature = softplus(against * scores[0])
        slope *= against
        return Expansion(value, slope[None], curvature[None])


@dataclass(frozen=True)
class Hinge(Loss):
    """max(0, 1 − margin)."""

    name = "hinge"
    link = "margin"
    smooth = False
    closed_form = True

    def with_classes(self, n_classes: int) -> Loss:
        return self if n_classes == 2 else CrammerSinger(n_classes)

    def branches(self, y: Targets) -> list[Branch]:
        return [Branch(1.0 - 2.0 * y, 1.0, power=1)]

    def value(self, scores: Floats, y: Targets) -> Floats:
        shortfall: Floats = 1 + (1.0 - 2.0 * y) * scores[0]
        return np.maximum(shortfall, 0.0)

    def expand(self, scores: Floats, y: Targets, smoothing: float) -> Expansion:
        against = 1.0 - 2.0 * y
        value, slope, curvature, slack = soft_hinge(1 + against * scores[0], smoothing)
        return Expansion(value, (slope * against)[None], curvature[None], slack)

    def pieces(self, y: Targets) -> Pieces:
        zeros = np.zeros(len(y))
        return Pieces(np.array([[zeros], [1.0 - 2.0 * y]]), np.array([zeros, zeros + 1]))


@dataclass(frozen=True)
class Multiclass(Loss):
    """A loss with one score per class, which is unchanged when all scores rise alike."""

    n_classes: int

    @property
    def n_scores(self) -> int:
        return self.n_classes

    def branches(self, y: Targets) -> list[Branch]:
        """Those of the two-class form, whose score is the margin over the wrong classes."""
        return (Logistic() if self.smooth else Hinge()).branches(y)


@dataclass(frozen=True)
class Softmax(Multiclass):
    """log Σ exp(scores) − the true class's score."""

    name = "log_loss"
    noun = "log loss"
    link = "logit"
    closed_form = True
    takes_single = True

    def expand(self, scores: Floats, y: Targets, smoothing: float) -> Expansion:
        own = y * len(y) + np.arange(len(y))  # flat positions are several times quicker
        value, shares = _log_sum_exp(scores)
        gradient = shares.copy(order="C")
        gradient.reshape(-1)[own] -= 1
        return Expansion(value - scores.take(own), gradient, shares)


@dataclass(frozen=True)
class CrammerSinger(Multiclass):
    """max(0, 1 + the best wrong score − the true class's score)."""

    name = "hinge"
    link = "margin"
    smooth = False
    closed_form = True

    def value(self, scores: Floats, y: Targets) -> Floats:
        largest: Floats = self._shortfalls(scores, y).max(axis=0)
        return largest

    def expand(self, scores: Floats, y: Targets, smoothing: float) -> Expansion:
        shortfalls = self._shortfalls(scores, y)
        value, shares = _log_sum_exp(shortfalls / smoothing)
        value *= smoothing
        curvature = shares / smoothing
        slack = value - (shares * shortfalls).sum(axis=0)
        shares[y, np.arange(len(y))] -= 1
        return Expansion(value, shares, curvature, slack)

    def pieces(self, y: Targets) -> Pieces:
        identity = np.eye(self.n_classes)
        return Pieces(identity[:, :, None] - identity[None, :, y], 1 - identity[:, y])

    @staticmethod
    def _shortfalls(scores: Floats, y: Targets) -> Floats:
        own = y, np.arange(len(y))
        shortfalls: Floats = scores - (scores[own] - 1)
        shortfalls[own] = 0
        return shortfalls


def _log_sum_exp(scores: Floats) -> tuple[Floats, Floats]:
    """log Σ exp over the classes, and the softmax."""
    top = scores.max(axis=0)
    shares = scores - top
    exp_of_negative(shares)
    total = shares.sum(axis=0)
    shares *= 1 / total
    return top + np.log(total), shares
