"""Refit a boosting estimator on all rows, which stay on Dask's workers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from ..._data.rows import Rows
from ..._typing import Floats, Matrix
from ..spread import Numbering, Spread
from ..training_data import TrainingData
from .features import Categories, as_table, to_matrix
from .stages import Growth, grow_in_stages
from .trees import GrowingBooster, WeightedTargets
from .validation import BoostingRun


def refit_on_all(
    model: Any,
    spread: Spread,
    data: TrainingData,
    run: BoostingRun,
    first: GrowingBooster,
    matrix: Matrix,
) -> Growth:
    """Grow the trees of ``model`` on all the ``spread`` rows, by the schedule of ``run``.

    ``data`` and ``matrix`` are the sample, and ``first`` a booster on it with no trees yet.
    """
    factors = None
    if model.training == "reweighted" and data.groups is not None:
        factors = 1 / data.groups.shares(data.weights)
    encode = _TreeRows(spread.encode, model.categories_, Numbering.of(data), factors)
    growth = Growth.after(run, first, len(spread))
    growth = replace(growth, all_rounds=min(growth.all_rounds, model.n_estimators))
    seed = first.options.params["seed"]
    (grown,) = grow_in_stages(
        spread, encode, [growth], matrix, first.trees.train_set, seed, model.n_estimators
    )
    return grown


@dataclass(frozen=True)
class _TreeRows:
    """The features and targets of any rows. ``factors`` weigh the groups."""

    encode: Callable[[Any], Any] | None
    categories: Categories
    numbering: Numbering
    factors: Floats | None

    def __call__(self, rows: Rows) -> tuple[Matrix, list[WeightedTargets]]:
        targets = self.numbering.targets(rows)
        if self.factors is not None:
            targets = replace(targets, weights=targets.weights * self.factors[targets.group])
        table = as_table(rows.X if self.encode is None else self.encode(rows.X))
        return to_matrix(table, self.categories), [targets]
