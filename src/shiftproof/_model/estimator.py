"""The scikit-learn face of a `Model`, which the automatic and the updated estimators share."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils.validation import check_is_fitted

from .._data.alignment import check_indexes
from .._data.exposure import as_totals, predicts_rates
from .._errors import InputError
from .._estimators.encoding import Dated, Encoding
from .._estimators.partitionwise import PartitionScoreMixin, by_partition
from .._estimators.threshold import check_scores
from .._losses import regression_loss_of
from .._typing import Floats, Labels
from .._wrappers import inherited
from .blend import Blend
from .card import Card
from .decision import Decision
from .intervals.mixin import CoverageMixin
from .members import OwnModel
from .model import Model


class ModelEstimator(CoverageMixin, BaseEstimator):
    """An estimator whose fitted state is the `Model` in ``model_``."""

    model_: Model

    @property
    def card_(self) -> Card:
        check_is_fitted(self)
        return self.model_.card

    @property
    def report_(self) -> Any:
        """The audit on held-out rows. A loaded or updated model has only its figures."""
        return vars(self).get("_report") or self.card_.figures

    @property
    def conformal_(self) -> Any:
        return self.model_.intervals

    @conformal_.setter
    def conformal_(self, intervals: Any) -> None:
        self.model_ = replace(self.model_, intervals=intervals)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _checked(self, X: Any) -> Any:
        """X as the model reads it."""
        raise NotImplementedError

    def _dated(self, X: Any, time: Any) -> Any:
        """The same, with the ``time`` that was given beside it."""
        check_indexes(X=X, time=time)
        X = self._checked(X)
        check_time(self.model_, time)
        return X if time is None else Dated(X, time)

    def _for_coverage(self, X: Any, time: Any) -> tuple[Any, Floats]:
        X = self._dated(X, time)
        return X, self.model_.predictions(X)

    def _predict_checked(self, X: Any) -> Floats:
        return self.model_.predictions(X)

    def _extrapolations(self, X: Any) -> Floats:
        return self.model_.blend.extrapolations(X)


class ModelClassifier(PartitionScoreMixin, ClassifierMixin, ModelEstimator):
    """The methods of a classifier."""

    @property
    def classes_(self) -> Any:
        return self.model_.classes

    @by_partition
    def predict_proba(self, X: Any, *, time: Any = None) -> Floats:
        """Calibrated class probabilities, whatever the shift and the costs."""
        X = self._dated(X, time)
        return self.model_.predictions(X)

    @by_partition
    def predict(self, X: Any, *, time: Any = None) -> Labels:
        """The decision: the class of least expected cost, guarded against any named shift."""
        X = self._dated(X, time)
        return self.model_.predict(X)


class ModelRegressor(PartitionScoreMixin, RegressorMixin, ModelEstimator):
    """The methods of a regressor."""

    @by_partition
    def predict(self, X: Any, *, exposure: Any = None, time: Any = None) -> Floats:
        """The predicted targets over ``exposure``, or else per unit of it.

        A model whose time was no column takes each row's ``time``, by default the next period.
        """
        X = self._dated(X, time)
        return as_totals(self.model_.predictions(X), exposure)


def check_time(model: Model, time: Any) -> None:
    """Refuse a time beside X if the model has no use for it."""
    if time is not None and model.blend.encoding.timeline is None:
        raise InputError("The model was not fitted with time=. Leave it out here too.")


def as_model(estimator: Any) -> Model:
    """Any fitted estimator as a `Model`. One that is not ours becomes the only member.

    If it wraps one of ours, it takes over that one's card and decision.
    """
    if isinstance(estimator, ModelEstimator):
        return estimator.model_
    if not hasattr(estimator, "predict"):
        raise InputError(f"The model is a {type(estimator).__name__}, which does not predict.")
    card = inherited(estimator, "card_", Card(per_exposure=predicts_rates(estimator)))
    classes = np.asarray(estimator.classes_) if is_classifier(estimator) else None
    blend = Blend(Encoding(None, None, [], False), (OwnModel(estimator, classes),), np.ones(1))
    intervals = inherited(estimator, "conformal_", same_predictions=True)
    if len(getattr(estimator, "steps", ())) > 1:
        intervals = None  # their widths read the columns that the last step gets
    if classes is None:
        return Model(blend, regression_loss_of(estimator).link, card, intervals=intervals)
    check_scores(estimator)
    inner = inherited(estimator, "model_")
    decision = (
        inner.decision if isinstance(inner, Model) else Decision(None, np.zeros(len(classes)))
    )
    return Model(blend, "logit", card, classes, decision, intervals)
