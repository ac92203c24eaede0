"""One LightGBM booster, grown a few rounds at a time under weights that change."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..._data.groups import positions
from ..._data.rows import Rows
from ..._data.targets import label_rows
from ..._errors import InputError
from ..._losses.base import Loss
from ..._typing import Floats, Indices, Labels, Matrix, Targets
from ..training_data import TrainingData
from .leaves import stumps

if TYPE_CHECKING:
    import lightgbm as lgb  # imported on first use, so that linear models work without it

# The largest Newton step, in logits. Without it a rare class's tiny Hessian throws scores far off.
_MAX_LOGIT_STEP = 2.0


@dataclass(frozen=True)
class WeightedTargets:
    """What is known of each row besides its features. ``weights`` have mean one.

    ``offset`` holds scores of shape (K, n) that the trees add to.
    """

    target: Targets
    weights: Floats
    group: Indices | None
    offset: Floats | None = None

    def take(self, rows: Indices) -> WeightedTargets:
        """Some of the rows."""
        group = None if self.group is None else self.group[rows]
        offset = None if self.offset is None else self.offset[:, rows]
        return WeightedTargets(self.target[rows], self.weights[rows], group, offset)

    @classmethod
    def stack(cls, parts: Sequence[WeightedTargets]) -> WeightedTargets:
        """The rows of all parts."""
        columns: list[Any] = [
            None if column[0] is None else np.concatenate(column, axis=-1)
            for column in zip(*(vars(part).values() for part in parts), strict=True)
        ]
        return cls(*columns)


@dataclass(frozen=True)
class Numbering:
    """Numbers the classes and groups of any rows as those of a sample are numbered."""

    by: str
    classes: Labels | None
    groups: Labels | None

    @classmethod
    def of(cls, data: TrainingData) -> Numbering:
        return cls(data.by, data.classes, None if data.groups is None else data.groups.labels)

    def targets(self, rows: Rows) -> WeightedTargets:
        """The targets, weights and group codes of rows that all have positive weight."""
        found, _ = label_rows(
            rows.y, None, rows.sample_group, self.by, classification=self.classes is not None
        )
        target = found.y
        if found.classes is not None and self.classes is not None:
            target = positions(found.classes, self.classes)[found.y]
        group = None
        if found.groups is not None and self.groups is not None:
            group = positions(found.groups.labels, self.groups)[found.groups.codes]
        weights = rows.weights
        return WeightedTargets(target, weights, group)


class WeightFactors(NamedTuple):
    """The adversary's factors on the weights: one per group, or a function of a row's loss.

    In the second case ``factors`` are the function's values at the losses ``knots``.
    """

    factors: Floats
    knots: Floats | None = None


@dataclass(frozen=True)
class TreeOptions:
    """How trees are grown: ``params`` go to LightGBM, and ``changes(round)`` before a round."""

    loss: Loss
    params: dict[str, Any]
    changes: Callable[[int], dict[str, Any]]


def bin_rows(
    params: dict[str, Any], X: Matrix, categorical: list[int], *, keep_raw: bool = False
) -> lgb.Dataset:
    """The rows as LightGBM takes them. Earlier trees can score them only with ``keep_raw``."""
    import lightgbm as lgb

    return lgb.Dataset(
        X, categorical_feature=categorical, params=params, free_raw_data=not keep_raw
    )


class GrowingBooster:
    """A booster on its training rows. It owns the intercept, which LightGBM never sees.

    It continues the ``earlier`` trees, which may have grown on other rows.
    """

    def __init__(
        self,
        options: TreeOptions,
        data: lgb.Dataset,
        rows: WeightedTargets,
        earlier: lgb.Booster | None = None,
    ) -> None:
        import lightgbm as lgb

        self.options = options
        self._earlier = earlier
        self.rows = rows
        loss = options.loss
        params = {"objective": "none", "metric": "none", "num_class": loss.n_scores}
        params["max_delta_step"] = 0.0 if loss.link == "identity" else _MAX_LOGIT_STEP
        params |= options.params
        try:
            data.construct()
            self._can_split = any(data.feature_num_bin(j) > 1 for j in range(data.num_feature()))
            if earlier is not None and self._can_split:
                self.trees = _continuing(earlier, params, data)
            else:
                self.trees = lgb.Booster(params, data)
        except lgb.basic.LightGBMError as error:
            raise InputError(f"LightGBM refuses its parameters: {error}".strip()) from error
        self.rounds = 0
        self._weights = rows.weights
        self._offset = 0.0 if rows.offset is None else rows.offset
        if rows.offset is not None:
            self.intercept = np.zeros(loss.n_scores)
        else:
            self.intercept = self._class_logits() if loss.for_classes else self._best_constant()

    def watch(self, held_out: lgb.Dataset, offset: Floats | None = None) -> None:
        """Keep the scores of these rows up to date. They must be binned like the training rows."""
        self.trees.add_valid(held_out, "held out")
        self._held_out_offset = 0.0 if offset is None else offset

    def held_out_scores(self) -> Floats:
        """The scores of the watched rows."""
        return self._scores(self.trees.eval_valid) + self._held_out_offset + self.intercept[:, None]

    def resume(self, rounds: int, intercept: Floats, update: WeightFactors | None) -> None:
        """Go on after ``rounds`` of the earlier trees, which ended under this ``update``."""
        self.rounds = rounds
        self.intercept = intercept
        if update is not None:
            self._reweight(update)

    def grow(self, rounds: int, update: WeightFactors | None) -> None:
        """Add rounds of trees under the weights that ``update`` gives."""
        if update is not None:
            self._reweight(update)
            if self.options.loss.for_classes and update.knots is None:
                # By Bayes' rule a new class mix moves only the intercept, not the trees.
                self.intercept = self._class_logits()
        for _ in range(rounds):
            if changes := self.options.changes(self.rounds):
                self.trees.reset_parameter(changes)
            if self._can_split:  # LightGBM fails on rows whose features are all constant
                self.trees.update(fobj=self._newton_terms)
            self.rounds += 1

    def detached(self, rounds: int | None = None) -> lgb.Booster:
        """The trees of the first ``rounds``, or all, without the training rows."""
        import lightgbm as lgb

        return lgb.Booster(model_str=self.trees.model_to_string(rounds))

    def with_link(self) -> lgb.Booster:
        """End the training. As `detached`, but ``predict`` applies the link of the loss."""
        data = self.trees.train_set
        objective = link_objective(self.options.loss)
        if not self._can_split:
            return self._earlier or stumps(objective, data.num_feature())
        data.set_label(np.ones(data.num_data()))  # LightGBM's objectives check their labels
        self.trees.reset_parameter(objective)
        return self.detached()

    def _reweight(self, update: WeightFactors) -> None:
        if update.knots is None:
            factors = update.factors[self.rows.group]
        else:
            scores = self._scores(self.trees.eval_train) + self._offset + self.intercept[:, None]
            losses = self.options.loss.value(scores, self.rows.target)
            factors = np.interp(losses, update.knots, update.factors)
        weights = self.rows.weights * factors
        self._weights = weights / weights.mean()

    def _newton_terms(self, predictions: Floats, _: lgb.Dataset) -> tuple[Floats, Floats]:
        """Each row's weighted gradient and curvature, as LightGBM asks of a custom objective."""
        loss = self.options.loss
        weights = self._weights
        scores = np.add(np.atleast_2d(predictions.T), self.intercept[:, None], order="C")
        if self.rows.offset is not None:
            scores += self.rows.offset
        _value, gradient, curvature, _slack = loss.expand(scores, self.rows.target, 1e-100)
        if loss.link == "log":
            # Curvature of mean one makes the penalty on leaves independent of the target's unit.
            weights = weights / np.average(curvature[0], weights=weights)
            return self._centred(gradient[0] * weights, curvature[0] * weights)
        if not loss.for_classes:
            # One curvature for all rows: exact for squared error, and for losses with a kink a
            # step that shrinks with the residuals.
            weighted = weights * gradient[0]
            size = weighted @ gradient[0]
            descent = weighted @ (scores[0] - self.rows.target)
            return self._centred(weighted * (descent / size if size > 0 else 0.0), weights)
        gradient *= weights
        if loss.n_scores == 1:
            terms = gradient[0], curvature[0] * weights
            return terms if self.rows.group is not None else self._centred(*terms)
        # The softmax's diagonal, with Friedman's factor for stepping in all classes at once.
        curvature *= 1 - curvature
        curvature *= weights * (loss.n_scores / (loss.n_scores - 1))
        return gradient.T, curvature.T

    def _centred(self, gradient: Floats, curvature: Floats) -> tuple[Floats, Floats]:
        """Let the intercept take the step that all rows share: a tree without a split is lost."""
        step = gradient.sum() / (curvature.sum() + self.options.params["lambda_l2"])
        self.intercept = self.intercept - self.options.params["learning_rate"] * step
        return gradient - step * curvature, curvature

    def _class_logits(self) -> Floats:
        n_scores = self.options.loss.n_scores
        sizes = np.bincount(self.rows.target, self._weights, max(n_scores, 2)).astype(np.float64)
        # Half a row keeps a class that this fold lacks finite.
        logits = np.log(sizes + 0.5)
        centred: Floats = np.diff(logits) if n_scores == 1 else logits - logits.mean()
        return centred

    def _best_constant(self) -> Floats:
        loss = self.options.loss
        constant = loss.best_constant(self.rows.target, self.rows.weights)
        return loss.scores(np.array([constant])).ravel()

    @staticmethod
    def _scores(evaluate: Any) -> Floats:
        """The scores that LightGBM keeps for some rows. It shows them only to a metric."""
        seen: list[Floats] = []

        def metric(predictions: Floats, _: lgb.Dataset) -> tuple[str, float, bool]:
            seen.append(np.array(np.atleast_2d(predictions.T), order="C"))
            return "scores", 0.0, False

        evaluate(metric)
        return seen[0]


def link_objective(loss: Loss) -> dict[str, Any]:
    """The parameters of an objective of LightGBM that has the same link as ``loss``."""
    if loss.for_classes:
        name = "binary" if loss.n_scores == 1 else "multiclass"
    else:
        name = "poisson" if loss.link == "log" else "regression"
    return {"objective": name, "num_class": loss.n_scores}


def _continuing(earlier: lgb.Booster, params: dict[str, Any], data: lgb.Dataset) -> lgb.Booster:
    """A booster on ``data`` that begins with the ``earlier`` trees and their scores.

    Only ``lgb.train`` takes earlier trees, and it insists on a round, which is then taken back.
    """
    import lightgbm as lgb

    def flat(scores: Floats, _: lgb.Dataset) -> tuple[Floats, Floats]:
        return np.ones_like(scores), np.ones_like(scores)

    params = params | {"objective": flat}
    booster = lgb.train(params, data, 1, init_model=earlier, keep_training_booster=True)
    return booster.rollback_one_iter()
