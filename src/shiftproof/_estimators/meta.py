"""Any learner that takes sample weights, trained against an adversary that sees held-out losses.

A flexible learner fits its own rows almost perfectly, so its training losses say nothing of which
group is hard. Each round therefore cross-validates. The weights follow the mean of the adversary's
answers so far, as in fictitious play, and the best round is refitted on all rows.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, RegressorMixin, clone, is_classifier
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.validation import check_is_fitted

from .._audit.out_of_fold import fit_keyword
from .._data.arrays import take
from .._data.exposure import as_rates, as_totals, note_exposure
from .._data.folds import Splits
from .._data.rows import Rows
from .._errors import InputError
from .._losses import as_measure, has_log_link, make_loss
from .._losses.base import Loss
from .._losses.measure import Measure
from .._parallel import map_folds
from .._shifts.base import Shift
from .._typing import Floats, Indices, Labels
from .._validation import check_count
from .adversary import KEPT_SHARE, HeldOutAdversary
from .learner import EstimatorLearner
from .offsets import SmoothedErrors, tune_offsets
from .plan import plan_validation
from .threshold import RobustThresholdClassifier, check_scores, class_scores
from .training_data import TrainingData, training_data
from .wrapper import WrapperMixin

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


class RobustMetaClassifier(RobustMeta, RobustThresholdClassifier):
    """Any classifier or pipeline, reweighted and then offset for the lowest worst-case error.

    Each round cross-validates the estimator, and the adversary's answer to the held-out errors
    sets the next weights. The first round is the plain fit. The result is one fitted copy of the
    estimator with one offset per class, so its predictions are deterministic.

    Parameters
    ----------
    estimator : classifier
        Its ``fit`` takes ``sample_weight``, and it has ``predict_proba`` or ``decision_function``.
        In a pipeline, the last step gets the weights.
    shift : Shift or str, default="auto"
        A shift of the mix. Under ``kl:0`` the model is the plain one.
    by : {"auto", "class", "group", "group_and_class", "sample"}, default="auto"
        Which rows shift together.
    loss : {"zero_one", "log_loss", "brier"}, default="zero_one"
        The loss whose worst case is lowered. Offsets are tuned only for the error rate.
    n_rounds : int, default=4
        The most rounds. Each fits the estimator once on every fold.
    cv : int, splitter or iterable of splits, optional
        By default three folds, stratified by group and class, of which large data uses only some.
    n_jobs : int, optional
        Folds fitted at once.
    random_state : int or RandomState, default=0
        Seeds the folds, and any part of the estimator that has no seed.

    Attributes
    ----------
    validation_risks_ : array
        Each round's held-out worst case. The lowest is optimistic, having been chosen.
    estimator_, offsets_, classes_, shift_, by_, groups_, group_losses_, worst_case_probabilities_
        As for `RobustThresholdClassifier`.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> X, y = make_classification(2000, weights=[0.9], random_state=0)
    >>> model = RobustMetaClassifier(DecisionTreeClassifier(max_depth=3)).fit(X, y)
    >>> model.groups_
    array([0, 1])
    """

    def __init__(
        self,
        estimator: Any,
        shift: Shift | str = "auto",
        *,
        by: str = "auto",
        loss: Measure | str = "zero_one",
        n_rounds: int = 4,
        cv: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.shift = shift
        self.by = by
        self.loss = loss
        self.n_rounds = n_rounds
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _measure(self) -> Measure:
        measure = as_measure(self.loss, classification=True)
        if measure.reads == "probabilities" and not hasattr(self.estimator, "predict_proba"):
            raise InputError(f"loss='{measure}' needs predict_proba. Use loss='zero_one'.")
        return measure

    def _scores_of(self, model: Any, X: Any, classes: Labels) -> Floats:
        check_scores(model)
        return class_scores(model, X, classes)

    def _losses(self, scores: Floats, target: Indices, adversary: HeldOutAdversary) -> Floats:
        measure = self._measure()
        if measure.reads == "probabilities":
            return measure.judge(softmax(scores, axis=0).T, target)
        offsets = tune_offsets(scores, target, adversary)
        return SmoothedErrors(scores, target, adversary).errors(offsets)

    def _adopt(
        self,
        model: Any,
        data: TrainingData,
        held_out: Indices,
        scores: Floats,
        adversary: HeldOutAdversary,
    ) -> None:
        self._tune(model, data, held_out, scores)
        target = data.target[held_out]
        if self._measure().reads == "probabilities":
            losses = self._losses(scores, target, adversary)
        elif data.shift.is_plain:
            losses = scores.argmax(axis=0) != target
        else:
            return
        # Neither probabilities nor a plain fit take offsets.
        self.offsets_ = np.zeros(len(scores))
        description = adversary.describe(losses, data.groups)
        self.groups_, self.group_losses_, self.worst_case_probabilities_ = description


class RobustMetaRegressor(RegressorMixin, RobustMeta):
    """Any regressor or pipeline, reweighted for the lowest worst-case loss.

    It trains as `RobustMetaClassifier` does, and shares the options and attributes that do not
    concern classes.

    Parameters
    ----------
    loss : str or Loss, default="squared_error"
        Any of `RobustRegressor`'s. It judges the held-out predictions, so give the estimator
        the same loss to train by.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> X, y = load_diabetes(return_X_y=True)
    >>> RobustMetaRegressor(Ridge(0.1)).fit(X, y, sample_group=X[:, 1] > 0).groups_
    array([False,  True])
    """

    def __init__(
        self,
        estimator: Any,
        shift: Shift | str = "auto",
        *,
        by: str = "auto",
        loss: Loss | str = "squared_error",
        n_rounds: int = 4,
        cv: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.shift = shift
        self.by = by
        self.loss = loss
        self.n_rounds = n_rounds
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state

    def predict(self, X: Any, *, exposure: Any = None) -> Floats:
        """The predicted targets over ``exposure``, or else per unit of it."""
        check_is_fitted(self)
        return as_totals(self.estimator_.predict(X), exposure)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner = get_tags(self.estimator).input_tags
        tags.input_tags.sparse = inner.sparse
        tags.input_tags.allow_nan = inner.allow_nan
        tags.target_tags.positive_only = has_log_link(self.loss)
        return tags

    def _scores_of(self, model: Any, X: Any, classes: None) -> Floats:
        return np.asarray(model.predict(X), dtype=np.float64).reshape(1, -1)

    def _losses(self, scores: Floats, target: Floats, adversary: HeldOutAdversary) -> Floats:
        loss = make_loss(self.loss)
        predicted = loss.check_predictions(scores[0], "The estimator's prediction")
        return loss.judge(predicted, loss.check_targets(target))

    def _adopt(
        self,
        model: Any,
        data: TrainingData,
        held_out: Indices,
        scores: Floats,
        adversary: HeldOutAdversary,
    ) -> None:
        self.estimator_ = model
        self.shift_ = data.shift
        self.by_ = data.by
        losses = self._losses(scores, data.target[held_out], adversary)
        description = adversary.describe(losses, data.groups)
        self.groups_, self.group_losses_, self.worst_case_probabilities_ = description


def hardened(estimator: Any, shift: Shift | str = "auto", **options: Any) -> RobustMeta:
    """The meta-estimator that suits a classifier or a regressor."""
    family = RobustMetaClassifier if is_classifier(estimator) else RobustMetaRegressor
    return family(estimator, shift, **options)
