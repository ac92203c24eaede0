"""Pooled predictions of rows that the predicting model never saw."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from .._data.arrays import count_rows, take
from .._data.folds import Folds
from .._data.groups import Groups, encode, positions
from .._data.labels import as_column
from .._data.rows import Rows
from .._errors import InputError, ShiftproofWarning
from .._parallel import map_folds
from .._typing import Floats, Indices, Labels


@dataclass(frozen=True)
class OutOfFold:
    """Entry ``i`` predicts row ``rows[i]``. A row may be absent, or occur several times.

    ``probabilities`` has one column for each of ``classes``, which are those of all rows.
    """

    rows: Indices
    predictions: Labels
    probabilities: Floats | None = None
    classes: Labels | None = None


def out_of_fold(
    estimator: Any,
    given: Rows,
    folds: Folds,
    *,
    params: Mapping[str, Any] | None = None,
    balance: Groups | None = None,
    n_jobs: int | None = None,
) -> OutOfFold:
    """Fit a clone on each training part, and predict its test part.

    The groups, weights and units reach ``fit`` where it takes them. ``params`` goes to
    ``fit`` as it is, but for values with one entry per row, which are split. The groups
    ``balance`` are given equal weight in each training part.
    """
    X, y = given.X, given.y
    classes = encode(y, "y").labels if is_classifier(estimator) else None
    keywords = fit_keywords(
        estimator,
        sample_group=given.sample_group,
        sample_weight=given.sample_weight,
        sample_unit=given.sample_unit,
    )
    keywords |= params or {}

    def run(train: Indices, test: Indices) -> tuple[Labels, Floats | None]:
        split = {
            key: take(value, train) if count_rows(value) == len(y) else value
            for key, value in keywords.items()
        }
        if balance is not None:
            weights = balance.take(train).balanced(take(given.sample_weight, train))
            split |= fit_keywords(estimator, sample_weight=weights)
        model = clone(estimator).fit(take(X, train), y[train], **split)
        held_out = take(X, test)
        table = None
        if classes is not None and hasattr(model, "predict_proba"):
            table = class_probabilities(model, held_out, classes)
        return as_column(model.predict(held_out), "The prediction", size=len(test)), table

    predictions, tables = zip(*map_folds(run, folds.splits, n_jobs=n_jobs), strict=True)
    rows = np.concatenate([test for _, test in folds.splits])
    table = None if tables[0] is None else np.concatenate(tables)
    return OutOfFold(rows, np.concatenate(predictions), table, classes)


def class_probabilities(model: Any, X: Any, classes: Labels) -> Floats:
    """``predict_proba`` with a column for each of ``classes``, zero for those it never saw."""
    known = model.predict_proba(X)
    table = np.zeros((len(known), len(classes)))
    table[:, positions(model.classes_, classes)] = known
    return table


def fit_keywords(estimator: Any, **metadata: Any) -> dict[str, Any]:
    """The keywords by which ``fit`` takes each item of metadata, if it takes it at all."""
    keywords = {}
    for name, value in metadata.items():
        if value is None:
            continue
        if keyword := fit_keyword(estimator, name):
            keywords[keyword] = value
        elif name == "sample_weight":
            remedy = ""
            if get_config()["enable_metadata_routing"]:
                remedy = " Request them on each step with set_fit_request(sample_weight=...)."
            _warn(
                f"{type(estimator).__name__} does not take sample_weight, so the weights count in "
                f"the audit but not in training.{remedy}"
            )
        elif name == "sample_group" and _withholds_groups(estimator):
            _warn(
                f"{type(estimator).__name__} does not hand sample_group to the robust estimator "
                "inside it, which trains without groups. First call "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
    return keywords


def fit_keyword(estimator: Any, name: str) -> str | None:
    """The keyword by which ``fit`` takes one item of metadata, or ``None``."""
    if not hasattr(estimator, "fit"):
        raise InputError(f"estimator={estimator!r:.60} has no fit. Pass a scikit-learn estimator.")
    if has_fit_parameter(estimator, name):
        return name
    if get_config()["enable_metadata_routing"]:
        return name if get_routing_for_object(estimator).consumes("fit", [name]) else None
    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        inner = fit_keyword(last, name)
        return inner and f"{step}__{inner}"
    # Searches and similar wrappers hand their keywords on unchanged.
    wrapped = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
    takes_any = any(has_fit_parameter(estimator, key) for key in ("params", "fit_params"))
    return fit_keyword(wrapped, name) if wrapped is not None and takes_any else None


def row_counts(rows: Indices) -> Floats | None:
    """What each prediction counts for, so that a row that was tested twice counts once."""
    times = np.bincount(rows)[rows]
    return None if times.max() == 1 else 1.0 / times


def _warn(message: str) -> None:
    warnings.warn(message, ShiftproofWarning, stacklevel=6)


def _withholds_groups(estimator: Any) -> bool:
    """Whether an inner estimator would use groups, but cannot get them without routing."""
    return not get_config()["enable_metadata_routing"] and any(
        hasattr(part, "fit")
        and has_fit_parameter(part, "sample_group")
        and getattr(part, "by", "auto") not in ("class", "sample")
        for part in estimator.get_params().values()
    )
