"""Boosted members. All of them grow on one binning of the rows."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import sparse

from .._data.rows import Rows
from .._estimators.boosting.base import MIN_ROWS_FOR_EXACT_SPLITS, round_changes
from .._estimators.boosting.features import categorical_positions
from .._estimators.boosting.stopping import (
    ErrorCriterion,
    GroupCriterion,
    RowCriterion,
    StoppingCriterion,
)
from .._estimators.boosting.trees import GrowingBooster, TreeOptions, WeightedTargets, bin_rows
from .._estimators.boosting.validation import BoostingRun, boost_on_folds
from .._estimators.encoding import Features, with_column
from .._estimators.learner import Fold, Result, Trial
from .._losses.base import Loss
from .._model.members import AdditiveModel, TreeTerm
from .._typing import Floats, Indices
from .features import EncodedRows, encoded
from .linear import LinearMember
from .task import Task, TaskLearner

_MOST_ROUNDS = 1500
_PATIENCE = 20
# All rows support a few more rounds than a fold's.
_MORE_ROUNDS = 0.12
# A learner is given up when even its projected risk is this many times the best so far.
_HOPELESS = 1.1
_FURTHER_GAINS = 4
_BINNING = {"max_bin": 127, "feature_pre_filter": False, "verbosity": -1}


class Bins:
    """The rows as LightGBM bins them: once for each encoding, whatever the fold and learner."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.params = _BINNING | {"num_threads": task.threads, "seed": task.seed}
        self._all = cache(self._bin)
        self._subsets: dict[tuple[Features, bytes], Any] = {}
        self._lock = threading.Lock()

    def of(self, rows: EncodedRows) -> Any:
        """Some of the rows, which must be in rising order."""
        with self._lock:
            key = rows.design, rows.index.tobytes()
            if key not in self._subsets:
                self._subsets[key] = self._all(rows.design).subset(rows.index.tolist()).construct()
            return self._subsets[key]

    def _bin(self, design: Features) -> Any:
        matrix = design.trees
        if self.task.plan.in_time:
            matrix = with_column(matrix[:, :-1], self.task.rows.environment)
        matrix = sparse.csr_matrix(matrix) if sparse.issparse(matrix) else matrix
        categorical = categorical_positions(design.encoding.categories)
        return bin_rows(self.params, matrix, categorical).construct()


@dataclass(frozen=True)
class TreeStyle:
    """What sets one boosted member apart.

    Attributes
    ----------
    params : dict
        For LightGBM.
    start : Result, optional
        A linear member, whose residuals the trees fit.
    weights : callable, optional
        Factors on the weights of training rows, given their environments.
    hidden : sequence of int
        Features that are never split.
    reads_time : bool
        Whether the period is a feature, so that predictions are for the latest one.
    training : {"plain", "reweighted", "robust"}
        In robust training, the task's shift reweights the rows between rounds.
    usual : bool
        As for `TaskLearner`.
    """

    params: dict[str, Any]
    start: Result[Any] | None = None
    weights: Callable[[Indices], Floats] | None = None
    hidden: Sequence[int] = field(default=())
    reads_time: bool = False
    training: str = "plain"
    usual: bool = False


@dataclass
class _ProperRisk:
    """Stop on the task's proper loss."""

    task: Task
    link: AdditiveModel
    temperature: float = 1.0

    def evaluate(self, scores: Floats, intercept: Floats) -> tuple[float, None]:
        return self.task.risk(self.link.through_link(scores)), None


