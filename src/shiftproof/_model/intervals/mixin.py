"""The methods of every estimator that gives intervals or sets."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from ..._data.alignment import check_indexes
from ..._data.exposure import check_exposure, require_exposure
from ..._data.labels import as_column, class_codes
from ..._errors import InputError
from ..._estimators.partitionwise import by_partition
from ..._scikit import available_if, check_is_fitted, is_classifier, is_regressor
from ..._typing import Floats
from ..._validation import check_vector
from .blindness import blind_gaps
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
        A model of rates takes each row's ``exposure``. Intervals are wider for later times, for
        features beyond those that validation saw, and for gaps in a column that had none.
        """
        check_indexes(X=X, sample_group=sample_group)
        X, predictions = self._for_coverage(X, time)
        units = check_exposure(1.0 if exposure is None else exposure, len(predictions))
        conformal, totals = self._conformal, (predictions * units)[:, None]
        margins = conformal.intervals(X, predictions, coverage, sample_group, units) - totals
        gaps = blind_gaps(conformal.ranges, X, predictions, self._predict_checked)
        further = np.maximum(np.abs(gaps), np.abs(self._extrapolations(X)))
        sizes = np.abs(margins) + further * units[:, None]
        return np.asarray(np.maximum(totals + sizes * [-1, 1], conformal.floor))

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
        """Learn from the latest rows of a stream whether to widen or narrow.

        Call it on each batch once its labels are known. In the long run the stream's coverage then
        reaches ``coverage``, however the data moves. Predictions do not change.
        """
        if is_classifier(self) and exposure is not None:
            raise InputError("exposure= is for regression. Leave it out.")
        require_exposure(self, exposure)
        if is_classifier(self):
            class_codes(as_column(y, "y"), self.classes_)  # type: ignore[attr-defined]
        covered = covers(self, X, y, coverage, exposure=exposure, time=time)
        adapted = self._conformal.adapted(int(np.sum(~covered)), len(covered), coverage)
        if not is_classifier(self) and np.min(y) < adapted.floor:
            adapted = replace(adapted, floor=-np.inf)
        self.conformal_ = adapted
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

    def _predict_checked(self, X: Any) -> Floats:
        """A regression's predictions for rows in the form that `_for_coverage` gives."""
        return self._for_coverage(X, None)[1]

    def _for_coverage(self, X: Any, time: Any) -> tuple[Any, Floats]:
        """X as the scale reads it, and its predicted values or probabilities."""
        if time is not None:
            raise InputError("This model does not predict for a given time. Leave out time=.")
        model: Any = self
        return X, np.asarray(model.predict_proba(X) if is_classifier(self) else model.predict(X))


def covers(
    model: Any, X: Any, y: Any, coverage: float, *, exposure: Any = None, time: Any = None
) -> np.ndarray:
    """Whether each row's interval or set holds its target. No set holds an unknown class."""
    check_indexes(X=X, y=y)
    if is_classifier(model):
        sets = model.predict_set(X, coverage, time=time)
        is_true = as_column(y, "y", size=len(sets)).astype(object)[:, None] == model.classes_
        return np.asarray((sets & is_true).any(axis=1))
    lower, upper = model.predict_interval(X, coverage, exposure=exposure, time=time).T
    target = check_vector(as_column(y, "y", size=len(lower)), "y")
    return np.asarray((lower <= target) & (target <= upper))
