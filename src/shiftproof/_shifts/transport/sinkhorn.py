"""The ball of the Sinkhorn distance (Wang, Gao and Xie, arXiv:2109.11926).

Under Gaussian noise ξ a linear model's score becomes s + c·ξ, where c is the noise's standard
deviation times ‖coef‖. With a KL budget κ the worst case is

    min over τ > 0 of  τ·κ + mean over rows of τ·log E exp(loss(s + c·ξ)/τ).

The expectation has a closed form for quadratic and piecewise linear losses.
"""

import math
from dataclasses import KW_ONLY, dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy.special import erfcx, log_ndtr

from ..._errors import InputError
from ..._losses.base import Loss, softplus
from ..._solvers.program.expression import Node
from ..._solvers.program.functions import log, log_sum_exp
from ..._solvers.program.linear import ProgramModel, ProgramTask
from ..._solvers.sample import Sample
from ..._spelling import option
from ..._typing import Floats
from ..._validation import check_number
from ..options import check_columns, set_fields
from .base import Transport, affine_pieces, is_piecewise_linear, natural_order

_TAIL = 6.5  # standard deviations; the mass beyond is 4e-11
_MAX_NODES = 5000
_CHUNK_CELLS = 1 << 15


@dataclass(frozen=True)
class Sinkhorn(Transport):
    """Each row turns into a cloud, which then drifts. Text form ``sinkhorn:0.1``.

    A row x becomes any distribution Q, as long as the mean of KL(Q ‖ N(x, ε·I)) is at most
    radius²/(2ε), with ε = (blur·radius)². The worst case is therefore spread out, where
    `Wasserstein` moves points to points. It takes every loss but Huber's, and two classes.

    Parameters
    ----------
    radius : float
        In feature units: the root mean square of the distances by which the clouds can drift.
    blur : float, default 1
        The standard deviation of a cloud in each column, as a multiple of ``radius``. Toward 0 the
        shift becomes the Wasserstein ball of order 2.
    fixed : sequence of names or positions, optional
        Columns that do not move.

    Examples
    --------
    >>> import shiftproof as sp
    >>> model = sp.RobustRegressor(shift="sinkhorn:0.1", alpha=0)
    >>> model.fit([[-1], [1], [-1], [1]], [-2, 0, 0, 2]).coef_.round(2)
    array([0.89])
    """

    radius: float
    _: KW_ONLY
    blur: float = 1.0
    fixed: Any = ()

    name = "sinkhorn"
    text_options = ("blur", "fixed")

    def __post_init__(self) -> None:
        set_fields(
            self,
            radius=check_number(self.radius, "radius"),
            blur=check_number(self.blur, "blur", low=0.01),
            fixed=check_columns(self.fixed, "fixed"),
        )

    def check_loss(self, loss: Loss) -> None:
        super().check_loss(loss)
        self._require_one_score(loss)
        if not (loss.smooth or is_piecewise_linear(loss)):
            raise InputError(
                f"{option('shift', str(self))} has no method for {option('loss', loss.name)}. Use "
                f"'absolute_error' or 'squared_error', or {option('shift', 'wasserstein:0.1')}."
            )

    def task(self, rows: Sample, loss: Loss) -> ProgramTask:
        return self._task(rows, loss, self._risk, self.radius * max(self.blur, 1.0))

    def _risk(self, model: ProgramModel) -> Node:
        budget = 0.5 / self.blur**2
        spread = model.norm * (self.blur * self.radius)
        scale = model.program.scale
        if natural_order(model.loss) == 2:
            least = spread**2 * 2.0
            tau = model.program.multiplier(2 * least.value + scale / math.sqrt(budget))
            spare = tau - least
            rows = model.losses() * (tau / spare) + tau * log(tau / spare) / 2
        else:
            spare = tau = model.program.multiplier(spread.value * model.loss.max_slope * self.blur)
            moment = _logistic_moment if model.loss.smooth else _piecewise_moment
            rows = tau * moment(model, spread, tau**-1)
        return tau * budget + model.mean(model.atom(rows)) + model.barrier(spare, scale / budget)


def _piecewise_moment(model: ProgramModel, spread: Node, tilt: Node) -> Node:
    """log E exp(tilt·loss), as a sum over the two half-lines on which the loss is affine."""
    pieces = affine_pieces(model)
    terms = []
    for (slope, piece), (other_slope, other) in (pieces, pieces[::-1]):
        drift = spread * tilt * slope
        side = np.sign(slope - other_slope)
        lead = (piece - other) / np.abs(slope - other_slope) / spread
        terms.append(piece * tilt + drift**2 / 2 + _log_normal_cdf(lead + drift * side))
    return log_sum_exp(terms)


def _log_normal_cdf(node: Node) -> Node:
    z = node.value
    slope = math.sqrt(2 / math.pi) / erfcx(-z / math.sqrt(2))
    return node.chain(log_ndtr(z), slope, -np.clip(slope * (slope + z), 0.0, 1.0))


def _logistic_moment(model: ProgramModel, spread: Node, tilt: Node) -> Node:
    """log E exp(tilt·loss) by the trapezoid rule, which converges geometrically here."""
    against = model.scores[0] * (1.0 - 2.0 * model.y)
    drift = spread.value * tilt.value
    step = min(0.9, 0.6 / spread.value)
    if not 0 < drift < _MAX_NODES * step:
        return Node(np.full(len(model.y), np.nan))
    grid = np.arange(-_TAIL, drift + _TAIL + step, step)
    chunks = np.array_split(against.value, 1 + len(model.y) * len(grid) // _CHUNK_CELLS)
    table = np.hstack([_tilted_moments(u, grid, spread.value, tilt.value) for u in chunks])
    pairs = combinations_with_replacement(range(3), 2)
    curvatures = dict(zip(pairs, table[4:], strict=True))
    return Node(table[0], (against, spread, tilt), table[1:4], curvatures)


def _tilted_moments(u: Floats, grid: Floats, spread: float, tilt: float) -> Floats:
    """log E exp(tilt·softplus(u + spread·ξ)), its gradient and its Hessian's upper triangle."""
    loss, slope, curvature = softplus(u + spread * grid[:, None])
    weights = tilt * loss - grid[:, None] ** 2 / 2
    top = weights.max(axis=0)
    weights = np.exp(weights - top)
    total = weights.sum(axis=0)
    weights /= total
    powers = np.array([np.ones_like(grid), grid, grid**2])
    mean = (weights * loss).sum(axis=0)
    loss -= mean
    first = powers[:2] @ (weights * slope)
    in_u, in_c = tilt * first
    in_uu, in_uc, in_cc = tilt * (powers @ (weights * (curvature + tilt * slope * slope)))
    in_ut, in_ct = first + tilt * (powers[:2] @ (weights * slope * loss))
    in_tt = (weights * loss * loss).sum(axis=0)
    value = top + np.log(total / np.exp(-(grid**2) / 2).sum())
    second = in_uu - in_u**2, in_uc - in_u * in_c, in_ut, in_cc - in_c**2, in_ct, in_tt
    return np.array([value, in_u, in_c, mean, *second])
