"""What all learners of one automatic fit share: the rows, the losses and the clock."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import softmax

from .._estimators.encoding import Encoding
from .._estimators.learner import Fold, Learner, Trial
from .._estimators.offsets import per_class
from .._estimators.plan import Plan
from .._estimators.training_data import TrainingData
from .._losses import make_loss
from .._losses.base import Loss
from .._losses.links import LINKS, SMALLEST_MEAN
from .._losses.measure import Measure
from .._model.members import AdditiveModel
from .._model.monotone import Signs
from .._typing import Floats, Indices
from .features import EncodedRows, Encoder

# Of a time limit, this share goes to validation. The rest is for blending, refitting and judging.
_VALIDATION_SHARE = 0.55
# In time, the last fold weighs so many times the first.
_LAST_FOLD = 4.0
# A trend may take a prediction to this many times the largest target.
_GROWTH = 2.0
_FEW_NEGATIVE = 0.01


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
    def validation_seconds(self) -> float:
        return _VALIDATION_SHARE * self.limit

    @property
    def validation_is_over(self) -> bool:
        return time.monotonic() - self.start > self.validation_seconds


@dataclass(frozen=True)
class Task:
    """One problem. ``loss`` trains the learners, and the proper loss ``measure`` compares them."""

    data: TrainingData
    encoder: Encoder
    plan: Plan
    loss: Loss
    measure: Measure
    clock: Clock
    seed: int
    threads: int
    signs: Signs = field(default_factory=dict)  # of the monotone columns

    @property
    def rows(self) -> EncodedRows:
        """All rows, as the final model encodes them."""
        return self.encoder.rows

    @property
    def encoding(self) -> Encoding:
        return self.rows.encoding

    @cached_property
    def folds(self) -> list[Fold]:
        return [self.encoder.fold(train, test) for train, test in self.plan.folds.splits]

    @property
    def n_classes(self) -> int:
        return 0 if self.data.classes is None else len(self.data.classes)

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

    @cached_property
    def class_mix_ratios(self) -> Floats:
        """For each held-out prediction, each class's share of all rows over that in its fold."""
        data = self.data

        def shares(rows: Indices) -> Floats:
            # Half a row keeps a class that a fold lacks finite.
            sizes = np.bincount(data.target[rows], data.weights[rows], data.target.max() + 1) + 0.5
            return np.asarray(sizes / sizes.sum())

        by_fold = np.array([shares(train) for train, _ in self.plan.folds.splits])
        return np.asarray(shares(self.rows.index) / by_fold)[self.plan.fold]

    def losses(self, predictions: Floats) -> Floats:
        """The proper loss of each held-out prediction."""
        return self.measure.judge(predictions, self.data.target[self.plan.rows])

    def risk(self, predictions: Floats) -> float:
        """The mean proper loss of held-out predictions."""
        return float(self.held_out_weights @ self.losses(predictions))

    def predictions(self, trial: Trial) -> Floats:
        """A trial's held-out predictions, fold after fold."""
        if trial.scores is None:
            pairs = zip(trial.models, self.folds, strict=True)
            return np.concatenate([model.predictions(fold.test) for model, fold in pairs])
        if self.data.classes is None:
            return np.asarray(trial.scores[0])
        return np.asarray(softmax(per_class(trial.scores), axis=0).T)

    def trial(self, setting: object, models: Sequence[AdditiveModel], scores: Floats) -> Trial:
        """The trial of built-in ``models``, whose held-out scores are yet to pass their link."""
        if self.data.classes is None:
            ceilings = np.array([model.ceiling for model in models])[self.plan.fold]
            scores = LINKS[models[0].link].predictions(np.minimum(scores, ceilings))[None]
        return Trial(setting, models, scores)

    @cached_property
    def mean_loss(self) -> Loss:
        """A smooth loss for the mean. Effects on amounts that are hardly ever negative multiply."""
        y = self.data.target
        if self.data.classes is not None:
            return self.loss
        is_amount = np.mean(y < 0) < _FEW_NEGATIVE and y.mean() > 0 and y.std() > y.mean() / 3
        return make_loss("poisson" if is_amount or self.loss.link == "log" else "squared_error")


class TaskLearner(Learner):
    """A learner whose models are members of a blend, and which ``training`` weighs the groups.

    The ``usual`` learners assume least about how environments differ. One that ``extrapolates``
    follows a trend in time. One that ``reads_history`` knows only the latest state of each entity,
    and one that ``reads_series`` has the levels of the best key.
    On a cluster, one that ``scales_out`` is refitted on all rows, and any other on the sample.
    """

    usual = False
    extrapolates = False
    reads_history = False
    reads_series = False
    scales_out = False

    def __init__(self, name: str, task: Task, training: str = "plain") -> None:
        self.name = name
        self.task = task
        self.training = training

    @property
    def title(self) -> str:
        """The name, with the training unless that is plain."""
        return self.name if self.training == "plain" else f"{self.training} {self.name}"

    def weights(self, rows: EncodedRows) -> Floats:
        """The rows' weights at the start of training."""
        data = self.task.data
        weights = data.balanced_weights() if self.training == "reweighted" else data.weights
        return weights[rows.index]


def ceiling_of(loss: Loss, rows: EncodedRows, *, grows: bool = False) -> float:
    """The largest score to allow: under a log link, that of the largest target or twice it."""
    if loss.link != "log":
        return math.inf
    return math.log(max(rows.target.max(), SMALLEST_MEAN) * (_GROWTH if grows else 1.0))
