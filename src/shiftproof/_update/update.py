"""Correct any fitted model with a few recent labelled rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from .._data.exposure import as_rates, require_exposure
from .._data.rows import Rows
from .._errors import InputError
from .batch import Batch
from .estimators import Updated
from .forward import Refitter, update_forward
from .refit import in_time
from .screening import FEWEST_ROWS
from .shuffled import update_shuffled


def update(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    sample_group: Any = None,
    sample_unit: Any = None,
    exposure: Any = None,
    time: Any = None,
    columns: str | Sequence[str] = (),
    old: tuple[Any, ...] | None = None,
) -> Any:
    """Return a new model that is corrected by recent labelled rows. ``model`` is left as it is.

    A model that was fitted with ``time`` is corrected for the period that it will serve. It follows
    a change in level, in its entities or in the effects of features as far as such changes lasted
    in the past. Any other model is corrected for rows like the new ones, as far as validation on
    them supports. Intervals, sets and the monitor's limit follow the new rows. Rows that the model
    has had before, and wild labels, are left out.

    Parameters
    ----------
    model : fitted classifier or regressor
        It may have been updated before.
    X, y : array-like
        Rows that did not train it, drawn at random from those that it now meets.
    sample_weight, sample_group, sample_unit, exposure : array-like, optional
        As in `RobustAutoClassifier.fit`. The groups serve the report and the coverage by group.
    time : array-like, optional
        Each row's time, for a model that was given it beside X. Without it the rows are of the next
        period, and the new model predicts only for that.
    columns : str or list of str
        Columns of X, such as groups, that the model does not take but the correction may use. The
        new model then needs them.
    old : tuple of (X, y), (X, y, sample_weight) or (X, y, sample_weight, time), optional
        All earlier labelled rows. A model that was fitted with ``time`` is refitted on both, with
        the learners that it chose. For any other, a refit competes from 100 new rows.

    Returns
    -------
    UpdatedClassifier or UpdatedRegressor
        Print its ``update_`` to see what changed.

    Examples
    --------
    >>> import numpy as np, shiftproof as sp
    >>> from sklearn.linear_model import LinearRegression
    >>> X, noise = np.random.default_rng(0).normal(size=(2, 250, 1))
    >>> model = LinearRegression().fit(X[:200], X[:200, 0])
    >>> better = sp.update(model, X[200:], X[200:, 0] + 3 + noise[200:, 0] / 4)
    >>> round(float(better.predict([[0.0]])[0])), better.update_.expected_gain > 0.9
    (3, True)
    """
    try:
        check_is_fitted(model)
    except (NotFittedError, TypeError) as error:
        raise InputError(f"model={model!r:.60} is not a fitted estimator. Fit it first.") from error
    require_exposure(model, exposure)
    names = getattr(model, "feature_names_in_", None)
    if names is not None and isinstance(X, np.ndarray) and X.shape[1:] == (len(names),):
        X = pl.DataFrame(X, schema=list(names), orient="row")
    y, sample_weight = as_rates(y, sample_weight, exposure, classification=is_classifier(model))
    labels = {"sample_group": sample_group, "sample_unit": sample_unit, "time": time}
    rows = Rows.checked(X, y, sample_weight, **labels)
    rows = rows.with_exposure(exposure)
    extra = [columns] if isinstance(columns, str) else list(columns)
    earlier = None
    if old is not None:
        earlier = Rows.checked(*old[:3], time=old[3] if len(old) > 3 else None)
    return update_rows(model, rows, extra, earlier)


def update_rows(
    model: Any, rows: Rows, extra: list[str], old: Rows | None, refitter: Refitter = in_time
) -> Updated:
    """`update`, for rows that have been checked."""
    if rows.sample_weight is not None and not rows.sample_weight.all():
        rows = rows.take_dated(np.flatnonzero(rows.sample_weight))
    if len(rows) < FEWEST_ROWS:
        raise InputError(f"An update takes at least {FEWEST_ROWS} labelled rows, not {len(rows)}.")
    batch = Batch.of(model, rows, extra)
    if batch.model.card.persistence is None or batch.model.blend.encoding.timeline is None:
        return update_shuffled(batch, old)
    return update_forward(batch, old, refitter)
