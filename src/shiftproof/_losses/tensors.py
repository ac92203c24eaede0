"""The built-in measures on PyTorch tensors, computed on their device."""

from typing import Any

import torch
from torch import Tensor

from .._typing import Labels
from .classification import Logistic
from .deviance import Gamma, Poisson, Tweedie
from .links import SMALLEST_PROBABILITY
from .measure import Brier, Cost, Measure, ZeroOne
from .regression import Absolute, Quantile, Squared

_MEASURES = (ZeroOne, Logistic, Brier, Squared, Absolute, Quantile, Poisson, Gamma, Tweedie)


def has_formula(measure: Measure) -> bool:
    """Whether this module computes the measure. A subclass may change it, and so does not count."""
    return type(measure) in _MEASURES


def judge_labels(measure: Measure, predicted: Tensor, true: Tensor, classes: Labels) -> Tensor:
    """The error or cost of each row, from codes among the ``classes``."""
    if isinstance(measure, Cost):
        prices = torch.as_tensor(measure.over(classes).matrix, device=true.device)
        return prices[true, predicted]
    return true.ne(predicted).double()


def judge_probabilities(measure: Measure, table: Tensor, true: Tensor) -> Tensor:
    """The log loss or Brier score of each row of probabilities."""
    right = table.gather(1, true[:, None])[:, 0]
    if isinstance(measure, Logistic):
        return -right.clamp(SMALLEST_PROBABILITY, 1.0).log()
    squares: Tensor = torch.linalg.vecdot(table, table) - 2 * right + 1
    return squares.clamp(min=0) / (2 if table.shape[1] <= 2 else 1)


def judge_values(measure: Measure, fitted: Any, target: Tensor) -> Tensor:
    """A regression's loss of each row, for a prediction of each or one for all."""
    residual: Tensor = fitted - target
    if isinstance(measure, Squared):
        return residual.square()
    if isinstance(measure, Quantile):
        return measure.scale * (residual.clamp(min=0) - measure.quantile * residual)
    assert isinstance(measure, Tweedie)
    half: Tensor
    if isinstance(measure, Poisson):
        half = torch.xlogy(target, target / fitted) + residual
    elif isinstance(measure, Gamma):
        half = target / fitted - 1 - torch.log(target / fitted)
    else:
        up = 2 - measure.power
        down = measure.power - 1
        half = fitted**up / up + target * fitted**-down / down - target**up / (up * down)
    return 2 * half.abs()  # rounding may leave it just below zero


def best_constant(measure: Measure, target: Tensor, weights: Tensor) -> float:
    """The constant prediction with the lowest mean loss."""
    if not isinstance(measure, Quantile):
        return float(weights @ target / weights.sum())
    ordered, order = target[weights > 0].sort()
    below = weights[weights > 0][order].cumsum(0)
    return float(ordered[torch.searchsorted(below / below[-1], measure.quantile)])
