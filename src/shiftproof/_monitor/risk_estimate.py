"""A model's risk on rows that have no labels yet."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import is_classifier
from sklearn.isotonic import IsotonicRegression

from .._audit.outcomes import Outcomes, evaluate
from .._data.alignment import check_indexes
from .._data.exposure import as_rates, check_exposure, require_exposure
from .._data.labels import class_codes
from .._errors import InputError
from .._features.summary import as_floats
from .._losses import as_measure
from .._losses.measure import Measure
from .._model.model import Model
from .._render.document import Document
from .._render.presentable import Presentable
from .._spelling import option
from .._typing import Floats
from .._validation import check_choice
from .._wrappers import inherited
from .density_ratio import (
    LEAST_OVERLAP,
    MOST_ROWS,
    NO_OVERLAP,
    SAME_RELATION,
    Side,
    UnlikeRowsError,
    cross_fitted,
    for_trees,
    two_sides,
    weigh_by_ratio,
)
from .wording.risk import risk_estimate_document

METHODS = ("confidence", "importance")

_MARGIN = 0.1  # of the range of the old values
_MOST_UNLIKE = 0.05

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
    sample_weight: Any = None,
    new_weight: Any = None,
    exposure: Any = None,
    new_exposure: Any = None,
    sample_unit: Any = None,
    new_unit: Any = None,
) -> RiskEstimate:
    """Estimate a model's risk on new rows before their labels arrive.

    No method can see a change in how the target depends on the features. Only labels show that.
    Nor can any speak for rows unlike all the old ones, so many such rows raise `InputError`.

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
    sample_weight, exposure, sample_unit : array-like, optional
        As in `audit`, for the old rows. A model that was fitted with an exposure needs one.
    new_weight, new_exposure, new_unit : array-like, optional
        The same for the new rows.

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
    classes = model.classes_ if is_classifier(model) else None
    require_exposure(model, exposure)
    if (exposure is None) != (new_exposure is None):
        raise InputError("Pass both exposure= and new_exposure=, or neither.")
    y, weights = as_rates(y, sample_weight, exposure, classification=classes is not None)
    before, after = two_sides(X, new_X, (weights, new_weight), (sample_unit, new_unit))
    _refuse_unlike(before.frame.drop(_clock_of(model), strict=False), after.frame)
    if exposure is not None:
        # A rate over a short exposure is noisier, so the exposure tells of the loss too.
        later = check_exposure(new_exposure, len(after))
        before = _with_column(before, check_exposure(exposure, len(before)))
        after = replace(_with_column(after, later), weights=after.weights * later)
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
        ratio = weigh_by_ratio(before, after)
        if ratio.overlap < LEAST_OVERLAP:
            raise UnlikeRowsError(NO_OVERLAP)
        risk = float(np.average(old.losses, weights=before.weights * ratio.weights))
        assumption = SAME_RELATION
    elif classes is None:
        risk = float(after.shares @ _learned_losses(old, before, after, model.predict(new_X)))
        assumption = _SAME_MISSES
    else:
        risk = float(after.shares @ _expected_losses(old, before.weights, model, new_X))
        assumption = _CALIBRATED
    old_risk = float(before.shares @ old.losses)
    return RiskEstimate(risk, old_risk, method, assumption, len(after), old.measure)


def _clock_of(model: Any) -> list[str]:
    """The column of a model's time, which is bound to leave its range."""
    inner = inherited(model, "model_")
    column = inner.blend.encoding.time_column if isinstance(inner, Model) else None
    return [] if column is None else [column]


def _refuse_unlike(old: pl.DataFrame, new: pl.DataFrame) -> None:
    """Refuse new rows of which many lie, in some column, where no old row does."""
    for before in old:
        after = new[before.name]
        if before.dtype.is_numeric() and after.dtype.is_numeric():
            values, later = as_floats(before), as_floats(after)
            known = values[~np.isnan(values)]
            if len(known) == 0:
                continue
            margin = _MARGIN * np.ptp(known)
            unlike = (later < known.min() - margin) | (later > known.max() + margin)
            unlike |= np.isnan(later) & (len(known) == len(values))
            by_chance = 1 / len(known)
        elif before.dtype == after.dtype == pl.String:
            unlike = ~after.is_in(before.unique().implode(), nulls_equal=True).to_numpy()
            # Good and Turing's estimate of the share of values that are new by chance.
            by_chance = (int(before.is_unique().sum()) + 1) / len(before)
        else:
            continue
        if unlike.mean() > _MOST_UNLIKE + 4 * by_chance:
            raise UnlikeRowsError(
                f"In {before.name!r}, {unlike.mean():.0%} of the new rows are unlike any of the "
                "old rows, so no risk can be estimated for them. Label some, or leave them out."
            )


def _with_column(side: Side, values: Any) -> Side:
    name = max(side.frame.columns, key=len) + "+"  # longer than any, and so unique
    column = pl.Series(name, np.ravel(values), dtype=pl.Float64)
    return replace(side, frame=side.frame.with_columns(column))


def _expected_losses(old: Outcomes, weights: Floats, model: Any, new_X: Any) -> Floats:
    """Each new row's loss, averaged over its calibrated chances of being in each class."""
    assert old.classes is not None
    assert old.probabilities is not None
    given = model.predict_proba(new_X)
    scores = np.zeros((len(given), len(old.classes)))
    scores[:, class_codes(model.classes_, old.classes)] = given
    chances = np.empty_like(scores)
    for code in range(len(old.classes)):
        curve = IsotonicRegression(out_of_bounds="clip")
        curve.fit(old.probabilities[:, code], old.true == code, weights)
        chances[:, code] = curve.predict(scores[:, code]) + 1e-12  # so that no row sums to 0
    chances /= chances.sum(axis=1, keepdims=True)

    measure = old.measure.over(old.classes)
    predicted: Any = scores
    if measure.reads == "labels":
        predicted = class_codes(model.predict(new_X), old.classes)
    losses = [measure.judge(predicted, np.full(len(scores), k)) for k in range(len(old.classes))]
    return np.asarray((chances * np.column_stack(losses)).sum(axis=1))


def _learned_losses(old: Outcomes, before: Side, after: Side, predicted: Any) -> Floats:
    """Each new row's loss, as trees predict it from the features and the model's prediction."""
    rows = np.random.default_rng(0).permutation(len(before))[:MOST_ROWS]
    known = _with_column(before, old.fitted).take(rows)
    table = for_trees(known.frame, _with_column(after, predicted).frame)
    expected = cross_fitted(table, old.losses[rows], known.shares, "regression", known.units)
    return np.maximum(expected[len(rows) :], 0.0)
