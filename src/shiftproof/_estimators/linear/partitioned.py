"""Fit and score a linear model on Dask collections without bringing their rows together."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, mean_squared_error
from sklearn.utils.validation import check_X_y

from ..._data.groups import Groups, encode, positions
from ..._distributed.cluster import ClusterData, align, column_header
from ..._errors import InputError
from ..._shifts.base import Reweighting, Shift
from ..._solvers.data import Held
from ..._solvers.linear.rows import Part
from ..._typing import Floats
from ..._validation import check_weights
from .training_set import FEATURES, Census, TrainingSet, training_set

_NO_ROWS = "X has no rows of positive weight. Pass at least one."


@dataclass(frozen=True)
class _Reader:
    """Checks and encodes one partition, on its worker."""

    by: str
    classification: bool

    def read(self, X: Any, y: Any, weights: Any, sample_group: Any) -> TrainingSet | None:
        """None for a partition without any weight."""
        if _is_weightless(X, y, weights):
            return None
        X, y = check_X_y(X, y, **FEATURES)
        weights = check_weights(weights, len(y))
        return training_set(
            X, y, weights, sample_group, self.by, classification=self.classification
        )

    def survey(self, *columns: Any) -> Census | None:
        rows = self.read(*columns)
        return None if rows is None else rows.census()

    def part(self, census: Census, *columns: Any) -> Part:
        """The partition, with classes and groups numbered as in the whole."""
        rows = self.read(*columns)
        assert rows is not None
        part = rows.part()
        if rows.classes is not None and census.classes is not None:
            part = replace(part, y=positions(rows.classes, census.classes)[rows.y])
        if rows.groups is not None and census.groups is not None:
            codes = positions(rows.groups.labels, census.groups)[rows.groups.codes]
            part = replace(part, codes=codes)
        return part


def partition(
    X: Any,
    y: Any,
    sample_weight: Any,
    sample_group: Any,
    shift: Shift,
    by: str,
    *,
    classification: bool,
) -> tuple[Any, ClusterData, Held, Census]:
    """X's columns, its scheduler, its lazy partitions that have rows, and their labels."""
    if not isinstance(shift, Reweighting):
        raise InputError(
            f"shift='{shift}' needs all rows in memory, but X is a Dask collection. "
            "Pass X.compute(), or use a shift of the mix such as 'kl:0.5'."
        )
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None.")
    header, data, reader = column_header(X), ClusterData(), _Reader(by, classification)
    sample_group = sample_group if "group" in by else None
    columns = align(X=X, y=y, sample_weight=sample_weight, sample_group=sample_group)
    surveys = data.collect(reader.survey, *columns)
    if not (found := [survey for survey in surveys if survey is not None]):
        raise InputError(_NO_ROWS)
    census = _merge(found)
    parts = data.plan(reader.part, census, *columns).parts
    filled = Held([part for part, survey in zip(parts, surveys, strict=True) if survey])
    return header, data, filled, census


def score_partitions(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """A classifier's accuracy or a regression's R², from a few means of each partition."""
    columns = align(X=X, y=y, sample_weight=sample_weight)
    means = [each for each in ClusterData().collect(_means, model, *columns) if each is not None]
    if not means:
        raise InputError(_NO_ROWS)
    weights, scores, centres, variances = np.transpose(means)
    score = float(np.average(scores, weights=weights))
    if is_classifier(model):
        return score
    between = (centres - np.average(centres, weights=weights)) ** 2
    variance = float(np.average(variances + between, weights=weights))
    return 1 - score / variance if variance else float(score == 0)


def _means(model: Any, X: Any, y: Any, weights: Any) -> Floats | None:
    """The weight, the accuracy or squared error, and a regression target's mean and variance."""
    if _is_weightless(X, y, weights):
        return None
    weights = check_weights(weights, len(y))
    total, predicted = len(y) if weights is None else weights.sum(), model.predict(X)
    if is_classifier(model):
        return np.array([total, accuracy_score(y, predicted, sample_weight=weights), 0, 0])
    y = np.ravel(y)
    error = mean_squared_error(y, predicted, sample_weight=weights)
    centre = np.average(y, weights=weights)
    return np.array([total, error, centre, np.average((y - centre) ** 2, weights=weights)])


def _is_weightless(X: Any, y: Any, weights: Any) -> bool:
    return bool(X.shape[0] == 0 == len(y) or (weights is not None and not np.any(weights)))


def _merge(surveys: list[Census]) -> Census:
    classes, groups = _union([s.classes for s in surveys]), _union([s.groups for s in surveys])
    sizes, weights = (
        np.concatenate([getattr(s, name) for s in surveys]) for name in ("sizes", "weights")
    )
    labels = None if classes is None else classes.labels
    if groups is None:
        return Census(labels, None, sizes.sum(keepdims=True), weights.sum(keepdims=True))
    return Census(labels, groups.labels, groups.sums(sizes), groups.sums(weights))


def _union(labels: list[Any]) -> Groups | None:
    return None if labels[0] is None else encode(np.concatenate(labels))
