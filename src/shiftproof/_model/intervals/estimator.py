"""Intervals or sets for any estimator."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ..._audit.out_of_fold import class_probabilities, out_of_fold
from ..._data.arrays import take
from ..._data.exposure import as_rates, as_totals, note_exposure, require_exposure
from ..._data.folds import make_folds
from ..._data.groups import Groups, encode_columns, group_rows
from ..._data.groups import encode as encode_labels
from ..._data.labels import class_codes
from ..._data.periods import make_periods
from ..._data.rows import Rows
from ..._errors import InputError
from ..._estimators.encoding import try_encoding
from ..._estimators.learner import EstimatorLearner
from ..._estimators.wrapper import WrapperMixin
from ..._shifts.base import Shift
from ..._shifts.text import as_shift, resolve_shift
from ..._typing import Floats, Indices, Labels
from ..._validation import check_vector
from .blindness import learn_ranges
from .calibration import HeldOutRows, calibrate
from .mixin import CoverageMixin


class RobustConformal(CoverageMixin, WrapperMixin, BaseEstimator):
    """Prediction intervals or sets for any model, which keep their coverage under a shift.

    A regressor gains `predict_interval`, whose widths follow the row, and a classifier with
    ``predict_proba`` gains `predict_set`. Predictions are the estimator's own.

    Parameters
    ----------
    estimator : regressor or classifier
    shift : Shift or str, default="auto"
        A reweighting shift, over all of which coverage is to hold; ``"kl:0"`` is ordinary
        conformal prediction. With ``groups`` or ``time``, "auto" covers a new domain or period.
        Without them it is ``kl:0.5`` over groups or classes, and ``chi2:0.1`` over rows.
    by : {"auto", "class", "group", "group_and_class", "sample"}, default="auto"
        Which rows shift together.
    cv : int, str, splitter, iterable of splits or "prefit", default=5
        As for `cross_val_audit`. With "prefit", or a `sklearn.frozen.FrozenEstimator`, the
        estimator is already fitted: call ``fit`` on rows that did not train it. Only that is split
        conformal prediction, with its exact guarantee. Folds calibrate on models that saw fewer
        rows, which is usually a little cautious.
    n_jobs : int, optional
        Folds fitted at once.
    random_state : int or RandomState, default=0

    Attributes
    ----------
    estimator_ : the fitted estimator.
    coverage_guarantee_ : str
        What the coverage holds for.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import LinearRegression
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = RobustConformal(LinearRegression()).fit(X[:300], y[:300])
    >>> lower, upper = model.predict_interval(X[300:], coverage=0.8).T
    >>> bool(((lower <= y[300:]) & (y[300:] <= upper)).mean() > 0.8)
    True
    """

    __metadata_request__fit: ClassVar = {
        "sample_group": True,
        "sample_unit": True,
        "exposure": True,
    }

    def __init__(
        self,
        estimator: Any,
        shift: Shift | str = "auto",
        *,
        by: str = "auto",
        cv: Any = 5,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.shift = shift
        self.by = by
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        sample_group: Any = None,
        groups: Any = None,
        time: Any = None,
        sample_unit: Any = None,
        exposure: Any = None,
    ) -> Self:
        """Fit the estimator, unless it is fitted already, and calibrate on held-out rows.

        The arguments are those of `RobustAutoRegressor.fit`.
        """
        labels = {"sample_group": sample_group, "groups": groups, "time": time}
        classification = is_classifier(self.estimator)
        require_exposure(self.estimator, exposure)
        y, sample_weight = as_rates(y, sample_weight, exposure, classification=classification)
        given = Rows.checked(X, y, sample_weight, sample_unit=sample_unit, **labels)
        given = given.with_exposure(exposure)
        note_exposure(self, exposure)
        if classification and not hasattr(self.estimator, "predict_proba"):
            raise InputError(
                "Prediction sets need predict_proba, which the estimator lacks. Wrap it in "
                "CalibratedClassifierCV."
            )
        automatic = isinstance(self.shift, str) and self.shift == "auto"
        if not automatic:
            as_shift(self.shift).as_reweighting("Conformal prediction")
        shift, by = resolve_shift(
            self.shift, self.by, classification=classification, has_groups=sample_group is not None
        )
        rows, predictions = self._held_out(given)
        if given.sample_weight is not None:
            kept = given.sample_weight[rows] > 0
            rows, predictions = rows[kept], predictions[kept]

        judged = given.take(rows)
        classes = None
        if classification:
            self.classes_: Labels = np.asarray(self.estimator_.classes_)
            target: Any = class_codes(judged.y, self.classes_)
            classes = encode_labels(target)
        else:
            target = check_vector(judged.y, "y")
        environments = _environments(given)
        over_environments = automatic and environments is not None
        encoding = None if classification else try_encoding(given.X)
        held_out = HeldOutRows(
            predictions=predictions,
            target=target,
            weights=judged.weights,
            index=rows,
            units=take(given.units, rows),
            exposure=judged.exposure,
            encoding=encoding,
            trees=None if encoding is None else encoding.trees(judged.X),
            shift=None if over_environments else shift.as_reweighting("Conformal prediction"),
            shifting=group_rows(by, classes, judged.sample_group, len(rows)),
            groups=None if sample_group is None else encode_columns(judged.sample_group, len(rows)),
            environments=None if environments is None else environments.take(rows),
            environment="domain" if time is None else "period",
            never_negative=not classification and bool(target.min() >= 0),
        )
        self.conformal_ = replace(calibrate(held_out), ranges=learn_ranges(given.X, encoding))
        return self

    def predict(self, X: Any, *, exposure: Any = None) -> Any:
        """The estimator's predictions. Those of rates are over ``exposure``, if that is given."""
        check_is_fitted(self)
        return as_totals(self.estimator_.predict(X), exposure)

    @available_if(is_classifier)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        """The estimator's probabilities."""
        check_is_fitted(self)
        return self.estimator_.predict_proba(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The estimator's score."""
        check_is_fitted(self)
        return float(self.estimator_.score(X, y, sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.estimator_type = inner.estimator_type
        tags.classifier_tags, tags.regressor_tags = inner.classifier_tags, inner.regressor_tags
        tags.input_tags = inner.input_tags
        tags.target_tags.required = True
        return tags

    def _held_out(self, given: Rows) -> tuple[Indices, Floats]:
        """Set ``estimator_``, and return held-out rows with their values or probabilities."""
        classification = is_classifier(self.estimator)
        prefit = isinstance(self.cv, str) and self.cv == "prefit"
        if prefit or isinstance(self.estimator, FrozenEstimator):
            check_is_fitted(self.estimator)
            model = self.estimator_ = self.estimator
            rows = np.arange(len(given))
            if classification:
                return rows, class_probabilities(model, given.X, np.asarray(model.classes_))
            return rows, np.asarray(model.predict(given.X), dtype=np.float64)
        self.estimator_ = EstimatorLearner(self.estimator).fit(given, None)
        options = {"classification": classification, "random_state": self.random_state}
        folds = make_folds(self.cv, given, **options)
        found = out_of_fold(self.estimator, given, folds, n_jobs=self.n_jobs)
        if found.probabilities is None or found.classes is None:
            return found.rows, np.asarray(found.predictions, dtype=np.float64)
        columns = class_codes(np.asarray(self.estimator_.classes_), found.classes)
        return found.rows, take(found.probabilities.T, columns).T


def _environments(given: Rows) -> Groups | None:
    if given.time is not None:
        return make_periods(given.time, len(given))
    return None if given.groups is None else encode_columns(given.groups, len(given), "groups")
