"""How `select_model` judges trials: by the worst case of their pooled held-out losses."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils import check_array

from .._data.folds import Splits
from .._data.groups import positions
from .._data.rows import Rows
from .._estimators.adversary import HeldOutAdversary
from .._estimators.learner import Fold, Trial
from .._estimators.linear.models import RobustClassifier
from .._estimators.offsets import (
    SmoothedErrors,
    among_all_classes,
    cross_fitted_offsets,
    per_class,
    tune_offsets,
)
from .._estimators.search import Result, Risks, Scorer
from .._estimators.threshold import class_scores, with_offsets
from .._estimators.training_data import TrainingData
from .._losses import make_loss
from .._losses.classification import Logistic
from .._losses.measure import Measure
from .._shifts.adversary import Adversary
from .._shifts.reweighting.power import KL
from .._solvers.sample import Sample
from .._typing import Floats, Indices, Matrix


class WorstCaseScorer(Scorer):
    """Judges by ``loss``. Only a kernel shift needs ``points``, the rows' features."""

    def __init__(
        self, data: TrainingData, splits: Splits, loss: Measure, points: Matrix | None = None
    ) -> None:
        self.data = data
        self.points = points
        self.rows: Indices = np.concatenate([test for _, test in splits])
        self.target = data.target[self.rows]
        self.weights = data.weights[self.rows]
        self.groups = None if data.groups is None else data.groups.take(self.rows)
        self.loss = loss

    def risks(self, trial: Trial, folds: Sequence[Fold]) -> Risks:
        return self._of_scores(self.scores(trial, folds))

    def scores(self, trial: Trial, folds: Sequence[Fold]) -> Floats:
        """The held-out scores, with one line for regression and otherwise one for each class."""
        scores = trial.scores
        if scores is None:
            pairs = zip(trial.models, folds, strict=True)
            scores = np.hstack([self._model_scores(model, fold.test.X) for model, fold in pairs])
        return scores if self.data.classes is None else per_class(scores)

    def _model_scores(self, model: Any, X: Any) -> Floats:
        classes = self.data.classes
        if classes is None:
            return np.atleast_2d(model.predict(X))
        if not isinstance(model, RobustClassifier):
            return class_scores(model, X, classes)
        known = per_class(np.atleast_2d(model.decision_function(X).T))
        return among_all_classes(known, positions(model.classes_, classes), len(classes))

    def _of_scores(self, scores: Floats) -> Risks:
        predicted = scores[0] if self.data.classes is None else scores.argmax(axis=0)
        return self._of_losses(self.loss.judge(predicted, self.target))

    @cached_property
    def adversary(self) -> HeldOutAdversary:
        """The adversary of all held-out rows."""
        return self._adversary(self.rows)

    def _adversary(self, rows: Indices) -> HeldOutAdversary:
        shift = self.data.reweighting("Tuning offsets")
        return HeldOutAdversary(shift, self.data.partition(), self.data.weights, rows)

    def _of_losses(self, losses: Floats) -> Risks:
        means = None if self.groups is None else self.groups.means(losses, self.weights)
        ordinary = float(np.average(losses, weights=self.weights))
        if means is None or not self.data.shift.reweights:
            worst = self._bound_shift.risk(losses if means is None else means)
            return Risks(ordinary, float(worst), means)
        shares = self.adversary.shares
        return Risks(float(shares @ means), float(self._bound_shift.risk(means, shares)), means)

    @cached_property
    def _bound_shift(self) -> Adversary:
        points = None if self.points is None else self.points[self.rows]
        rows = Sample(points, self.target, self.weights, self.groups, self.data.classes)
        return self.data.shift.bind(rows)


class OffsetScorer(WorstCaseScorer):
    """Judges the errors that remain once decision offsets are tuned for the worst case."""

    def criterion(self, trial: Trial, folds: Sequence[Fold]) -> tuple[float, ...]:
        """The smoothed worst-case error, which is steadier than a count."""
        scores = self.scores(trial, folds)
        offsets = tune_offsets(scores, self.target, self.adversary)
        errors = SmoothedErrors(scores, self.target, self.adversary).errors(offsets)
        return (self.adversary.assess(errors).risk,)

    def risks(self, trial: Trial, folds: Sequence[Fold]) -> Risks:
        """Judge each row under offsets tuned on other rows, so the risks are not optimistic."""
        scores = self.scores(trial, folds)
        overall = tune_offsets(scores, self.target, self.adversary)
        offsets = cross_fitted_offsets(
            scores, self.target, lambda some: self._adversary(self.rows[some]), overall
        )
        return self._of_scores(scores + offsets)

    def refit(self, result: Result, rows: Rows) -> Any:
        def wrap(model: Any) -> Any:
            scores = self.scores(result.trial, result.validation.folds)
            return with_offsets(model, self.data, self.rows, scores)

        return result.learner.fit_with_offsets(rows, result.trial.setting, wrap)


class TransportScorer(WorstCaseScorer):
    """Judges linear models whose features may move. That worst case is known for convex losses."""

    def __init__(self, data: TrainingData, splits: Splits, loss: Measure) -> None:
        super().__init__(data, splits, loss if data.classes is None else Logistic())

    def risks(self, trial: Trial, folds: Sequence[Fold]) -> Risks:
        data = self.data
        shifts = [data.shift, KL(0.0)]
        totals = np.zeros(2)
        loss = make_loss(self.loss, n_classes=None if data.classes is None else len(data.classes))
        for model, fold in zip(trial.models, folds, strict=True):
            assert fold.split is not None
            rows = fold.split[1]
            y, weights = data.target[rows], data.weights[rows]
            parameters = np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_)
            features = check_array(fold.test.X, accept_sparse="csr")
            groups = None if data.groups is None else data.groups.take(rows)
            sample = Sample(features, y, weights, groups, data.classes)
            totals += [
                weights.sum() * shift.linear_risk(sample, loss, *parameters) for shift in shifts
            ]
        worst, ordinary = totals / self.weights.sum()
        return Risks(float(ordinary), float(worst))
