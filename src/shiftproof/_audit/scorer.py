"""The worst case as a scikit-learn scorer."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.metrics import make_scorer
from sklearn.utils.metadata_routing import MetadataRequest

from .._data.alignment import check_indexes
from .._data.groups import BY, encode
from .._data.labels import as_column, sorted_union
from .._errors import InputError
from .._losses import as_measure
from .._losses.measure import Measure
from .._shifts.base import Shift
from .._shifts.text import resolve_audit
from .._validation import check_choice
from .audit import audit


def worst_case_scorer(
    shift: Shift | str = "auto", *, by: str, loss: Measure | str = "auto", cost: Any = None
) -> "SearchScorer":
    """Make a scorer for searches: the negated worst-case risk, so that greater is better.

    A search averages it over folds, which is biased upward and noisy when groups are small.
    `cross_val_audit` and the CV estimators pool the folds instead. With a loss on labels, it also
    serves `TunedThresholdClassifierCV`.

    Parameters
    ----------
    shift, loss, cost
        As for `cross_val_audit`.
    by : {"class", "group", "group_and_class", "sample"}
        Which rows shift together. The group modes need scikit-learn's metadata routing, without
        which a search never hands ``sample_group`` to its scorer.

    Examples
    --------
    >>> import shiftproof as sp
    >>> from sklearn.dummy import DummyClassifier
    >>> X, y = [[0]] * 4, [0, 0, 0, 1]
    >>> sp.worst_case_scorer("worst", by="class")(DummyClassifier().fit(X, y), X, y)
    -1.0
    """
    check_choice(by, "by", BY[1:])
    loss = loss if loss == "auto" else as_measure(loss)
    if "group" in by and not get_config()["enable_metadata_routing"]:
        raise InputError(
            f"by={by!r} needs metadata routing, or the scorer would never receive the groups. "
            "First call sklearn.set_config(enable_metadata_routing=True), or use cross_val_audit."
        )
    shift, _ = resolve_audit(shift, by, classification=True, has_groups=True)
    return SearchScorer(shift, by, loss, cost)


@dataclass(frozen=True)
class SearchScorer:
    """See `worst_case_scorer`."""

    shift: Shift
    by: str
    loss: Measure | str
    cost: Any

    def __call__(
        self, estimator: Any, X: Any, y: Any, *, sample_group: Any = None, sample_weight: Any = None
    ) -> float:
        loss = as_measure(self.loss, classification=is_classifier(estimator))
        predict = estimator.predict_proba if loss.reads == "probabilities" else estimator.predict
        rows = {"sample_group": sample_group, "sample_weight": sample_weight}
        check_indexes(X=X, y=y)
        features = X if self.shift.needs_features else None
        classes = getattr(estimator, "classes_", None)
        return -self._risk(y, predict(X), loss, classes, X=features, **rows)

    def __getattr__(self, name: str) -> Any:
        """Stand in for a scorer of `make_scorer`, the only kind that can tune a threshold."""
        return getattr(make_scorer(self._risk_of_labels, greater_is_better=False), name)

    def _risk_of_labels(
        self, y_true: Any, y_pred: Any, sample_group: Any = None, sample_weight: Any = None
    ) -> float:
        loss = as_measure(self.loss, classification=True)
        if loss.reads != "labels":
            raise InputError(f"No threshold changes loss='{loss}'. Use loss='zero_one' or cost=.")
        rows = {"sample_group": sample_group, "sample_weight": sample_weight}
        return self._risk(y_true, y_pred, loss, np.unique(y_pred), **rows)

    def _risk(self, y: Any, predicted: Any, loss: Measure, classes: Any, **rows: Any) -> float:
        if "group" in self.by and rows.get("sample_group") is None:
            raise InputError(
                f"The scorer's by={self.by!r} needs sample_group. Pass it to the search's fit, or "
                "in params= to cross_validate, with metadata routing on."
            )
        if loss.reads == "labels" and classes is not None:
            # A fold may hold a class that its training rows lacked.
            classes = sorted_union(list(classes), list(encode(as_column(y, "y"), "y").labels))
        terms: dict[str, Any] = {"shift": self.shift, "by": self.by, "cost": self.cost}
        return audit(y, predicted, loss=loss, labels=classes, **terms, **rows).worst_case_risk

    def get_metadata_routing(self) -> MetadataRequest:
        """Ask for the groups and the weights."""
        request = MetadataRequest(owner=type(self).__name__)
        for name in ("sample_group", "sample_weight"):
            request.score.add_request(param=name, alias=True)
        return request
