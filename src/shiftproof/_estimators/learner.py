"""A way to train, and the search for its best setting on held-out rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from sklearn.base import clone

from .._audit.out_of_fold import fit_keywords
from .._data.rows import Rows
from .._typing import Floats

# A learner's later settings are tried only if the last one still lowered the risk by this share.
_GAIN = 0.003

SomeLearner = TypeVar("SomeLearner", bound="Learner")


@dataclass(frozen=True)
class Fold:
    """Rows to train on, and rows to predict."""

    train: Rows
    test: Rows


@dataclass(frozen=True)
class Trial:
    """One setting of a `Learner`, tried on every fold.

    Attributes
    ----------
    setting : object
        Whatever `Learner.fit` needs to train alike on all rows.
    models : sequence of estimators
        One for each fold, fitted on its training rows.
    scores : array of shape (n_scores, n_held_out_rows), optional
        The held-out scores, fold after fold, if the learner has them already.
    may_stop : bool
        Whether the later settings may be skipped if this one was no gain.
    """

    setting: Any = None
    models: Sequence[Any] = ()
    scores: Floats | None = None
    may_stop: bool = False


class Learner(ABC):
    """A way to train that competes in `select_model` and in the automatic estimators.

    A subclass has a ``name`` and defines `fit`. To compare several settings, it lists them in
    ``settings``, or overrides `cross_validate` if it can share work between them.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.neighbors import KNeighborsRegressor
    >>> import shiftproof as sp
    >>> class Neighbours(sp.Learner):
    ...     name = "neighbours"
    ...     settings = (1, 20)
    ...
    ...     def fit(self, rows, setting):
    ...         return KNeighborsRegressor(setting).fit(rows.X, rows.y)
    >>> X, y = load_diabetes(return_X_y=True)
    >>> sp.select_model(X, y, classification=False, learner=[Neighbours()]).model.estimators_
    (KNeighborsRegressor(n_neighbors=20),)
    """

    name: str
    settings: Sequence[Any] = (None,)

    @abstractmethod
    def fit(self, rows: Rows, setting: Any) -> Any:
        """Return an estimator fitted to ``rows.X``, ``rows.y`` and ``rows.sample_weight``."""

    def cross_validate(self, folds: Sequence[Fold]) -> Iterator[Trial]:
        """Try each setting on all folds."""
        for setting in self.settings:
            yield Trial(setting, [self.fit(fold.train, setting) for fold in folds])


class EstimatorLearner(Learner):
    """A scikit-learn estimator, as it is set up."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator
        self.name = type(estimator).__name__

    def fit(self, rows: Rows, setting: Any) -> Any:
        keywords = fit_keywords(
            self.estimator,
            sample_weight=rows.sample_weight,
            sample_group=rows.sample_group,
            sample_unit=rows.sample_unit,
        )
        return clone(self.estimator).fit(rows.X, rows.y, **keywords)


@dataclass(frozen=True)
class Result(Generic[SomeLearner]):
    """A learner's best trial. ``path`` has the risk of each setting that was tried."""

    learner: SomeLearner
    trial: Trial
    path: Floats

    @property
    def risk(self) -> float:
        return float(self.path.min())

    def refitted(self, rows: Rows) -> Any:
        """The learner with its best setting, fitted to ``rows``."""
        return self.learner.fit(rows, self.trial.setting)


def search(
    learner: SomeLearner, folds: Sequence[Fold], criterion: Callable[[Trial], tuple[float, ...]]
) -> Result[SomeLearner]:
    """Try the learner's settings on the folds. ``criterion`` is a risk, and what settles ties."""
    trials = []
    criteria: list[tuple[float, ...]] = []
    for trial in learner.cross_validate(folds):
        lowest = min(criteria, default=(np.inf,))[0]
        trials.append(trial)
        criteria.append(criterion(trial))
        if trial.may_stop and not criteria[-1][0] < (1 - _GAIN) * lowest:
            break
    best = trials[criteria.index(min(criteria))]
    return Result(learner, best, np.array([risk for risk, *_ in criteria]))
