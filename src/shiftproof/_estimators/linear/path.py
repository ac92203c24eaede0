"""One linear model for each of several penalties."""

from typing import Any, TypeVar

from sklearn.base import clone

from ..._errors import InputError
from ..._validation import check_vector
from .base import RobustLinear

Model = TypeVar("Model", bound=RobustLinear)


def fit_path(
    estimator: Model,
    X: Any,
    y: Any,
    *,
    alphas: Any,
    sample_weight: Any = None,
    sample_group: Any = None,
    exposure: Any = None,
) -> list[Model]:
    """Fit a copy of a linear estimator for each of ``alphas``, far faster than one by one.

    The rows are checked and prepared once, and each fit starts from the one before, so give the
    strongest penalty first. The other arguments are those of ``fit``.

    Examples
    --------
    >>> import shiftproof as sp
    >>> from sklearn.datasets import load_iris
    >>> models = sp.fit_path(sp.RobustClassifier(), *load_iris(return_X_y=True), alphas=[1, 0.01])
    >>> [model.alpha for model in models], models[0].objective_ > models[1].objective_
    ([1.0, 0.01], True)
    """
    if not (isinstance(estimator, RobustLinear) and hasattr(estimator, "alpha")):
        raise InputError(
            f"estimator={estimator!r} has no path. Pass a RobustClassifier or RobustRegressor."
        )
    models = [clone(estimator).set_params(alpha=a) for a in check_vector(alphas, "alphas").tolist()]
    models[0]._fit_each(models, X, y, sample_weight, sample_group, exposure)
    return models
