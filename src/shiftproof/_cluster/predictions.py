"""Predictions and scores of a fitted model, partition by partition."""

from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, mean_squared_error

from .._data.arrays import take
from .._errors import InputError
from .._typing import Floats
from .._validation import check_weights
from .arrays import as_array, first_result
from .cluster import NO_ROWS, ClusterData, align, is_weightless


def map_partitions(predict: Callable[..., Any], X: Any, columns: dict[str, Any]) -> Any:
    """A lazy array of ``predict`` on each partition, with its part of the keywords ``columns``.

    The first row is predicted now. That gives the result's type, and shows a mistake early.
    """

    def predict_part(part: Any, *its_columns: Any) -> Any:
        return predict(part, **dict(zip(columns, its_columns, strict=True)))

    parts = align(X=X, **columns)
    if (example := first_result(ClusterData().plan(_on_first_row, predict_part, *parts))) is None:
        raise InputError("X has no rows. Pass at least one.")
    empty = example[:0]
    results = ClusterData().plan(_unless_empty, predict_part, empty, *parts)
    return as_array(results, empty, X.chunks[0] if isinstance(X, da.Array) else None)


def _on_first_row(predict: Callable[..., Any], *columns: Any) -> Any:
    if not columns[0].shape[0]:
        return None
    return predict(*(take(column, np.arange(1)) for column in columns))


def _unless_empty(predict: Callable[..., Any], empty: Any, X: Any, *columns: Any) -> Any:
    return predict(X, *columns) if X.shape[0] else empty


def score_partitions(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """A classifier's accuracy or a regression's R², from a few means of each partition."""
    columns = align(X=X, y=y, sample_weight=sample_weight)
    means = [each for each in ClusterData().collect(_means, model, *columns) if each is not None]
    if not means:
        raise InputError(NO_ROWS)
    weights, scores, centres, variances = np.transpose(means)
    score = float(np.average(scores, weights=weights))
    if is_classifier(model):
        return score
    between = (centres - np.average(centres, weights=weights)) ** 2
    variance = float(np.average(variances + between, weights=weights))
    return 1 - score / variance if variance else float(score == 0)


def _means(model: Any, X: Any, y: Any, weights: Any) -> Floats | None:
    """The weight, the accuracy or squared error, and a regression target's mean and variance."""
    if is_weightless(X, y, weights):
        return None
    weights = check_weights(weights, len(y))
    total = len(y) if weights is None else weights.sum()
    predicted = model.predict(X)
    if is_classifier(model):
        return np.array([total, accuracy_score(y, predicted, sample_weight=weights), 0, 0])
    y = np.ravel(y)
    error = mean_squared_error(y, predicted, sample_weight=weights)
    centre = np.average(y, weights=weights)
    return np.array([total, error, centre, np.average((y - centre) ** 2, weights=weights)])
