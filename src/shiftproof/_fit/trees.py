"""Boosted members. All of them grow on one binning of the rows."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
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
from .._estimators.encoding import Features, with_columns
from .._estimators.learner import Fold, Result, Trial
from .._losses.base import Loss
from .._model.entities import History
from .._model.members import AdditiveModel, TreeTerm
from .._model.monotone import tree_constraints
from .._typing import Floats
from .entities import Entities
from .features import EncodedRows, encoded
from .histories import learn_histories
from .task import Task, TaskLearner, ceiling_of

_MOST_ROUNDS = 1500
# The adversary's weights make the held-out risk waver.
_PATIENCE, _ROBUST_PATIENCE = 10, 20
# All rows support a few more rounds than a fold's.
_MORE_ROUNDS = 0.12
# A learner is given up when even its projected risk is this many times the best so far.
_HOPELESS = 1.1
_FURTHER_GAINS, _FAIR_TRIAL = 4, 20
_MANY_LEVELS = 100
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

    def release(self) -> None:
        """Free the bins of the folds, which are made anew if they are asked for."""
        if any(design is not self.task.rows.design for design, _ in self._subsets):
            self._all.cache_clear()
        self._subsets.clear()

    def _bin(self, design: Features) -> Any:
        matrix = design.trees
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
        A member whose residuals the trees fit.
    entities : callable, optional
        It finds the entities whose histories are features.
    hidden : frozenset of str
        Columns that are never split.
    few_levels : bool
        Whether to hide the categories of many levels, which trees would learn by heart.
    reads_time : bool
        Whether the time itself is a feature, so that later rows are taken for the latest.
    rounds : int, optional
        The most rounds, all at one learning rate. By default the rate rises after the first rounds.
    training : {"plain", "reweighted", "robust"}
        In robust training, the task's shift reweights the rows between rounds.
    usual : bool
        As for `TaskLearner`.
    """

    params: dict[str, Any]
    start: Result[Any] | None = None
    entities: Callable[[EncodedRows], Entities] | None = None
    hidden: frozenset[str] = frozenset()
    few_levels: bool = False
    reads_time: bool = False
    rounds: int | None = None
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
        self.start = None if style.start is None else style.start.learner
        self.loss: Loss = task.loss if self.start is None else self.start.loss
        self.extrapolates = getattr(self.start, "extrapolates", False)
        self.reads_history = style.entities is not None
        self.reads_series = getattr(self.start, "reads_series", False)
        self.scales_out = not self.reads_history and getattr(self.start, "scales_out", True)

    def cross_validate(self, folds: Sequence[Fold]) -> Iterator[Trial]:
        start = self.style.start
        models = [self._empty(f.train) for f in folds] if start is None else start.trial.models
        grown = [
            self._booster(encoded(fold.train), model, encoded(fold.test))
            for fold, model in zip(folds, models, strict=True)
        ]
        boosters = [booster for booster, _ in grown]
        run = boost_on_folds(
            boosters,
            self.task.plan.rows,
            self._criterion(),
            max_rounds=self.style.rounds or _MOST_ROUNDS,
            patience=_ROBUST_PATIENCE if self.robust else _PATIENCE,
            adapt=self.robust,
            give_up=self._give_up,
        )
        members = [
            self.stacked(
                model, TreeTerm(booster.detached(run.rounds), run.rounds, inputs), intercept
            )
            for model, (booster, inputs), intercept in zip(
                models, grown, run.intercepts, strict=True
            )
        ]
        yield self.task.trial(run, members, run.scores)

    def fit(self, rows: Rows, setting: BoostingRun) -> AdditiveModel:
        earlier = self.earlier_model(rows)
        booster, inputs = self._booster(encoded(rows), earlier)
        for rounds, factors in setting.schedule:
            booster.grow(rounds, factors)
        booster.grow(round(_MORE_ROUNDS * setting.rounds), None)
        trees = TreeTerm(booster.detached(), booster.rounds, inputs)
        return self.stacked(earlier, trees, booster.intercept)

    def earlier_model(self, rows: Rows) -> AdditiveModel:
        """The model that the trees start from."""
        return self._empty(rows) if self.style.start is None else self.style.start.refitted(rows)

    def stacked(self, earlier: AdditiveModel, trees: TreeTerm, intercept: Floats) -> AdditiveModel:
        """The trees, added to the ``earlier`` model."""
        terms = (*earlier.terms, trees)
        return replace(earlier, intercept=earlier.intercept + intercept, terms=terms)

    def _empty(self, rows: Rows) -> AdditiveModel:
        return AdditiveModel(self.loss.link, np.zeros(1), (), ceiling_of(self.loss, encoded(rows)))

    def _booster(
        self, rows: EncodedRows, earlier: AdditiveModel, test: EncodedRows | None = None
    ) -> tuple[GrowingBooster, tuple[History, ...]]:
        """A booster on ``rows`` that has yet to grow and watches ``test``, and its histories."""
        data, style = self.task.data, self.style
        weights = self.weights(rows)
        offset = None
        if style.start is not None:
            offset = style.start.learner.training_scores(earlier, rows, style.start.trial.setting)
        group = data.groups.codes[rows.index] if self.robust and data.groups else None
        y = np.maximum(rows.target, 0) if self.loss.link == "log" else rows.target
        targets = WeightedTargets(y, weights / weights.mean(), group, offset)
        inputs: tuple[History, ...] = ()
        lines = np.empty((0, len(rows)))
        if style.entities is not None:
            keys, task = style.entities(rows).keys, self.task
            inputs, lines = learn_histories(rows, weights, keys, task.n_classes, task.seed)
            matrix = with_columns(rows.trees, list(lines)).copy()
            matrix[:, self._hidden(rows)] = 0  # a constant costs no time
            categorical = categorical_positions(rows.encoding.categories)
            binned = bin_rows(self.bins.params, matrix, categorical).construct()
        else:
            binned = self.bins.of(rows)
        booster = GrowingBooster(self.options(rows, len(lines)), binned, targets)
        if test is not None:
            held_out = None if self.reads_history else self.bins.of(test)
            if held_out is None:
                more = [line for each in inputs for line in each.scores(test)]
                held_out = binned.create_valid(
                    with_columns(test.trees, more), params=self.bins.params
                )
            booster.watch(held_out, None if offset is None else earlier.scores(test))
        return booster, inputs

    def _hidden(self, rows: EncodedRows) -> list[int]:
        """The features that are never split."""
        sizes = [len(names or ()) for names in rows.encoding.categories]
        hidden = [
            j for j, size in enumerate(sizes) if self.style.few_levels and size > _MANY_LEVELS
        ]
        columns = getattr(rows.encoding.for_trees, "feature_columns_", ())
        hidden += [j for j, name in enumerate(columns) if name in self.style.hidden]
        if rows.encoding.in_time and not self.style.reads_time:
            hidden.append(rows.design.trees.shape[1] - 1)
        return hidden

    def options(self, rows: EncodedRows, n_inputs: int = 0) -> TreeOptions:
        """How the trees are grown on these rows, with so many further inputs."""
        task, style = self.task, self.style
        params: dict[str, Any] = self.bins.params | {
            "learning_rate": 0.1,
            "min_sum_hessian_in_leaf": 1e-4,
            "min_data_per_group": int(np.clip(len(task.rows) // 50, 5, 100)),
            "deterministic": True,
            "force_row_wise": True,
        }
        params |= style.params
        params |= tree_constraints(rows.encoding, task.signs, n_inputs)
        if not self.reads_history and (hidden := self._hidden(rows)):
            gains = np.ones(rows.design.trees.shape[1])
            gains[hidden] = 0
            params["feature_contri"] = gains.tolist()
        splits = params.get("extra_trees", False) and len(task.rows) >= MIN_ROWS_FOR_EXACT_SPLITS
        rate = style.rounds is None
        changes = partial(round_changes, seed=task.seed, rate=rate, splits=bool(splits))
        return TreeOptions(self.loss, params, changes)

    def _criterion(self) -> StoppingCriterion:
        task = self.task
        if not self.robust:
            return _ProperRisk(task, self._empty(task.rows))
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
        hopeless = rounds[-1] > _FAIR_TRIAL and projected > _HOPELESS * self.to_beat
        return bool(hopeless) or self.task.clock.validation_is_over
