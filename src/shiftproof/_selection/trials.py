"""Held-out trials of the linear and the boosting candidates. Only the winner is ever refitted."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from .._data.arrays import take
from .._errors import CollapseWarning, ConcentrationWarning
from .._estimators.boosting.features import (
    as_table,
    categorical_positions,
    find_categories,
    to_matrix,
)
from .._estimators.boosting.models import RobustBoostingClassifier, RobustBoostingRegressor
from .._estimators.boosting.rehearsal import Fold, Rehearsal
from .._estimators.linear.models import RobustClassifier, RobustRegressor
from .._estimators.linear.path import fit_path
from .._estimators.offsets import among_all_classes, per_class
from .._estimators.threshold import RobustThresholdClassifier
from .._typing import Floats, Indices
from .judge import Judge
from .result import Candidate

ALPHAS = (1.0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6)
# The rest are tried only if the last of these still lowered a risk by _GAIN, relatively.
_ALWAYS_TRIED = 4
_GAIN = 0.003


@dataclass(frozen=True)
class Trial:
    """A candidate, and how to fit it on the encoded features of all rows."""

    candidate: Candidate
    refit: Callable[[Any], Any]


@dataclass(frozen=True)
class Encoded:
    """One split's features, encoded by what its training rows taught."""

    train: Indices
    test: Indices
    X_train: Any
    X_test: Any


class LinearTrials:
    """Linear models along a path of penalties."""

    def __init__(
        self,
        judge: Judge,
        folds: list[Encoded],
        alphas: Sequence[float],
        sample_group: Any,
        seed: int,
    ) -> None:
        self.judge, self.data, self.folds = judge, judge.data, folds
        self.alphas, self.sample_group, self.seed = alphas, sample_group, seed

    def __call__(self, training: str) -> Iterator[Trial]:
        """The best alpha without offsets, and the best with them."""
        judge, path, risks, promises = self.judge, [], [], []
        for alphas in filter(None, (self.alphas[:_ALWAYS_TRIED], self.alphas[_ALWAYS_TRIED:])):
            for models in zip(
                *(self._path(fold, training, alphas) for fold in self.folds), strict=True
            ):
                pairs = list(zip(models, self.folds, strict=True))
                path.append(np.hstack([self._scores(*pair) for pair in pairs]))
                if self.data.shift.kind == "transport":
                    risks.append(judge.risks_when_moved((m, f.X_test, f.test) for m, f in pairs))
                else:
                    risks.append(judge.risks(path[-1]))
                promises.append(judge.promise(per_class(path[-1])) if judge.tunes_offsets else 0.0)
            worst = [each.worst_case_risk for each in risks]
            if not (_gained(worst) or _gained(promises)):
                break
        best = int(np.argmin(worst))
        candidate = Candidate("linear", training, False, self.alphas[best], *risks[best])
        yield Trial(candidate, partial(self._refit, candidate, None))
        if judge.tunes_offsets:
            best = int(np.argmin(promises))
            tuned = judge.risks_with_offsets(path[best])
            candidate = Candidate("linear", training, True, self.alphas[best], *tuned)
            yield Trial(candidate, partial(self._refit, candidate, per_class(path[best])))

    def _estimator(self, training: str) -> Any:
        kind = RobustRegressor if self.data.classes is None else RobustClassifier
        if training == "robust":
            return kind(shift=self.data.shift, by=self.data.by, random_state=self.seed)
        return kind(shift="kl:0")

    def _metadata(self, training: str, rows: Indices, labels: Any) -> dict[str, Any]:
        data = self.data
        weights = data.balanced_weights() if training == "reweighted" else data.weights
        grouped = training == "robust" and "group" in data.by
        return {
            "sample_weight": weights[rows] if np.ptp(weights) else None,
            "sample_group": take(labels, rows) if grouped else None,
        }

    def _path(self, fold: Encoded, training: str, alphas: Sequence[float]) -> list[Any]:
        model = self._estimator(training).set_params(tol=1e-4)
        metadata = self._metadata(training, fold.train, self.data.partition().codes)
        with warnings.catch_warnings():
            # A bad candidate simply loses. If it wins, its refit warns.
            for category in (CollapseWarning, ConcentrationWarning, ConvergenceWarning):
                warnings.simplefilter("ignore", category)
            y = self.data.target[fold.train]
            return fit_path(model, fold.X_train, y, alphas=alphas, **metadata)

    def _scores(self, model: Any, fold: Encoded) -> Floats:
        data = self.data
        if data.classes is None:
            return np.atleast_2d(model.predict(fold.X_test))
        known = per_class(np.atleast_2d(model.decision_function(fold.X_test).T))
        return among_all_classes(known, model.classes_, len(data.classes))

    def _refit(self, candidate: Candidate, scores: Floats | None, X: Any) -> Any:
        data, rows = self.data, np.arange(len(self.data.target))
        y = data.target if data.classes is None else data.classes[data.target]
        model = self._estimator(candidate.training).set_params(alpha=candidate.alpha)
        model.fit(X, y, **self._metadata(candidate.training, rows, self.sample_group))
        if scores is None:
            return model
        wrapper = RobustThresholdClassifier(clone(model), shift=data.shift, by=data.by)
        return wrapper._tune(model, data, self.judge.rows, scores)


class BoostingTrials:
    """The rehearsal that fitting begins with already gives held-out scores."""

    def __init__(self, judge: Judge, folds: list[Encoded], seed: int) -> None:
        self.judge, self.data, self.seed = judge, judge.data, seed
        self.folds = [_for_lightgbm(fold) for fold in folds]

    def __call__(self, training: str) -> Iterator[Trial]:
        """The same trees without offsets and with them."""
        judge, data = self.judge, self.data
        kind = RobustBoostingRegressor if data.classes is None else RobustBoostingClassifier
        model = kind(shift=data.shift, by=data.by, training=training, random_state=self.seed)
        rehearsal = model._rehearse(data, self.folds, judge.rows, self.seed)
        for offsets in (False, True)[: 1 + judge.tunes_offsets]:
            risks = (judge.risks_with_offsets if offsets else judge.risks)(rehearsal.scores)
            if judge.tunes_offsets:
                model = clone(model).set_params(tune_offsets=offsets)
            candidate = Candidate("boosting", training, offsets, None, *risks)
            yield Trial(candidate, partial(self._refit, model, rehearsal))

    def _refit(self, model: Any, rehearsal: Rehearsal, X: Any) -> Any:
        matrix = model._learn_features(as_table(X))
        return model._replay(matrix, self.data, rehearsal, self.judge.rows, self.seed)


def _for_lightgbm(fold: Encoded) -> Fold:
    tables = as_table(fold.X_train), as_table(fold.X_test)
    categories = find_categories(tables[0], None)
    X_train, X_test = (to_matrix(table, categories) for table in tables)
    return Fold(fold.train, X_train, X_test, categorical_positions(categories))


def _gained(risks: list[float]) -> bool:
    return risks[-1] < (1 - _GAIN) * min(risks[:-1], default=np.inf)
