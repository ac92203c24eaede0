"""A regression's default penalty, which is as mild in one unit of the target as in another."""

import numpy as np

from ..._losses.base import Loss
from ..._solvers.data import Data, Held
from ..._solvers.linear.rows import Part
from ..._typing import Floats

_ALPHA = 1e-4


def default_alpha(data: Data, parts: Held, loss: Loss) -> float:
    """1e-4 times the loss of predicting the mean, over the variance of the target.

    With the log link the coefficients have no unit, and nothing is divided.
    """
    weight, total = np.sum(data.collect(_totals, parts), axis=0)
    if loss.link == "log" and total <= 0:
        return _ALPHA
    sums = np.sum(data.collect(_deviations, parts, loss, total / weight), axis=0)
    risk, variance = sums / weight
    if min(risk, variance) <= 0:
        return _ALPHA
    return float(_ALPHA * (risk if loss.link == "log" else risk / variance))


def _weights(part: Part) -> Floats:
    return np.ones(len(part.y)) if part.weights is None else part.weights


def _totals(part: Part) -> Floats:
    return np.array([_weights(part).sum(), _weights(part) @ part.y])


def _deviations(part: Part, loss: Loss, mean: float) -> Floats:
    losses = loss.judge(np.full(len(part.y), mean), loss.check_targets(part.y))
    return np.array([_weights(part) @ losses, _weights(part) @ (part.y - mean) ** 2])
