"""Linear members: ridge-penalised, on clipped features, perhaps with a trend in time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._data.rows import Rows
from .._estimators.encoding import Encoded, with_columns
from .._estimators.learner import Fold, Trial
from .._estimators.linear.learner import LinearLearner
from .._estimators.linear.models import RobustClassifier, RobustRegressor
from .._losses.base import Loss
from .._model.members import AdditiveModel, FeatureRange, LinearTerm, TrendTerm
from .._model.monotone import linear_signs
from .._typing import Floats, Matrix
from .features import EncodedRows, encoded
from .task import Task, TaskLearner, ceiling_of

_ALPHAS = (1.0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5)
# The shares of the horizon for which a trend may be followed, before it stays level.
_REACHES = (0.0, 0.4, 1.0)
# A feature grows with time if their correlation is this high.
_GROWS = 0.8
_MOST_SPEED_UP = 1.5
# Under a log link, features are clipped where this share of the rows lies beyond.
_TAIL = 0.005
# The trend's feature has this standard deviation, so that the penalty holds it back less.
_TREND_SCALE = 2.0
# With many classes, more rows times classes than this hardly move a linear model.
_ENOUGH_WORK = 100_000
# How far below the others the score of a class lies that a fold lacks.
_ABSENT = 12.0


class LinearSetting(NamedTuple):
    """The penalty, and the share of the horizon for which a trend is followed."""

    alpha: float
    reach: float


class LinearMember(TaskLearner):
    """A linear model of ``loss``. Robust training is against the task's shift."""

    scales_out = True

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
        task = self.task
        trains, tests = ([encoded(getattr(f, part)) for f in folds] for part in ("train", "test"))
        designs = [replace(fold, train=self._design(encoded(fold.train))) for fold in folds]
        limits = [cache(partial(self._limits, rows)) for rows in trains]
        # Each fold has its own path, since the features that have a sign may lie elsewhere.
        pairs = zip(trains, designs, strict=True)
        paths = [self._path(rows).cross_validate([design]) for rows, design in pairs]
        for steps in zip(*paths, strict=True):
            trial = replace(steps[0], models=[each.models[0] for each in steps])
            trials = []
            for reach in _REACHES if self.trend else (1.0,):
                parts = zip(trial.models, trains, limits, strict=True)
                models = [self._member(m, rows, of(reach), reach) for m, rows, of in parts]
                scores = np.hstack([m.scores(rows) for m, rows in zip(models, tests, strict=True)])
                trials.append(task.trial(LinearSetting(trial.setting, reach), models, scores))
            best = min(trials, key=lambda each: task.risk(task.predictions(each)))
            yield replace(best, may_stop=trial.may_stop)
            if trial.may_stop and task.clock.validation_is_over:
                return

    def fit(self, rows: Rows, setting: LinearSetting) -> AdditiveModel:
        return self.fit_design(self._design(encoded(rows)), setting, encoded(rows))

    def fit_design(self, design: Rows, setting: LinearSetting, like: EncodedRows) -> AdditiveModel:
        """Fit rows whose X is as `features` gives it, and take the limits from ``like``."""
        fitted = self._path(like).fit(design, setting.alpha)
        return self._member(fitted, like, self._limits(like, setting.reach), setting.reach)

    def features(self, like: EncodedRows) -> Callable[[Encoded], Matrix]:
        """The function that gives any rows' features, for a fit to rows ``like`` these."""
        limits = self._limits(like, 0.0) if self.loss.link == "log" else FeatureRange(None, None)
        trend = (like.times.max(), _time_scale(like.times)) if self.trend else None
        return partial(_features, limits, trend)

    def training_scores(self, model: AdditiveModel, rows: EncodedRows, setting: Any) -> Floats:
        """The scores of the rows that trained ``model``."""
        return model.scores(rows)

    def _limits(self, rows: EncodedRows, reach: float) -> FeatureRange:
        """The range of the features, which grows for as long as those that follow the time do."""
        matrix, timeline = rows.linear, rows.encoding.timeline
        limits = FeatureRange.of(matrix)
        low, high = np.array(limits.low), np.array(limits.high)
        sample = matrix[:: 1 + len(rows) // _ENOUGH_WORK]
        # Only numbers are mostly filled, and indicators have no tails.
        numbers = np.flatnonzero(np.asarray((sample != 0).mean(axis=0)).ravel() > 0.5)
        values = sample[:, numbers].toarray() if sparse.issparse(sample) else sample[:, numbers]
        if self.loss.link == "log" and len(numbers):
            # One extreme feature would otherwise multiply a prediction many times.
            bottom, top = np.quantile(values, [_TAIL, 1 - _TAIL], axis=0)
            low[numbers] = np.where(top > bottom, bottom, low[numbers])
            high[numbers] = np.where(top > bottom, top, high[numbers])
        times = rows.times[:: 1 + len(rows) // _ENOUGH_WORK]
        if timeline is not None and np.ptp(times):
            slopes = (times - times.mean()) @ values / (len(times) * times.var())
            grows = np.abs(slopes) * times.std() > _GROWS * values.std(axis=0)
            # A feature that grows by a share, as prices do, gains speed.
            late = times >= np.median(times)
            if grows.any() and np.ptp(times[late]):
                centred = times[late] - times[late].mean()
                recent = centred @ values[late][:, grows] / (centred @ centred)
                slopes[grows] *= np.clip(recent / slopes[grows], 1, _MOST_SPEED_UP) ** 3
            growth = grows * slopes * reach * (timeline.delay + timeline.horizon)
            low[numbers] += np.minimum(growth, 0)
            high[numbers] += np.maximum(growth, 0)
        return replace(limits, low=low, high=high)

    @cached_property
    def _unit(self) -> float:
        """What a penalty of one is, so that the choice does not depend on the target's unit."""
        y, weights = self.task.data.target, self.task.data.weights
        if self.loss.for_classes or not np.ptp(y):
            return 1.0
        constant = np.full(len(y), self.loss.best_constant(y, weights))
        risk = np.average(self.loss.judge(constant, y), weights=weights)
        return float(risk if self.loss.link == "log" else risk / np.var(y))

    def _path(self, rows: EncodedRows) -> LinearLearner:
        data = self.task.data
        options: dict[str, Any] = {"tol": 1e-3, "max_iter": 100, "random_state": self.task.seed}
        if self.task.signs:
            signs = linear_signs(rows.encoding, self.task.signs)
            options["signs"] = np.append(signs, 0) if self.trend else signs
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
        X = self.features(rows)(rows)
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

    def _member(
        self, fitted: Any, rows: EncodedRows, limits: FeatureRange, reach: float
    ) -> AdditiveModel:
        coef, intercept = np.atleast_2d(fitted.coef_), np.atleast_1d(fitted.intercept_)
        if self.loss.n_scores > 1:
            coef, intercept = _among_all_classes(fitted, self.loss.n_scores)
        ceiling = ceiling_of(self.loss, rows, grows=self.trend)
        timeline = rows.encoding.timeline
        if not self.trend or timeline is None:
            return AdditiveModel(
                self.loss.link, intercept, (LinearTerm(limits, coef.T.copy()),), ceiling
            )
        slope, last = coef[:, -1] * _time_scale(rows.times), float(rows.times.max())
        further = reach * (timeline.delay + timeline.horizon)
        trend = TrendTerm(timeline.first, last + further, timeline.end, slope)
        terms = LinearTerm(limits, coef[:, :-1].T.copy()), trend
        return AdditiveModel(self.loss.link, intercept + slope * further, terms, ceiling)


def _features(limits: FeatureRange, trend: tuple[float, float] | None, rows: Encoded) -> Matrix:
    """The clipped features and, with the origin and scale of a ``trend``, the time."""
    matrix = limits.clip(rows.linear)
    return matrix if trend is None else with_columns(matrix, [(rows.times - trend[0]) * trend[1]])


def _time_scale(times: Floats) -> float:
    return float(_TREND_SCALE / (times.std() or np.inf))  # a single time gives a feature of zeros


def _among_all_classes(fitted: Any, n_classes: int) -> tuple[Floats, Floats]:
    """The coefficients and intercepts, with a line for each class that the rows lacked too."""
    coef = np.zeros((n_classes, fitted.n_features_in_))
    intercept = np.full(n_classes, -_ABSENT)
    intercept[fitted.classes_] = 0.0
    scored = fitted.classes_[-len(fitted.coef_) :]  # of two classes, only the second has a score
    coef[scored] = fitted.coef_
    intercept[scored] = fitted.intercept_
    return coef, intercept
