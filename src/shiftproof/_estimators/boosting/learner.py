"""Robust boosting as a learner. Its own early stopping gives the held-out scores."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from sklearn.base import clone

from ..._data.rows import Rows
from ..learner import Fold, Learner, Trial
from ..training_data import TrainingData
from .features import as_table, categorical_positions, find_categories, to_matrix
from .models import RobustBoostingClassifier, RobustBoostingRegressor
from .validation import BoostingRun, MatrixFold

if TYPE_CHECKING:
    from ..spread import Spread


class BoostingLearner(Learner):
    """Trees for ``data``, with the group weights that ``training`` names.

    Where ``data`` is a sample, setting ``spread`` makes `fit` train on all rows.
    """

    name = "boosting"
    spread: "Spread | None" = None

    def __init__(self, data: TrainingData, training: str, seed: int, **options: Any) -> None:
        family = RobustBoostingRegressor if data.classes is None else RobustBoostingClassifier
        self.estimator = family(
            data.shift, by=data.by, training=training, random_state=seed, **options
        )
        self.data = data
        self.seed = seed

    def cross_validate(self, folds: Sequence[Fold]) -> Iterator[Trial]:
        run = self.estimator._cross_validate(self.data, map(_as_matrices, folds), self.seed)
        scores = run.scores
        if self.data.classes is None:  # a regression is judged by its predictions
            scores = self.estimator._training_loss(self.data).predictions(scores)[None]
        yield Trial(run, scores=scores)

    def fit(self, rows: Rows, setting: BoostingRun) -> Any:
        model = clone(self.estimator)
        if self.data.classes is not None:
            model.set_params(tune_offsets=False)
        return self._refit(model, rows, setting)

    def fit_with_offsets(self, rows: Rows, setting: Any, wrap: Callable[[Any], Any]) -> Any:
        return self._refit(clone(self.estimator), rows, setting)

    def _refit(self, model: Any, rows: Rows, run: BoostingRun) -> Any:
        matrix = model._learn_features(as_table(rows.X))
        return model._refit(matrix, self.data, run, self.seed, self.spread)


def _as_matrices(fold: Fold) -> MatrixFold:
    assert fold.split is not None
    train, test = as_table(fold.train.X), as_table(fold.test.X)
    categories = find_categories(train, None)
    matrices = to_matrix(train, categories), to_matrix(test, categories)
    return MatrixFold(*fold.split, *matrices, categorical_positions(categories))
