"""The scikit-learn face of a `Model`, which the automatic and the updated estimators share."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from .._data.alignment import check_indexes
from .._data.exposure import as_totals, predicts_rates
from .._errors import InputError
from .._estimators.encoding import Dated, Encoding
from .._estimators.partitionwise import PartitionScoreMixin, by_partition
from .._losses import regression_loss_of
from .._scikit import BaseEstimator, ClassifierMixin, RegressorMixin, check_is_fitted, is_classifier
from .._typing import Floats, Labels
from .._wrappers import inherited
from .blend import Blend
from .card import Card
from .decision import Decision
from .graph.records import as_records, is_record, records_frame
from .graph.scorer import quick_predictions
from .intervals.mixin import CoverageMixin
from .members import OwnModel
from .model import Model
from .reasons.explain import explain

# Beyond so many dicts, it pays to make a frame.
_FEW_RECORDS = 200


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
        if (records := as_records(X)) and hasattr(self, "feature_names_in_"):
            X = records_frame(records)
        elif is_record(X) and self.__sklearn_is_fitted__():
            raise InputError(
                "X is a dict, but the model was fitted without the names of its columns. Pass an "
                "array, or fit on a frame."
            )
        X = self._checked(X)
        check_time(self.model_, time)
        return X if time is None else Dated(X, time)

    def _predictions(self, X: Any, time: Any) -> Floats:
        """A value for each row, or a row of probabilities."""
        records = as_records(X) if time is None and hasattr(self, "feature_names_in_") else None
        if records and len(records) <= _FEW_RECORDS and self.__sklearn_is_fitted__():
            predictions = quick_predictions(self.model_, records)
            if predictions is not None:
                return predictions
        X = self._dated(X, time)
        return self.model_.predictions(X)

    def _explained(self, X: Any, time: Any, label: Any = None) -> pl.DataFrame:
        X = self._dated(X, time)
        return explain(self.model_, X, getattr(self, "feature_names_in_", ()), label)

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
        return self._predictions(X, time)

    @by_partition
    def predict(self, X: Any, *, time: Any = None) -> Labels:
        """The decision: the class of least expected cost, guarded against any named shift."""
        probabilities = self._predictions(X, time)
        return self.model_.decide(probabilities)

    def explain(self, X: Any, *, label: Any = None, time: Any = None) -> pl.DataFrame:
        """Split each row's probability into a ``baseline`` and a contribution of each column.

        The probability is that of the class ``label``. By default it is that of the positive
        class or, where there are more than two and none was named, of the predicted one.
        """
        return self._explained(X, time, label)


class ModelRegressor(PartitionScoreMixin, RegressorMixin, ModelEstimator):
    """The methods of a regressor."""

    @by_partition
    def predict(self, X: Any, *, exposure: Any = None, time: Any = None) -> Floats:
        """The predicted targets over ``exposure``, or else per unit of it.

        A model whose time was no column takes each row's ``time``, by default the next period.
        """
        return as_totals(self._predictions(X, time), exposure)

    def explain(self, X: Any, *, exposure: Any = None, time: Any = None) -> pl.DataFrame:
        """Split each row's prediction into a ``baseline`` and a contribution of each column."""
        table = self._explained(X, time)
        return pl.DataFrame(as_totals(table.to_numpy(), exposure), table.columns, orient="row")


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
    from .._estimators.threshold import check_scores

    check_scores(estimator)
    inner = inherited(estimator, "model_")
    decision = (
        inner.decision if isinstance(inner, Model) else Decision(None, np.zeros(len(classes)))
    )
    return Model(blend, "logit", card, classes, decision, intervals)
