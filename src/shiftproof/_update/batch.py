"""The rows of one update, as the model that they correct sees them."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from scipy.special import expit
from sklearn.base import is_classifier

from .._data.arrays import take
from .._data.labels import class_codes
from .._data.rows import Rows
from .._errors import InputError
from .._estimators.encoding import Dated, Features
from .._losses import make_loss, regression_loss_of
from .._losses.base import Loss
from .._losses.classification import Logistic
from .._losses.measure import Brier, Measure
from .._model.batches import hashes_of
from .._model.changes import ScoredRows
from .._model.correction import Scope
from .._model.decision import Decision
from .._model.estimator import ModelEstimator, as_model, check_time
from .._model.members import own_columns
from .._model.mix import find_scope
from .._model.model import Model
from .._tables.frames import as_frame
from .._tables.names import require_columns
from .._typing import Floats, Indices
from .._validation import check_vector
from .._wrappers import layers
from .estimators import Updated, UpdatedClassifier, UpdatedRegressor

# This many whole, non-negative targets are taken to be counts.
_FEWEST_COUNTS = 10
# A correction that reads features is kept whole, so a model holds at most so many.
_MOST_RICH = 3


@dataclass(frozen=True, eq=False)
class Batch:
    """The ``rows`` that are to correct ``estimator``, with any ``time`` that came beside them.

    ``new`` starts as an updated model that changes nothing. A correction may read the model's
    columns and the ``extra`` ones.
    """

    estimator: Any
    new: Updated
    rows: Rows
    time: Any
    extra: list[str]

    @classmethod
    def of(cls, estimator: Any, rows: Rows, extra: list[str]) -> Self:
        new = _unchanged(estimator, rows.X)
        check_time(new.model_, rows.time)
        if rows.time is None:
            new.model_ = _for_next_period(new.model_)
        checked = replace(rows, X=new._checked(rows.X), time=None)
        if hasattr(new, "feature_names_in_") and hasattr(checked.X, "columns"):
            # An earlier correction may have read more columns than the blend does.
            own = new.estimator_.feature_names_in_
            extra = [*(name for name in new.feature_names_in_ if name not in own), *extra]
            added = require_columns(list(map(str, checked.X.columns)), extra)
            wanted = list(dict.fromkeys([*new.feature_names_in_, *added]))
            new.feature_names_in_, new.n_features_in_ = np.array(wanted, object), len(wanted)
        elif extra:
            raise InputError("columns= needs a frame, and a model that was fitted on one.")
        return cls(estimator, new, checked, rows.time, extra)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Indices) -> Self:
        if len(rows) == len(self):
            return self
        part = replace(self, rows=self.rows.take(rows), time=take(self.time, rows))
        if "scores" in vars(self):
            vars(part)["scores"] = self.scores[:, rows]
        return part

    @property
    def model(self) -> Model:
        return self.new.model_

    @property
    def dated(self) -> Any:
        """X as the model takes it."""
        return self.rows.X if self.time is None else Dated(self.rows.X, self.time)

    @cached_property
    def scores(self) -> Floats:
        return self.model.scores(self.dated)

    @cached_property
    def times(self) -> Floats:
        """Each row's time, for a model in time. Rows without one are of the next period."""
        encoding, record = self.model.blend.encoding, self.model.card.persistence
        assert encoding.timeline is not None
        assert record is not None
        if self.time is None and encoding.time_column is None:
            return np.full(len(self), record.end + encoding.timeline.period)
        return Features(self.dated, encoding).times

    def with_scores(self, scores: Floats) -> ScoredRows:
        """The rows in time, with these scores."""
        arrays = scores, self.target, self.weights, self.times
        return ScoredRows(self.loss, *arrays, signs=self.model.card.signs)

    @cached_property
    def loss(self) -> Loss:
        """The loss of a correction. The model's own keeps a median or a quantile what it is."""
        if self.model.classes is None:
            return regression_loss_of(self.estimator)
        return make_loss(Logistic(), n_classes=len(self.model.classes))

    @property
    def measure(self) -> Measure:
        """The proper loss of an update's figures."""
        return self.loss if self.model.classes is None else Brier()

    @cached_property
    def target(self) -> Any:
        """Numbers, or codes into the classes."""
        if self.model.classes is None:
            return self.loss.check_targets(check_vector(self.rows.y, "y"))
        return class_codes(self.rows.y, self.model.classes)

    @property
    def weights(self) -> Floats:
        return self.rows.weights

    @property
    def exposure(self) -> Floats:
        return np.ones(len(self)) if self.rows.exposure is None else self.rows.exposure

    @cached_property
    def hashes(self) -> np.ndarray | None:
        return hashes_of(self.rows, self.columns)

    @property
    def columns(self) -> list[str] | None:
        """The columns that the blend reads, in the order of training, if they have names."""
        names, read = (
            getattr(self.new.estimator_, "feature_names_in_", None),
            self.model.blend.columns,
        )
        return None if names is None else [x for x in names if read is None or x in read]

    @cached_property
    def readable(self) -> Any:
        """The columns that a correction may read, under the model's names for them."""
        X, encoding = self.rows.X, self.model.blend.encoding
        names = getattr(self.new, "feature_names_in_", None)
        if not hasattr(X, "columns"):
            return _as_named(X, encoding.for_linear) if encoding.keeps_columns else X
        if names is None:
            return X
        # A batch's trend in time would be followed for ever.
        unused = {*getattr(encoding.for_linear, "unused_columns_", ()), encoding.time_column}
        if encoding.for_linear is None and (encoding.time_column or encoding.words):
            unused |= set(self.new.estimator_.feature_names_in_) - set(encoding.kinds)
        frame = as_frame(X)
        used = [name for name in names if name not in unused or name in self.extra]
        frame = frame.select(map(frame.get_column, require_columns(frame.columns, used)))
        frame.columns = used
        # Numbers that come as text would be taken for categories, which have no order.
        signs = self.model.card.signs
        return frame.drop(name for name in frame.select(pl.col(pl.String)).columns if name in signs)

    @cached_property
    def scope(self) -> Scope | None:
        """The categories to which the rows are confined, and so their correction too."""
        return find_scope(self.model.card.mixes, self.model.blend.encoding, self.dated)

    @property
    def scope_notes(self) -> list[str]:
        if self.scope is None:
            return []
        name = self.scope.encoding.for_trees.feature_columns_[self.scope.column]
        return [
            f"These rows have only some of the values of {name!r}, so only rows with those are "
            "corrected. To correct all, label rows that are drawn at random."
        ]

    @property
    def may_grow(self) -> bool:
        """Whether the model has room for another correction that reads features."""
        return sum(bool(each.terms) for each in self.model.corrections) < _MOST_RICH

    @cached_property
    def never_negative(self) -> bool:
        if self.model.classes is not None or self.target.min() < 0:
            return False
        if self.loss.link == "log" or self.rows.exposure is not None:
            return True
        if self.model.intervals is not None:
            return self.model.intervals.floor == 0
        return len(self) >= _FEWEST_COUNTS and not (self.target % 1).any()

    def predictions(self, scores: Floats) -> Floats:
        predictions = self.loss.predictions(scores)
        return np.maximum(predictions, 0.0) if self.never_negative else predictions

    def mean(self, values: Any) -> float:
        return float(np.average(values, weights=self.weights))

    def means(self, before: Floats, after: Floats) -> dict[str, Any]:
        """The mean predictions and target: of a regression, or of the second of two classes."""
        means: list[float | None] = [None, None, None]
        if before.ndim == 1 or before.shape[1] == 2:
            means = [self.mean(p if p.ndim == 1 else p[:, 1]) for p in (before, after, self.target)]
        return dict(zip(("mean_before", "mean_after", "mean_observed"), means, strict=True))

    def freed(self, decision: Decision | None, predictions: Floats) -> Decision | None:
        """The decision, no longer a constant one if the held-out ``predictions`` do better."""
        if decision is None or decision.always is None:
            return decision

        def cost(each: Decision) -> float:
            return self.mean(each.row_costs(each.decide(predictions), self.target))

        return min(decision, replace(decision, always=None), key=cost)


