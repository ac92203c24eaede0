"""A model's risk on rows that have no labels yet."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import is_classifier
from sklearn.isotonic import IsotonicRegression

from .._audit.outcomes import Outcomes, evaluate
from .._data.alignment import check_indexes
from .._data.labels import class_codes
from .._errors import InputError
from .._losses import as_measure
from .._losses.measure import Measure
from .._render.document import Document
from .._render.presentable import Presentable
from .._spelling import option
from .._typing import Floats
from .._validation import check_choice
from .density_ratio import (
    MOST_ROWS,
    SAME_RELATION,
    alike_frames,
    cross_fitted,
    for_trees,
    importance_weights,
)
from .wording.risk import risk_estimate_document

METHODS = ("confidence", "importance")

_CALIBRATED = "It assumes that the model's probabilities mean what they meant on the old rows."
_SAME_MISSES = "It assumes that rows with the same features are missed by as much as before."


@dataclass(frozen=True, repr=False, eq=False)
class RiskEstimate(Presentable):
    """What `estimate_risk` found. It has no interval, since its error lies in its assumption.

    Attributes
    ----------
    risk : float
        The estimate for the new rows.
    old_risk : float
        The risk that was measured on the labelled rows.
    method, assumption : str
    new_rows : int
    """

    risk: float
    old_risk: float
    method: str
    assumption: str
    new_rows: int
    measure: Measure

    def document(self) -> Document:
        """The result in words, tables and charts."""
        return risk_estimate_document(self)

    def to_dict(self) -> dict[str, Any]:
        """The figures as JSON types."""
        figures = {name: value for name, value in vars(self).items() if name != "measure"}
        return figures | {"loss": str(self.measure)}


def estimate_risk(
    model: Any,
    X: Any,
    y: Any,
    new_X: Any,
    *,
    method: str = "confidence",
    loss: Measure | str = "auto",
    cost: Any = None,
) -> RiskEstimate:
    """Estimate a model's risk on new rows before their labels arrive.

    No method can see a change in how the target depends on the features. Only labels show that.

    Parameters
    ----------
    model : fitted classifier or regressor
    X, y : array-like
        Labelled rows that did not train it, at least 50.
    new_X : array-like
        The new rows, at least 50.
    method : {"confidence", "importance"}
        "confidence" calibrates a classifier's probabilities on the old rows, and takes the loss
        that they lead one to expect. For a regressor, trees learn each row's loss. "importance"
        averages the old rows' losses under `importance_weights`.
    loss, cost
        As in `audit`. By default the error rate for classes, and else squared error.

    Returns
    -------
    RiskEstimate

    Examples
    --------
    >>> import numpy as np, shiftproof as sp
    >>> from sklearn.linear_model import LogisticRegression
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(4000, 1))
    >>> y = 4 * X[:, 0] + rng.logistic(size=4000) > 0
    >>> model = LogisticRegression().fit(X[:2000], y[:2000])
    >>> found = sp.estimate_risk(model, X[2000:], y[2000:], X / 4)
    >>> round(found.old_risk, 1), round(found.risk, 1)
    (0.1, 0.3)
    """
    check_choice(method, "method", METHODS)
    check_indexes(X=X, y=y)
    before, after = alike_frames(X, new_X)
    classes = model.classes_ if is_classifier(model) else None
    measure = as_measure(loss, classification=classes is not None)
    soft = measure.reads == "probabilities" or (classes is not None and method == "confidence")
    if soft and not hasattr(model, "predict_proba"):
        raise InputError(
            "The model gives no probabilities. Estimate its error rate by "
            f"{option('method', 'importance')}."
        )
    old = evaluate(
        y,
        model.predict(X),
        loss=measure,
        labels=classes,
        probabilities=model.predict_proba(X) if soft else None,
        cost=cost,
    )
    if method == "importance":
        risk = np.average(old.losses, weights=importance_weights(before, after).weights)
        assumption = SAME_RELATION
    elif classes is None:
        risk = _learned_losses(old, before, after, model.predict(new_X)).mean()
        assumption = _SAME_MISSES
    else:
        risk = _expected_losses(old, model, new_X).mean()
        assumption = _CALIBRATED
    old_risk = float(old.losses.mean())
    return RiskEstimate(float(risk), old_risk, method, assumption, len(after), old.measure)


def _expected_losses(old: Outcomes, model: Any, new_X: Any) -> Floats:
    """Each new row's loss, averaged over its calibrated chances of being in each class."""
    assert old.classes is not None
    assert old.probabilities is not None
    given = model.predict_proba(new_X)
    scores = np.zeros((len(given), len(old.classes)))
    scores[:, class_codes(model.classes_, old.classes)] = given
    chances = np.empty_like(scores)
    for code in range(len(old.classes)):
        curve = IsotonicRegression(out_of_bounds="clip")
        curve.fit(old.probabilities[:, code], old.true == code)
        chances[:, code] = curve.predict(scores[:, code]) + 1e-12  # so that no row sums to 0
    chances /= chances.sum(axis=1, keepdims=True)

    measure = old.measure.over(old.classes)
    predicted: Any = scores
    if measure.reads == "labels":
        predicted = class_codes(model.predict(new_X), old.classes)
    losses = [measure.judge(predicted, np.full(len(scores), k)) for k in range(len(old.classes))]
    return np.asarray((chances * np.column_stack(losses)).sum(axis=1))


def _learned_losses(
    old: Outcomes, before: pl.DataFrame, after: pl.DataFrame, predicted: Any
) -> Floats:
    """Each new row's loss, as trees predict it from the features and the model's prediction."""
    assert old.fitted is not None
    rows = np.random.default_rng(0).permutation(len(before))[:MOST_ROWS]
    name = "prediction of " + max(before.columns, key=len)  # longer than any, and so unique
    table = for_trees(
        before.with_columns(pl.Series(name, old.fitted))[rows],
        after.with_columns(pl.Series(name, np.ravel(predicted), dtype=pl.Float64)),
    )
    weights = np.full(len(rows), 1 / len(rows))
    expected = cross_fitted(table, old.losses[rows], weights, "regression")
    return np.maximum(expected[len(rows) :], 0.0)
