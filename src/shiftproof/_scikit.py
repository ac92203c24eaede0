"""What a fitted automatic model needs of scikit-learn, or stand-ins where that is absent.

Importing scikit-learn takes longer than all the rest of ``shiftproof predict``, which therefore
hides it. The stand-ins only let a saved model predict.
"""

from collections.abc import Callable
from typing import Any

try:
    from sklearn.base import (
        BaseEstimator,
        ClassifierMixin,
        RegressorMixin,
        TransformerMixin,
        is_classifier,
        is_regressor,
    )
    from sklearn.utils import Tags
    from sklearn.utils.metaestimators import available_if
    from sklearn.utils.validation import check_is_fitted

    HAS_SKLEARN = True
except ModuleNotFoundError:
    HAS_SKLEARN = False
    BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin, Tags = (
        type("StandIn", (), {}) for _ in range(5)
    )

    def is_classifier(estimator: Any) -> bool:
        return isinstance(estimator, ClassifierMixin)

    def is_regressor(estimator: Any) -> bool:
        return isinstance(estimator, RegressorMixin)

    def available_if(check: Callable[[Any], bool]) -> Callable[[Any], Any]:
        return lambda method: method

    def check_is_fitted(estimator: Any) -> None:
        """Only fitted models are saved."""


__all__ = [
    "HAS_SKLEARN",
    "BaseEstimator",
    "ClassifierMixin",
    "RegressorMixin",
    "Tags",
    "TransformerMixin",
    "available_if",
    "check_is_fitted",
    "is_classifier",
    "is_regressor",
]
