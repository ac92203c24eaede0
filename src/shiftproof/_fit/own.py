"""The user's own estimators and learners, which read the table as it was given."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from .._audit.out_of_fold import fit_keyword
from .._data.rows import Rows
from .._estimators.encoding import explaining_dates
from .._estimators.learner import EstimatorLearner, Fold, Learner, Trial
from .._estimators.meta import hardened
from .._losses import REGRESSION_LOSSES
from .._model.members import OwnModel
from .features import encoded
from .task import Task, TaskLearner


class OwnLearner(TaskLearner):
    """Makes members of the models that ``learner`` fits."""

    def __init__(self, name: str, task: Task, learner: Learner, training: str = "plain") -> None:
        super().__init__(name, task, training)
        self.learner = learner

    def fit(self, rows: Rows, setting: Any) -> OwnModel:
        return self._member(self.learner.fit(self._weighted(rows), setting))

    def cross_validate(self, folds: Sequence[Fold]) -> Iterator[Trial]:
        folds = [replace(fold, train=self._weighted(fold.train)) for fold in folds]
        with explaining_dates(folds[0].train.X, f"learner {self.name}"):
            for trial in self.learner.cross_validate(folds):
                yield replace(trial, models=list(map(self._member, trial.models)))

    def _weighted(self, rows: Rows) -> Rows:
        if self.training != "reweighted":
            return rows
        return replace(rows, sample_weight=self.weights(encoded(rows)))

    def _member(self, model: Any) -> OwnModel:
        return OwnModel(model, self.task.data.classes)


def own_learners(task: Task, given: Any, trainings: Sequence[str]) -> list[TaskLearner]:
    """A `Learner` or an estimator, in each of the ``trainings`` that suits it and the groups."""
    if isinstance(given, Learner):
        return [OwnLearner(given.name, task, given, each) for each in trainings if each != "robust"]
    name, data = type(given).__name__, task.data
    if (
        data.groups is None
        or hasattr(given, "shift")
        or fit_keyword(given, "sample_weight") is None
    ):
        trainings = ["plain"]
    learners: list[TaskLearner] = []
    for training in trainings:
        estimator = given
        if training == "robust":
            estimator = hardened(given, data.shift, by=data.by, random_state=task.seed)
            if data.classes is None:
                # A model file stores a built-in loss by its name.
                built_in = task.loss.name in REGRESSION_LOSSES
                estimator.set_params(loss=str(task.loss) if built_in else task.loss)
        learners.append(OwnLearner(name, task, EstimatorLearner(estimator), training))
    return learners
