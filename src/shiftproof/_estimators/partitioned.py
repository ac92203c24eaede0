"""Fit a linear model to Dask collections without bringing their rows together."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import check_X_y

from .._errors import InputError
from .._groups import Groups, encode
from .._shifts.base import Reweighting, Shift
from .._solvers.cluster import ClusterData, align, column_header
from .._solvers.data import Held
from .._solvers.rows import Part
from .._typing import Indices, Labels
from .._validation import check_weights
from .base import FEATURES, Census, TrainingSet, census_of, training_set


@dataclass(frozen=True)
class _Reader:
    """Checks and encodes one partition, on its worker."""

    by: str
    classification: bool

    def read(self, X: Any, y: Any, weights: Any, sample_group: Any) -> TrainingSet | None:
        """None for a partition without any weight."""
        if X.shape[0] == 0 == len(y) or (weights is not None and not np.any(weights)):
            return None
        X, y = check_X_y(X, y, **FEATURES)
        weights = check_weights(weights, len(y))
        return training_set(
            X, y, weights, sample_group, self.by, classification=self.classification
        )

    def survey(self, *columns: Any) -> Census | None:
        rows = self.read(*columns)
        return None if rows is None else census_of(rows)

    def part(self, census: Census, *columns: Any) -> Part:
        """The partition, with classes and groups numbered as in the whole."""
        rows = self.read(*columns)
        assert rows is not None
        y = rows.y if rows.classes is None else _positions(rows.classes, census.classes)[rows.y]
        if rows.groups is None:
            return Part(rows.X, y, rows.weights, None)
        codes = _positions(rows.groups.labels, census.groups)[rows.groups.codes]
        return Part(rows.X, y, rows.weights, codes)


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
        raise InputError("X has no rows of positive weight. Pass at least one.")
    census = _merge(found)
    parts = data.plan(reader.part, census, *columns).parts
    filled = Held([part for part, survey in zip(parts, surveys, strict=True) if survey])
    return header, data, filled, census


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


def _positions(labels: Labels, among: Labels | None) -> Indices:
    assert among is not None
    position = {label: code for code, label in enumerate(among.tolist())}
    return np.array([position[label] for label in labels.tolist()], dtype=np.intp)
