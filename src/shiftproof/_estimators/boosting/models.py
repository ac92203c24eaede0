"""The boosting classifier and regressor."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import ClassifierMixin, RegressorMixin

from ..._data.exposure import as_totals
from ..._errors import InputError
from ..._losses import as_measure, make_loss
from ..._losses.base import Loss
from ..._losses.classification import Logistic
from ..._losses.measure import Measure
from ..._shifts.base import Reweighting, Shift
from ..._spelling import option
from ..._typing import Floats, Indices, Labels
from ..adversary import HeldOutAdversary
from ..offsets import per_class, tune_offsets
from ..partitionwise import PartitionScoreMixin, by_partition
from ..training_data import TrainingData
from .base import BaseRobustBoosting
from .stopping import ErrorCriterion, GroupCriterion, RowCriterion, StoppingCriterion
from .validation import BoostingRun


class RobustBoostingClassifier(PartitionScoreMixin, ClassifierMixin, BaseRobustBoosting):
    """Boosted trees with the lowest worst-case error under a shift of the mix of groups.

    Boosting first runs on folds. Every few rounds the adversary reweights the groups by
    their held-out losses, and the worst-case risk decides when to stop. The rounds and weights
    up to the best point then train on all rows.

    Parameters
    ----------
    shift : Shift or str, default="auto"
        A reweighting shift. "auto" is ``kl:0.5`` over groups and ``chi2:0.1`` over rows.
    by : {"auto", "class", "group", "group_and_class", "sample"}, default="auto"
        Which rows shift together. Over rows, the adversary always watches the log loss.
    loss : {"zero_one", "log_loss"}, default="zero_one"
        The loss whose worst case matters. The trees fit the gradient of the log loss either way.
    tune_offsets : bool, default=True
        With ``loss="zero_one"``, whether to end by tuning one offset per class on the held-out
        scores, as `RobustThresholdClassifier` does.
    training : {"robust", "plain", "reweighted"}, default="robust"
        The weights of the groups in training: the adversary's, the observed ones, or equal ones.
        Early stopping and offsets serve the worst case under all three.
    n_estimators : int, default=2000
        The most rounds. Each adds one tree, or one per class if there are more than two.
    learning_rate : float or "auto", default="auto"
        "auto" is 0.1 for the first 60 rounds, and then 0.2.
    num_leaves : int, default=31
    min_child_samples : int, default=5
    reg_lambda : float, default=0.5
        The L2 penalty on leaf values, for weights of mean one.
    categorical_features : sequence of int or str, optional
        Columns that hold categories, besides a frame's text and categorical columns.
    cv : int, splitter or iterable of splits, optional
        The folds of early stopping. By default three, stratified by group and class, of which
        large data uses only as many as it takes to hold out 6,000 rows and 20 of each group.
    n_iter_no_change : int, default=20
        Stop when the risk has not gained in this many rounds, nor in the last sixth of them all.
        A gain is a fall of 1% for every hundred rounds grown, and of 2% at most.
    lightgbm_params : dict, optional
        Further LightGBM parameters, such as ``monotone_constraints`` or ``extra_trees``. Under
        ``linear_tree``, no temperature softens the probabilities.
    n_jobs : int, optional
        Threads. By default OpenMP decides.
    random_state : int or RandomState, default=0
        Seeds the folds and the split points.

    Attributes
    ----------
    booster_ : lightgbm.Booster
        The whole model. On numbers, with categories as codes, its ``predict`` gives the
        probabilities: of the second class, if there are two.
    classes_ : array
    categories_ : list
        For each feature, the text of its categories in the order of their codes, or None.
    feature_importances_ : array of shape (n_features,)
    n_iter_ : int
        The rounds kept.
    validation_risks_ : array of shape (n_checks, 2)
        The round of each check, and the held-out risk that early stopping saw.
    shift_, by_ : what "auto" chose.
    notes_ : tuple of str
        After a fit on a large Dask collection, the sample that found the rounds and weights.
    groups_, group_losses_, worst_case_probabilities_ : arrays of shape (n_groups,)
        The groups that had held-out rows, their held-out losses, and the worst mix of them.
        These rows steered training, so the losses are a little optimistic. None over rows.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = RobustBoostingClassifier().fit(X[::2], y[::2])
    >>> model.by_, model.score(X[1::2], y[1::2]) > 0.9
    ('class', True)
    """

    def __init__(
        self,
        shift: Shift | str = "auto",
        *,
        by: str = "auto",
        loss: Loss | str = "zero_one",
        tune_offsets: bool = True,
        training: str = "robust",
        n_estimators: int = 2000,
        learning_rate: float | str = "auto",
        num_leaves: int = 31,
        min_child_samples: int = 5,
        reg_lambda: float = 0.5,
        categorical_features: Sequence[int | str] | None = None,
        cv: Any = None,
        n_iter_no_change: int = 20,
        lightgbm_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.shift = shift
        self.by = by
        self.loss = loss
        self.tune_offsets = tune_offsets
        self.training = training
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.num_leaves = num_leaves
        self.min_child_samples = min_child_samples
        self.reg_lambda = reg_lambda
        self.categorical_features = categorical_features
        self.cv = cv
        self.n_iter_no_change = n_iter_no_change
        self.lightgbm_params = lightgbm_params
        self.n_jobs = n_jobs
        self.random_state = random_state

    @by_partition
    def decision_function(self, X: Any) -> Floats:
        """The logits, of shape (n_samples,) for two classes and (n_samples, n_classes) for more."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @by_partition
    def predict_proba(self, X: Any) -> Floats:
        """Class probabilities under the worst-case mix, not under the observed one."""
        logits = per_class(self._scores(X).T)
        probabilities: Floats = softmax(logits, axis=0).T
        return probabilities

    @by_partition
    def predict(self, X: Any) -> Labels:
        """The class with the largest score."""
        best = per_class(self._scores(X).T).argmax(axis=0)
        labels: Labels = self.classes_[best]
        return labels

    def _training_loss(self, data: TrainingData) -> Loss:
        measure = self._measure()
        if measure.reads != "labels" and not isinstance(measure, Loss):
            raise InputError(
                f"{option('loss', str(measure))} cannot train trees. Pass 'zero_one' or 'log_loss'."
            )
        if not isinstance(self.tune_offsets, bool | np.bool_):
            raise InputError(
                f"tune_offsets={self.tune_offsets!r} is not valid. Pass True or False."
            )
        loss = measure if isinstance(measure, Loss) else Logistic()
        return loss.with_classes(int(data.target.max()) + 1)

    def _measure(self) -> Measure:
        return as_measure(self.loss, classification=True)

    def _stopping_criterion(
        self, shift: Reweighting, data: TrainingData, rows: Indices, loss: Loss
    ) -> StoppingCriterion:
        if data.groups is None:
            return RowCriterion(shift, data, rows, loss)
        criterion = ErrorCriterion if self._measure().reads == "labels" else GroupCriterion
        return criterion(shift, data, rows, loss)

    def _finish(
        self, data: TrainingData, run: BoostingRun, adversary: HeldOutAdversary
    ) -> tuple[Floats | float, Floats]:
        self.classes_: Any = data.classes
        if self._measure().reads != "labels":
            return 0.0, self._training_loss(data).value(run.scores, data.target[run.rows])
        scores = per_class(run.scores)
        target = data.target[run.rows]
        offsets = np.zeros(len(scores))
        if self.tune_offsets:
            offsets = tune_offsets(scores, target, adversary)
        errors = (scores + offsets[:, None]).argmax(axis=0) != target
        return (np.diff(offsets) if len(offsets) == 2 else offsets), errors.astype(np.float64)


