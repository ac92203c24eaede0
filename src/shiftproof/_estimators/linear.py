"""Linear models that minimise the worst case exactly."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from .._errors import InputError
from .._groups import encode, make_groups
from .._losses import make_loss
from .._losses.base import Loss
from .._shifts.base import Reweighting, Shift, as_mix
from .._shifts.text import resolve_shift
from .._solvers.data import Held, LocalData
from .._solvers.linear import solve_linear
from .._solvers.rows import Part
from .._typing import Floats, Labels, Matrix
from .._validation import check_count, check_number, check_vector, check_weights
from . import diagnosis
from .base import LinearFit, Settings, TrainingSet

_FEATURES = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


class RobustLinear(BaseEstimator):
    """What the linear classifier and regressor share."""

    # Routed pipelines and searches hand over the groups without a call to set_fit_request.
    __metadata_request__fit: ClassVar = {"sample_group": True}

    shift: Shift | str
    by: str
    alpha: float
    fit_intercept: bool
    tol: float
    max_iter: int
    warm_start: bool
    random_state: Any
    coef_: Floats
    intercept_: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, sample_group: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            The features. They need no scaling, though ``alpha`` acts on them as given.
        y : array of shape (n_samples,)
            The labels or targets.
        sample_weight : array of shape (n_samples,), optional
            A weight counts as that many copies of the row, in the observed mix too.
        sample_group : array or data frame, optional
            One label per row, or several columns, which are crossed. It is no feature, and is not
            needed to predict.
        """
        shift, by = resolve_shift(
            self.shift,
            self.by,
            classification=is_classifier(self),
            has_groups=sample_group is not None,
        )
        data = self._training_set(X, y, sample_weight, sample_group, by)
        loss = self._loss(data.classes)
        settings = self._settings(loss, data.X.shape[1], data.classes)
        fit = _solve(shift, data, loss, settings)
        self._store(fit, data.classes)
        self.shift_, self.by_ = shift, by
        self.groups_ = None if data.groups is None else data.groups.labels
        diagnosis.warn_unconverged(fit, settings)
        if not (isinstance(shift, Reweighting) and shift.is_plain):
            if _is_constant(fit, data):
                diagnosis.warn_collapsed(shift, by)
            elif data.groups is not None:
                shares, sizes = data.groups.shares(data.weights), data.groups.sums()
                diagnosis.warn_concentrated(fit, shares, sizes, shift, by)
            elif len(fit.probabilities) == len(data.y):
                shares = as_mix(data.weights, len(data.y), "sample_weight")
                diagnosis.warn_concentrated(fit, shares, 1.0, shift, by)
        return self

    def _loss(self, classes: Labels | None) -> Loss:
        raise NotImplementedError

    def _training_set(
        self, X: Any, y: Any, sample_weight: Any, sample_group: Any, by: str
    ) -> TrainingSet:
        X, y = validate_data(self, X, y, **_FEATURES)
        weights = check_weights(sample_weight, len(y))
        classes = encode(y, "y") if is_classifier(self) else None
        if classes is None:
            y = check_vector(y, "y")
        elif len(classes) > 2 or y.dtype.kind in "fO":
            check_classification_targets(classes.labels if len(classes) <= 20 else y)
        groups = make_groups(by, classes, sample_group, len(y))
        if weights is not None and not weights.all():
            kept = np.flatnonzero(weights)
            X, y, weights = X[kept], y[kept], weights[kept]
            classes, groups = (part and part.take(kept) for part in (classes, groups))
        if classes is None:
            return TrainingSet(X, y, weights, groups, None)
        if len(classes) < 2:
            raise InputError(
                f"y has only one class, {classes.labels.tolist()[0]!r}, among the rows that have "
                "weight. A classifier needs rows of at least two classes."
            )
        return TrainingSet(X, classes.codes, weights, groups, classes.labels)

    def _settings(self, loss: Loss, n_features: int, classes: Labels | None) -> Settings:
        for name in ("fit_intercept", "warm_start"):
            if not isinstance(value := getattr(self, name), bool | np.bool_):
                raise InputError(f"{name}={value!r} is not valid. Pass True or False.")
        start = None
        if self.warm_start and hasattr(self, "coef_"):
            coef = np.atleast_2d(self.coef_)
            if coef.shape == (loss.n_scores, n_features):
                start = coef, np.atleast_1d(self.intercept_)
        return Settings(
            alpha=check_number(self.alpha, "alpha"),
            fit_intercept=bool(self.fit_intercept),
            tol=check_number(self.tol, "tol", high=1.0, exclusive=True),
            max_iter=check_count(self.max_iter, "max_iter"),
            start=start,
            random_state=self.random_state,
        )

    def _store(self, fit: LinearFit, classes: Labels | None) -> None:
        for name in vars(self).pop("_extras", ()):
            vars(self).pop(name, None)
        if classes is None:
            self.coef_, self.intercept_ = fit.coef[0].copy(), float(fit.intercept[0])
        else:
            self.coef_, self.intercept_, self.classes_ = fit.coef.copy(), fit.intercept, classes
        self.n_iter_, self.objective_, self.optimality_gap_ = fit.n_iter, fit.objective, fit.gap
        self.group_losses_, self.worst_case_probabilities_ = fit.group_losses, fit.probabilities
        if fit.extras:
            vars(self).update(fit.extras, _extras=tuple(fit.extras))

    def _scores(self, X: Any) -> Floats:
        check_is_fitted(self, "coef_")
        return _linear_scores(
            validate_data(self, X, reset=False, **_FEATURES), self.coef_, self.intercept_
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class RobustClassifier(ClassifierMixin, RobustLinear):
    """A linear classifier that is best in the worst case.

    It minimises, over the coefficients and an unpenalised intercept::

        max over allowed mixes q of  Σ q_s · (mean loss of group s)  +  alpha/2 · ‖coef‖²

    Parameters
    ----------
    shift : Shift or str, default="auto"
        What may change. "auto" is ``kl:0.5`` over groups or classes and ``chi2:0.1`` over rows.
        ``kl:0`` gives an ordinary fit.
    by : {"auto", "class", "group", "group_and_class", "sample"}, default="auto"
        Which rows shift together. "auto" crosses ``sample_group`` with the classes if it is given,
        and otherwise takes the classes (the rows, under a kernel or transport shift).
    loss : {"log_loss", "hinge"}, default="log_loss"
        With more than two classes, softmax or Crammer and Singer's hinge.
    alpha : float, default=1e-4
        The strength of the ridge penalty. It may be zero.
    fit_intercept : bool, default=True
        Whether to fit an intercept.
    tol : float, default=1e-6
        Stop when the estimated optimality gap is this small a part of the objective.
    max_iter : int, default=1000
        The most steps to take.
    warm_start : bool, default=False
        Start from the previous fit, if it has the same shape.
    random_state : int, optional
        Seeds the kernel approximation of an MMD shift. Other fits are deterministic.

    Attributes
    ----------
    coef_ : array of shape (1, n_features) or (n_classes, n_features)
    intercept_ : array of shape (1,) or (n_classes,)
    classes_ : array of shape (n_classes,)
    shift_, by_ : Shift, str
        What "auto" chose.
    objective_, optimality_gap_ : float
        The objective, and an estimate of how far it is above its minimum.
    n_iter_ : int
    groups_ : array or None
        The groups' labels, tuples if crossed. None when ``by_`` is "sample".
    group_losses_, worst_case_probabilities_ : array
        The mean training loss and worst-case share of each group, or of each weighted row.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = RobustClassifier(shift="kl:0.5", by="class").fit(X, y)
    >>> model.group_losses_.round(2)  # the classes' losses are made equal
    array([0.07, 0.07])
    """

    def __init__(
        self,
        shift: Shift | str = "auto",
        *,
        by: str = "auto",
        loss: str = "log_loss",
        alpha: float = 1e-4,
        fit_intercept: bool = True,
        tol: float = 1e-6,
        max_iter: int = 1000,
        warm_start: bool = False,
        random_state: Any = None,
    ) -> None:
        self.shift = shift
        self.by = by
        self.loss = loss
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.random_state = random_state

    def _loss(self, classes: Labels | None) -> Loss:
        assert classes is not None
        return make_loss(self.loss, n_classes=len(classes))

    def decision_function(self, X: Any) -> Floats:
        """The scores: one per class, or for two classes only the second one's."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Labels:
        """The class with the highest score."""
        scores = self.decision_function(X)
        labels: Labels = self.classes_[1 * (scores > 0) if scores.ndim == 1 else scores.argmax(1)]
        return labels

    def _has_probabilities(self) -> bool:
        return self.loss == "log_loss"

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Floats:
        """Class probabilities, as they would be under the worst-case mix, not the observed one."""
        scores = self._scores(X)
        shares: Floats = expit(scores * [-1, 1]) if scores.shape[1] == 1 else softmax(scores, 1)
        return shares

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of :meth:`predict_proba`."""
        scores = self._scores(X)
        logs: Floats = (
            log_expit(scores * [-1, 1]) if scores.shape[1] == 1 else log_softmax(scores, 1)
        )
        return logs


class RobustRegressor(RegressorMixin, RobustLinear):
    """A linear regression that is best in the worst case.

    The objective, the other parameters and the attributes are those of :class:`RobustClassifier`,
    with ``coef_`` of shape (n_features,).

    Parameters
    ----------
    by : {"auto", "group", "sample"}, default="auto"
        Which rows shift together. "auto" takes ``sample_group`` if it is given, else the rows.
    loss : {"squared_error", "absolute_error", "huber", "quantile"}, default="squared_error"
        For the residual r: r², |r|, Huber's loss (r²/2 near zero), or the pinball loss.
    epsilon : float, default=1.35
        Where Huber's loss turns linear, in the units of the target.
    quantile : float, default=0.5
        The quantile that the pinball loss estimates.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = RobustRegressor(shift="chi2:0.5").fit(X, y, sample_group=X[:, 1] > 0)
    >>> model.groups_
    array([False,  True])
    """

    def __init__(
        self,
        shift: Shift | str = "auto",
        *,
        by: str = "auto",
        loss: str = "squared_error",
        alpha: float = 1e-4,
        epsilon: float = 1.35,
        quantile: float = 0.5,
        fit_intercept: bool = True,
        tol: float = 1e-6,
        max_iter: int = 1000,
        warm_start: bool = False,
        random_state: Any = None,
    ) -> None:
        self.shift = shift
        self.by = by
        self.loss = loss
        self.alpha = alpha
        self.epsilon = epsilon
        self.quantile = quantile
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.random_state = random_state

    def _loss(self, classes: Labels | None) -> Loss:
        return make_loss(self.loss, epsilon=self.epsilon, quantile=self.quantile)

    def predict(self, X: Any) -> Floats:
        """The predicted targets."""
        return self._scores(X)


def _solve(shift: Shift, data: TrainingSet, loss: Loss, settings: Settings) -> LinearFit:
    if not isinstance(shift, Reweighting):
        from .kernel_fit import fit_linear

        return fit_linear(shift, data, loss, settings)
    codes, n_groups = (None, 0) if data.groups is None else (data.groups.codes, len(data.groups))
    parts = Held([Part(data.X, data.y, data.weights, codes)])
    return solve_linear(LocalData(), parts, n_groups, loss, shift, settings)


def _linear_scores(X: Matrix, coef: Floats, intercept: Any) -> Floats:
    """X·coefᵀ + intercept in float64, without converting all of a float32 X at once."""
    if X.dtype == np.float64:
        scores = X @ coef.T
    else:
        size = 1 + (1 << 20) * X.shape[0] // max(X.size, 1)
        scores = np.concatenate([X[i : i + size] @ coef.T for i in range(0, X.shape[0], size)])
    shifted: Floats = scores + intercept
    return shifted


def _is_constant(fit: LinearFit, data: TrainingSet) -> bool:
    """Whether the scores vary by less than the solver's tolerance can explain."""
    scores = _linear_scores(data.X[:: 1 + len(data.y) // 2048], fit.coef, 0.0)
    unit = 1.0 if data.classes is not None else float(np.std(data.y))
    if np.std(scores, axis=0).max() >= 1e-3 * unit:
        return False
    return bool(np.ptp(_linear_scores(data.X, fit.coef, 0.0), axis=0).max() < 1e-2 * unit)
