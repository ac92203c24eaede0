"""Tally Dask collections without bringing their rows together.

A first pass finds what no partition knows alone: the classes and a regression's constant.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._cluster.cluster import ClusterData, align
from .._data.groups import encode, encode_columns, warn_if_too_fine
from .._data.labels import align_classes, as_column, is_continuous, is_table
from .._errors import InputError
from .._losses.measure import Measure
from .._losses.regression import Squared
from .._shifts.base import Shift
from .._shifts.text import resolve_audit
from .._typing import Labels
from .._validation import check_vector, check_weights
from .outcomes import evaluate, hard_labels
from .tally import Tally, merge, tally_rows

# More distinct losses than this are pooled with their neighbours.
_MOST_ATOMS = 200_000


@dataclass(frozen=True)
class _TargetSurvey:
    """A partition's labels; or, if its target is a number, its weight and best constant."""

    true: Labels | None = None
    guessed: Labels | None = None
    continuous: bool = False
    weight: float = 0.0
    constant: float = 0.0


@dataclass(frozen=True)
class _Tallier:
    """Runs on the workers. Each method takes the columns of one partition."""

    loss: Measure
    labels: Any
    cost: Any
    classes: Labels | None = None
    constant: float | None = None
    per_row: bool = False

    def survey(
        self, y_true: Any, y_pred: Any, probabilities: Any, losses: Any, _: Any, weights: Any
    ) -> _TargetSurvey | None:
        """Survey one partition. The result is ``None`` if it has no weight."""
        first = next(part for part in (y_true, losses) if part is not None)
        if len(first) == 0 or (weights is not None and not np.any(weights)):
            return None
        if y_true is None:
            return _TargetSurvey()
        y = as_column(y_true, "y_true")
        weights = check_weights(weights, len(first))
        if not self.loss.for_classes or (losses is not None and is_continuous(y)):
            constant = self.loss.best_constant(check_vector(y, "y_true"), weights)
            weight = len(y) if weights is None else weights.sum()
            return _TargetSurvey(continuous=True, weight=weight, constant=constant)
        if losses is not None:
            return _TargetSurvey(encode(y, "y_true").labels)
        soft = y_pred is None or (
            probabilities is None and (self.loss.reads != "labels" or is_table(y_pred))
        )
        guessed = None if soft else hard_labels(y_pred, "y_pred", len(y)).labels
        return _TargetSurvey(hard_labels(y, "y_true", None).labels, guessed)

    def tally(
        self, y_true: Any, y_pred: Any, probabilities: Any, losses: Any, group: Any, weights: Any
    ) -> Tally:
        outcomes = evaluate(
            y_true,
            y_pred,
            loss=self.loss,
            labels=self.labels,
            probabilities=probabilities,
            cost=self.cost,
            losses=losses,
            classes=self.classes,
        )
        groups = None if group is None else encode_columns(group, outcomes.n_rows)
        weights = check_weights(weights, outcomes.n_rows)
        tally = tally_rows(outcomes, groups, weights, per_row=self.per_row, constant=self.constant)
        return _merge([tally])


def tally_partitions(
    columns: dict[str, Any], *, loss: Measure, labels: Any, cost: Any, shift: Shift | str, by: str
) -> Tally:
    """Tally the partitions on their workers, and merge the tallies.

    ``columns`` holds `audit`'s per-row arguments, in the order that `_Tallier` takes them.
    """
    if columns["y_true"] is None and columns["losses"] is None:
        raise InputError("There is nothing to judge. Pass y_true and y_pred, or losses=.")
    reader = _Tallier(loss, labels, cost)
    data = ClusterData()
    held = align(**columns)
    surveys = data.collect(reader.survey, *held)
    if not (found := [survey for survey in surveys if survey is not None]):
        raise InputError("There are no rows of positive weight. Pass at least one.")

    if numeric := [survey for survey in found if survey.continuous]:
        # The mean of means is exact. The median of medians is only close, but is still a constant.
        loss = Squared() if loss.for_classes else loss
        constants, weights = np.array([(each.constant, each.weight) for each in numeric]).T
        reader = replace(reader, loss=loss, constant=loss.best_constant(constants, weights))
    elif columns["losses"] is None:
        true: list[Any] = [each.true for each in found]
        guessed: list[Any] = [each.guessed for each in found]
        guesses = None if guessed[0] is None else encode(np.concatenate(guessed))
        classes = align_classes(encode(np.concatenate(true)), guesses, labels)[0]
        reader = replace(reader, classes=classes)
    classification = columns["y_true"] is not None and not numeric
    shift, by = resolve_audit(
        shift, by, classification=classification, has_groups=columns["sample_group"] is not None
    )
    shift.as_reweighting("An audit of Dask collections")

    filled = [
        column
        and replace(column, parts=[p for p, s in zip(column.parts, surveys, strict=True) if s])
        for column in held
    ]
    tally = data.merge(_merge, replace(reader, per_row=by == "sample").tally, *filled)
    if tally.groups is not None:
        warn_if_too_fine(len(tally.groups), round(tally.sums.rows.sum()))
    return tally


def _merge(tallies: list[Tally]) -> Tally:
    """Merge the tallies, and bound the number of distinct losses that travel with the result."""
    tally = merge(tallies)
    own, baseline = (x and x.coarsened(_MOST_ATOMS) for x in (tally.atoms, tally.baseline_atoms))
    return replace(tally, atoms=own, baseline_atoms=baseline)