class RobustBoostingRegressor(PartitionScoreMixin, RegressorMixin, BaseRobustBoosting):
    """Boosted trees with the lowest worst-case loss under a shift of the mix of groups.

    It trains as `RobustBoostingClassifier` does, and shares the options and attributes that do
    not concern classes. ``booster_.predict`` gives the predictions.

    Parameters
    ----------
    by : {"auto", "group", "sample"}, default="auto"
    loss, epsilon, quantile, power
        As in `RobustRegressor`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = RobustBoostingRegressor().fit(X, y, sample_group=X[:, 1] > 0)
    >>> model.groups_
    array([False,  True])
    """

    def __init__(
        self,
        shift: Shift | str = "auto",
        *,
        by: str = "auto",
        loss: Loss | str = "squared_error",
        epsilon: float = 1.35,
        quantile: float = 0.5,
        power: float = 1.5,
        training: str = "robust",
        n_estimators: int = 2000,
        learning_rate: float | str = "auto",
        num_leaves: int = 31,
        min_child_samples: int = 5,
        reg_lambda: float = 0.5,
        categorical_features: Sequence[int | str] | None = None,
        cv: Any = None,
        n_iter_no_change: int = 20,
        lightgbm_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.shift = shift
        self.by = by
        self.loss = loss
        self.epsilon = epsilon
        self.quantile = quantile
        self.power = power
        self.training = training
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.num_leaves = num_leaves
        self.min_child_samples = min_child_samples
        self.reg_lambda = reg_lambda
        self.categorical_features = categorical_features
        self.cv = cv
        self.n_iter_no_change = n_iter_no_change
        self.lightgbm_params = lightgbm_params
        self.n_jobs = n_jobs
        self.random_state = random_state

    @by_partition
    def predict(self, X: Any, *, exposure: Any = None) -> Floats:
        """The predicted targets over ``exposure``, or else per unit of it."""
        scores = self._scores(X).T
        return as_totals(self._loss().predictions(scores), exposure)

    def _training_loss(self, data: TrainingData) -> Loss:
        loss = self._loss()
        loss.check_targets(data.target)
        return loss

    def _loss(self) -> Loss:
        return make_loss(self.loss, epsilon=self.epsilon, quantile=self.quantile, power=self.power)

    def _stopping_criterion(
        self, shift: Reweighting, data: TrainingData, rows: Indices, loss: Loss
    ) -> StoppingCriterion:
        return (RowCriterion if data.groups is None else GroupCriterion)(shift, data, rows, loss)

    def _finish(
        self, data: TrainingData, run: BoostingRun, adversary: HeldOutAdversary
    ) -> tuple[Floats | float, Floats]:
        return 0.0, self._training_loss(data).value(run.scores, data.target[run.rows])
