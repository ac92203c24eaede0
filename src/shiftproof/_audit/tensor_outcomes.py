"""The outcome of each prediction, worked out on the device that holds the tensors."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._data.alignment import column_classes
from .._data.groups import positions
from .._data.labels import as_column
from .._data.tensors import to_host
from .._losses.measure import Measure
from .._losses.tensors import judge_labels, judge_probabilities, judge_values
from .outcomes import Outcomes, evaluate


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


def _losses(outcomes: Any) -> Tensor:
    measure = outcomes.measure
    if outcomes.fitted is not None:
        return judge_values(measure, outcomes.fitted, outcomes.target)
    if measure.reads == "labels":
        return judge_labels(measure, outcomes.predicted, outcomes.true, outcomes.classes)
    return judge_probabilities(measure, outcomes.probabilities, outcomes.true)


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
