"""Fit a linear model on Dask collections without bringing their rows together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_X_y

from ..._cluster.cluster import NO_ROWS, ClusterData, align, column_header, is_weightless
from ..._data.exposure import as_rates
from ..._data.groups import Groups, encode, positions
from ..._errors import InputError
from ..._losses.base import Loss
from ..._shifts.base import Reweighting, Shift
from ..._solvers.data import Held
from ..._solvers.linear.results import LinearFit, Settings
from ..._solvers.linear.rows import Part
from ..._solvers.linear.solve import solve_linear
from ..._solvers.sample import Sample
from ..._validation import check_weights
from .training_set import FEATURES, Summary, training_set


@dataclass(frozen=True)
class _PartReader:
    """Checks and encodes one partition, on its worker."""

    by: str
    classification: bool

    def read(self, X: Any, y: Any, weights: Any, sample_group: Any, exposure: Any) -> Sample | None:
        """The partition's checked rows, or None if it has no weight."""
        if is_weightless(X, y, weights, exposure):
            return None
        X, y = check_X_y(X, y, **FEATURES)
        weights = check_weights(weights, len(y))
        y, weights = as_rates(y, weights, exposure, classification=self.classification)
        return training_set(
            X, y, weights, sample_group, self.by, classification=self.classification
        )

    def survey(self, *columns: Any) -> Summary | None:
        rows = self.read(*columns)
        return None if rows is None else Summary.of(rows)

    def part(self, summary: Summary, *columns: Any) -> Part:
        """The partition, with classes and groups numbered as in the whole."""
        rows = self.read(*columns)
        assert rows is not None
        part = Part.of(rows)
        if rows.classes is not None and summary.classes is not None:
            part = replace(part, y=positions(rows.classes, summary.classes)[rows.y])
        if rows.groups is not None and summary.groups is not None:
            codes = positions(rows.groups.labels, summary.groups)[rows.groups.codes]
            part = replace(part, codes=codes)
        return part


@dataclass(frozen=True)
class Partitions:
    """The lazy partitions that have rows, with X's columns and the shift to fit them under."""

    header: Any
    data: ClusterData
    parts: Held
    summary: Summary
    shift: Reweighting

    def fit_linear(self, loss: Loss, path: Sequence[Settings]) -> Iterator[LinearFit]:
        """As `Shift.fit_linear`."""
        if not loss.for_classes:
            self.data.collect(_check_targets, self.parts, loss)
        n_groups = 0 if self.summary.groups is None else len(self.summary.groups)
        return solve_linear(self.data, self.parts, n_groups, loss, self.shift, path)


def partition(
    X: Any,
    y: Any,
    sample_weight: Any,
    sample_group: Any,
    exposure: Any,
    shift: Shift,
    by: str,
    *,
    classification: bool,
) -> Partitions:
    """Check and encode the rows where they are."""
    remedy = "This one needs all rows in memory: pass X.compute()."
    reweighting = shift.as_reweighting("A fit on a Dask collection", remedy)
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None.")
    header = column_header(X)
    data = ClusterData()
    reader = _PartReader(by, classification)
    sample_group = sample_group if "group" in by else None
    columns = align(
        X=X, y=y, sample_weight=sample_weight, sample_group=sample_group, exposure=exposure
    )
    surveys = data.collect(reader.survey, *columns)
    if not (found := [survey for survey in surveys if survey is not None]):
        raise InputError(NO_ROWS)
    summary = _merge(found)
    parts = data.plan(reader.part, summary, *columns).parts
    filled = Held([part for part, survey in zip(parts, surveys, strict=True) if survey])
    return Partitions(header, data, filled, summary, reweighting)


def _check_targets(part: Part, loss: Loss) -> None:
    loss.check_targets(part.y)


def _merge(surveys: list[Summary]) -> Summary:
    classes = _union([s.classes for s in surveys])
    groups = _union([s.groups for s in surveys])
    sizes = np.concatenate([s.sizes for s in surveys])
    weights = np.concatenate([s.weights for s in surveys])
    labels = None if classes is None else classes.labels
    if groups is None:
        return Summary(labels, None, sizes.sum(keepdims=True), weights.sum(keepdims=True))
    return Summary(labels, groups.labels, groups.sums(sizes), groups.sums(weights))


def _union(labels: list[Any]) -> Groups | None:
    return None if labels[0] is None else encode(np.concatenate(labels))
