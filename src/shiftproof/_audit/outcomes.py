"""The loss of each prediction, for judging rather than training."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data.alignment import column_classes
from .._data.groups import Groups, encode
from .._data.labels import align_classes, as_column, is_continuous, is_table
from .._errors import InputError
from .._losses import as_measure
from .._losses.measure import CostMatrix, Given, Measure
from .._spelling import option
from .._typing import Floats, Indices, Labels
from .._validation import check_number, check_vector

PER_ROW = ("values", "true", "predicted", "probabilities", "target", "fitted")


@dataclass(frozen=True)
class Outcomes:
    """Checked predictions, one entry per row.

    ``true`` and ``predicted`` index ``classes``, as do the columns of ``probabilities``.
    ``target`` and ``fitted`` are the truth and the prediction of a regression. ``values`` holds
    the losses unless they follow from the two classes.
    """

    measure: Measure
    n_rows: int
    values: Floats | None = None
    classes: Labels | None = None
    true: Indices | None = None
    predicted: Indices | None = None
    probabilities: Floats | None = None
    target: Floats | None = None
    fitted: Floats | None = None

    @property
    def losses(self) -> Floats:
        """Each row's loss."""
        if self.values is not None:
            return self.values
        assert self.classes is not None
        assert self.true is not None
        return self.measure.over(self.classes).judge(self.predicted, self.true)

    def take(self, rows: Indices) -> "Outcomes":
        """The outcomes of some rows."""
        kept = {name: value[rows] for name in PER_ROW if (value := getattr(self, name)) is not None}
        return replace(self, n_rows=len(rows), **kept)


def evaluate(
    y_true: Any = None,
    y_pred: Any = None,
    *,
    loss: Measure | str = "zero_one",
    labels: Any = None,
    probabilities: Any = None,
    cost: Any = None,
    losses: Any = None,
    classes: Labels | None = None,
) -> Outcomes:
    """Check predictions against the truth. The arguments are those of `shiftproof.audit`.

    For one partition, pass the ``classes`` of all the rows.
    """
    measure = as_measure(loss)
    if cost is not None and (measure.reads != "labels" or losses is not None):
        raise InputError(
            f"{option('cost')} prices wrong labels. Use it with {option('loss', 'zero_one')}."
        )
    if losses is not None:
        if y_pred is not None or probabilities is not None:
            raise InputError("losses= takes the place of the predictions. Pass one or the other.")
        return _from_given_losses(check_vector(losses, "losses"), y_true, measure)
    if y_true is None or (y_pred is None and probabilities is None):
        raise InputError("There is nothing to judge. Pass y_true and y_pred, or losses=.")
    if not measure.for_classes:
        target = check_vector(as_column(y_true, "y_true"), "y_true")
        fitted = check_vector(as_column(y_pred, "y_pred"), "y_pred", size=len(target))
        measure.check_targets(target, "y_true")
        values = measure.judge(measure.check_predictions(fitted), target)
        return Outcomes(measure, len(target), values, target=target, fitted=fitted)
    return _classify(y_true, y_pred, measure, labels, probabilities, cost, classes)


def check_probabilities(values: Any, name: str) -> Floats:
    """Return one column per class. A single column is the probability of the second of two."""
    remedy = "Pass the output of predict_proba."
    try:
        table = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold probabilities ({error}). {remedy}") from error
    if table.ndim not in (1, 2) or table.size == 0:
        raise InputError(f"{name} has shape {table.shape}. {remedy}")
    if not (table.min() >= 0 and table.max() <= 1 + 1e-6):
        span = f"from {table.min():g} to {table.max():g}"
        raise InputError(f"{name} runs {span}, so it does not hold probabilities. {remedy}")
    if table.ndim == 1 or table.shape[1] == 1:
        return np.column_stack([1 - table, table])
    if (excess := np.abs(table.sum(axis=1) - 1).max()) > 0.011:  # allows for rounding in a file
        raise InputError(f"The rows of {name} miss a sum of 1 by up to {excess:.3g}. {remedy}")
    return table


