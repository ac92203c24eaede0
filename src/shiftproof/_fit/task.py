"""What all learners of one automatic fit share: the rows, the losses and the clock."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import softmax

from .._estimators.encoding import Encoding
from .._estimators.learner import Fold, Trial
from .._estimators.offsets import per_class
from .._estimators.search import Risks, Scorer
from .._estimators.training_data import TrainingData
from .._losses.base import Loss
from .._losses.measure import Measure
from .._model.members import AdditiveModel, Member, OwnModel
from .._typing import Floats
from .features import EncodedRows
from .validation import Plan

# Of a time limit, this share goes to validation. The rest is for blending, refitting and judging.
_VALIDATION_SHARE = 0.55
# In time, the last fold weighs so many times the first.
_LAST_FOLD = 4.0


@dataclass(frozen=True)
class Clock:
    """A time limit in seconds, which may be infinite."""

    limit: float = math.inf
    start: float = field(default_factory=time.monotonic)

    @property
    def left(self) -> float:
        """The seconds that remain."""
        return self.limit - (time.monotonic() - self.start)

    @property
    def validation_is_over(self) -> bool:
        return time.monotonic() - self.start > _VALIDATION_SHARE * self.limit


@dataclass(frozen=True)
class Task(Scorer):
    """One problem. ``loss`` trains the learners, and the proper loss ``measure`` compares them."""

    data: TrainingData
    rows: EncodedRows
    encoding: Encoding
    plan: Plan
    loss: Loss
    measure: Measure
    clock: Clock
    seed: int
    threads: int

    @property
    def work(self) -> int:
        """Rows times scores per row, with which the cost of most learners grows."""
        return len(self.rows) * self.loss.n_scores

    @cached_property
    def floor(self) -> float:
        """The least prediction: zero for counts, prices and whatever else was never negative."""
        return 0.0 if self.data.classes is None and self.data.target.min() >= 0 else -math.inf

    @cached_property
    def held_out_weights(self) -> Floats:
        """The weights of held-out rows. An environment counts by the root of its size.

        In time, later folds count more, since they are more like the final fit.
        """
        weights = self.data.weights[self.plan.rows]
        if (cells := self.plan.cells) is not None:
            weights = weights / np.sqrt(cells.sums())[cells.codes]
        if self.plan.in_time:
            weights = weights * _LAST_FOLD ** (self.plan.fold / max(self.plan.fold.max(), 1))
        return np.asarray(weights / weights.sum())

    def losses(self, predictions: Floats) -> Floats:
        """The proper loss of each held-out prediction."""
        return self.measure.judge(predictions, self.data.target[self.plan.rows])

    def risk(self, predictions: Floats) -> float:
        """The mean proper loss of held-out predictions."""
        return float(self.held_out_weights @ self.losses(predictions))

    def risks(self, trial: Trial, folds: Sequence[Fold]) -> Risks:
        risk = self.risk(self.predictions(trial, folds))
        return Risks(risk, risk)

    def predictions(self, trial: Trial, folds: Sequence[Fold]) -> Floats:
        """A trial's held-out predictions, fold after fold."""
        if trial.scores is None:
            pairs = zip(map(self.member, trial.models), folds, strict=True)
            return np.concatenate([model.predictions(encoded(f.test)) for model, f in pairs])
        if self.data.classes is None:
            return np.asarray(trial.scores[0])
        return np.asarray(softmax(per_class(trial.scores), axis=0).T)

    def trial(self, setting: object, models: Sequence[AdditiveModel], scores: Floats) -> Trial:
        """The trial of built-in ``models``, whose held-out scores are yet to pass their link."""
        if self.data.classes is None:
            scores = models[0].through_link(scores)[None]
        return Trial(setting, models, scores)

    def member(self, model: object) -> Member:
        """What a learner fitted, as a member of the blend."""
        return model if isinstance(model, AdditiveModel) else OwnModel(model, self.data.classes)

    def ceiling(self, loss: Loss) -> float:
        """The largest score to allow. Under a log link it is that of thrice the largest target."""
        return math.log(3 * self.data.target.max()) if loss.link == "log" else math.inf


def encoded(rows: object) -> EncodedRows:
    """The rows that a built-in learner is given, under their real type."""
    assert isinstance(rows, EncodedRows)
    return rows
