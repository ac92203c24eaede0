"""Shifts under which rows both move and change their weights."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any

from scipy.special import rel_entr

from ..._errors import InputError
from ..._losses.base import Loss
from ..._solvers.program.expression import Node
from ..._solvers.program.functions import exp, largest, log, log_mean_exp, maximum
from ..._solvers.program.linear import ProgramModel, ProgramTask
from ..._solvers.program.solve import Move
from ..._solvers.program.transform import TINY_NORM
from ..._solvers.sample import Sample
from ..._spelling import option
from ..._typing import Floats
from ..._validation import check_number
from ..options import check_columns, check_share, set_fields
from ..reweighting.polytopes import CVaR
from .base import Transport, affine_pieces, is_piecewise_linear, natural_order
from .moves import check_order, steepest_move


@dataclass(frozen=True)
class MOT(Transport):
    """One budget for moving rows and for reweighting them. Text form ``mot:0.1``.

    This is optimal transport with a martingale constraint (Blanchet et al., arXiv:2308.05414). The
    adversary picks a mix q of the rows and moves their features, subject to

        move_cost · (mean under q of distance^order) + reweight_cost · KL(q ‖ p) ≤ radius.

    Parameters
    ----------
    radius : float
        The budget.
    move_cost, reweight_cost : float, default 1
        The two prices. If one is very high, the shift becomes `KL` or `Wasserstein`.
    order : {1, 2}, optional
        By default 2 for the squared error and otherwise 1. Hinge, absolute and quantile losses
        take either.
    fixed : sequence of names or positions, optional
        Columns that do not move.

    Examples
    --------
    >>> import shiftproof as sp
    >>> model = sp.RobustRegressor(shift="mot:0.01", alpha=0)
    >>> model.fit([[-1], [1], [-1], [1]], [-2, 0, 0, 2]).coef_.round(2)
    array([0.92])
    """

    radius: float
    _: KW_ONLY
    move_cost: float = 1.0
    reweight_cost: float = 1.0
    order: int | None = None
    fixed: Any = ()

    name = "mot"
    text_options = ("move_cost", "reweight_cost", "order", "fixed")

    def __post_init__(self) -> None:
        check_order(self.order)
        set_fields(
            self,
            radius=check_number(self.radius, "radius"),
            move_cost=check_number(self.move_cost, "move_cost", exclusive=True),
            reweight_cost=check_number(self.reweight_cost, "reweight_cost", exclusive=True),
            fixed=check_columns(self.fixed, "fixed"),
        )

    def check_loss(self, loss: Loss) -> None:
        super().check_loss(loss)
        natural = natural_order(loss)
        if self.order in (None, natural):
            return
        if not (is_piecewise_linear(loss) and loss.n_scores == 1):
            raise InputError(
                f"MOT order={self.order} has no method for {option('loss', loss.name)} here. Use "
                f"order={natural}, or a hinge or absolute loss and at most two classes."
            )

    def task(self, rows: Sample, loss: Loss) -> ProgramTask:
        distance = self.radius / self.move_cost
        if natural_order(loss) == 2:
            return self._task(rows, loss, self._squared_error, math.sqrt(distance))
        if self.order == 2:
            return self._task(rows, loss, self._second_order, math.sqrt(distance))
        return self._task(rows, loss, self._first_order, distance)

    def _first_order(self, model: ProgramModel) -> Node:
        """The worst case of order 1. Its dual prices a move at no less than the move can gain."""

        def move(mass: Floats) -> tuple[Floats, float]:
            left = self.radius - self.reweight_cost * rel_entr(mass, model.p).sum()
            if left < 1e-5 * self.radius:
                return model.along(0.0)
            return steepest_move(model, mass, left / self.move_cost)

        least = model.norm * (model.loss.max_slope / self.move_cost)
        price = self._price(model, least.value)
        return self._dual(model, model.atom(model.losses(), move), price, price - least)

    def _second_order(self, model: ProgramModel) -> Node:
        """The worst case of order 2 for a piecewise linear loss.

        On a piece of slope k, a row moves by k·coef/(2γ), where γ is the price of moving.
        """
        price = self._price(model, 0.0)
        step = (price * (2 * self.move_cost)) ** -1
        gain = model.squared_norms * step / 2
        pieces = [
            model.atom(piece + gain * slope**2, _moving(model, step.value * slope))
            for slope, piece in affine_pieces(model)
        ]
        return self._dual(model, maximum(pieces, model.temperature), price, price)

    def _squared_error(self, model: ProgramModel) -> Node:
        """The worst squared error. A row with residual r moves by r·coef/(γ − ‖coef‖²)."""
        least = model.squared_norms / self.move_cost
        price = self._price(model, least.value)
        spare = price - least
        steps = (model.scores[0].value - model.y) / (spare.value * self.move_cost)
        losses = model.atom(model.losses() * (price / spare), _moving(model, steps))
        return self._dual(model, losses, price, spare)

    def _price(self, model: ProgramModel, least: float) -> Node:
        """The multiplier of the budget, which must exceed ``least``."""
        typical = model.program.scale / math.sqrt(self.radius * self.reweight_cost)
        return model.program.multiplier(2 * least + typical)

    def _dual(self, model: ProgramModel, losses: Node, price: Node, spare: Node) -> Node:
        """The dual objective for the moved ``losses``, with a barrier that keeps ``spare`` > 0."""
        kl_price = price * self.reweight_cost
        tilted = kl_price * log_mean_exp(losses / kl_price, model.p)
        return (
            price * self.radius + tilted + model.barrier(spare, model.program.scale / self.radius)
        )


@dataclass(frozen=True)
class Holistic(Transport):
    """Noise, corrupt rows and sampling error at once. Text form ``holistic:0.1,noise=0.1``.

    In holistic robust optimisation (Bennouna and Van Parys, arXiv:2207.09560), every row moves, a
    share of the rows is replaced by the worst row there is, and the result is then reweighted.

    Parameters
    ----------
    radius : float
        The size of the reweighting, as for `ReverseKL`.
    noise : float, default 0
        How far each row's features may move. Any noise limits a classifier to two classes.
    corruption : float, default 0
        The share of the rows that is replaced.
    outlier_noise : float, optional
        How far from a row the worst row may lie. It is ``noise`` or more, and by default ``noise``.
    fixed : sequence of names or positions, optional
        Columns that do not move.

    Examples
    --------
    >>> import shiftproof as sp
    >>> model = sp.RobustRegressor(shift="holistic:0,noise=0.1", alpha=0)
    >>> model.fit([[-1], [1], [-1], [1]], [-2, 0, 0, 2]).coef_.round(2)
    array([0.89])
    """

    radius: float
    _: KW_ONLY
    noise: float = 0.0
    corruption: float = 0.0
    outlier_noise: float | None = None
    fixed: Any = ()

    name = "holistic"
    text_options = ("noise", "corruption", "outlier_noise", "fixed")

    def __post_init__(self) -> None:
        set_fields(
            self,
            radius=check_number(self.radius, "radius"),
            noise=check_number(self.noise, "noise"),
            corruption=check_share(self.corruption, "corruption"),
            fixed=check_columns(self.fixed, "fixed"),
        )
        if self.outlier_noise is not None:
            reach = check_number(self.outlier_noise, "outlier_noise", low=self.noise)
            set_fields(self, outlier_noise=reach)

    @property
    def is_plain(self) -> bool:
        return self.radius == self.noise == self.corruption == 0

    @property
    def _reach(self) -> float:
        return self.outlier_noise or self.noise

    def check_loss(self, loss: Loss) -> None:
        super().check_loss(loss)
        if self._reach:
            self._require_one_score(loss)

    def task(self, rows: Sample, loss: Loss) -> ProgramTask:
        return self._task(rows, loss, self._risk, self._reach or 1.0)

    def _risk(self, model: ProgramModel) -> Node:
        losses = _inflated(model, self.noise)
        farthest = losses if self._reach == self.noise else _inflated(model, self._reach)
        worst = largest(farthest, model.temperature)
        if self.radius == 0:
            return self._corrupted(model, losses, worst, 1.0)
        # The dual of reverse KL: level − exp(−radius)·(geometric mean of level − loss).
        scale = model.program.scale * (1 + 1 / math.sqrt(self.radius))
        level = model.program.multiplier(worst.value + scale)
        room = level - worst
        logs = self._corrupted(model, -1.0 * log(level - losses), -1.0 * log(room), 1 / scale)
        return level - exp(-1.0 * logs - self.radius) + model.barrier(room, scale)

    def _corrupted(self, model: ProgramModel, rows: Node, worst: Node, unit: float) -> Node:
        """The mean once the smallest of the rows are replaced by the worst."""
        if self.corruption == 0:
            return model.mean(rows)
        kept = 1 - self.corruption
        return (
            worst * self.corruption
            + model.program.worst(rows, CVaR(kept), model.p, unit=unit) * kept
        )


def _inflated(model: ProgramModel, distance: float) -> Node:
    """Each row's largest loss within ``distance``."""
    if distance == 0:
        return model.atom(model.losses(), _moving(model, 0.0))
    step = distance / max(math.sqrt(model.squared_norms.value), TINY_NORM)
    sides = []
    for branch in model.loss.branches(model.y):
        moved = model.scores[0] + model.norm * (distance * branch.sign)
        sides.append(model.atom(model.losses([moved]), _moving(model, step * branch.sign)))
    return maximum(sides, model.temperature)


def _moving(model: ProgramModel, steps: Any) -> Move:
    return lambda mass: model.along(steps)
