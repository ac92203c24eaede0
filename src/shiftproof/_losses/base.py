"""What a solver needs from a loss.

Scores have shape (K, n). K is 1 for regression and for two classes, otherwise the number of
classes. Targets are floats for regression and class codes 0, 1, … for classification.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .._errors import InputError
from .._spelling import option
from .._typing import Floats, Targets
from .links import LINKS, Reads
from .measure import Measure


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


class Branch(NamedTuple):
    """One rising side of a loss, as a function of u = sign·score + offset.

    It is factor·max(u, 0)^power, and continues as a straight line once its slope reaches
    ``max_slope``. Without a power it is log(1 + exp(u)).
    """

    sign: Any
    offset: Any
    power: int | None
    factor: float = 1.0
    max_slope: float | None = None


@dataclass(frozen=True)
class Loss(Measure):
    """A non-negative convex function of a row's scores, which both trains and judges a model.

    A subclass sets ``name`` and defines `expand`. An instance can then be passed as ``loss=`` to
    the estimators and the audits. Make it a frozen dataclass if it has parameters.

    Attributes
    ----------
    name : str
        What reports call it.
    link : {"identity", "log", "logit", "margin"}
        What a score is: a regression's prediction or its logarithm, a classifier's log-odds, or a
        classifier's score that gives no probability.
    smooth : bool
        Whether `expand` ignores its smoothing.

    Examples
    --------
    >>> import numpy as np
    >>> import shiftproof as sp
    >>> class PseudoHuber(sp.Loss):
    ...     name = "pseudo_huber"
    ...     def expand(self, scores, y, smoothing):
    ...         root = np.hypot(1, scores - y)
    ...         return sp.Expansion(root[0] - 1, (scores - y) / root, root**-3)
    >>> sp.audit([0, 0], [0, 0.75], loss=PseudoHuber()).ordinary_risk
    0.125
    """

    link: ClassVar[str] = "identity"
    smooth: ClassVar[bool] = True
    closed_form: ClassVar[bool] = False  # whether `branches` holds, which moving features needs
    takes_single: ClassVar[bool] = False  # whether `expand` is safe and quicker in float32

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # A subclass may change the formula, so it does not inherit the claim.
        cls.closed_form = vars(cls).get("closed_form", False)

    @property
    def reads(self) -> Reads:
        return LINKS[self.link].gives

    @property
    def n_scores(self) -> int:
        """The number of scores per row, K."""
        return 1

    def with_classes(self, n_classes: int) -> "Loss":
        """The form of this loss for so many classes."""
        if n_classes != max(2, self.n_scores):
            raise InputError(
                f"{option('loss', str(self))} has no form for {n_classes} classes. Use 'log_loss'."
            )
        return self

    def predictions(self, scores: Floats) -> Floats:
        """What scores of shape (K, n) predict: n values, or n rows of probabilities."""
        return LINKS[self.link].predictions(scores)

    def scores(self, predictions: Floats) -> Floats:
        """The inverse of `predictions`."""
        return LINKS[self.link].scores(predictions)

    def judge(self, predicted: Floats, y: Targets) -> Floats:
        loss = self.with_classes(predicted.shape[1]) if self.for_classes else self
        return loss.value(self.scores(predicted), y)

    def best_constant(self, y: Floats, weights: Floats | None) -> float:
        from scipy.optimize import minimize_scalar

        def risk(position: float) -> float:
            constant = np.full(len(y), low + position * span)
            return float(np.average(self.judge(constant, y), weights=weights))

        low = y.min()
        span = np.ptp(y)
        best = minimize_scalar(risk, bounds=(0, 1), method="bounded", options={"xatol": 1e-12})
        return float(low + best.x * span)

    def value(self, scores: Floats, y: Targets) -> Floats:
        """Each row's exact loss."""
        return self.expand(scores, y, 0.0).value

    @abstractmethod
    def expand(self, scores: Floats, y: Targets, smoothing: float) -> Expansion:
        """The loss and its derivatives, with kinks rounded off over ``smoothing`` loss units."""

    def pieces(self, y: Targets) -> Pieces | None:
        """The affine pieces, if the loss is piecewise linear."""
        return None

    def branches(self, y: Targets) -> list[Branch]:
        """The one or two sides whose maximum a loss with a ``closed_form`` is."""
        raise NotImplementedError

    @property
    def max_slope(self) -> float:
        """The Lipschitz constant of the `branches`. Only the squared error has none."""
        return max(
            branch.max_slope or (math.inf if branch.power == 2 else branch.factor)
            for branch in self.branches(np.zeros(1))
        )


def exp_of_negative(u: Floats) -> None:
    """exp(u) in place. Single precision is kept from subnormal numbers, which are slow."""
    if u.dtype == np.float32:
        np.maximum(u, -40, out=u)
    np.exp(u, out=u)


def softplus(u: Floats) -> tuple[Floats, Floats, Floats]:
    """log(1 + exp(u)) and its first two derivatives, from one exponential."""
    decay = np.abs(u)
    np.negative(decay, out=decay)
    exp_of_negative(decay)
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
