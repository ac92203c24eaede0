"""What the estimators that wrap another one have in common."""

from typing import Any

import numpy as np
from sklearn.base import MetaEstimatorMixin

from .._typing import Labels


class WrapperMixin(MetaEstimatorMixin):
    """Offers what the fitted ``estimator_`` knows of its features."""

    estimator_: Any

    @property
    def n_features_in_(self) -> int:
        """The number of features that the estimator saw."""
        return int(self.estimator_.n_features_in_)

    @property
    def feature_names_in_(self) -> Labels:
        """The names of the features that the estimator saw."""
        return np.asarray(self.estimator_.feature_names_in_)