class TreeMember(TaskLearner):
    """Boosting, stopped early. It is given up if it cannot come near the risk ``to_beat``."""

    def __init__(
        self, name: str, task: Task, bins: Bins, style: TreeStyle, to_beat: float = np.inf
    ) -> None:
        super().__init__(name, task, style.training)
        self.robust = style.training == "robust"
        self.usual = style.usual
        self.bins = bins
        self.style = style
        self.to_beat = to_beat
        self.linear = None if style.start is None else style.start.learner
        self.loss: Loss = self.linear.loss if isinstance(self.linear, LinearMember) else task.loss
        self.extrapolates = style.reads_time or getattr(self.linear, "extrapolates", False)
        self.empty = AdditiveModel(self.loss.link, np.zeros(1), (), task.ceiling(self.loss))

    def cross_validate(self, folds: Sequence[Fold]) -> Iterator[Trial]:
        start = self.style.start
        starts = [self.empty] * len(folds) if start is None else start.trial.models
        boosters = []
        for fold, first in zip(folds, starts, strict=True):
            test = encoded(fold.test)
            booster = self.booster(encoded(fold.train), first)
            binned = self.bins.of(test)
            offset = first.scores(test) if first.terms else None
            booster.watch(binned, offset)
            boosters.append(booster)
        run = boost_on_folds(
            boosters,
            self.task.plan.rows,
            self._criterion(),
            max_rounds=_MOST_ROUNDS,
            patience=_PATIENCE,
            adapt=self.robust,
            give_up=self._give_up,
        )
        models = [
            stacked(first, TreeTerm(booster.detached(), run.rounds), intercept)
            for first, booster, intercept in zip(starts, boosters, run.intercepts, strict=True)
        ]
        yield self.task.trial(run, models, run.scores)

    def fit(self, rows: Rows, setting: BoostingRun) -> AdditiveModel:
        first = self.first_model(rows)
        booster = self.booster(encoded(rows), first)
        for rounds, factors in setting.schedule:
            booster.grow(rounds, factors)
        booster.grow(round(_MORE_ROUNDS * setting.rounds), None)
        return stacked(first, TreeTerm(booster.detached(), booster.rounds), booster.intercept)

    def first_model(self, rows: Rows) -> AdditiveModel:
        """The model whose residuals the trees fit."""
        start = self.style.start
        return self.empty if start is None else start.learner.fit(rows, start.trial.setting)

    def booster(self, rows: EncodedRows, first: AdditiveModel) -> GrowingBooster:
        """A booster on ``rows`` that has yet to grow, and starts from the model ``first``."""
        data, style = self.task.data, self.style
        weights = self.weights(rows)
        if style.weights is not None and rows.environment is not None:
            weights = weights * style.weights(rows.environment)
        offset = None
        if isinstance(self.linear, LinearMember):
            offset = self.linear.training_scores(first, rows)
        group = data.groups.codes[rows.index] if self.robust and data.groups else None
        targets = WeightedTargets(rows.target, weights / weights.mean(), group, offset)
        return GrowingBooster(self._options(rows.trees.shape[1]), self.bins.of(rows), targets)

    def _options(self, n_features: int) -> TreeOptions:
        task, style = self.task, self.style
        gains = np.ones(n_features)
        gains[list(style.hidden)] = 0
        if task.plan.in_time:
            gains[-1] = style.reads_time
        params = self.bins.params | {
            "learning_rate": 0.1,
            "min_sum_hessian_in_leaf": 1e-4,
            "min_data_per_group": int(np.clip(len(task.rows) // 50, 5, 100)),
            "deterministic": True,
            "force_row_wise": True,
        }
        params |= style.params
        if not gains.all():
            params |= {"feature_contri": gains.tolist()}
        splits = params.get("extra_trees", False) and len(task.rows) >= MIN_ROWS_FOR_EXACT_SPLITS
        changes = partial(round_changes, seed=task.seed, rate=True, splits=bool(splits))
        return TreeOptions(self.loss, params, changes)

    def _criterion(self) -> StoppingCriterion:
        task = self.task
        if not self.robust:
            return _ProperRisk(task, self.empty)
        family: Any = RowCriterion if task.data.groups is None else GroupCriterion
        if task.data.classes is not None:
            family = ErrorCriterion
        shift = task.data.shift.as_reweighting("Boosting")
        criterion: StoppingCriterion = family(shift, task.data, task.plan.rows, self.loss)
        return criterion

    def _give_up(self, history: Sequence[tuple[int, float]]) -> bool:
        """Whether to stop, because time is up or the projected risk is far above ``to_beat``.

        The projection repeats the gain of the latter half of the rounds several times.
        """
        rounds, risks = np.transpose(history)
        gain = max(np.interp(rounds[-1] / 2, rounds, risks) - risks[-1], 0.0)
        projected = risks.min() - _FURTHER_GAINS * gain
        hopeless = rounds[-1] > _PATIENCE and projected > _HOPELESS * self.to_beat
        return bool(hopeless) or self.task.clock.validation_is_over


def stacked(first: AdditiveModel, trees: TreeTerm, intercept: Floats) -> AdditiveModel:
    """The model ``first`` plus the trees that fitted its residuals."""
    return replace(first, intercept=first.intercept + intercept, terms=(*first.terms, trees))
