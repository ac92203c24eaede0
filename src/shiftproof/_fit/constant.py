"""The model that ignores every feature, as a learner."""

from typing import Any

import numpy as np

from .._data.rows import Rows
from .._model.members import ConstantModel
from .features import encoded
from .task import TaskLearner


class ConstantLearner(TaskLearner):
    """The shares of the classes, or the value with the lowest loss."""

    def fit(self, rows: Rows, setting: Any) -> ConstantModel:
        rows, task = encoded(rows), self.task
        weights = self.weights(rows)
        if task.data.classes is None:
            return ConstantModel(np.array(task.loss.best_constant(rows.target, weights), float))
        # Half a row keeps the log loss finite for a class that these rows lack.
        sizes = np.bincount(rows.target, weights / weights.mean(), len(task.data.classes)) + 0.5
        return ConstantModel(sizes / sizes.sum())
