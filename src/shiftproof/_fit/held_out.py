"""The rows that validation held out, with the models that predicted them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._data.arrays import take
from .._data.labels import label_texts
from .._losses.measure import Measure
from .._model.blend import Blend
from .._typing import Floats, Indices, Labels, Targets
from .task import Task
from .training import Outcome


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Raw rows ``X`` and their ``target``: floats, or codes into the classes.

    ``measure`` is the proper loss of ``predictions``. ``environment`` names each row's, if any.
    ``naive`` has the held-out predictions of rules that need no model, by their names.
    """

    X: Any
    target: Targets
    weights: Floats
    environment: Labels | None
    groups: Any
    predictions: Floats
    measure: Measure
    fold: Indices
    blends: tuple[Blend, ...]
    time: Labels | None
    naive: dict[str, Floats]

    @classmethod
    def of(cls, task: Task, outcome: Outcome) -> Self:
        plan = task.plan
        rows = plan.rows[plan.judged]
        environment = None
        if (found := plan.environments) is not None:
            environment = np.array(label_texts(found.labels), dtype=object)[found.codes[rows]]
        return cls(
            take(task.rows.X, rows),
            task.data.target[rows],
            task.data.weights[rows],
            environment,
            take(task.rows.sample_group, rows),
            outcome.predictions[plan.judged],
            task.measure,
            plan.fold[plan.judged],
            outcome.fold_blends,
            task.data.given.instants.labels[task.data.given.instants.codes[task.data.kept[rows]]]
            if plan.in_time
            else None,
            {name: each[plan.judged] for name, each in outcome.naive.items()},
        )

    def predict(self, X: Any, rows: Indices) -> Floats:
        """Predict altered copies ``X`` of some ``rows``, each by the blend that held it out."""
        predictions = np.empty((len(rows), *self.predictions.shape[1:]))
        for fold in np.unique(self.fold[rows]):
            own = np.flatnonzero(self.fold[rows] == fold)
            predictions[own] = self.blends[fold].predict(take(X, own))
        return predictions
