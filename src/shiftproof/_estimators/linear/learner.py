"""Linear models along a path of penalties: `fit_path`, and the learner that uses it."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import ConvergenceWarning

from ..._data.rows import Rows
from ..._errors import InputError, ShiftproofWarning
from ..._parallel import map_folds
from ..._solvers.data import is_dask
from ..._validation import check_vector
from ..learner import Fold, Learner, Trial
from .base import RobustLinear

Model = TypeVar("Model", bound=RobustLinear)


def fit_path(
    estimator: Model,
    X: Any,
    y: Any,
    *,
    alphas: Any,
    sample_weight: Any = None,
    sample_group: Any = None,
    exposure: Any = None,
) -> list[Model]:
    """Fit a copy of a linear estimator for each of ``alphas``, far faster than one by one.

    The rows are checked and prepared once, and each fit starts from the one before, so give the
    strongest penalty first. The other arguments are those of ``fit``.

    Examples
    --------
    >>> import shiftproof as sp
    >>> from sklearn.datasets import load_iris
    >>> models = sp.fit_path(sp.RobustClassifier(), *load_iris(return_X_y=True), alphas=[1, 0.01])
    >>> [model.alpha for model in models], models[0].objective_ > models[1].objective_
    ([1.0, 0.01], True)
    """
    if not (isinstance(estimator, RobustLinear) and hasattr(estimator, "alpha")):
        raise InputError(
            f"estimator={estimator!r} has no path. Pass a RobustClassifier or RobustRegressor."
        )
    models = [clone(estimator).set_params(alpha=a) for a in check_vector(alphas, "alphas").tolist()]
    models[0]._fit_each(models, X, y, sample_weight, sample_group, exposure)
    return models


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
