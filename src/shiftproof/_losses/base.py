"""What a solver needs from a loss.

Scores have shape (K, n). K is 1 for regression and for two classes, otherwise the number of
classes. Targets are floats for regression and class codes 0, 1, … for classification.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from .._typing import Floats, Targets


class Expansion(NamedTuple):
    """Each row's smoothed loss (n,), with its derivatives (K, n) in the scores.

    For K = 1, ``curvature`` is the second derivative. Otherwise a row's column c stands for the
    Hessian diag(c) − c·cᵀ / sum(c). ``slack`` is how far ``value``, which is never below the true
    loss, lies above the true loss's tangent of slope ``gradient``. It is None without smoothing.
    """

    value: Floats
    gradient: Floats
    curvature: Floats
    slack: Floats | None = None


class Pieces(NamedTuple):
    """A loss as the largest of J affine functions: slopes (J, K, n) · scores + offsets (J, n)."""

    slopes: Floats
    offsets: Floats


@dataclass(frozen=True)
class Loss(ABC):
    """A non-negative convex function of a row's scores."""

    name: ClassVar[str]
    for_classes: ClassVar[bool] = False
    smooth: ClassVar[bool] = True  # whether `expand` ignores its smoothing

    @property
    def n_scores(self) -> int:
        """K."""
        return 1

    def value(self, scores: Floats, y: Targets) -> Floats:
        """Each row's exact loss."""
        return self.expand(scores, y, 0.0).value

    @abstractmethod
    def expand(self, scores: Floats, y: Targets, smoothing: float) -> Expansion:
        """The loss and its derivatives, with kinks rounded off over ``smoothing`` loss units."""

    def pieces(self, y: Targets) -> Pieces | None:
        """The affine pieces, if the loss is piecewise linear."""
        return None


def softplus(u: Floats) -> tuple[Floats, Floats, Floats]:
    """log(1 + exp(u)) and its first two derivatives, from one exponential."""
    decay = np.abs(u)
    np.negative(decay, out=decay)
    np.exp(decay, out=decay)
    larger = decay + 1
    value = np.log(larger)  # twice as fast as log1p, and sums need only absolute accuracy
    value += np.maximum(u, 0.0)
    np.reciprocal(larger, out=larger)
    # This picks 1 where u > 0 and the decay elsewhere, without np.where's mispredicted branches.
    slope = np.maximum(decay, u > 0)
    slope *= larger
    decay *= larger
    decay *= larger
    return value, slope, decay


def soft_hinge(u: Floats, smoothing: float) -> tuple[Floats, Floats, Floats, Floats]:
    """max(u, 0) rounded off by ``smoothing``: the value, two derivatives and the slack."""
    value, slope, curvature = softplus(np.clip(u / smoothing, -600.0, None))
    value *= smoothing
    return value, slope, curvature / smoothing, value - slope * u
