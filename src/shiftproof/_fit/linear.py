"""Linear members: ridge-penalised, on clipped features, perhaps with a trend in time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from .._data.rows import Rows
from .._estimators.encoding import with_column
from .._estimators.learner import Fold, Trial
from .._estimators.linear.learner import LinearLearner
from .._estimators.linear.models import RobustClassifier, RobustRegressor
from .._losses.base import Loss
from .._model.members import AdditiveModel, FeatureRange, LinearTerm
from .._typing import Floats
from .features import EncodedRows, encoded
from .task import Task, TaskLearner

_ALPHAS = (1.0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5)
# A trend is followed for this share of the training periods beyond the last, and then stays level.
_LOOK_AHEAD = 0.2
# The trend's feature has this standard deviation, so that the penalty holds it back less.
_TREND_SCALE = 2.0
# With many classes, more rows times classes than this hardly move a linear model.
_ENOUGH_WORK = 100_000
# How far below the others the score of a class lies that a fold lacks.
_ABSENT = 12.0


class LinearMember(TaskLearner):
    """A linear model of ``loss``. Robust training is against the task's shift."""

    def __init__(
        self,
        name: str,
        task: Task,
        loss: Loss,
        alpha: float | None,
        *,
        trend: bool = False,
        training: str = "plain",
    ) -> None:
        super().__init__(name, task, training)
        self.loss = loss
        self.trend = self.extrapolates = trend
        self.robust = training == "robust"
        self.settings = [self._unit * each for each in _ALPHAS] if alpha is None else [alpha]

    def cross_validate(self, folds: Sequence[Fold]) -> Iterator[Trial]:
        designs = [replace(fold, train=self._design(encoded(fold.train))) for fold in folds]
        limits = [FeatureRange.of(encoded(fold.train).linear) for fold in folds]
        for trial in self._path.cross_validate(designs):
            models = list(map(self._member, trial.models, limits))
            pairs = zip(models, folds, strict=True)
            scores = np.hstack([model.scores(encoded(fold.test)) for model, fold in pairs])
            yield replace(self.task.trial(trial.setting, models, scores), may_stop=trial.may_stop)
            if trial.may_stop and self.task.clock.validation_is_over:
                return

    def fit(self, rows: Rows, setting: float) -> AdditiveModel:
        return self.fit_design(self._design(encoded(rows)), setting, encoded(rows))

    def fit_design(self, design: Rows, alpha: float, like: EncodedRows) -> AdditiveModel:
        """Fit rows whose X holds all features, and clip later ones to their range in ``like``."""
        return self._member(self._path.fit(design, alpha), FeatureRange.of(like.linear))

    def training_scores(self, model: AdditiveModel, rows: EncodedRows) -> Floats:
        """The scores of the rows that trained ``model``, each at its own time."""
        scores = model.scores(rows)
        return scores if model.slope is None else scores + np.outer(model.slope, time_feature(rows))

    @cached_property
    def _unit(self) -> float:
        """What a penalty of one is, so that the choice does not depend on the target's unit."""
        y, weights = self.task.data.target, self.task.data.weights
        if self.loss.for_classes or not np.ptp(y):
            return 1.0
        constant = np.full(len(y), self.loss.best_constant(y, weights))
        risk = np.average(self.loss.judge(constant, y), weights=weights)
        return float(risk if self.loss.link == "log" else risk / np.var(y))

    @cached_property
    def _path(self) -> LinearLearner:
        data = self.task.data
        options: dict[str, Any] = {"tol": 1e-3, "max_iter": 100, "random_state": self.task.seed}
        if self.robust:
            shift = data.shift
            if self.task.encoding.keeps_columns:
                encoder = self.task.encoding.for_linear
                shift = shift.on_columns(encoder.feature_columns_, encoder.feature_names_in_)
            options |= {"shift": shift, "by": data.by}
        else:
            options |= {"shift": "kl:0", "by": "sample" if data.classes is None else "class"}
        if data.classes is None:
            estimator: Any = RobustRegressor(loss=self.loss, **options)
        else:
            estimator = RobustClassifier(**options)
        return LinearLearner(estimator, self.settings, always_tried=4)

    def _design(self, rows: EncodedRows) -> Rows:
        """The rows as a linear estimator takes them. With many classes, only a subsample."""
        X = with_column(rows.linear, time_feature(rows)) if self.trend else rows.linear
        groups = rows.sample_group if self.robust else None
        weights = self.weights(rows)
        design = Rows(X, rows.target, weights if np.ptp(weights) else None, groups)
        step = len(rows) * self.loss.n_scores // _ENOUGH_WORK
        if self.loss.n_scores == 1 or step < 2:
            return design
        # Every step-th row of each class, so that none is lost.
        order = np.argsort(rows.target, kind="stable")
        first_of_class = np.diff(rows.target[order], prepend=-1) > 0
        return design.take(order[first_of_class | (np.arange(len(order)) % step == 0)])

    def _member(self, fitted: Any, limits: FeatureRange) -> AdditiveModel:
        coef, intercept = np.atleast_2d(fitted.coef_), np.atleast_1d(fitted.intercept_)
        if self.loss.n_scores > 1:
            coef, intercept = _among_all_classes(fitted, self.loss.n_scores)
        slope = coef[:, -1] if self.trend else None
        term = LinearTerm(limits, (coef[:, :-1] if self.trend else coef).T.copy())
        return AdditiveModel(
            self.loss.link, intercept, (term,), self.task.ceiling(self.loss), slope
        )


def time_feature(rows: EncodedRows) -> Floats:
    """Each row's period, measured from the time that the model will predict for."""
    periods = rows.environment
    assert periods is not None
    ahead = max(1.0, _LOOK_AHEAD * (np.ptp(periods) + 1))
    deviation = periods.std() or np.inf  # a single period gives a feature of zeros
    return np.asarray(_TREND_SCALE * (periods - periods.max() - ahead) / deviation)


def _among_all_classes(fitted: Any, n_classes: int) -> tuple[Floats, Floats]:
    """The coefficients and intercepts, with a line for each class that the rows lacked too."""
    coef = np.zeros((n_classes, fitted.n_features_in_))
    intercept = np.full(n_classes, -_ABSENT)
    intercept[fitted.classes_] = 0.0
    scored = fitted.classes_[-len(fitted.coef_) :]  # of two classes, only the second has a score
    coef[scored] = fitted.coef_
    intercept[scored] = fitted.intercept_
    return coef, intercept
