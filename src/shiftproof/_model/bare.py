"""What a saved automatic estimator becomes without scikit-learn. It predicts for frames."""

from typing import Any

from .._estimators.boosting.features import as_table
from .estimator import ModelClassifier, ModelEstimator, ModelRegressor


class Bare(ModelEstimator):
    """An estimator without its options and its ``fit``."""

    def __init__(self, **options: Any) -> None:
        pass

    @property
    def encoder_(self) -> Any:
        return self.model_.blend.encoding.for_linear

    def _checked(self, X: Any) -> Any:
        return as_table(X)


class BareClassifier(ModelClassifier, Bare):
    """Stands for `RobustAutoClassifier`."""


class BareRegressor(ModelRegressor, Bare):
    """Stands for `RobustAutoRegressor`."""
