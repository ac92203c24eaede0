"""The encoded rows of an estimator that learns from held-out rows."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data.arrays import take
from .._data.groups import Groups, warn_if_too_fine
from .._data.rows import Rows
from .._data.targets import label_rows, require_two_classes
from .._errors import ConcentrationWarning
from .._shifts.base import Reweighting, Shift
from .._shifts.text import as_shift, resolve_shift
from .._typing import Floats, Indices, Labels, Targets

TRAININGS = ("robust", "plain", "reweighted")
_USE_LINEAR = "For this shift use RobustClassifier or RobustRegressor."

_FEW_EFFECTIVE_ROWS = 100


@dataclass(frozen=True)
class TrainingData:
    """The encoded rows of positive weight, whose positions among the ``given`` are ``kept``.

    ``target`` holds floats, or codes into ``classes``. ``weights`` have mean one. ``groups`` is
    None when every row stands alone.
    """

    shift: Shift
    by: str
    classes: Labels | None
    target: Targets
    weights: Floats
    groups: Groups | None
    kept: Indices
    given: Rows

    def select(self, data: Any) -> Any:
        """The kept rows of anything that has one entry per given row."""
        return data if len(self.kept) == len(self.given) else take(data, self.kept)

    def rows(self) -> Rows:
        """The kept rows, with weights of mean one, or none if all are equal."""
        rows = self.given if len(self.kept) == len(self.given) else self.given.take(self.kept)
        return replace(rows, sample_weight=self.weights if np.ptp(self.weights) else None)

    def reweighting(self, who: str) -> Reweighting:
        """The shift, which must be one that only changes the mix."""
        return self.shift.as_reweighting(who, _USE_LINEAR)

    def partition(self) -> Groups:
        """The groups, or one group of all rows."""
        if self.groups is not None:
            return self.groups
        return Groups(np.zeros(1), np.zeros(len(self.kept), dtype=np.intp))

    def balanced_weights(self) -> Floats:
        """The weights, scaled so that all groups weigh the same."""
        return self.partition().balanced(self.weights)


def training_data(
    given: Rows,
    *,
    shift: Shift | str,
    by: str,
    classification: bool,
    only_reweighting: str | None = None,
) -> TrainingData:
    """Settle the shift, encode the classes and groups, and drop the rows of zero weight.

    ``only_reweighting`` names a method that takes no other kind of shift.
    """
    if only_reweighting and shift != "auto":
        # Before `by` is looked at, whose remedy would only lead to this refusal.
        as_shift(shift).as_reweighting(only_reweighting, _USE_LINEAR)
    chosen, by = resolve_shift(
        shift, by, classification=classification, has_groups=given.sample_group is not None
    )
    n_rows = len(given)
    rows, kept = label_rows(
        given.y, given.sample_weight, given.sample_group, by, classification=classification
    )
    require_two_classes(rows.classes)
    if rows.groups is not None and "group" in by:
        warn_if_too_fine(len(rows.groups), len(rows.y))
    weights = np.ones(n_rows) if rows.weights is None else rows.weights / rows.weights.mean()
    _warn_if_concentrated(weights)
    kept = np.arange(n_rows) if kept is None else kept
    return TrainingData(chosen, by, rows.classes, rows.y, weights, rows.groups, kept, given)


def _warn_if_concentrated(weights: Floats) -> None:
    """Warn if a few rows have most of the weight, since stopping and tuning then follow them."""
    effective = weights.sum() ** 2 / (weights @ weights)
    if effective < min(len(weights) / 20, _FEW_EFFECTIVE_ROWS):
        warnings.warn(
            f"The weights make {len(weights):,} rows count like {effective:.0f}, so the model may "
            "ignore the light ones. Check the largest weights, or cap them.",
            ConcentrationWarning,
            stacklevel=4,
        )