def _as_named(X: Any, encoder: Any) -> pl.DataFrame:
    """An array as a frame with the columns that the encoder knows."""
    frame = as_frame(X)
    frame.columns = list(encoder.feature_names_in_)
    return frame


def _unchanged(estimator: Any, X: Any) -> Updated:
    """An updated model that predicts as ``estimator`` does."""
    if isinstance(estimator, Updated):
        return copy.copy(estimator)
    new = UpdatedClassifier() if is_classifier(estimator) else UpdatedRegressor()
    # A `Model` never changes. Refitting any other estimator would change this one too.
    is_ours = isinstance(estimator, ModelEstimator)
    new.estimator_ = copy.copy(estimator) if is_ours else copy.deepcopy(estimator)
    new.model_ = _with_threshold(as_model(new.estimator_), estimator, X)
    for name in ("n_features_in_", "feature_names_in_"):
        if hasattr(estimator, name):
            setattr(new, name, getattr(estimator, name))
    return new


def _with_threshold(model: Model, estimator: Any, X: Any) -> Model:
    """The model, deciding by the threshold of scikit-learn's wrapper if the estimator has one."""
    wrapper = next((each for each in layers(estimator) if hasattr(each, "response_method")), None)
    threshold = getattr(wrapper, "best_threshold_", getattr(wrapper, "threshold", "auto"))
    if wrapper is None or isinstance(threshold, str) or model.classes is None:
        return model
    if wrapper.response_method == "decision_function" or not hasattr(wrapper, "predict_proba"):
        threshold = expit(threshold)
    costs = np.array([[0.0, threshold], [1 - threshold, 0.0]])
    own = estimator.predict(own_columns(estimator, X))
    # The threshold may be that of either class.
    is_first = getattr(wrapper, "pos_label", None) == model.classes[0]
    for each in (costs.T, costs) if is_first else (costs, costs.T):
        found = replace(model, decision=Decision(each, np.zeros(2)))
        if np.mean(found.predict(X) == own) > 0.98:
            return found
    raise InputError(
        "The model's threshold is on a score that its probabilities do not show, so an update "
        "would lose it. Set it with response_method='predict_proba'."
    )


def _for_next_period(model: Model) -> Model:
    """The model, unable to take a time beside X. Its trend would add to the correction's level."""
    encoding = model.blend.encoding
    if encoding.timeline is None or encoding.time_column is not None:
        return model
    encoding = replace(encoding, timeline=replace(encoding.timeline, unit="rank"))
    return replace(model, blend=replace(model.blend, encoding=encoding))
