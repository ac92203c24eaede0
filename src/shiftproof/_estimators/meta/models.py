"""The classifier and the regressor that harden a user's learner."""

from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import RegressorMixin, is_classifier
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from ..._data.exposure import as_totals
from ..._errors import InputError
from ..._losses import as_measure, has_log_link, make_loss
from ..._losses.base import Loss
from ..._losses.measure import Measure
from ..._shifts.base import Shift
from ..._typing import Floats, Indices, Labels
from ..adversary import HeldOutAdversary
from ..offsets import SmoothedErrors, tune_offsets
from ..threshold import RobustThresholdClassifier, check_scores, class_scores
from ..training_data import TrainingData
from .base import RobustMeta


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
