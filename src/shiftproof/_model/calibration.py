"""Temperature scaling with a bias for each class, fitted to held-out scores."""

from dataclasses import dataclass

import numpy as np

from .._losses.base import Loss
from .._typing import Floats, Targets

# The log loss of this many rows is enough to fit a few parameters.
_ENOUGH_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Calibration:
    """Scores of shape (K, n) become ``scale`` · scores + ``bias``."""

    scale: float
    bias: Floats

    def apply(self, scores: Floats) -> Floats:
        return self.scale * scores + self.bias[:, None]


def fit_calibration(
    loss: Loss, scores: Floats, y: Targets, weights: Floats, *, start: float = 1.0, prior: float
) -> Calibration:
    """Minimise the log loss. A prior worth ``prior`` rows pulls toward (``start``, no bias)."""
    from scipy.optimize import minimize

    every = slice(None, None, 1 + len(y) // _ENOUGH_ROWS)
    scores, y = scores[:, every], y[every]
    weights = weights[every] / weights[every].sum()
    ridge = prior / len(y)

    def objective(point: Floats) -> tuple[float, Floats]:
        scaled = start * np.exp(point[0]) * scores
        value, gradient, *_ = loss.expand(scaled + point[1:, None], y, 0.0)
        slopes = np.r_[np.sum((gradient * scaled) @ weights), gradient @ weights]
        return float(value @ weights + ridge * (point @ point) / 2), slopes + ridge * point

    bounds = [(-3.0, 3.0)] + [(-30.0, 30.0)] * len(scores)
    options = {"maxiter": 30, "ftol": 1e-6}
    first = np.zeros(len(bounds))
    found = minimize(objective, first, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    log_scale, bias = found.x[0], found.x[1:]
    return Calibration(float(start * np.exp(log_scale)), bias)