def _from_given_losses(values: Floats, y_true: Any, measure: Measure) -> Outcomes:
    column = None if y_true is None else as_column(y_true, "y_true", size=len(values))
    if column is None:
        return Outcomes(Given(), len(values), values)
    if not measure.for_classes or is_continuous(column):
        target = check_vector(column, "y_true")
        return Outcomes(Given(), len(values), values, target=target)
    truth = encode(column, "y_true")
    return Outcomes(Given(), len(values), values, truth.labels, truth.codes)


def _classify(
    y_true: Any,
    y_pred: Any,
    measure: Measure,
    labels: Any,
    probabilities: Any,
    cost: Any,
    known: Labels | None,
) -> Outcomes:
    truth = hard_labels(y_true, "y_true", None)
    n_rows = len(truth.codes)
    name = "probabilities"
    if probabilities is None and (is_table(y_pred) or measure.reads != "labels"):
        name = "y_pred"
        probabilities = y_pred
        y_pred = None
    guesses = None if y_pred is None else hard_labels(y_pred, "y_pred", n_rows)
    if probabilities is not None:
        present = truth.labels.tolist() if known is None else known.tolist()
        labels = column_classes(probabilities, present, labels)
    classes, true, predicted, listed = align_classes(truth, guesses, labels, known)

    table = None
    if probabilities is not None:
        given = check_probabilities(probabilities, name)
        if given.shape != (n_rows, len(listed)):
            raise InputError(
                f"{name} has {len(given)} rows and covers {given.shape[1]} classes, but y_true has "
                f"{n_rows} rows and the classes are {classes[listed].tolist()[:10]}. Pass one row "
                f"each, and name the columns' classes with {option('labels')}."
            )
        table = np.zeros((n_rows, len(classes)))
        table[:, listed] = given
        predicted = listed[given.argmax(axis=1)] if predicted is None else predicted

    if cost is not None:
        measure = CostMatrix(_costs(cost, classes, listed))
    values = measure.judge(table, true) if measure.reads == "probabilities" else None
    return Outcomes(measure, n_rows, values, classes, true, predicted, table)


def hard_labels(values: Any, name: str, size: int | None) -> Groups:
    """Encode a column of classes, and refuse one of measurements."""
    column = as_column(values, name, size=size)
    if is_continuous(column):
        raise InputError(
            f"{name} holds continuous values, such as {column[column % 1 > 0][0]:.4g}, where "
            f"class labels are needed. Use {option('loss', 'squared_error')} for regression, and "
            f"{option('loss', 'log_loss')} for probabilities."
        )
    return encode(column, name)


def _costs(cost: Any, classes: Labels, listed: Indices) -> tuple[tuple[Any, Any, float], ...]:
    """Read a matrix over the listed classes, or a mapping from pairs or from true labels."""
    known = classes.tolist()
    if _is_labelled_by(cost, known):
        cost = (cost.stack() if cost.ndim == 2 else cost).to_dict()
    if not isinstance(cost, Mapping):
        order = classes[listed].tolist()
        if np.shape(cost) != (len(order), len(order)):
            raise InputError(
                f"cost has shape {np.shape(cost)}. Pass one row per true class and one column per "
                f"predicted class, in the order {order}, or a dict from (true, predicted) to cost."
            )
        rows = zip(order, np.asarray(cost).tolist(), strict=True)
        cost = {(a, b): value for a, row in rows for b, value in zip(order, row, strict=True)}
    entries = []
    for key, value in cost.items():
        pairs = [key] if isinstance(key, tuple) else [(key, b) for b in known if b != key]
        for pair in pairs:
            if len(pair) != 2 or not all(label in known for label in pair):
                raise InputError(
                    f"cost has the key {key!r}, but the classes are {known[:10]}. Use a true label "
                    "or a pair (true, predicted); list classes absent from the data in labels=."
                )
            true, predicted = (known[known.index(label)] for label in pair)
            entries.append((true, predicted, check_number(value, f"cost[{key!r}]")))
    return tuple(entries)


def _is_labelled_by(table: Any, classes: list[Any]) -> bool:
    """Whether ``table`` is a pandas object whose index, and any columns, are the classes."""
    if not hasattr(table, "iloc"):
        return False
    return set(table.index) == set(classes) == set(getattr(table, "columns", classes))
