"""Shifts that move each row's features, while its label stays."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from ..._errors import InputError
from ..._kernels.points import Points
from ..._losses.base import Loss
from ..._solvers.program.expression import Node
from ..._solvers.program.functions import log_sum_exp, maximum, root
from ..._solvers.program.linear import ProgramModel, ProgramTask
from ..._solvers.program.transform import TINY_NORM, kernel_transform
from ..._solvers.sample import Sample
from ..._solvers.smoothing import Unshifted
from ..._spelling import option
from ..._typing import Floats
from ..._validation import check_number
from ..base import DecisionProblem
from ..options import check_columns, set_fields
from .base import Transport, natural_order

_EXCLUDED = -1e30  # added to a value to keep it out of a maximum


@dataclass(frozen=True)
class Wasserstein(Transport):
    """Features move by a mean Euclidean distance of ``radius``. Text form ``wasserstein:0.1``.

    For a linear model with coefficients of norm a, the worst case is exactly

    - order 1, for a loss of largest slope L:  mean loss + radius·L·a;
    - order 2, for the squared error:  (root mean squared error + radius·a)².

    With more than two classes, a is the largest distance between two classes' coefficients.

    Parameters
    ----------
    radius : float
        In feature units, so put the columns on a common scale. For order 2, the root mean square
        of the distances moved.
    order : {1, 2}, optional
        By default the one that suits the loss.
    fixed : sequence of names or positions, optional
        Columns that do not move.

    Examples
    --------
    >>> import shiftproof as sp
    >>> model = sp.RobustRegressor(shift=sp.Wasserstein(0.1), alpha=0)
    >>> model.fit([[-1], [1], [-1], [1]], [-2, 0, 0, 2]).coef_.round(3)
    array([0.899])
    """

    radius: float
    _: KW_ONLY
    order: int | None = None
    fixed: Any = ()

    name = "wasserstein"
    text_options = ("order", "fixed")

    def __post_init__(self) -> None:
        check_order(self.order)
        set_fields(
            self,
            radius=check_number(self.radius, "radius"),
            fixed=check_columns(self.fixed, "fixed"),
        )

    def task(self, rows: Sample, loss: Loss) -> ProgramTask:
        risk = self._second_order if natural_order(loss) == 2 else self._first_order
        return self._task(rows, loss, risk, self.radius)

    def decide(self, problem: DecisionProblem) -> Any:
        return problem.solve(self) if self.is_plain else problem.solve_wasserstein(self)

    def for_decisions(self, points: Points, weights: Floats | None) -> Any:
        return Unshifted() if self.is_plain else super().for_decisions(points, weights)

    def check_loss(self, loss: Loss) -> None:
        super().check_loss(loss)
        order = natural_order(loss)
        if self.order not in (None, order):
            other = "'absolute_error' or 'huber'" if order == 2 else "'squared_error'"
            raise InputError(
                f"Wasserstein order={self.order} has no method for {option('loss', loss.name)}. "
                f"Use order={order}, KernelSmoothing, or a regressor with loss={other}."
            )

    def _first_order(self, model: ProgramModel) -> Node:
        losses = model.atom(model.losses(), lambda mass: steepest_move(model, mass, self.radius))
        return model.mean(losses) + model.norm * (self.radius * model.loss.max_slope)

    def _second_order(self, model: ProgramModel) -> Node:
        def move(mass: Floats) -> tuple[Floats, float]:
            residuals = model.scores[0].value - model.y
            length = math.sqrt(mass @ residuals**2 * model.squared_norms.value)
            return model.along(self.radius * residuals / max(length, TINY_NORM))

        error = root(model.mean(model.atom(model.losses(), move)), model.rounding)
        return (error + model.norm * self.radius) ** 2


@dataclass(frozen=True)
class KernelSmoothing(Transport):
    """Adversarially robust kernel smoothing (Zhu et al., arXiv:2102.08474). Text form ``arks:0.5``.

    Each row's loss is replaced by the largest of loss(z)·exp(−‖z−x‖²/bandwidth) over all points z,
    which linear models solve exactly. :func:`certify` says what that guarantees. With more than
    two classes the objective is an upper bound, in which every wrong class gains on the true one as
    fast as the fastest can.

    Parameters
    ----------
    bandwidth : float
        In squared feature units. 0 gives an ordinary fit; rows move about its root.
    fixed : sequence of names or positions, optional
        Columns that do not move.

    Examples
    --------
    >>> import shiftproof as sp
    >>> model = sp.RobustRegressor(shift="arks:0.1", alpha=0)
    >>> bool(0 < model.fit([[-1], [1], [-1], [1]], [-2, 0, 0, 2]).coef_[0] < 1)
    True
    """

    bandwidth: float
    _: KW_ONLY
    fixed: Any = ()

    name = "arks"
    size_field = "bandwidth"
    text_options = ("fixed",)

    def __post_init__(self) -> None:
        bandwidth = check_number(self.bandwidth, "bandwidth")
        set_fields(self, bandwidth=bandwidth, fixed=check_columns(self.fixed, "fixed"))

    def task(self, rows: Sample, loss: Loss) -> ProgramTask:
        return self._task(rows, loss, self._risk, math.sqrt(self.bandwidth))

    def _risk(self, model: ProgramModel) -> Node:
        if len(model.scores) == 1:
            score, norm, y = model.scores[0], model.norm, model.y
        else:
            score, norm, y = _margins(model), _class_norms(model), np.ones(len(model.y))
        value, slopes, second, slack = kernel_transform(
            model.loss, score.value, y, norm.value, self.bandwidth, model.temperature
        )
        curvatures = {(0, 0): second[0, 0], (0, 1): second[0, 1], (1, 1): second[1, 1]}
        return model.mean(model.atom(Node(value, (score, norm), slopes, curvatures, slack)))


def check_order(order: object) -> None:
    if order not in (None, 1, 2):
        raise InputError(f"order={order!r} is not valid. Pass 1 or 2, or leave it out.")


def steepest_move(model: ProgramModel, mass: Floats, distance: float) -> tuple[Floats, float]:
    """Spend a mean ``distance`` on the rows whose loss has reached its largest slope."""
    scores = np.array([score.value for score in model.scores])
    slopes = model.loss.expand(scores, model.y, model.temperature).gradient[0]
    steepest = np.abs(slopes) >= model.loss.max_slope * (1 - 1e-9)
    if len(scores) > 1 or not mass @ steepest > 0:
        raise InputError(
            "This worst case is only approached, by moving ever fewer rows ever farther, so it has "
            "no rows to show. Use a hinge, absolute or squared loss and at most two classes, or "
            "the shift 'holistic:0,noise=0.1', which moves every row."
        )
    length = (mass @ steepest) * math.sqrt(model.squared_norms.value)
    return model.along(distance * np.sign(slopes) * steepest / max(length, TINY_NORM))


def _margins(model: ProgramModel) -> Node:
    """The margin at which the two-class form of the loss equals the loss."""
    members = [model.y == k for k in range(len(model.scores))]
    pairs = list(zip(model.scores, members, strict=True))
    wrong = [score + _EXCLUDED * own for score, own in pairs]
    rival = log_sum_exp(wrong) if model.loss.smooth else maximum(wrong, model.temperature)
    return sum((score * own for score, own in pairs), -1.0 * rival)


def _class_norms(model: ProgramModel) -> Node:
    """For each row, the largest distance from its class's coefficients to another class's."""
    total = Node(0.0)
    for k, involved in enumerate(model.pairs.T != 0):
        norm = model.largest_norm(model.norms + _EXCLUDED * ~involved)
        total = total + norm * (model.y == k)
    return total
