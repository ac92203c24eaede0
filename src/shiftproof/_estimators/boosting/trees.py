"""One LightGBM booster, grown a few rounds at a time under weights that change."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..._errors import InputError
from ..._losses.base import Loss
from ..._typing import Floats, Indices, Matrix, Targets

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

    def starting_from(self, scores: Floats) -> WeightedTargets:
        """The rows with ``scores`` added to their offset."""
        return replace(self, offset=scores if self.offset is None else self.offset + scores)

    @classmethod
    def stack(cls, parts: Sequence[WeightedTargets]) -> WeightedTargets:
        """The rows of all parts."""
        columns: list[Any] = [
            None if column[0] is None else np.concatenate(column, axis=-1)
            for column in zip(*(vars(part).values() for part in parts), strict=True)
        ]
        return cls(*columns)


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


def bin_rows(params: dict[str, Any], X: Matrix, categorical: list[int]) -> lgb.Dataset:
    """The rows as LightGBM takes them."""
    import lightgbm as lgb

    return lgb.Dataset(X, categorical_feature=categorical, params=params)


class GrowingBooster:
    """A booster on its training rows. It owns the intercept, which LightGBM never sees.

    Where several machines each hold some of the rows, ``total`` adds up their sums.
    """

    def __init__(
        self,
        options: TreeOptions,
        data: lgb.Dataset,
        rows: WeightedTargets,
        total: Callable[[Floats], Floats] = np.asarray,
    ) -> None:
        import lightgbm as lgb

        self.options = options
        self._total = total
        self.rows = rows
        loss = options.loss
        params = {"objective": "none", "metric": "none", "num_class": loss.n_scores}
        params["max_delta_step"] = 0.0 if loss.link == "identity" else _MAX_LOGIT_STEP
        try:
            self.trees = lgb.Booster(params | options.params, data)
        except lgb.basic.LightGBMError as error:
            raise InputError(f"LightGBM refuses its parameters: {error}".strip()) from error
        self._can_split = any(data.feature_num_bin(j) > 1 for j in range(data.num_feature()))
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
        """Go on after ``rounds`` on other rows, whose trees are in these rows' offset."""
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

    @property
    def text(self) -> str:
        """The trees, as LightGBM writes a model."""
        return self.trees.model_to_string()

    def detached(self) -> lgb.Booster:
        """The trees without the training rows."""
        import lightgbm as lgb

        return lgb.Booster(model_str=self.text)

    def _reweight(self, update: WeightFactors) -> None:
        if update.knots is None:
            factors = update.factors[self.rows.group]
        else:
            scores = self._scores(self.trees.eval_train) + self._offset + self.intercept[:, None]
            losses = self.options.loss.value(scores, self.rows.target)
            factors = np.interp(losses, update.knots, update.factors)
        weights = self.rows.weights * factors
        self._weights = weights / self._ratio(weights.sum(), len(weights))

    def _ratio(self, above: float, below: float) -> float:
        """The ratio of two sums over all rows, or zero if the second is."""
        above, below = self._total(np.array([above, below]))
        return above / below if below > 0 else 0.0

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
            weights = weights / self._ratio((curvature[0] * weights).sum(), weights.sum())
            return self._centred(gradient[0] * weights, curvature[0] * weights)
        if not loss.for_classes:
            # One curvature for all rows: exact for squared error, and for losses with a kink a
            # step that shrinks with the residuals.
            weighted = weights * gradient[0]
            size = weighted @ gradient[0]
            descent = weighted @ (scores[0] - self.rows.target)
            return self._centred(weighted * self._ratio(descent, size), weights)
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
        gradient_sum, curvature_sum = self._total(np.array([gradient.sum(), curvature.sum()]))
        step = gradient_sum / (curvature_sum + self.options.params["lambda_l2"])
        self.intercept = self.intercept - self.options.params["learning_rate"] * step
        return gradient - step * curvature, curvature

    def _class_logits(self) -> Floats:
        n_scores = self.options.loss.n_scores
        sizes = np.bincount(self.rows.target, self._weights, max(n_scores, 2)).astype(np.float64)
        # Half a row keeps a class that this fold lacks finite.
        logits = np.log(self._total(sizes) + 0.5)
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
