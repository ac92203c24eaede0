"""Any classifier, with its decision offsets tuned for the worst case."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._data.arrays import take
from .._data.groups import positions
from .._data.rows import Rows
from .._errors import InputError
from .._parallel import map_folds
from .._shifts.base import Shift
from .._typing import Floats, Indices, Labels
from .adversary import HeldOutAdversary
from .learner import EstimatorLearner
from .offsets import among_all_classes, per_class, tune_offsets
from .plan import plan_validation
from .training_data import TrainingData, training_data
from .wrapper import WrapperMixin

# A probability of 0, as forests give, counts as this, so that an offset can still overrule it.
_SMALLEST_PROBABILITY = 1e-15


def _has_probabilities(wrapper: "RobustThresholdClassifier") -> bool:
    return hasattr(wrapper.estimator, "predict_proba")


class RobustThresholdClassifier(ClassifierMixin, WrapperMixin, BaseEstimator):
    """Add one offset per class to a classifier's scores, for the lowest worst-case error.

    The scores are the logarithms of ``predict_proba``, or else ``decision_function``. Offsets
    are tuned on out-of-fold scores, with the errors smoothed and the worst case averaged over
    their sampling noise, so that little data moves them little. Predicting needs no groups.

    Parameters
    ----------
    estimator : classifier
        It is cloned and fitted, with ``sample_group`` and ``sample_weight`` if it takes them.
    shift : Shift or str, default="auto"
        A reweighting shift.
    by : {"auto", "class", "group", "group_and_class", "sample"}, default="auto"
        Which rows shift together. Over rows, the worst-case error rises with the ordinary
        error, so that is what the offsets minimise.
    cv : int, splitter, iterable of splits or "prefit", optional
        By default five folds, stratified by group and class, of which large data uses only some.
        With "prefit", or a `sklearn.frozen.FrozenEstimator`, the estimator is already fitted and
        is left unchanged. Then call ``fit`` on rows that did not train it.
    n_jobs : int, optional
        Folds fitted at once.
    random_state : int or RandomState, default=0
        Seeds the folds.

    Attributes
    ----------
    estimator_ : the fitted classifier.
    offsets_ : array of shape (n_classes,)
        They sum to zero.
    classes_ : array
    shift_, by_ : what "auto" chose.
    groups_, group_losses_, worst_case_probabilities_ : arrays of shape (n_groups,)
        The groups that had held-out rows, their error rates on the rows that tuned the offsets,
        and the worst mix of them. None over rows.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = make_classification(2000, weights=[0.9], random_state=0)
    >>> model = RobustThresholdClassifier(LogisticRegression()).fit(X, y)
    >>> bool(model.offsets_[1] > 0)  # the rare class is favoured
    True
    """

    __metadata_request__fit: ClassVar = {"sample_group": True, "sample_unit": True}

    def __init__(
        self,
        estimator: Any,
        *,
        shift: Shift | str = "auto",
        by: str = "auto",
        cv: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.shift = shift
        self.by = by
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        sample_group: Any = None,
        sample_unit: Any = None,
    ) -> Self:
        """Fit the estimator, unless it is fitted already, and tune the offsets.

        The rows of one ``sample_unit`` are held out together.
        """
        check_scores(self.estimator)
        given = Rows.checked(
            X, y, sample_weight, sample_group=sample_group, sample_unit=sample_unit
        )
        data = training_data(
            given,
            shift=self.shift,
            by=self.by,
            classification=True,
            only_reweighting="Tuning offsets",
        )
        prefit = isinstance(self.cv, str) and self.cv == "prefit"
        if prefit or isinstance(self.estimator, FrozenEstimator):
            check_is_fitted(self.estimator)
            classes = self.estimator.classes_
            scores = class_scores(self.estimator, data.select(given.X), classes)
            return self._tune(self.estimator, data, np.arange(len(data.kept)), scores)

        learner = EstimatorLearner(self.estimator)
        model = learner.fit(given.take(data.kept), None)

        def score(train: Indices, test: Indices) -> Floats:
            fitted = learner.fit(given.take(data.kept[train]), None)
            return class_scores(fitted, take(given.X, data.kept[test]), model.classes_)

        splits = plan_validation(data, self.cv, self.random_state, tuning=5).folds.splits
        scores = np.hstack(map_folds(score, splits, n_jobs=self.n_jobs))
        return self._tune(model, data, np.concatenate([test for _, test in splits]), scores)

    def decision_function(self, X: Any) -> Floats:
        """The scores with their offsets; for two classes, the second's lead over the first."""
        scores = self._scores(X)
        return scores[1] - scores[0] if len(scores) == 2 else scores.T

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """The estimator's probabilities, tilted by the offsets toward the worst-case mix."""
        probabilities: Floats = softmax(self._scores(X), axis=0).T
        return probabilities

    def predict(self, X: Any) -> Labels:
        """The class with the largest score plus offset."""
        best = self._scores(X).argmax(axis=0)
        labels: Labels = self.classes_[best]
        return labels

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner = get_tags(self.estimator).input_tags
        tags.input_tags.sparse = inner.sparse
        tags.input_tags.allow_nan = inner.allow_nan
        return tags

    def _scores(self, X: Any) -> Floats:
        check_is_fitted(self)
        scores: Floats = class_scores(self.estimator_, X, self.classes_) + self.offsets_[:, None]
        return scores

    def _tune(self, model: Any, data: TrainingData, rows: Indices, scores: Floats) -> Self:
        """Adopt a fitted ``model``, given held-out scores of the ``rows``."""
        classes = np.asarray(model.classes_)
        seen = np.asarray(data.classes).tolist()
        if unknown := set(seen) - set(classes.tolist()):
            raise InputError(
                f"y holds {min(unknown)!r}, but the estimator's classes are "
                f"{classes.tolist()!r:.80}. Spell them alike, or drop those rows."
            )
        target = positions(seen, classes)[data.target[rows]]
        shift = data.reweighting("Tuning offsets")
        adversary = HeldOutAdversary(shift, data.partition(), data.weights, rows)
        self.offsets_ = tune_offsets(scores, target, adversary)
        self.estimator_ = model
        self.classes_ = classes
        self.shift_ = shift
        self.by_ = data.by
        errors = (scores + self.offsets_[:, None]).argmax(axis=0) != target
        self.groups_, self.group_losses_, self.worst_case_probabilities_ = adversary.describe(
            errors, data.groups
        )
        return self


def check_scores(estimator: Any) -> None:
    """Refuse a classifier whose decision cannot be offset."""
    if not any(hasattr(estimator, name) for name in ("predict_proba", "decision_function")):
        raise InputError(
            f"estimator={estimator!r:.60} gives no scores. "
            "Pass a classifier with predict_proba or decision_function."
        )


def class_scores(model: Any, X: Any, classes: Labels) -> Floats:
    """A classifier's scores, of shape (classes, rows)."""
    if hasattr(model, "predict_proba"):
        known = np.log(np.maximum(model.predict_proba(X), _SMALLEST_PROBABILITY)).T
    else:
        known = per_class(np.atleast_2d(np.asarray(model.decision_function(X)).T))
    if len(known) != len(model.classes_) or not np.isfinite(known).all():
        raise InputError(
            f"{type(model).__name__} does not give one finite score per class. "
            "Pass a classifier that does, such as an SVC with decision_function_shape='ovr'."
        )
    return among_all_classes(known, positions(model.classes_, np.asarray(classes)), len(classes))
