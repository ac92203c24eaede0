"""Outlier-robust Wasserstein (Nietert, Goldfeld and Shafiee, arXiv:2311.05573).

With z a row, d = z − centre and w the slope of one piece of the loss in z, the worst case is

    min over λ, γ ≥ 0 of  λ·spread² + γ·radius + CVaR at 1 − outliers of the largest over pieces of
        piece(z) − λ‖d‖² + (‖w − 2λd‖ − γ)₊² / (4λ).

In the code, λ is ``spread_price`` and γ is ``move_price``.
"""

import math
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._errors import InputError
from ..._losses.base import Loss
from ..._solvers.linear.rows import dense
from ..._solvers.program.expression import Node
from ..._solvers.program.functions import maximum, positive_part, root
from ..._solvers.program.linear import ProgramModel, ProgramTask
from ..._solvers.program.solve import Move
from ..._solvers.sample import Sample
from ..._spelling import option
from ..._typing import Floats
from ..._validation import check_number
from ..options import check_share, set_fields
from .base import Transport, affine_pieces, is_piecewise_linear


class _Centred(NamedTuple):
    """The rows as seen from their centre. ``targets`` is zero for classes, which never move."""

    centre: Floats
    features: Floats
    targets: Floats
    squares: Floats
    spread: float


@dataclass(frozen=True)
class OutlierWasserstein(Transport):
    """Rows move, and some are outliers. Text form ``outlier-wasserstein:0.1,outliers=0.05``.

    The adversary drops a share of the rows, and moves the rest by a mean distance of ``radius``.
    The result must lie within ``spread`` of the columns' medians, in root mean square, which forces
    it to drop rows that lie far out. A regression's target counts as one more column.

    It takes the hinge, absolute and quantile losses, and two classes. Wrong labels on ordinary rows
    do not lie far out: for those, use `Trimmed`.

    Parameters
    ----------
    radius : float
        In the columns' units, so put them on a common scale.
    outliers : float, default 0.05
        The share of the rows that may be corrupt.
    spread : float, optional
        By default ``radius`` plus the data's own spread, once the farthest rows, a share of
        ``outliers``, are pulled in to the distance of the next.

    Examples
    --------
    >>> import shiftproof as sp
    >>> X, y = [[-2], [-1], [0], [1], [2], [100]], [-2, -1, 0, 1, 2, -100]
    >>> shift = sp.OutlierWasserstein(0.01, outliers=0.2)
    >>> sp.RobustRegressor(shift, loss="absolute_error").fit(X, y).coef_.round(1)
    array([1.])
    """

    radius: float
    _: KW_ONLY
    outliers: float = 0.05
    spread: float | None = None

    name = "outlier-wasserstein"
    text_options = ("outliers", "spread")

    def __post_init__(self) -> None:
        outliers = check_share(self.outliers, "outliers")
        set_fields(self, radius=check_number(self.radius, "radius"), outliers=outliers)
        if self.spread is not None:
            set_fields(self, spread=check_number(self.spread, "spread", exclusive=True))

    @property
    def is_plain(self) -> bool:
        return self.radius == self.outliers == 0

    def check_loss(self, loss: Loss) -> None:
        self._require_one_score(loss)
        if not (loss.closed_form and is_piecewise_linear(loss)):
            raise InputError(
                f"{option('shift', str(self))} has no method for {option('loss', loss.name)}. Use "
                "the loss 'hinge', 'absolute_error' or 'quantile', or the shift "
                "'trim:0.05+cvar:0.5'."
            )

    def task(self, rows: Sample, loss: Loss) -> ProgramTask:
        def quantile(values: Floats, level: float) -> Floats:
            return np.quantile(values, level, axis=0, weights=rows.shares, method="inverted_cdf")

        X = dense(rows.X).astype(np.float64, copy=False)
        centre = quantile(X, 0.5)
        features = X - centre
        targets = np.zeros(len(X)) if loss.for_classes else rows.y - quantile(rows.y, 0.5)
        squares = np.vecdot(features, features) + targets**2
        capped = np.minimum(squares, quantile(squares, 1 - self.outliers))
        spread = self.spread or (math.sqrt(rows.shares @ capped) + self.radius) or 1.0
        centred = _Centred(centre, features, targets, squares, spread)
        return ProgramTask(rows, loss, partial(self._risk, centred))

    def _risk(self, centred: _Centred, model: ProgramModel) -> Node:
        program = model.program
        unit = program.scale / centred.spread
        spread_price = program.multiplier(unit / centred.spread)
        risk = spread_price * centred.spread**2
        barriers = model.barrier(spread_price, unit / centred.spread)
        if self.radius:
            move_price = program.multiplier(2 * unit + 2 * model.loss.max_slope * model.norm.value)
            risk = risk + move_price * self.radius
            barriers = barriers + model.barrier(move_price, unit)
        pieces = []
        for slope, piece in affine_pieces(model):
            if self.radius:
                gain, move = _best_move(centred, model, slope, spread_price, move_price)
                pieces.append(model.atom(piece + gain, move))
            else:
                pieces.append(model.atom(piece, lambda mass: model.along(0.0)))
        rows = maximum(pieces, model.temperature) - spread_price * centred.squares
        if self.outliers:
            level = program.level(model.p @ rows.value)
            rows = level + positive_part(rows - level, model.temperature) / (1 - self.outliers)
        risk = risk + model.mean(rows)
        # No loss is negative, so by weak duality a negative value proves the set empty.
        if risk.value < -program.scale and barriers.value < math.inf:
            raise InputError(
                f"{option('shift', str(self))} allows no distribution, because the rows lie "
                "farther out than spread permits. Raise it, or leave it out."
            )
        return risk + barriers


def _best_move(
    centred: _Centred, model: ProgramModel, slope: Floats, spread_price: Node, move_price: Node
) -> tuple[Node, Move]:
    """What a row gains by moving on a piece of this ``slope``, and the move."""
    moves_target = float(not model.loss.for_classes)
    unit = model.program.scale / centred.spread
    outward = (model.scores[0] - model.score_at(centred.centre) - centred.targets) * slope
    squared_slope = (model.squared_norms + moves_target) * slope**2  # ‖w‖²
    squares = squared_slope + spread_price**2 * (4 * centred.squares)
    norm = root(squares - spread_price * 4.0 * outward, 1e-9 * unit)  # ‖w − 2λd‖
    gain = _penalty(norm - move_price, spread_price, model.barrier_weight, unit)

    def move(mass: Floats) -> tuple[Floats, Floats]:
        step = gain.slopes[0] / norm.value
        inward = 2 * spread_price.value * step
        features = model.along(step * slope)[0] - inward[:, None] * centred.features
        return features, -moves_target * step * slope - inward * centred.targets

    return gain, move


def _penalty(net: Node, spread_price: Node, temperature: float, unit: float) -> Node:
    """net₊²/(4λ), smoothed as the least s²/(4λ) − temperature·log(s − net).

    For a small λ this is nearly a constraint, which Newton's method must see from afar.
    """
    product = 2 * spread_price.value * temperature  # of s and s − net
    total = np.sqrt(net.value**2 + 4 * product)
    larger = (np.abs(net.value) + total) / 2
    s = np.where(net.value > 0, larger, product / larger)
    distance = s / (2 * spread_price.value)
    curvature = distance / total
    value = s * distance / 2 - temperature * np.log(product / (s * unit))
    curvatures = {
        (0, 0): curvature,
        (0, 1): -2 * distance * curvature,
        (1, 1): 4 * distance**2 * curvature,
    }
    return Node(value, (net, spread_price), (distance, -(distance**2)), curvatures, temperature)
