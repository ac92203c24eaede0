"""From probabilities to a class. Costs and the shift act here, and nowhere else."""

from dataclasses import dataclass

import numpy as np

from .._losses.links import SMALLEST_PROBABILITY
from .._typing import Floats, Indices, Targets


@dataclass(frozen=True, eq=False)
class Decision:
    """The class of least expected cost, after one offset per class for the worst case.

    ``costs`` has a line for each true class and a column for each decision. None counts errors.
    With ``always``, that class is taken whatever the probabilities.
    """

    costs: Floats | None
    offsets: Floats
    always: int | None = None

    def scores(self, probabilities: Floats) -> Floats:
        """One score for each class and row, of shape (classes, rows). The largest wins."""
        if self.costs is None:
            merit = np.log(np.maximum(probabilities.T, SMALLEST_PROBABILITY))
        else:
            merit = -np.log(np.maximum(probabilities @ self.costs, SMALLEST_PROBABILITY)).T
        return np.asarray(merit + self.offsets[:, None])

    def decide(self, probabilities: Floats) -> Indices:
        if self.always is not None:
            return np.full(len(probabilities), self.always)
        return np.asarray(self.scores(probabilities).argmax(axis=0))

    def row_costs(self, decisions: Indices, y: Targets) -> Floats:
        """What each of the ``decisions`` costs, where the true classes are ``y``."""
        return np.asarray(decisions != y if self.costs is None else self.costs[y, decisions], float)
