"""The methods of every estimator that gives intervals or sets."""

from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ..._data.alignment import check_indexes
from ..._data.exposure import check_exposure
from ..._data.labels import as_column, class_codes
from ..._errors import InputError
from ..._estimators.partitionwise import by_partition
from ..._typing import Floats
from ..._validation import check_vector
from .calibration import Conformal


class CoverageMixin:
    """For an estimator whose fit sets ``conformal_``."""

    conformal_: Any

    @available_if(is_regressor)  # type: ignore[untyped-decorator]
    @by_partition
    def predict_interval(
        self,
        X: Any,
        coverage: float = 0.9,
        *,
        sample_group: Any = None,
        exposure: Any = None,
        time: Any = None,
    ) -> Floats:
        """The lower and upper bound of each row's target, of shape (n_samples, 2).

        ``coverage_guarantee_`` says what ``coverage`` holds for. With each row's ``sample_group``,
        it holds for each group by itself. Too few held-out rows give infinite bounds and a warning.
        A model of rates takes each row's ``exposure``. Rows whose features or time lie beyond those
        that validation saw get wider intervals.
        """
        check_indexes(X=X, sample_group=sample_group)
        X, predictions = self._for_coverage(X, time)
        units = check_exposure(1.0 if exposure is None else exposure, len(predictions))
        bounds = self._conformal.intervals(X, predictions, coverage, sample_group, units)
        return np.maximum(bounds + self._extrapolations(X) * units[:, None], self._conformal.floor)

    @available_if(is_classifier)  # type: ignore[untyped-decorator]
    @by_partition
    def predict_set(
        self,
        X: Any,
        coverage: float = 0.9,
        *,
        sample_group: Any = None,
        per_class: bool = False,
        time: Any = None,
    ) -> np.ndarray:
        """Whether each class is in each row's set, of shape (n_samples, n_classes).

        A set is never empty. ``coverage_guarantee_`` says what ``coverage`` holds for. With each
        row's ``sample_group``, or with ``per_class``, it holds for each group or class by itself.
        """
        if per_class and sample_group is not None:
            raise InputError("Coverage can hold for each group or for each class. Choose one.")
        check_indexes(X=X, sample_group=sample_group)
        _, probabilities = self._for_coverage(X, time)
        return self._conformal.sets(probabilities, coverage, sample_group, per_class=per_class)

    def adapt_coverage(
        self, X: Any, y: Any, coverage: float = 0.9, *, exposure: Any = None, time: Any = None
    ) -> Self:
        """Learn from the latest rows of a stream, in their order, whether to widen or narrow.

        Call it on each batch once its labels are known. In the long run the stream's coverage then
        reaches ``coverage``, however the data moves. Predictions do not change.
        """
        check_indexes(X=X, y=y)
        X, predictions = self._for_coverage(X, time)
        column = as_column(y, "y", size=len(predictions))
        classes = getattr(self, "classes_", None)
        target = check_vector(column, "y") if classes is None else class_codes(column, classes)
        if classes is not None and exposure is not None:
            raise InputError("exposure= is for regression. Leave it out.")
        units = check_exposure(1.0 if exposure is None else exposure, len(predictions))
        self.conformal_ = self.conformal_.adapted(X, predictions, target, coverage, units)
        return self

    @property
    def coverage_guarantee_(self) -> str:
        """What the coverage of the intervals or sets holds for, in a sentence."""
        return self._conformal.guarantee

    @property
    def _conformal(self) -> Conformal:
        check_is_fitted(self)
        conformal: Conformal = self.conformal_
        return conformal

    def _extrapolations(self, X: Any) -> Floats:
        """How much further down and up each row's interval must reach."""
        return np.zeros(2)

    def _for_coverage(self, X: Any, time: Any) -> tuple[Any, Floats]:
        """X as the scale reads it, and its predicted values or probabilities."""
        if time is not None:
            raise InputError("This model does not predict for a given time. Leave out time=.")
        model: Any = self
        return X, np.asarray(model.predict_proba(X) if is_classifier(self) else model.predict(X))
