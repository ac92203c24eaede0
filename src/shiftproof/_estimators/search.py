"""The one selection routine: learners × settings × folds → held-out scores → choice → refit."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from .._data.folds import Splits
from .._data.rows import Rows
from .._typing import Floats
from .learner import Fold, Learner, Trial

# A learner's later settings are tried only if the last one still lowered a criterion by this share.
_GAIN = 0.003


class Risks(NamedTuple):
    """A trial's figures, pooled over the folds."""

    ordinary_risk: float
    worst_case_risk: float
    group_risks: Floats | None = None


class Scorer(ABC):
    """How trials are judged."""

    @abstractmethod
    def risks(self, trial: Trial, folds: Sequence[Fold]) -> Risks:
        """The trial's held-out figures."""

    def criterion(self, trial: Trial, folds: Sequence[Fold]) -> tuple[float, ...]:
        """What a learner's best setting minimises. Later entries settle ties."""
        return (self.risks(trial, folds).worst_case_risk,)

    def refit(self, result: "Result", rows: Rows) -> Any:
        """The model that was judged, fitted on all ``rows``."""
        return result.learner.fit(rows, result.trial.setting)


@dataclass(frozen=True)
class Validation:
    """All rows, and their folds. The folds' features have been through ``encoder``, if any."""

    rows: Rows
    folds: Sequence[Fold]
    encoder: Any = None

    @classmethod
    def of(cls, rows: Rows, splits: Splits, encoder: Any = None) -> Self:
        """Split the rows. Each fold learns its own copy of ``encoder`` from its training rows."""
        folds = []
        for split in splits:
            train, test = map(rows.take, split)
            if encoder is not None:
                fitted, train = encode_features(encoder, train)
                test = replace(test, X=fitted.transform(test.X))
            folds.append(Fold(train, test, split))
        return cls(rows, folds, encoder)

    def weighted(self, weights: Floats) -> Self:
        """The same rows and folds, trained under other weights."""
        folds = [
            replace(fold, train=replace(fold.train, sample_weight=weights[fold.split[0]]))
            for fold in self.folds
            if fold.split is not None
        ]
        return replace(self, rows=replace(self.rows, sample_weight=weights), folds=folds)


@dataclass(frozen=True)
class Result:
    """A learner's best trial by one scorer. ``path`` is the criterion of each setting tried."""

    learner: Learner
    validation: Validation
    scorer: Scorer
    trial: Trial
    risks: Risks
    path: Floats

    def refit(self) -> Any:
        """The model fitted on all rows, in a pipeline if it has an encoder."""
        rows, encoder = self.validation.rows, self.validation.encoder
        if encoder is None:
            return self.scorer.refit(self, rows)
        fitted, rows = encode_features(encoder, rows)
        return Pipeline([("encoder", fitted), ("model", self.scorer.refit(self, rows))])


def search(learner: Learner, validation: Validation, scorers: Sequence[Scorer]) -> list[Result]:
    """Try the learner's settings on the folds, and return the best by each scorer."""
    folds = validation.folds
    trials: list[Trial] = []
    criteria: list[list[tuple[float, ...]]] = [[] for _ in scorers]
    for trial in learner.cross_validate(folds):
        trials.append(trial)
        for scorer, values in zip(scorers, criteria, strict=True):
            values.append(scorer.criterion(trial, folds))
        if trial.may_stop and not any(map(_gained, criteria)):
            break
    results = []
    for scorer, values in zip(scorers, criteria, strict=True):
        best = trials[values.index(min(values))]
        path = np.array([value[0] for value in values])
        results.append(Result(learner, validation, scorer, best, scorer.risks(best, folds), path))
    return results


def encode_features(encoder: Any, rows: Rows) -> tuple[Any, Rows]:
    """A copy of ``encoder`` fitted to the rows, and the rows with its features."""
    fitted = clone(encoder)
    return fitted, replace(rows, X=fitted.fit_transform(rows.X, rows.y))


def _gained(criteria: list[tuple[float, ...]]) -> bool:
    *earlier, last = (criterion[0] for criterion in criteria)
    return last < (1 - _GAIN) * min(earlier, default=np.inf)
