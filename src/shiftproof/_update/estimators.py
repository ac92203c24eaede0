"""A fitted model with the corrections that updates have added to it."""

from typing import Any, NoReturn

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, get_tags

from .._audit.saved import SavedAudit
from .._data.exposure import as_totals
from .._errors import InputError
from .._estimators.threshold import class_scores
from .._losses.links import LINKS
from .._model.intervals.mixin import CoverageMixin
from .._typing import Floats, Labels

# A forest or a separable class gives probabilities of 0, which no correction could move.
_LARGEST_LOGIT = 12.0


class Updated(CoverageMixin, BaseEstimator):
    """What the updated classifier and regressor share."""

    def fit(self, X: Any, y: Any) -> NoReturn:
        """An updated model cannot be fitted anew: pass it to `update` with more rows."""
        raise InputError("An updated model is not fitted anew. Call sp.update(model, X, y) again.")

    def scores(self, X: Any) -> Floats:
        """The corrected scores, of shape (K, n_samples)."""
        scores = base_scores(self.estimator_, X, self.link_)
        for correction in self.corrections_:
            scores = correction.apply(scores, X)
        return scores

    @property
    def report_(self) -> SavedAudit:
        """The figures on the rows of the last update, each predicted without its own label."""
        return SavedAudit(self.figures_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimator_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self, "estimator_"):
            tags.input_tags = get_tags(self.estimator_).input_tags
        return tags


class UpdatedClassifier(ClassifierMixin, Updated):
    """What `update` makes of a classifier.

    Attributes
    ----------
    update_ : Update
        What the last update changed, and its expected gain.
    estimator_ : the model that is corrected.
    report_, coverage_guarantee_, classes_
        As for `RobustAutoClassifier`, from the rows of the last update.
    """

    def predict_proba(self, X: Any) -> Floats:
        """The corrected probabilities."""
        return LINKS["logit"].predictions(self.scores(X))

    def predict(self, X: Any) -> Labels:
        """The decision under the corrected probabilities, with the model's costs if it had any."""
        labels: Labels = self.classes_[self.decision_.decide(self.predict_proba(X))]
        return labels


class UpdatedRegressor(RegressorMixin, Updated):
    """What `update` makes of a regressor. Its attributes are those of `UpdatedClassifier`."""

    def predict(self, X: Any, *, exposure: Any = None) -> Floats:
        """The corrected predictions over ``exposure``, or else per unit of it."""
        predictions = LINKS[self.link_].predictions(self.scores(X))
        return as_totals(np.maximum(predictions, self.conformal_.floor), exposure)


def own_columns(model: Any, X: Any) -> Any:
    """The columns of X that the model was fitted on, in their order."""
    names = list(getattr(model, "feature_names_in_", ()))
    return X[names] if names and set(names) <= set(getattr(X, "columns", ())) else X


def base_scores(model: Any, X: Any, link: str) -> Floats:
    """Any fitted model's scores under ``link``, from the columns of X that it takes."""
    X = own_columns(model, X)
    if link != "logit":
        predictions = np.asarray(model.predict(X), dtype=np.float64).ravel()
        return LINKS[link].scores(np.maximum(predictions, 1e-300) if link == "log" else predictions)
    scores = class_scores(model, X, model.classes_)
    scores = np.maximum(scores - scores.max(axis=0), -_LARGEST_LOGIT)
    return np.asarray(np.diff(scores, axis=0) if len(scores) == 2 else scores - scores.mean(axis=0))
