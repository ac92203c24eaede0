"""The kernel-smoothing certificate of a fitted linear model."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, overload

import numpy as np
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

from .._errors import InputError
from .._kernels.points import class_codes
from .._losses import certified_loss
from .._losses.base import Loss
from .._losses.classification import Hinge, Logistic
from .._shifts.transport.certificate import Certificate, check_costs, make_certificate
from .._solvers.program.transform import TINY_NORM, kernel_transform, norm_of
from .._typing import Floats, Targets
from .._validation import check_number, check_vector
from .._wrappers import split_pipeline


@overload
def certify(model: Any, X: Any, y: Any, *, cost: float, **options: Any) -> Certificate: ...


@overload
def certify(
    model: Any, X: Any, y: Any, *, cost: Sequence[float] | Floats, **options: Any
) -> list[Certificate]: ...


def certify(  # type: ignore[misc]
    model: Any,
    X: Any,
    y: Any,
    *,
    cost: float | Sequence[float] | Floats,
    bandwidth: float | None = None,
    loss: str | None = None,
    loss_ceiling: float | None = None,
    confidence: float = 0.95,
) -> Certificate | list[Certificate]:
    """Bound a linear model's loss when the features move by a mean squared distance of ``cost``.

    The bound is on the geometric mean of the loss. It bounds the mean too if no single row moves
    by a squared distance above ``cost``. It is no bound on the error rate.

    Parameters
    ----------
    model : fitted linear model, or a pipeline that ends in one
        Trained under any shift, or from scikit-learn. In a pipeline, distances are measured in
        the features that reach the last step. For networks see ``shiftproof.torch.certify``.
    X, y : array-like
        The rows that the statement is about.
    cost : float or sequence of floats
        The squared 2-Wasserstein distance, in squared feature units. A sequence gives one
        certificate for each.
    bandwidth : float, optional
        By default the model's if it was trained with :class:`KernelSmoothing`, else the one that
        gives the tightest bound.
    loss : str, optional
        By default the model's own; failing that, log loss or squared error. Besides the training
        losses there is "squared_hinge". With more than two classes they are the softmax loss,
        Crammer and Singer's hinge and its square, however the model was trained.
    loss_ceiling : float, optional
        A known limit on any row's smoothed loss. With it and rows that the model has not seen,
        the bound extends to their population.
    confidence : float, default 0.95
        The probability with which that extension holds.

    Returns
    -------
    Certificate, or a list of them
        ``risk`` is the bound, and ``str()`` states it in words. ``vacuous`` is true if a constant
        prediction would do as well, and the words then say what would tighten it.

    Examples
    --------
    >>> import shiftproof as sp
    >>> X, y = [[-2], [-1], [1], [2]], [0, 0, 1, 1]
    >>> model = sp.RobustClassifier(shift="arks:1").fit(X, y)
    >>> certificate = sp.certify(model, X, y, cost=0.25)
    >>> certificate.kind, certificate.ordinary_risk < certificate.risk
    ('bound', True)
    """
    costs = check_costs(cost)
    preparation, model = split_pipeline(model)
    X = X if preparation is None else preparation.transform(X)
    if not hasattr(model, "coef_"):
        raise InputError(
            f"certify needs a fitted linear model, but {type(model).__name__} has no coef_. Pass "
            "such a model, or one from inside a wrapper, as in best_estimator_ or estimators_. "
            "For a network use shiftproof.torch.certify."
        )
    name, row_loss, power = certified_loss(model, loss)
    scores, targets = _score(model, X, y, row_loss)
    coef = np.atleast_2d(model.coef_)
    losses = row_loss.value(scores, targets) ** power

    def smoothed(sigma: float) -> Floats:
        # The square of a loss under a kernel is the square of the loss under its root.
        return _smoothed_losses(row_loss, coef, scores, targets, power * sigma) ** power

    trained = getattr(getattr(model, "shift_", None), "bandwidth", 0.0)
    if bandwidth is not None:
        bandwidth = check_number(bandwidth, "bandwidth", exclusive=True)
    elif trained > 0:
        bandwidth = trained
    elif loss_ceiling is not None:
        raise InputError("loss_ceiling depends on the bandwidth. Pass bandwidth= as well.")
    make = partial(
        make_certificate,
        kind="bound",
        loss=name,
        loss_ceiling=loss_ceiling,
        confidence=confidence,
        constant_risk=_constant_risk(row_loss, scores, targets, power),
    )
    certificates = []
    for each in costs:
        sigma = bandwidth or _tightest_bandwidth(smoothed, each)
        certificates.append(make(losses, smoothed(sigma), bandwidth=sigma, cost=each))
    return certificates if np.ndim(cost) else certificates[0]


def _constant_risk(loss: Loss, scores: Floats, y: Targets, power: float) -> float:
    """The least mean loss of a few predictions that ignore the features."""
    constants = [scores.mean(axis=1, keepdims=True), np.zeros((len(scores), 1))]
    if loss.reads == "probabilities":
        shares = np.bincount(y.astype(np.intp), minlength=max(2, len(scores))) / len(y)
        constants.append(loss.scores(shares[None]))

    def risk(constant: Floats) -> float:
        losses = loss.value(constant.repeat(len(y), axis=1), y)
        return float(np.mean(losses**power))

    return min(map(risk, constants))


def _tightest_bandwidth(smoothed: Callable[[float], Floats], cost: float) -> float:
    """The bandwidth that minimises the bound, searched on a logarithmic scale."""

    def log_bound(log_bandwidth: float) -> float:
        bandwidth = math.exp(log_bandwidth)
        return math.log(smoothed(bandwidth).mean() + 1e-300) + cost / bandwidth

    middle = math.log(cost or 1e-12)
    search = minimize_scalar(log_bound, bounds=(middle - 5, middle + 20), options={"xatol": 1e-3})
    return math.exp(search.x)


def _score(model: Any, X: Any, y: Any, loss: Loss) -> tuple[Floats, Targets]:
    """The scores of shape (K, n) and the encoded targets."""
    classes = getattr(model, "classes_", None)
    outputs = model.predict(X) if classes is None else model.decision_function(X)
    scores = np.atleast_2d(np.transpose(outputs))
    # A model with a link function, such as Poisson regression, has coefficients too.
    rows = X if sparse.issparse(X) else np.asarray(X, dtype=np.float64)
    linear = np.atleast_2d(model.coef_) @ rows.T + np.reshape(model.intercept_, (-1, 1))
    if len(scores) != loss.n_scores or not np.allclose(scores, linear, rtol=1e-3, atol=1e-4):
        raise InputError(
            f"{type(model).__name__} does not predict X @ coef_ + intercept_, with one score per "
            "class or a single target. Certify a plain linear model."
        )
    if classes is None:
        return scores, check_vector(np.ravel(y), "y", size=scores.shape[1])
    return scores, class_codes(classes, y, scores.shape[1], "y")


def _smoothed_losses(loss: Loss, coef: Floats, scores: Floats, y: Targets, sigma: float) -> Floats:
    """Each row's kernel transform: exact, except for an upper bound under the softmax."""
    if loss.n_scores == 1:
        return kernel_transform(loss, scores[0], y, norm_of(coef), sigma).value
    # Against each wrong class the margin moves at the length of the coefficients' difference.
    norms = np.maximum(np.linalg.norm(coef[:, None] - coef, axis=2), TINY_NORM)[:, y]
    wrong = np.arange(len(coef))[:, None] != y
    ones = np.ones(len(y))
    margins = scores[y, np.arange(len(y))] - scores
    if loss.reads == "scores":
        pairs = zip(margins, norms, strict=True)
        each = [kernel_transform(Hinge(), margin, ones, a, sigma).value for margin, a in pairs]
        return np.where(wrong, each, 0.0).max(axis=0)  # type: ignore[no-any-return]
    margin = -logsumexp(np.where(wrong, -margins, -np.inf), axis=0)
    return kernel_transform(Logistic(), margin, ones, norms.max(axis=0), sigma).value
