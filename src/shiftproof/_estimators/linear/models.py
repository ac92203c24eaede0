"""The linear classifier and regressor."""

from typing import Any

from scipy.special import log_expit, log_softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from ..._data.exposure import as_totals
from ..._data.tensors import to_host
from ..._losses import has_probabilities, make_loss
from ..._losses.base import Loss
from ..._shifts.base import Shift
from ..._typing import Floats, Labels
from ..partitionwise import PartitionScoreMixin, by_partition
from .base import RobustLinear


class RobustClassifier(PartitionScoreMixin, ClassifierMixin, RobustLinear):
    """A linear classifier that is best in the worst case.

    It minimises, over the coefficients and an unpenalised intercept::

        max over allowed mixes q of  Σ q_s · (mean loss of group s)  +  penalty

    The penalty is alpha·(l1_ratio·‖coef‖₁ + (1 − l1_ratio)/2·‖coef‖²).

    Parameters
    ----------
    shift : Shift or str, default="auto"
        What may change. "auto" is ``kl:0.5`` over groups or classes and ``chi2:0.1`` over rows.
        ``kl:0`` gives an ordinary fit.
    by : {"auto", "class", "group", "group_and_class", "sample"}, default="auto"
        Which rows shift together. "auto" crosses ``sample_group`` with the classes if it is given,
        and otherwise takes the classes (the rows, under a shift that looks at the features).
    loss : {"log_loss", "hinge"} or Loss, default="log_loss"
        With more than two classes, softmax or Crammer and Singer's hinge.
    alpha : float, default=1e-4
        The strength of the penalty. It may be zero.
    l1_ratio : float, default=0
        0 is the ridge, 1 the lasso, and anything between the elastic net. Above 0, some
        coefficients are exactly zero. Like ``signs``, it needs a shift of the mix.
    signs : {1, -1}, array or dict, optional
        1 keeps a coefficient from being negative, -1 from being positive, and 0 leaves it free.
        Give one for all features, one for each, or a dict by name. Not for over two classes.
    fit_intercept : bool, default=True
        Whether to fit an intercept.
    tol : float, default=1e-6
        Stop when the estimated optimality gap is this small a part of the objective.
    max_iter : int, default=1000
        The most steps to take.
    warm_start : bool, default=False
        Start from the previous fit, if it has the same shape.
    random_state : int or RandomState, default=0
        Seeds the kernel approximation of an MMD shift. Other fits are deterministic.

    Attributes
    ----------
    coef_ : array of shape (1, n_features) or (n_classes, n_features)
    intercept_ : array of shape (1,) or (n_classes,)
    classes_ : array of shape (n_classes,)
    shift_, by_ : Shift, str
        What "auto" chose.
    objective_, optimality_gap_ : float
        The objective, and an estimate of how far it is above its minimum. With ``l1_ratio``
        or ``signs`` and a positive ``alpha``, the gap is certified by duality.
    n_iter_ : int
    groups_ : array or None
        The groups' labels, tuples if crossed. None when ``by_`` is "sample".
    group_losses_, worst_case_probabilities_ : array
        The mean training loss and worst-case share of each group, or of each row that has
        weight. Empty for the rows of a Dask collection.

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
        loss: Loss | str = "log_loss",
        alpha: float = 1e-4,
        l1_ratio: float = 0.0,
        signs: Any = None,
        fit_intercept: bool = True,
        tol: float = 1e-6,
        max_iter: int = 1000,
        warm_start: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.shift = shift
        self.by = by
        self.loss = loss
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.signs = signs
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.random_state = random_state

    def _loss(self, classes: Labels | None) -> Loss:
        assert classes is not None
        return make_loss(self.loss, n_classes=len(classes))

    @by_partition
    def decision_function(self, X: Any) -> Floats:
        """The scores: one per class, or for two classes only the second one's."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @by_partition
    def predict(self, X: Any) -> Labels:
        """The class with the highest score."""
        scores = self.decision_function(X)
        best = 1 * (scores > 0) if scores.ndim == 1 else scores.argmax(1)
        labels: Labels = self.classes_[best]
        return labels

    def _has_probabilities(self) -> bool:
        return has_probabilities(self.loss)

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    @by_partition
    def predict_proba(self, X: Any) -> Floats:
        """Class probabilities, as they would be under the worst-case mix, not the observed one."""
        scores = self._scores(X)
        return self._loss(self.classes_).predictions(scores.T)

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    @by_partition
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of :meth:`predict_proba`."""
        scores = self._scores(X)
        logs: Floats = (
            log_expit(scores * [-1, 1]) if scores.shape[1] == 1 else log_softmax(scores, 1)
        )
        return logs


class RobustRegressor(PartitionScoreMixin, RegressorMixin, RobustLinear):
    """A linear regression that is best in the worst case.

    The objective, the other parameters and the attributes are those of :class:`RobustClassifier`,
    with ``coef_`` of shape (n_features,).

    Parameters
    ----------
    by : {"auto", "group", "sample"}, default="auto"
        Which rows shift together. "auto" takes ``sample_group`` if it is given, else the rows.
    loss : str or Loss, default="squared_error"
        For the residual r, "squared_error" is r², "absolute_error" is |r|, "huber" is r²/2 near
        zero, and "quantile" is the pinball loss. "poisson", "gamma" and "tweedie" are deviances
        with the log link, so their predictions are positive.
    alpha : float or "auto", default="auto"
        The penalty's strength. "auto" is 1e-4 for the squared error. For other losses it is scaled
        so that the units of the target and the exposure do not change the effects.
    epsilon : float, default=1.35
        Where Huber's loss turns linear, in the units of the target.
    quantile : float, default=0.5
        The quantile that the pinball loss estimates.
    power : float, default=1.5
        The Tweedie power, from 1 (Poisson) to 2 (gamma).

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
        loss: Loss | str = "squared_error",
        alpha: float | str = "auto",
        epsilon: float = 1.35,
        quantile: float = 0.5,
        power: float = 1.5,
        l1_ratio: float = 0.0,
        signs: Any = None,
        fit_intercept: bool = True,
        tol: float = 1e-6,
        max_iter: int = 1000,
        warm_start: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.shift = shift
        self.by = by
        self.loss = loss
        self.alpha = alpha
        self.epsilon = epsilon
        self.quantile = quantile
        self.power = power
        self.l1_ratio = l1_ratio
        self.signs = signs
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.random_state = random_state

    def _loss(self, classes: Labels | None) -> Loss:
        return make_loss(self.loss, epsilon=self.epsilon, quantile=self.quantile, power=self.power)

    @by_partition
    def predict(self, X: Any, *, exposure: Any = None) -> Floats:
        """The predicted targets over ``exposure``, or else per unit of it."""
        rates = self._loss(None).predictions(self._scores(X)[None])
        return as_totals(rates, to_host(exposure))
