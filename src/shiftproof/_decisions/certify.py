"""The kernel-smoothing certificate of a fitted linear model."""

import math
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp
from sklearn.pipeline import Pipeline

from .._errors import InputError
from .._kernels.majorant import class_codes
from .._losses import make_loss
from .._losses.base import Loss, Targets
from .._losses.classification import CrammerSinger, Hinge, Logistic
from .._shifts.certificate import Certificate
from .._shifts.transport import KernelSmoothing
from .._solvers.kernel.transform import TINY_NORM, kernel_transform
from .._typing import Floats
from .._validation import check_number, check_vector


def certify(
    model: Any,
    X: Any,
    y: Any,
    *,
    cost: float,
    bandwidth: float | None = None,
    loss: str | None = None,
    loss_ceiling: float | None = None,
    confidence: float = 0.95,
) -> Certificate:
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
    cost : float
        The squared 2-Wasserstein distance, in squared feature units.
    bandwidth : float, optional
        By default the model's if it was trained with :class:`KernelSmoothing`, else the one that
        gives the tightest bound.
    loss : str, optional
        By default the model's own; failing that, log loss or squared error.
    loss_ceiling : float, optional
        A known limit on any row's smoothed loss. With it and rows that the model has not seen,
        the bound extends to their population.
    confidence : float, default 0.95
        The probability with which that extension holds.

    Returns
    -------
    Certificate
        Its ``loss`` is the bound, and ``str()`` states it in words.

    Examples
    --------
    >>> import shiftproof as sp
    >>> X, y = [[-2], [-1], [1], [2]], [0, 0, 1, 1]
    >>> model = sp.RobustClassifier(shift="arks:1").fit(X, y)
    >>> certificate = sp.certify(model, X, y, cost=0.25)
    >>> certificate.kind, certificate.ordinary_risk < certificate.loss
    ('bound', True)
    """
    cost = check_number(cost, "cost")
    if isinstance(model, Pipeline):
        X, model = (model[:-1].transform(X) if len(model) > 1 else X), model[-1]
    if not hasattr(model, "coef_"):
        raise InputError(
            f"certify needs a fitted linear model, but {type(model).__name__} has no coef_. Fit "
            "it first; for a network use shiftproof.torch.certify."
        )
    row_loss, scores, targets = _score(model, X, y, loss)
    coef = np.atleast_2d(model.coef_)
    losses = row_loss.value(scores, targets)

    def smoothed(sigma: float) -> Floats:
        return _smoothed_losses(row_loss, coef, scores, targets, sigma)

    trained = getattr(model, "shift_", None)
    if bandwidth is None and isinstance(trained, KernelSmoothing) and trained.bandwidth > 0:
        bandwidth = trained.bandwidth
    if bandwidth is None:
        if loss_ceiling is not None:
            raise InputError("loss_ceiling depends on the bandwidth. Pass bandwidth= as well.")
        middle = math.log(cost or 1e-12)
        search = minimize_scalar(
            lambda s: math.log(smoothed(math.exp(s)).mean() + 1e-300) + cost / math.exp(s),
            bounds=(middle - 5, middle + 20),
            options={"xatol": 1e-3},
        )
        bandwidth = math.exp(search.x)
    bandwidth = check_number(bandwidth, "bandwidth", exclusive=True)
    return Certificate.from_losses(
        losses,
        smoothed(bandwidth),
        bandwidth=bandwidth,
        cost=cost,
        exact=True,
        loss_ceiling=loss_ceiling,
        confidence=confidence,
    )


def _score(model: Any, X: Any, y: Any, name: str | None) -> tuple[Loss, Floats, Targets]:
    """The loss, the scores of shape (K, n) and the encoded targets."""
    classes = getattr(model, "classes_", None)
    default = "squared_error" if classes is None else "log_loss"
    loss = make_loss(
        name or getattr(model, "loss", default),
        n_classes=None if classes is None else len(classes),
        epsilon=getattr(model, "epsilon", 1.35),
        quantile=getattr(model, "quantile", 0.5),
    )
    scores = np.atleast_2d(
        np.transpose(model.predict(X) if classes is None else model.decision_function(X))
    )
    # A model with a link function, such as Poisson regression, has coefficients too.
    rows = X if sparse.issparse(X) else np.asarray(X, dtype=np.float64)
    linear = np.atleast_2d(model.coef_) @ rows.T + np.reshape(model.intercept_, (-1, 1))
    if len(scores) != loss.n_scores or not np.allclose(scores, linear, rtol=1e-3, atol=1e-4):
        raise InputError(
            f"{type(model).__name__} does not predict X @ coef_ + intercept_, with one score per "
            "class or a single target. Certify a plain linear model."
        )
    if classes is None:
        return loss, scores, check_vector(np.ravel(y), "y", size=scores.shape[1])
    return loss, scores, class_codes(classes, y, scores.shape[1], "y")


def _smoothed_losses(loss: Loss, coef: Floats, scores: Floats, y: Targets, sigma: float) -> Floats:
    """Each row's kernel transform: exact, except for an upper bound under the softmax."""
    if loss.n_scores == 1:
        norm = max(float(np.linalg.norm(coef)), TINY_NORM)
        return kernel_transform(loss, scores[0], y, norm, sigma).value
    # Against each wrong class the margin moves at the length of the coefficients' difference.
    norms = np.maximum(np.linalg.norm(coef[:, None] - coef, axis=2), TINY_NORM)[:, y]
    wrong, ones = np.arange(len(coef))[:, None] != y, np.ones(len(y))
    margins = scores[y, np.arange(len(y))] - scores
    if isinstance(loss, CrammerSinger):
        pairs = zip(margins, norms, strict=True)
        each = [kernel_transform(Hinge(), margin, ones, a, sigma).value for margin, a in pairs]
        return np.where(wrong, each, 0.0).max(axis=0)  # type: ignore[no-any-return]
    margin = -logsumexp(np.where(wrong, -margins, -np.inf), axis=0)
    return kernel_transform(Logistic(), margin, ones, norms.max(axis=0), sigma).value
