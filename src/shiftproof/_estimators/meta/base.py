"""Any learner that takes sample weights, trained against an adversary that sees held-out losses.

A flexible learner fits its own rows almost perfectly, so its training losses say nothing of which
group is hard. Each round therefore cross-validates. The weights follow the mean of the adversary's
answers so far, as in fictitious play, and the best round is refitted on all rows.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils import check_random_state

from ..._audit.out_of_fold import fit_keyword
from ..._data.arrays import take
from ..._data.exposure import as_rates, note_exposure
from ..._data.folds import Splits
from ..._data.rows import Rows
from ..._errors import InputError
from ..._parallel import map_folds
from ..._typing import Floats, Indices
from ..._validation import check_count
from ..adversary import KEPT_SHARE, HeldOutAdversary
from ..learner import EstimatorLearner
from ..plan import plan_validation
from ..training_data import TrainingData, training_data
from ..wrapper import WrapperMixin

_FOLDS = 3
# The rounds end once the weights would move less than this, in total variation.
_SETTLED = 0.01


@dataclass(frozen=True)
class _Round:
    """Each row's training weight, and the held-out scores and worst case that they gave."""

    weights: Floats
    scores: Floats
    risk: float


class RobustMeta(WrapperMixin, BaseEstimator, ABC):
    """What the classifier and the regressor share."""

    __metadata_request__fit: ClassVar = {"sample_group": True, "exposure": True}

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        sample_group: Any = None,
        sample_unit: Any = None,
        exposure: Any = None,
    ) -> Self:
        """Find the weights, and fit a copy of the estimator with them on all rows.

        X goes to the estimator as it is. The rows of one ``sample_unit`` are held out together.
        The other arguments are those of `RobustClassifier.fit`.
        """
        learner = self._learner()
        y, sample_weight = as_rates(y, sample_weight, exposure, classification=is_classifier(self))
        note_exposure(self, exposure)
        data = training_data(
            Rows.checked(X, y, sample_weight, sample_group=sample_group, sample_unit=sample_unit),
            shift=self.shift,
            by=self.by,
            classification=is_classifier(self),
            only_reweighting=type(self).__name__,
        )
        # Over single rows, every row needs a held-out loss of its own.
        cv = min(_FOLDS, len(data.kept)) if self.cv is None and data.groups is None else self.cv
        splits = plan_validation(data, cv, self.random_state, tuning=_FOLDS).folds.splits
        held_out = np.concatenate([test for _, test in splits])
        shift = data.reweighting(type(self).__name__)
        adversary = HeldOutAdversary(shift, data.partition(), data.weights, held_out)
        rounds = self._play(learner, data, splits, adversary)
        best = min(rounds, key=lambda each: each.risk)
        self.validation_risks_ = np.array([each.risk for each in rounds])
        model = learner.fit(_weighted(data, best.weights), None)
        self._adopt(model, data, held_out, best.scores, adversary)
        return self

    def _learner(self) -> EstimatorLearner:
        """The estimator, with a seed wherever it has none, so that fits repeat."""
        if fit_keyword(self.estimator, "sample_weight") is None:
            raise InputError(
                f"estimator={self.estimator!r:.60} does not take sample_weight. Pass one that "
                "does, or tune a classifier's decision with RobustThresholdClassifier."
            )
        seed = int(check_random_state(self.random_state).randint(2**30))
        unseeded = {
            name: seed
            for name, value in self.estimator.get_params().items()
            if name.split("__")[-1] == "random_state" and value is None
        }
        return EstimatorLearner(clone(self.estimator).set_params(**unseeded))

    def _play(
        self,
        learner: EstimatorLearner,
        data: TrainingData,
        splits: Splits,
        adversary: HeldOutAdversary,
    ) -> list[_Round]:
        """Cross-validate and reweight in turn, until the weights settle or the rounds end."""
        held_out = np.concatenate([test for _, test in splits])
        weights = data.weights
        total = np.zeros(len(weights))
        rounds = []
        for count in range(1, 1 + check_count(self.n_rounds, "n_rounds")):
            scores = self._cross_validate(learner, data, splits, weights)
            losses = self._losses(scores, data.target[held_out], adversary)
            risk, answer = _respond(adversary, data, held_out, losses)
            rounds.append(_Round(weights, scores, risk))
            total += answer
            previous = weights
            weights = data.weights * (KEPT_SHARE + (1 - KEPT_SHARE) * total / count)
            weights /= weights.mean()
            if np.abs(weights - previous).mean() / 2 < _SETTLED:
                break
        return rounds

    def _cross_validate(
        self, learner: EstimatorLearner, data: TrainingData, splits: Splits, weights: Floats
    ) -> Floats:
        rows = _weighted(data, weights)

        def score(train: Indices, test: Indices) -> Floats:
            model = learner.fit(rows.take(train), None)
            return self._scores_of(model, take(rows.X, test), data.classes)

        return np.hstack(map_folds(score, splits, n_jobs=self.n_jobs))

    @abstractmethod
    def _scores_of(self, model: Any, X: Any, classes: Any) -> Floats:
        """A fitted model's scores, with one column for each row."""

    @abstractmethod
    def _losses(self, scores: Floats, target: Any, adversary: HeldOutAdversary) -> Floats:
        """Each held-out row's loss."""

    @abstractmethod
    def _adopt(
        self,
        model: Any,
        data: TrainingData,
        held_out: Indices,
        scores: Floats,
        adversary: HeldOutAdversary,
    ) -> None:
        """Store the final model."""


def _weighted(data: TrainingData, weights: Floats) -> Rows:
    return replace(data.rows(), sample_weight=weights if np.ptp(weights) else None)


def _respond(
    adversary: HeldOutAdversary, data: TrainingData, held_out: Indices, losses: Floats
) -> tuple[float, Floats]:
    """The held-out worst case, and the factor by which its mix multiplies each row's weight."""
    if data.groups is None:
        shares = adversary.row_shares
        case = adversary.shift.worst_case(losses, shares)
        factors = np.ones(len(data.kept))
        factors[held_out] = case.probabilities / shares
        return case.risk, factors
    case = adversary.assess(losses)
    factors = np.ones(len(data.groups))
    factors[adversary.present] = case.probabilities / adversary.shares
    return case.risk, factors[data.groups.codes]
