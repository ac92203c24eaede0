"""A fitted model with the corrections that updates have added to it."""

from typing import Any, NoReturn

from .._errors import InputError
from .._model.estimator import ModelClassifier, ModelEstimator, ModelRegressor
from .._scikit import Tags


class Updated(ModelEstimator):
    """What the updated classifier and regressor share."""

    estimator_: Any
    update_: Any

    def fit(self, X: Any, y: Any) -> NoReturn:
        """An updated model cannot be fitted anew: pass it to `update` with more rows."""
        raise InputError("An updated model is not fitted anew. Call sp.update(model, X, y) again.")

    def __sklearn_tags__(self) -> Tags:
        from sklearn.utils import get_tags

        tags = super().__sklearn_tags__()
        if hasattr(self, "estimator_"):
            tags.input_tags = get_tags(self.estimator_).input_tags
        return tags

    def _checked(self, X: Any) -> Any:
        return self.estimator_._checked(X) if isinstance(self.estimator_, ModelEstimator) else X


class UpdatedClassifier(ModelClassifier, Updated):
    """What `update` makes of a classifier. It decides by the model's costs, if that had any.

    Attributes
    ----------
    update_ : Update
        What the last update changed, and its expected gain.
    estimator_ : the model that is corrected.
    report_, coverage_guarantee_, classes_
        As for `RobustAutoClassifier`. Without a time, they are from the rows of the last update.
    """


class UpdatedRegressor(ModelRegressor, Updated):
    """What `update` makes of a regressor. Its attributes are those of `UpdatedClassifier`."""
