"""Linear models along a path of penalties, as a learner."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import ConvergenceWarning

from ..._data.rows import Rows
from ..._errors import ShiftproofWarning
from ..._parallel import map_folds
from ..._solvers.data import is_dask
from ..learner import Fold, Learner, Trial
from .path import fit_path


class LinearLearner(Learner):
    """A linear ``estimator`` with each of ``alphas``, strongest first.

    Those after the first ``always_tried`` are skipped if the risk has stopped falling.
    """

    name = "linear"

    def __init__(
        self,
        estimator: Any,
        alphas: Sequence[float],
        *,
        always_tried: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.settings = alphas
        self.always_tried = always_tried or len(alphas)
        self.n_jobs = n_jobs

    def fit(self, rows: Rows, setting: float) -> Any:
        model = clone(self.estimator).set_params(alpha=setting)
        return model.fit(rows.X, rows.y, rows.sample_weight, sample_group=rows.sample_group)

    def cross_validate(self, folds: Sequence[Fold]) -> Iterator[Trial]:
        first, rest = self.settings[: self.always_tried], self.settings[self.always_tried :]
        for alphas in filter(len, (first, rest)):
            arguments = [(fold.train, alphas) for fold in folds]
            paths = map_folds(self._path, arguments, n_jobs=self.n_jobs)
            for alpha, *models in zip(alphas, *paths, strict=True):
                yield Trial(alpha, models, may_stop=alpha == first[-1])

    def _path(self, rows: Rows, alphas: Sequence[float]) -> list[Any]:
        if is_classifier(self.estimator) and not is_dask(rows.y) and _has_one_class(rows):
            return [DummyClassifier().fit(rows.X, rows.y, rows.sample_weight)] * len(alphas)
        with warnings.catch_warnings():
            # A bad setting simply loses. If it wins, its refit warns.
            for category in (ShiftproofWarning, ConvergenceWarning):
                warnings.simplefilter("ignore", category)
            return fit_path(
                clone(self.estimator),
                rows.X,
                rows.y,
                alphas=alphas,
                sample_weight=rows.sample_weight,
                sample_group=rows.sample_group,
            )


def _has_one_class(rows: Rows) -> bool:
    y = rows.y if rows.sample_weight is None else rows.y[rows.sample_weight > 0]
    return bool(np.all(y == y[:1]))
