"""The loss of each prediction, worked out on the device that holds the tensors."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._data.alignment import column_classes
from .._data.groups import positions
from .._data.labels import as_column
from .._data.tensors import to_host
from .._losses.classification import Logistic
from .._losses.deviance import Gamma, Poisson, Tweedie
from .._losses.links import SMALLEST_PROBABILITY
from .._losses.measure import Brier, Cost, Measure, ZeroOne
from .._losses.regression import Absolute, Quantile, Squared
from .outcomes import Outcomes, evaluate

# The measures that have a formula below. A subclass may change it, so types are compared exactly.
MEASURES = (ZeroOne, Logistic, Brier, Squared, Absolute, Quantile, Poisson, Gamma, Tweedie)


def evaluate_tensors(columns: dict[str, Tensor], loss: Measure, labels: Any, cost: Any) -> Any:
    """`evaluate` for tensors of one length: `Outcomes` whose entries per row are tensors.

    The host sees one row of each label and the extreme rows. Those settle the classes and fail
    every check that all rows would.
    """
    coded = {
        name: _distinct(column.flatten())
        for name, column in columns.items()
        if name in ("y_true", "y_pred") and loss.for_classes and _holds_labels(column)
    }
    extremes = [row for column in columns.values() for row in _extreme_rows(column)]
    rows = torch.cat([torch.stack(extremes), *(first for first, _ in coded.values())]).unique()
    seen = {name: to_host(column[rows]) for name, column in columns.items()}
    few = evaluate(**seen, loss=loss, labels=labels, cost=cost)

    def class_codes(name: str, of_rows: Any) -> Tensor:
        first, codes = coded[name]
        return torch.as_tensor(of_rows, device=rows.device)[torch.searchsorted(rows, first)][codes]

    y_true = columns.get("y_true")
    found: dict[str, Any] = {}
    if y_true is not None and few.target is not None:
        found["target"] = y_true.flatten().double()
    if few.true is not None:
        found["true"] = class_codes("y_true", few.true)
    if few.fitted is not None:
        found["fitted"] = columns["y_pred"].flatten().double()
    if few.probabilities is not None:
        name = "probabilities" if "probabilities" in columns else "y_pred"
        named = column_classes(seen[name], np.unique(seen["y_true"]).tolist(), labels)
        found["probabilities"], found["predicted"] = _by_class(columns[name], named, few)
    has_guesses = "y_pred" in columns and (few.probabilities is None or "probabilities" in columns)
    if few.predicted is not None and has_guesses:
        found["predicted"] = class_codes("y_pred", few.predicted)
    outcomes = replace(few, n_rows=len(next(iter(columns.values()))), **found)
    values: Any = columns["losses"].double() if "losses" in columns else _losses(outcomes)
    return replace(outcomes, values=values)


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


def _losses(outcomes: Any) -> Tensor:
    measure = outcomes.measure
    if outcomes.fitted is not None:
        return judge_values(measure, outcomes.fitted, outcomes.target)
    true: Tensor = outcomes.true
    if isinstance(measure, Cost):
        prices = torch.as_tensor(measure.over(outcomes.classes).matrix, device=true.device)
        return prices[true, outcomes.predicted]
    if isinstance(measure, ZeroOne):
        return true.ne(outcomes.predicted).double()
    table: Tensor = outcomes.probabilities
    right = table.gather(1, true[:, None])[:, 0]
    if isinstance(measure, Logistic):
        return -right.clamp(SMALLEST_PROBABILITY, 1.0).log()
    squares = torch.linalg.vecdot(table, table) - 2 * right + 1
    return squares.clamp(min=0) / (2 if table.shape[1] <= 2 else 1)  # type: ignore[no-any-return]


def _by_class(given: Tensor, labels: Any, few: Outcomes) -> tuple[Tensor, Tensor]:
    """Probabilities with a column for each class in order, and each row's likeliest class."""
    assert few.classes is not None
    given = given.double().reshape(len(given), -1)
    if given.shape[1] == 1:
        given = torch.hstack([1 - given, given])
    if labels is None:
        return given, given.argmax(dim=1)
    listed = torch.as_tensor(positions(as_column(labels, "labels"), few.classes))
    listed = listed.to(given.device)
    table = given.new_zeros(len(given), len(few.classes))
    table[:, listed] = given
    return table, listed[given.argmax(dim=1)]


def _holds_labels(column: Tensor) -> bool:
    if column.numel() != len(column):
        return False
    return not column.is_floating_point() or bool((column == column.round()).all())


def _distinct(column: Tensor) -> tuple[Tensor, Tensor]:
    """A row that holds each distinct value, and each row's place among those values."""
    values, codes = column.unique(return_inverse=True)
    rows = torch.arange(len(codes), device=codes.device)
    return rows.new_zeros(len(values)).scatter_reduce(0, codes, rows, "amax"), codes


def _extreme_rows(column: Tensor) -> list[Tensor]:
    """The rows with the extreme values and row sums, and the one farthest from a whole number.

    A NaN counts as extreme.
    """
    table = column.reshape(len(column), -1)
    table = table if table.is_floating_point() else table.double()
    sums = table.sum(dim=1, dtype=torch.float64)
    largest = [-table.amin(dim=1), table.amax(dim=1), -sums, sums, (sums - sums.round()).abs()]
    return [values.argmax() for values in largest]
